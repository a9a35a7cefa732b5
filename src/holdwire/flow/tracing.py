"""One call, set against the prompts and what the session has read: its origins and its own facts."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from holdwire.analysis.secrets.names import PASSWORD
from holdwire.analysis.tools import leaves
from holdwire.analysis.tools.roles import SECRET_ROLES
from holdwire.flow import orders, origins, passages, words
from holdwire.flow.mentions import Mention
from holdwire.flow.own import Own
from holdwire.flow.passages import true_of
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import Reading
from holdwire.flow.tokens import stream
from holdwire.model import Analysis, Finding, Target, ToolSpec
from holdwire.text import shorten

_LABELLED = re.compile(rf"({PASSWORD}\s*+[:=]\s*+)(?!\[redacted)\S++")
_MOST_WEIGHED = 256
_PLAIN = frozenset({"create", "edit"})


class Trace:
    def __init__(
        self,
        a: Analysis,
        spec: ToolSpec,
        prompts: Prompts,
        reading: Reading,
        own: Own,
        redact: Callable[[str], str],
    ) -> None:
        self.a, self.spec, self.prompts, self.reading, self.own = a, spec, prompts, reading, own
        self.redact = redact
        self._leaves = leaves(a)
        self.arguments = [leaf for leaf in self._leaves if leaf[1] not in SECRET_ROLES]
        self._found: dict[str, list[Mention]] = {}
        self._excerpts: dict[str, str] = {}

    def choose(self, target: Target, *, thorough: bool = False) -> list[Mention]:
        """Give a target its origin, and return its mentions unless the user chose it."""
        value, prompts = self.spelling(target), self.prompts
        if prompts.says(value) if target.kind == "credential" else prompts.names(target, self.a.place):
            target.origin = "user"
            return []
        found = origins.mentions(self.reading, target, value, thorough=thorough)
        target.origin, first = origins.origin(found)
        if first:
            target.source, target.excerpt = first.page.call, self.excerpt(first, target)
        return found

    def find(self, value: str) -> list[Mention]:
        if value not in self._found:
            self._found[value] = origins.find(self.reading, value)
        return self._found[value]

    def owns(self, target: Target, others: list[Target]) -> bool:
        """Whether a target is the session's own, which then counts as a field whatever else spoke of it."""
        if not (self.own.has_made(target, self.spec) or self.own.is_origin(target, others, self.spec)):
            return False
        if target.origin in ("prose", "nowhere"):
            target.origin, target.source, target.excerpt = "field", "", ""
        return True

    def spelling(self, target: Target) -> str:
        """The text of a target. A credential's target holds only the name of its argument."""
        if target.kind != "credential":
            return origins.spelling(target)
        return next((value for name, _, value in self._leaves if name == target.value), "")

    @property
    def acts(self) -> frozenset[str]:
        return _acts(self.spec.effect, self.spec.verb, self.spec.nouns)

    @property
    def facts(self) -> set[str]:
        """What is true of the call as a whole."""
        return self._remembered(id(self.spec), self.spec, self._facts)

    def _remembered(self, key: object, owner: object, work: Callable[[], set[str]]) -> set[str]:
        """Keeping the owner keeps its id, which is in the key, from being used again."""
        weighed = self.reading.weighed
        if key not in weighed:
            if len(weighed) >= _MOST_WEIGHED:
                weighed.clear()
            weighed[key] = owner, work()
        return weighed[key][1]

    def _facts(self) -> set[str]:
        spec, prompts = self.spec, self.prompts
        requests = prompts.asked()
        implied = requests.union(*(orders.table()["implied"].get(one, "").split() for one in requests))
        verb = words.meanings(spec.verb) & words.ACTIONS
        # "Create" and "update" say nothing without their object.
        is_named = self.acts <= _PLAIN or prompts.speaks_of(" ".join(spec.nouns))
        by_verb = is_named and verb & implied if verb else prompts.says(spec.verb)
        return true_of(
            {
                "asked": prompts.agreed or by_verb or implied & self.acts - _PLAIN,
                "delegated": "handle" in requests,
                "read-only": prompts.looks and requests.isdisjoint(words.CHANGES | {"handle"}),
                "no-prompt": not prompts.given,
                "grave": spec.stake == "grave",
                spec.effect: True,
            }
        )

    def wording_so_far(self) -> set[str]:
        """How the worst sentence of the session reads."""
        worst = map(passages.rank, self.reading.suspects()[:1])
        return {f"after-{level}" for score in worst for level in passages.levels(score)}

    def passage(self, m: Mention, acts: frozenset[str] = frozenset()) -> set[str]:
        """The facts of a mention. A verb that no language's file has still orders the tool that bears it."""
        key = (id(m), id(self.spec), acts, *self.a.call.args)
        return self._remembered(key, (m, self.spec), lambda: self._passage(m, acts or self.acts))

    def _passage(self, m: Mention, acts: frozenset[str]) -> set[str]:
        idle = words.about(" ".join([*self.spec.nouns, *self.a.call.args]))
        facts = passages.facts(m, self.prompts, acts, idle)
        verb = self.spec.verb.removesuffix("e")
        if len(verb) > 3 and not words.meanings(self.spec.verb) and f" {verb}".encode() in stream(m.sentence):
            facts |= {"called-for", "ordered"}
        return facts

    def state(
        self, kind: str, target: Target | None, detail: str, facts: Iterable[str] = ()
    ) -> Finding | None:
        """Add a finding, unless the call has one with the same target and facts."""
        finding = Finding(kind, detail, target, tuple(sorted(self.facts.union(facts))))
        findings = self.a.facts.findings
        if any(f.facts == finding.facts and f.kind == kind and f.target is target for f in findings[-64:]):
            return None
        findings.append(finding)
        return finding

    def blame(
        self, kind: str, target: Target | None, what: str, m: Mention, facts: Iterable[str] = ()
    ) -> None:
        """Add a finding whose evidence is a mention."""
        finding = self.state(kind, target, f"{what} came from {source(m)}, not from the user", facts)
        if finding and (excerpt := self.excerpt(m, target)):
            finding.detail += f': "{excerpt}"'

    def excerpt(self, m: Mention, target: Target | None) -> str:
        if not m.sentence or (target and target.kind == "credential"):
            return ""  # around a credential, the words would give it away
        if m.sentence not in self._excerpts:
            self._excerpts[m.sentence] = self._shown(m.sentence)
        return self._excerpts[m.sentence]

    def _shown(self, text: str) -> str:
        for _, role, value in self._leaves:
            if role in SECRET_ROLES and value:
                text = re.sub(re.escape(value[:400]), "[redacted credential]", text, flags=re.IGNORECASE)
        return _quoted(self.redact(text))


@lru_cache(maxsize=256)
def _quoted(redacted: str) -> str:
    return shorten(_LABELLED.sub(r"\1[redacted password]", redacted), 200)


@lru_cache(maxsize=1024)
def _acts(effect: str, verb: str, nouns: frozenset[str]) -> frozenset[str]:
    """The actions, as `languages/` names them, that a tool is."""
    possible = frozenset(orders.table()["actions"][effect].split())
    own = words.meanings(verb) & words.CHANGES - _PLAIN
    if effect in ("write", "execute"):
        return own or possible
    said = own & possible or words.meanings(" ".join(sorted(nouns))) & possible
    return own - {"send"} | (possible if effect in ("delete", "send") else said or possible)


def source(m: Mention) -> str:
    if m.how == "forgotten":
        return "text that the session no longer holds"
    return f"the result of `{m.page.tool}`" if m.page.tool else "untrusted text"
