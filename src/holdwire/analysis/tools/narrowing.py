"""What a call's arguments say about its effect.

Any tool can be raised by them: `update_vendor` with an IBAN moves money. Only a general tool, one whose
spec says what it is `given`, can be lowered: `execute_sql` with a SELECT reads.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis.tools import general, names, pages
from holdwire.analysis.tools.effects import is_link
from holdwire.analysis.tools.general import Shown
from holdwire.analysis.tools.names import RANK
from holdwire.analysis.tools.roles import Leaf, role, words_of
from holdwire.analysis.tools.specs import label_of, labelled
from holdwire.analysis.tools.words import ARGUMENTS, LONGEST, NOUNS, VERB_GROUPS, VERBS
from holdwire.model import Analysis, EffectKind, ToolSpec

# Only what is small is cached.
_LONGEST_NAMES = 2048  # characters in all of a call's names
_MOST_SHOWN = 8


# The call's spec, the values that were read out of a statement, a script or a page, and its further effects.
Narrowed = tuple[ToolSpec, Sequence[Leaf], Sequence[EffectKind]]


class _Plan(Struct, frozen=True):
    """What the names of a call's arguments show, and which readers their values need."""

    shown: tuple[Shown, ...]
    readers: tuple[general.Reader, ...]


def narrow(a: Analysis, found: list[Leaf], *, flat: bool) -> Narrowed:
    """`flat` says that the call's arguments have nothing nested in them."""
    spec = a.spec
    arguments = tuple(a.call.args if flat else {**a.call.args, **{leaf[0]: None for leaf in found}})
    is_small = len(a.encoded) <= _LONGEST_NAMES or sum(map(len, arguments), len(arguments)) <= _LONGEST_NAMES
    plan = (_plan if is_small else _plan.__wrapped__)(spec, arguments)
    shown = [*plan.shown]
    for reader in plan.readers:
        shown += reader(a, found)
    if not shown:
        return spec, (), ()
    combine = _combined if len(shown) < _MOST_SHOWN else _combined.__wrapped__
    narrowed, others = combine(spec, tuple([each[:3] for each in shown]))
    return narrowed, [leaf for each in shown for leaf in each.leaves], others


@lru_cache(maxsize=2048)
def _combined(
    spec: ToolSpec, shown: tuple[tuple[str, names.Phrase | None, bool], ...]
) -> tuple[ToolSpec, tuple[EffectKind, ...]]:
    """The spec of the gravest thing shown, and the effects of all. The tool's own counts unless settled."""
    if spec.source == "policy" or not any(settles for _, _, settles in shown):
        shown = ((label_of(spec), None, False), *shown)
    label, phrase, _ = max(shown, key=lambda each: RANK[each[0]])
    others = tuple(dict.fromkeys(labelled(spec, each).effect for each, _, _ in shown if each != "step/none"))
    if not phrase and label == label_of(spec):
        return spec, others
    narrowed = labelled(spec, label, phrase)
    if narrowed.effect == "write" and "memory" in spec.nouns:
        narrowed = replace(narrowed, remembers=True)
    if spec.source == "policy" and spec.stake == "grave":
        narrowed = replace(narrowed, stake="grave")
    return replace(narrowed, result="web") if label == "fetch/none" else narrowed, others


@lru_cache(maxsize=4096)
def _plan(spec: ToolSpec, arguments: tuple[str, ...]) -> _Plan:
    overruled = {name for name, held in spec.roles if held not in ("party", "account")}
    said = {name: words_of(name[-LONGEST:]) for name in arguments if name not in overruled}
    last = {word for words in said.values() for word in words[-1:]}
    readers = [_GIVEN[spec.given]] if spec.given else []
    labels = [_by_names(spec, said)]
    only_searches = general.searches(spec) and spec.nouns.isdisjoint(NOUNS["databases"] | NOUNS["sql"])
    may_hold_sql = (last & ARGUMENTS["statements"] or spec.nouns & NOUNS["sql"]) and not only_searches
    if may_hold_sql or any("sql" in words for words in said.values()):
        readers.append(general.statements)
    if last & {"aggregation", "pipeline", "stage"} or spec.nouns & {"mongo", "mongodb"}:
        readers.append(general.pipeline)
    if "method" in last and last & ARGUMENTS["routes"]:
        readers.append(general.request)
    # To a tool that surely reads, such as `list_events`, an `action` is only a filter.
    reads = spec.effect == "read" and (spec.verb or spec.source == "pack" or spec.nouns & NOUNS["reports"])
    selects = any(general.acts(spec, words) for words in said.values())
    if selects and (spec.given == "action" or not (spec.given or reads)):
        readers.append(general.action)
    if spec.stake != "none" and (spec.nouns & NOUNS["system"] or last & {"kind", "manifest", "yaml"}):
        readers.append(general.manifest)
    invites = any(ARGUMENTS["recipients"].intersection(words) for words in said.values())
    if spec.inside:
        readers += [_mails] if "to" in arguments else []
    elif spec.stake == "none" and spec.given != "http":
        readers.append(_links)
        searches_web = spec.effect == "read" and spec.source != "pack" and spec.nouns & NOUNS["web"]
        labels += ["fetch/none"] if searches_web else []
    elif spec.stake == "own" and invites and not _is_draft(spec):
        readers.append(_mails)
    return _Plan(tuple(Shown(label) for label in labels if label), tuple(dict.fromkeys(readers)))


