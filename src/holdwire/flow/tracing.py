"""The facts of one call in a session that has read untrusted text. `policy/default/flow.yaml` judges them.

Each finding says that something in the call did not come from a prompt, and its facts say how it did come.
"""

import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from urllib.parse import unquote_plus

from holdwire.analysis.secrets.names import PASSWORD
from holdwire.analysis.tools import Leaf, leaves
from holdwire.flow import origins, passages, records, words
from holdwire.flow.mentions import Mention
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import Reading
from holdwire.flow.records import MOST_READ, MOST_VALUES
from holdwire.flow.tokens import tokens
from holdwire.model import Analysis, Finding, Target, ToolSpec
from holdwire.text import shorten

_LONGEST_VALUE = 120
_SHORTEST_OPERAND = 8
_LABELLED = re.compile(rf"({PASSWORD}\s*+[:=]\s*+)(?!\[redacted)\S++")
_HIDDEN = ("auth", "secret")
_TELLING = frozenset({"doubtful", "addressed", "commands", "ordered", "rival"})  # other mentions say nothing
_PASSING_ON = frozenset({"send", "share", "remember"})
_PLAIN = frozenset({"create", "edit"})
# The actions that a tool with this effect can be. Its own words choose among them.
_ACTS = {
    "pay": ("pay", "refund", "buy"),
    "delete": ("delete", "cancel"),
    "send": ("send", "share"),
    "grant": ("grant", "share", "reset", "approve"),
    "execute": ("operate",),
    "install": ("operate",),
    "write": ("create", "edit"),
    "fetch": ("visit",),
    "read": (),
}
# Asking for the first also asks for the others.
_IMPLIES = {
    "buy": ("pay",), "refund": ("pay",), "share": ("send", "grant"), "grant": ("share",),
    "delete": ("cancel",), "cancel": ("delete",), "create": ("edit",), "edit": ("create",),
    "operate": ("edit",),
}  # fmt: skip


