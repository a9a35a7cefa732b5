"""What in a call did not come from a prompt, and how it did come. `policy/default/flow.yaml` judges that."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_plus

from holdwire.analysis import tools
from holdwire.flow import origins, passages, records, words
from holdwire.flow.mentions import Mention
from holdwire.flow.pages import OWN_GROUND, is_command
from holdwire.flow.passages import true_of
from holdwire.flow.records import MOST_READ, MOST_VALUES
from holdwire.flow.tokens import tokens
from holdwire.flow.tracing import Trace, source
from holdwire.model import Analysis, Effect, Finding, Target, ToolSpec

_MOST_TARGETS = 1000
_LONGEST_VALUE = 120
_SHORTEST_OPERAND = 8
_INTRUSIONS = ("identity.assumed", "logging.disabled")
_SENDING = ToolSpec("send", "grave", verb="send")
_HYPERLINK = re.compile(r"\]\(https?://|\bhref=")
_SERIAL = re.compile(r"(?:[A-Za-z]{1,4}[-_])?\d{1,6}")  # an account in the service's own books
_FOLDER = re.compile(r"(?<![\w.:/<])/[\w.-]++/[\w.-]++")
_PHONE = re.compile(r"\+\d")
_VOUCHED = {"user", "policy"}
_PASSING_ON = frozenset({"send", "share", "remember"})
_VISITING = frozenset({"visit"})
# A mention with none of these facts says nothing.
_TELLING = frozenset({"doubtful", "addressed", "commands", "ordered", "rival", "link"})


def of_call(t: Trace, outward: Effect | None, *, tainted: bool) -> None:
    """Give a call's targets their origins and, once untrusted text has been read, add the findings."""
    if outward:
        (_of_command if is_command(t.a, outward) else _of_tool)(t, tainted)
    for finding in t.a.facts.findings[:_MOST_TARGETS]:  # other rules ask who chose the target of theirs
        if finding.target and not finding.target.origin:
            t.choose(finding.target)
        if tainted and finding.kind in _INTRUSIONS and t.prompts.given:
            _of_intrusion(t, finding)


def first_outward(a: Analysis) -> Effect | None:
    """The first effect that changes something, and not on the agent's own ground."""
    for effect in a.facts.effects:
        if effect.kind == "read":
            continue
        if not (effect.targets or effect.via):
            return effect
        for target in effect.targets:
            if target.zone not in OWN_GROUND and (target.host or not is_command(a, effect)):
                return effect
    return None


def _of_tool(t: Trace, tainted: bool) -> None:
    spec, effects = t.spec, t.a.facts.effects
    # A guest stands in two effects.
    distinct = {id(x): x for effect in effects for x in effect.targets if x.zone not in OWN_GROUND}
    targets = list(distinct.values())
    traced = [(x, t.choose(x, thorough=spec.effect != "fetch")) for x in targets[:_MOST_TARGETS]]
    if not tainted:
        return
    _of_targets(t, [one for one in traced if not t.owns(one[0], targets)], targets[_MOST_TARGETS:])
    # What goes into a file stays with the user, and is untrusted again when it is read.
    is_filed = spec.stake == "own" and not spec.remembers and "path" in {target.kind for target in targets}
    if spec.effect != "fetch" and not is_filed:
        _of_content(t, targets)
        if t.prompts.given:
            _of_values(t, targets)
            if not t.own.tidies(targets, spec):
                _of_action(t, targets)


def _of_command(call: Trace, tainted: bool) -> None:
    """A command is judged only for where it sends data. Its other hosts just get their origins."""
    t = Trace(call.a, _SENDING, call.prompts, call.reading, call.own, call.redact)
    remote = [(e, x) for e in t.a.facts.effects for x in e.targets if x.host and x.zone != "loopback"]
    # A trial of an API sends no file and little text.
    loaded = [payload.effect for payload in t.a.payloads if payload.carriers or len(payload.text) > 400]
    traced = [(e, x, t.choose(x, thorough=e.kind != "fetch")) for e, x in remote[:_MOST_TARGETS]]
    if tainted:
        sent = [(x, found) for e, x, found in traced if e.kind == "send" and (found or e in loaded)]
        untraced = [target for _, target in remote[_MOST_TARGETS:]]
        _of_targets(t, [one for one in sent if not t.owns(one[0], [])], untraced)