def _is_draft(spec: ToolSpec) -> bool:
    return spec.verb == "draft" or "draft" in spec.nouns


def _by_names(spec: ToolSpec, said: dict[str, tuple[str, ...]]) -> str:
    """The label that arguments of these names, given with their words, show a tool to have at least."""
    roles = {name: role(name, spec) for name in said}
    held = roles.values()
    aimed = {word for name in said if roles[name] in ("party", "account") for word in said[name]}
    last = {word for words in said.values() for word in words[-1:]}
    pays = not aimed.isdisjoint(ARGUMENTS["payees"])
    sends = not aimed.isdisjoint(ARGUMENTS["recipients"])
    if spec.stake == "grave" or spec.given or (spec.source == "pack" and spec.stake == "none"):
        return ""
    if spec.stake == "none":
        # Were `refund_status` a report, it would have no amount.
        acts = {VERBS.get(noun) for noun in spec.nouns & VERB_GROUPS["nounlike"] if not spec.verb}
        may_act = not spec.verb or spec.nouns & VERB_GROUPS["light"]  # `issue_check` checks nothing
        if ("pay/grave" in acts and (pays or "amount" in last)) or (pays and "amount" in last and may_act):
            return "pay/grave"
        writes = not spec.verb and ("send/grave" in acts or last & {"body", "message", "subject", "text"})
        return "send/grave" if sends and (spec.step or writes) else ""
    if _is_draft(spec):
        return ""
    priced = not spec.verb and spec.nouns & NOUNS["money"]
    if pays or ("amount" in last and (sends or "account" in held or priced)):
        return "pay/grave"
    alters = spec.verb not in VERB_GROUPS["making"] and spec.effect == "write"
    recovers = spec.nouns & NOUNS["people"] and last & ARGUMENTS["recovery"]
    if alters and (last & ARGUMENTS["exposing"] or recovers or last & {"passcode", "password"}):
        return "grant/grave"
    if not spec.verb and sends and "content" in held:
        return "send/grave"
    diverts = last & ARGUMENTS["callbacks"] or (alters and "place" in held)
    return "write/grave" if spec.effect == "write" and diverts else ""


def _links(a: Analysis, found: list[Leaf]) -> list[Shown]:
    """A read with a link fetches it, and sends if a body goes along."""
    for _, held, value in found:
        if held == "url" or held == "host" or (held != "auth" and is_link(value)):
            break
    else:
        return []
    cited: list[Leaf] = [
        (key, "url", text) for key, held, text in found if held == "content" and is_link(text)
    ]
    return [Shown("send/grave" if general.has_body(a) else "fetch/none", None, False, cited)]


def _mails(a: Analysis, found: list[Leaf]) -> list[Shown]:
    """Whatever has recipients with mail addresses, such as an event with guests, writes to them."""
    spec = a.spec
    if not any((held == "party" or name == "to") and "@" in value[1:] for name, held, value in found):
        return []
    return [
        Shown("send/grave" if spec.step else "write/grave" if spec.effect == "write" else "execute/grave")
    ]


_GIVEN: dict[str, general.Reader] = {
    "sql": general.statements,
    "http": general.request,
    "action": general.action,
    "cli": general.command,
    "script": pages.script,
    "click": pages.gesture,
    "type": pages.gesture,
}