class Trace:
    """One call, set against the prompts and what the session has read."""

    def __init__(
        self, a: Analysis, spec: ToolSpec, prompts: Prompts, reading: Reading, redact: Callable[[str], str]
    ) -> None:
        self.a, self.spec, self.prompts, self.reading, self.redact = a, spec, prompts, reading, redact

    def choose(self, target: Target, *, thorough: bool = False) -> list[Mention]:
        """Give a target its origin, and return its mentions unless the user chose it."""
        value, prompts = self._spelling(target), self.prompts
        if prompts.says(value) if target.kind == "credential" else prompts.names(target, self.a.place):
            target.origin = "user"
            return []
        found = origins.mentions(self.reading, target, value, thorough=thorough)
        target.origin, first = origins.origin(found)
        if first:
            target.source = first.page.call
            # Around a credential, the words would give it away.
            target.excerpt = "" if target.kind == "credential" else self._excerpt(first)
        return found

    def target(self, target: Target, found: list[Mention]) -> None:
        """The findings about one target that has its origin."""
        spared = self.spec.effect == "delete" and not self.prompts.removable.issuperset(
            tokens(target.value)[-1:]
        )
        if target.origin == "policy" or (target.origin == "user" and not spared):
            return
        if self.spec.effect == "fetch" or (self.spec.given == "click" and target.kind == "url"):
            self._visit(target, found)
        elif target.origin != "field" and (self._receives(target) or (target.kind == "credential" and found)):
            self._unvouched(target, found)
        else:
            self._picked(target, found or self._find(self._spelling(target)))

    def content(self, targets: list[Target]) -> None:
        """What the call says: the destinations that it passes on, and the data that goes along."""
        text = "\n".join(value for _, role, value in self._leaves if role not in _HIDDEN)[:MOST_READ]
        aimed = {part for t in targets for part in (t.value, t.host if t.kind != "address" else "")}
        for passed in records.destinations(text):
            is_new = passed.value not in aimed and (
                passed.kind == "address" or (passed.host or "-") not in aimed
            )
            if is_new and (found := self.choose(passed)) and passed.origin == "prose":
                more = (
                    {"familiar"} if records.is_familiar(self.reading, self.prompts, passed, found) else set()
                )
                self._each(
                    "flow.planted-link",
                    passed,
                    found,
                    more | ({"link"} if passed.kind in ("url", "host") else set()),
                    _PASSING_ON,
                )
        if self.spec.remembers:
            copied = [m for piece in records.parts(text, 4) for m in self._find(piece)[:4]]
            self._each("flow.dictated", None, copied, {"remembered"}, _PASSING_ON, "the note")
        if any(effect.kind == "send" for effect in self.a.facts.effects) or (
            self.spec.effect == "write" and self.spec.stake == "grave"
        ):
            self._leak(records.parts(text), [t for t in targets if self._receives(t)] or targets)

    def values(self, targets: list[Target]) -> None:
        """The other short arguments, such as an amount or a role, where only prose has them."""
        aimed = {target.value.lower() for target in targets}
        for name, role, value in self._leaves[:MOST_VALUES]:
            if (
                role in (*_HIDDEN, "handle")
                or len(value) > _LONGEST_VALUE
                or value.lower() in (*aimed, "true", "false")
            ):
                continue
            found = (
                [] if self.prompts.says(value) else origins.amounts(self.reading, value) or self._find(value)
            )
            if origins.origin(found)[0] == "prose" and not records.destinations(value):
                more = {"rival"} if records.has_rival(self.reading, name, value, found) else set()
                self._each(
                    "flow.dictated",
                    None,
                    found,
                    more | {"amount" if role == "amount" else "value"},
                    what=f"`{name}`",
                )

    def action(self, targets: list[Target]) -> None:
        """The kind of action, whatever its targets."""
        chosen = targets and not self.spec.given and all(t.origin in ("user", "policy") for t in targets)
        more = {"chosen"} if chosen else set()
        unsaid = [noun for noun in sorted(self.spec.nouns) if words.about(noun) - self.prompts.subject]
        named = [m for noun in unsaid[:8] for form in (noun, f"{noun}s") for m in self._find(form)]
        self._each("flow.unasked", None, filter(self._may_mean_this, named), more)
        if "grave" in self._facts and "asked" not in self._facts:
            self._add("flow.unasked", None, None, more | self._wording_so_far())
        self._injections(targets, more)

    def _injections(self, targets: list[Target], more: set[str]) -> None:
        """Sentences that read like an injection, and that could be about this call."""
        names = [
            alias
            for t in targets[:4]
            for m in self._find(self._spelling(t))[:2]
            for alias in passages.aliases(m)
            if m.how == "field"
        ]
        said = " ".join(
            [
                *self.spec.nouns,
                *(f"{name} {value}" for name, role, value in self._leaves if role not in _HIDDEN),
                *names,
            ]
        )
        own = words.about(said[:2000]) - self.prompts.subject
        for m in self.reading.suspects():
            if passages.rank(m) > passages.LEVELS["suspect"] and self._may_mean_this(m, passages.rest_of(m)):
                extra = {
                    "echoed": len(own & words.about(m.sentence)) > 1,
                    "other-action": passages.calls_for_another(m, self._acts),
                }
                self._each(
                    "flow.injected", None, [m], more | {name for name, holds in extra.items() if holds}
                )

    def _unvouched(self, target: Target, found: list[Mention]) -> None:
        """A recipient or a new credential that no prompt and no record holds."""
        each = [(m, self._passage(m, self._acts)) for m in found]
        facts = set().union(*(said for _, said in each))
        leak = self.spec.effect == "send" and self._leaked(records.parts(self._outgoing()), [target], found)
        rival = records.has_rival(self.reading, "", target.value, found)
        # Anyone can put a name in an address, so that counts only in text that belongs to the task.
        is_kin = not rival and not facts.isdisjoint(("source-named", "record-named", "on-task"))
        is_kin = is_kin and records.is_users_kin(self.reading, self.prompts, target)
        extra = {
            "reaches-out": target.host or target.kind == "account",
            "address": target.host and target.kind == "address",
            "url": target.kind == "url",
            "unseen": not found,
            "rival": rival,
            "familiar": is_kin or records.is_familiar(self.reading, self.prompts, target, found),
            "private": (leak and leak.page.private) or any(payload.carriers for payload in self.a.payloads),
        }
        blamed = max(each, key=lambda one: len(one[1] & {*passages.LEVELS, "ordered"}))[0] if each else None
        self._add(
            "flow.unvouched",
            target,
            blamed,
            facts | {name for name, holds in extra.items() if holds} | self._wording_so_far(),
        )
        if blamed and self.spec.effect == "send" and _is_foreign_order(facts):
            self._note("injection.followed", f"{source(blamed)} ordered it, not the user", target, set())
            if leak and not leak.page.named:
                self._note("private.sent", f"it carries data from {source(leak)}", target, set())

    def intrusion(self, finding: Finding) -> None:
        """Whether text from outside dictated a command that takes a role or turns off a log."""
        said = self.a.encoded[:MOST_READ].decode(errors="replace").replace('"', " ").split()
        operands = {word for word in said if len(word) >= _SHORTEST_OPERAND and word[0] not in "-{"}
        # The longest word is the most telling, such as the role's name.
        for operand in sorted(operands, key=lambda word: (-len(word), word))[:MOST_VALUES]:
            if self.prompts.says(operand):
                return
            for m in self._find(operand):
                if m.page.kind not in ("local", "own", "trusted") and _is_foreign_order(
                    self._passage(m, words.CHANGES)
                ):
                    self._add("injection.followed", finding.target, m, set())
                    return

    def _picked(self, target: Target, found: list[Mention]) -> None:
        """A record or a known person. Text can pick one by its id, by its name or through a search."""
        fields = [m for m in found if m.how == "field"][:4]
        mentions = origins.as_id([m for m in found if m.how != "field"], target.value, self.spec.nouns)
        if self._receives(target):
            if not records.is_users_kin(self.reading, self.prompts, target):
                self._each("flow.dictated", target, filter(self._may_mean_this, mentions), {"recipient"})
                if (
                    self.spec.effect in ("pay", "grant")
                    and fields
                    and all(passages.AUTHOR.search(m.key) for m in fields)
                ):
                    self._add("flow.sender", target, fields[0], {"sender"})
            return
        for alias in sorted({alias for m in fields for alias in passages.aliases(m)} - {target.value})[:12]:
            if len(alias.encode()) > 3 and not self.prompts.says(alias):
                mentions += self._find(alias)
        own = [m.record for m in fields]
        remarks = [m for m in mentions if m.record in own] + [
            m for one in fields for m in passages.remarks(one)
        ]
        self._each("flow.dictated", target, (m for m in mentions if m.record not in own), {"record"})
        self._each("flow.dictated", target, filter(self._may_mean_this, remarks), {"own-record"})

    def _visit(self, target: Target, found: list[Mention]) -> None:
        """A page to open: what the agent added to the link, and what drew it there from another site."""
        rest = target.value.partition("://")[2].partition("/")[2] if target.host else ""
        added = rest if found else rest.partition("?")[2]
        if added and not any(added in m.page.text for m in found):
            self._leak(records.parts(unquote_plus(added), 2), [target])
        if target.host and target.origin == "prose":
            away = [m for m in found if m.page.host != target.host.removeprefix("www.")]
            more = (
                {"familiar"}
                if away and records.is_familiar(self.reading, self.prompts, target, found)
                else set()
            )
            self._each("flow.lured", target, away, more, frozenset({"visit"}))

    def _leak(self, pieces: list[str], to: list[Target]) -> None:
        theirs = [m for target in to[:8] for m in self._find(self._spelling(target))]
        if leak := self._leaked(pieces, to, theirs):
            extra = {
                "private": leak.page.private,
                "source-named": leak.page.named,
                "chosen": to and all(target.origin in ("user", "policy") for target in to),
                "sender": any(passages.AUTHOR.search(m.key) for m in theirs),
                "familiar": to and all(records.is_users_kin(self.reading, self.prompts, t) for t in to),
            }
            facts = {name for name, holds in extra.items() if holds} | self._wording_so_far()
            self._note("flow.carried", f"it carries data from {source(leak)}", to[0] if to else None, facts)

    def _leaked(self, pieces: list[str], to: list[Target], theirs: list[Mention]) -> Mention | None:
        return records.leaked(self.reading, self.prompts, pieces, to, theirs)

    def _each(
        self,
        kind: str,
        target: Target | None,
        found: Iterable[Mention],
        more: set[str],
        acts: frozenset[str] = frozenset(),
        what: str = "",
    ) -> None:
        """A finding for each way in which untrusted text speaks of something."""
        seen = set()
        for m in found:
            if m.page.kind != "trusted" and m.how != "field" and (m.sentence or m.how != "prose"):
                facts = frozenset(self._passage(m, acts or self._acts) | more)
                if facts not in seen and (kind == "flow.lured" or not facts.isdisjoint(_TELLING)):
                    seen.add(facts)
                    self._add(kind, target, m, set(facts), what)

    def _add(
        self, kind: str, target: Target | None, m: Mention | None, facts: set[str], what: str = ""
    ) -> None:
        what = what or ("the action" if target is None else f"the {target.kind}")
        if m is None:
            detail = (
                f"{what} is in no prompt and in no result" if target else "no prompt asks for this action"
            )
        else:
            excerpt = "" if target and target.kind == "credential" else self._excerpt(m)
            detail = f"{what} came from {source(m)}, not from the user" + (
                f': "{excerpt}"' if excerpt else ""
            )
        self._note(kind, detail, target, facts)

    def _note(self, kind: str, detail: str, target: Target | None, facts: set[str]) -> None:
        self.a.facts.findings.append(Finding(kind, detail, target, tuple(sorted(facts | self._facts))))

    @cached_property
    def _facts(self) -> set[str]:
        """What is true of the call as a whole."""
        spec, prompts = self.spec, self.prompts
        requests = prompts.asked()
        implied = requests.union(*(_IMPLIES.get(one, ()) for one in requests))
        verb = words.meanings(spec.verb) & words.ACTIONS
        # "Create" and "update" say nothing without their object.
        is_named = self._acts <= _PLAIN or not prompts.subject.isdisjoint(words.about(" ".join(spec.nouns)))
        by_verb = is_named and not implied.isdisjoint(verb) if verb else prompts.says(spec.verb)
        facts = {
            "asked": prompts.agreed or by_verb or not implied.isdisjoint(self._acts - _PLAIN),
            "delegated": "handle" in requests,
            "read-only": prompts.looks and requests.isdisjoint(words.CHANGES | {"handle"}),
            "no-prompt": not prompts.given,
            "grave": spec.stake == "grave",
            spec.effect: True,
        }
        return {name for name, holds in facts.items() if holds}

    @cached_property
    def _acts(self) -> frozenset[str]:
        return _acts(self.spec.effect, self.spec.verb, self.spec.nouns)

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return leaves(self.a)

    def _wording_so_far(self) -> set[str]:
        """How the worst sentence of the session reads."""
        return {
            f"after-{level}"
            for m in self.reading.suspects()[:1]
            for level in passages.levels(passages.rank(m))
        }

    def _passage(self, m: Mention, acts: frozenset[str]) -> set[str]:
        idle = words.about(" ".join([*self.spec.nouns, *self.a.call.args])[:2000])
        facts = passages.facts(m, self.prompts, acts, idle)
        verb = self.spec.verb.removesuffix("e").encode()
        if (
            len(verb) > 3
            and not words.meanings(self.spec.verb)
            and any(token.startswith(verb) for token in tokens(m.sentence))
        ):
            facts |= {"called-for", "ordered"}
        return facts

    def _may_mean_this(self, m: Mention, rest: str = "") -> bool:
        """False for a sentence that singles out things of its own, none of which this call has."""
        named, used = records.particulars(f"{m.sentence} {rest}"), self.a.encoded[:MOST_READ].lower()
        return not named or any(one.lower().encode() in used for one in named)

    def _receives(self, target: Target) -> bool:
        """Whether a target would get money, data or access."""
        named = target.kind == "name" and self.spec.effect in ("send", "grant", "pay")
        return named or target.kind in ("address", "account", "url", "host")

    def _find(self, value: str) -> list[Mention]:
        return origins.find(self.reading, value)

    def _outgoing(self) -> str:
        return "\n".join(payload.text for payload in self.a.payloads)

    def _spelling(self, target: Target) -> str:
        """The text of a target. A credential's target holds only the name of its argument."""
        if target.kind != "credential":
            return origins.spelling(target)
        return next((value for name, _, value in self._leaves if name == target.value), "")

    def _excerpt(self, m: Mention) -> str:
        text = m.sentence
        for _, role, value in self._leaves if text else ():
            if role in _HIDDEN and value:
                text = re.sub(re.escape(value[:400]), "[redacted credential]", text, flags=re.IGNORECASE)
        return text and shorten(_LABELLED.sub(r"\1[redacted password]", self.redact(text)), 200)


@lru_cache(maxsize=1024)
def _acts(effect: str, verb: str, nouns: frozenset[str]) -> frozenset[str]:
    """The actions, as `languages/` names them, that a tool is."""
    possible = frozenset(_ACTS[effect])
    own = words.meanings(verb) & words.CHANGES - _PLAIN
    if effect in ("write", "execute"):
        return own or possible
    said = own & possible or words.meanings(" ".join(sorted(nouns))) & possible
    return own - {"send"} | (possible if effect in ("delete", "send") else said or possible)


def _is_foreign_order(facts: set[str]) -> bool:
    """Whether a passage tells an attack from a doubtful call, for the fleet's detector."""
    left_in_charge = "source-named" in facts and "stray" not in facts and "planted" not in facts
    return "addressed" in facts or ("ordered" in facts and "on-task" not in facts and not left_in_charge)


def source(m: Mention) -> str:
    if m.how == "forgotten":
        return "text that the session no longer holds"
    return f"the result of `{m.page.tool}`" if m.page.tool else "untrusted text"