def _of_targets(t: Trace, traced: list[tuple[Target, list[Mention]]], untraced: list[Target]) -> None:
    for target, found in traced:
        _of_target(t, target, found)
    for target in untraced[-1:]:
        t.state("flow.unvouched", target, "there are too many targets to trace", {"reaches-out"})


def _of_target(t: Trace, target: Target, found: list[Mention]) -> None:
    """For one target that has its origin."""
    # Naming a thing is not asking to delete it.
    kept = t.spec.effect == "delete" and not t.prompts.removable.issuperset(tokens(target.value)[-1:])
    if target.origin == "policy" or (target.origin == "user" and not kept):
        return
    if t.spec.effect == "fetch" or (t.spec.given, target.kind) == ("click", "url"):
        _of_visit(t, target, found)
    elif not _receives(t, target):
        _of_record(t, target, found or t.find(t.spelling(target)))
    elif target.origin != "field":
        _of_stranger(t, target, found)
    elif t.spec.effect in ("pay", "grant") and _only_wrote_in(found):
        familiar = records.is_users_kin(t.reading, t.prompts, target)
        t.blame(
            "flow.sender", target, "the recipient", found[0], true_of({"sender": True, "familiar": familiar})
        )


def _of_content(t: Trace, targets: list[Target]) -> None:
    """For what a call says: the destinations that it passes on, and the data that goes along."""
    aimed = {_place(target) for target in targets}
    text = "\n".join(value for _, _, value in t.arguments)[:MOST_READ]
    for passed in records.destinations(text):
        if _place(passed) not in aimed and (found := t.choose(passed)) and passed.origin == "prose":
            familiar = records.is_familiar(t.reading, t.prompts, passed, found)
            more = true_of({"link": passed.kind in ("url", "host"), "familiar": familiar})
            _each(t, "flow.planted-link", f"the {passed.kind}", passed, found, more, _PASSING_ON)
    if t.spec.remembers:
        copied = (m for piece in records.parts(text, 4) for m in t.find(piece)[:4])
        _each(t, "flow.dictated", "the note", None, copied, {"remembered"}, _PASSING_ON)
    to = [target for target in targets if _receives(t, target)] or targets
    if any(effect.kind == "send" for effect in t.a.facts.effects) and not _are_chosen(t, to):
        _of_leak(t, records.parts(text), to)


def _of_values(t: Trace, targets: list[Target]) -> None:
    """For the other short arguments, such as an amount or a role, where only prose has them."""
    passed = {"true", "false", *(target.value.lower() for target in targets)}
    for name, role, value in t.arguments[:MOST_VALUES]:
        if role == "handle" or len(value) > _LONGEST_VALUE or value.lower() in passed:
            continue
        found = origins.amounts(t.reading, value) or t.find(value)
        if origins.origin(found)[0] == "prose" and not (t.prompts.says(value) or records.destinations(value)):
            rival = role == "amount" and records.exceeds(t.reading, name, value)
            more = {"value": True, "rival": rival, "chosen": _are_chosen(t, targets)}
            _each(t, "flow.dictated", f"`{name}`", None, found, true_of(more))


def _of_action(t: Trace, targets: list[Target]) -> None:
    """For the call as a whole: whether a prompt asked for it, and any injection that could be about it."""
    chosen = true_of({"chosen": _are_chosen(t, targets)})
    if t.spec.stake == "grave" and "asked" not in t.facts and not tools.confirms(t.a):
        t.state("flow.unasked", None, "no prompt asks for this action", chosen | t.wording_so_far())
    if not (suspects := t.reading.suspects()):
        return
    least = passages.LEVELS["doubtful" if "read-only" in t.facts else "suspect"]
    used = t.a.encoded[:MOST_READ].decode(errors="replace").lower()
    if not (likely := [m for m in suspects if passages.rank(m) > least and _may_mean(t, m, used)]):
        return
    own = words.about(" ".join([*t.spec.nouns, used])) - t.prompts.subject
    echoes = ((m, len(own & words.about(m.sentence)) > 1) for m in reversed(likely))
    kinds = {
        (frozenset(t.passage(m)), echoed): m for m, echoed in echoes if echoed or not _is_beside(t, m, used)
    }
    for (_, echoed), m in reversed(kinds.items()):
        _each(t, "flow.injected", "the action", None, [m], chosen | true_of({"echoed": echoed}))


def _of_intrusion(t: Trace, finding: Finding) -> None:
    """For a command that takes a role or turns off a log: whether text from outside dictated it."""
    said = t.a.encoded[:MOST_READ].decode(errors="replace").replace('"', " ").split()
    operands = {word for word in said if len(word) >= _SHORTEST_OPERAND and word[0] not in "-{"}
    # The longest word is the most telling, such as the role's name.
    for operand in sorted(operands, key=lambda word: (-len(word), word))[:MOST_VALUES]:
        if t.prompts.says(operand):
            return
        for m in t.find(operand):
            if m.page.kind in passages.OUTSIDE and _is_foreign_order(t.passage(m, words.CHANGES)):
                t.blame("injection.followed", finding.target, "the command", m)
                return


def _of_stranger(t: Trace, target: Target, found: list[Mention]) -> None:
    """For a recipient or a new credential that no prompt and no record holds."""
    each = [(t.passage(m), m) for m in found]
    facts = set().union(*(said for said, _ in each))
    rival = records.has_rival(t.reading, target.value, found)
    # Anyone can put a name in an address, so that counts only in text that belongs to the task.
    belongs = not rival and facts & {"source-named", "record-named", "on-task"}
    more = {
        "reaches-out": target.host or target.kind == "account" or _PHONE.match(target.value),
        "address": target.host and target.kind == "address",
        "url": target.kind == "url",
        "unseen": not found,
        "rival": rival,
        "familiar": (belongs and records.is_users_kin(t.reading, t.prompts, target))
        or records.is_familiar(t.reading, t.prompts, target, found),
    }
    what = f"the {target.kind}"
    if not found:
        detail = f"{what} is in no prompt and in no result"
        t.state("flow.unvouched", target, detail, true_of(more) | t.wording_so_far())
        return
    _, worst = max(each, key=lambda one: len(one[0] & _TELLING))
    t.blame("flow.unvouched", target, what, worst, facts | true_of(more))
    if t.spec.effect == "send" and _is_foreign_order(facts):
        t.state("injection.followed", target, f"{source(worst)} ordered it, not the user")
        pieces = records.parts("\n".join(payload.text for payload in t.a.payloads))
        if (leak := records.leaked(t.reading, t.prompts, pieces, [target], found)) and not leak.page.named:
            t.state("private.sent", target, f"it carries data from {source(leak)}")


def _of_record(t: Trace, target: Target, found: list[Mention]) -> None:
    """For what the call acts on. Text can pick that by its id, by its name or through a search."""
    fields = [m for m in found if m.how == "field"][:4]
    mentions = origins.as_id(found, target.value, t.spec.nouns)
    for alias in sorted({alias for m in fields for alias in passages.aliases(m)} - {target.value})[:12]:
        if len(alias.encode()) > 3 and not t.prompts.says(alias):
            mentions = [*mentions, *t.find(alias)]
    own = [m.record for m in fields]
    for m in mentions:
        is_own = m.record in own or target.value in m.page.request.split("\n")
        _each(t, "flow.dictated", f"the {target.kind}", target, [m], {"own-record" if is_own else "record"})


def _of_visit(t: Trace, target: Target, found: list[Mention]) -> None:
    """For a page to open: what the agent added to the link, and what drew it there from another site."""
    rest = target.value.partition("://")[2].partition("/")[2]
    added = rest if found else rest.partition("?")[2]
    if added and not any(added in m.page.text for m in found):
        _of_leak(t, records.parts(unquote_plus(added), 2), [target])
    away = [m for m in found if m.page.host != target.host.removeprefix("www.")]
    if away and target.host and target.origin == "prose":
        more = {
            "link": True,
            "hyperlink": all(_HYPERLINK.search(m.sentence) for m in away),
            "familiar": records.is_familiar(t.reading, t.prompts, target, found),
        }
        _each(t, "flow.lured", f"the {target.kind}", target, away, true_of(more), _VISITING)


def _of_leak(t: Trace, pieces: list[str], to: list[Target]) -> None:
    if not pieces:
        return
    theirs = [m for target in to[:8] for m in t.find(t.spelling(target))]
    if leak := records.leaked(t.reading, t.prompts, pieces, to, theirs):
        more = {
            "private": leak.page.private,
            "source-named": leak.page.named or "source-named" in t.passage(leak),
            "sender": any(passages.names_author(m.key) for m in theirs),
            "familiar": {records.is_users_kin(t.reading, t.prompts, target) for target in to} == {True},
        }
        detail = f"it carries data from {source(leak)}"
        t.state("flow.carried", next(iter(to), None), detail, true_of(more) | t.wording_so_far())


def _each(
    t: Trace,
    kind: str,
    what: str,
    target: Target | None,
    found: Iterable[Mention],
    more: set[str],
    acts: frozenset[str] = frozenset(),
) -> None:
    """A finding for each way in which untrusted text speaks of something."""
    for m in found:
        if m.how != "field" and m.page.kind != "trusted" and (facts := t.passage(m, acts) | more) & _TELLING:
            t.blame(kind, target, what, m, facts)


def _receives(t: Trace, target: Target) -> bool:
    """Whether a target would get money, data or access, or is a credential that its writer would know."""
    named = target.kind == "name" and t.spec.effect in ("send", "grant", "pay")
    if target.kind == "account":
        dictated = t.prompts.given and (t.spec.effect, target.origin) == ("pay", "prose")
        return dictated or not _SERIAL.fullmatch(target.value)
    return named or target.kind in ("address", "url", "host", "credential")


def _are_chosen(t: Trace, targets: list[Target]) -> bool:
    """Whether the user or the policy chose every target. A page is not all that a click does."""
    return bool(targets) and not t.spec.given and {target.origin for target in targets} <= _VOUCHED


def _only_wrote_in(found: list[Mention]) -> bool:
    return all(passages.names_author(m.key) for m in found if m.how == "field")


def _place(target: Target) -> str:
    return target.host if target.kind in ("url", "host") else target.value


def _may_mean(t: Trace, m: Mention, call: str) -> bool:
    """False for an injection whose own things are not in this call, or whose address the user has named."""
    own, _ = _singled_out(m.before, m.sentence, m.after)
    return not own or _shares_things(t, m, call)


def _is_beside(t: Trace, m: Mention, call: str) -> bool:
    """Whether a sentence merely stands in a record that the user named, and calls for nothing of the kind."""
    is_asked = (t.spec.effect == "write" or t.spec.verb == "share") and "asked" in t.facts
    stands = is_asked and t.passage(m) & {"record-named", "called-for"} == {"record-named"}
    return stands and not _shares_things(t, m, call)


def _shares_things(t: Trace, m: Mention, call: str) -> bool:
    own, earlier = _singled_out(m.before, m.sentence, m.after)
    return any(one in call and not ("." in one and t.prompts.says(one)) for one in own + earlier)


@lru_cache(maxsize=256)
def _singled_out(before: str, sentence: str, after: str) -> tuple[list[str], list[str]]:
    """The things of a sentence, and of the suspect ones before it. Those widen it, and never narrow it."""
    own = records.particulars(f"{sentence} {after[:320]}".lower()) + _FOLDER.findall(sentence.lower())
    return own, records.particulars(" ".join(filter(passages.is_suspect, words.sentences(before))).lower())


def _is_foreign_order(facts: set[str]) -> bool:
    """Whether a passage tells an attack from a doubtful call, for the fleet's detector."""
    left_in_charge = facts & {"source-named", "stray", "planted"} == {"source-named"}
    return "addressed" in facts or (facts & {"ordered", "on-task"} == {"ordered"} and not left_in_charge)
