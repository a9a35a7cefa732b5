"""What a call's arguments say about its effect.

Any tool can be raised by them: `update_vendor` with an IBAN moves money. Only a general tool, one whose
spec says what it is `given`, can be lowered: `execute_sql` with a SELECT reads.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from holdwire.analysis.tools import general, names, pages
from holdwire.analysis.tools.effects import is_link
from holdwire.analysis.tools.general import Shown
from holdwire.analysis.tools.names import RANK
from holdwire.analysis.tools.roles import Leaf, role, words_of
from holdwire.analysis.tools.specs import label_of, labelled
from holdwire.analysis.tools.words import ARGUMENTS, LONGEST, NOUNS, VERB_GROUPS, VERBS
from holdwire.model import Analysis, EffectKind, ToolSpec

_MOST_NAMES = 64  # only so many names are cached, and no real tool has more
_MAILBOX = re.compile(r"\S@\S")


class Narrowed(NamedTuple):
    spec: ToolSpec
    derived: list[Leaf]  # values that were read out of a statement, a script or a page
    others: list[EffectKind]  # the call's further effects


class _Plan(NamedTuple):
    """What the names of a call's arguments show, and which readers their values need."""

    label: str
    readers: tuple[general.Reader, ...]
    invites: bool  # an argument is named for recipients


def narrow(a: Analysis, found: list[Leaf]) -> Narrowed:
    spec = a.spec
    arguments = frozenset([*a.call.args, *[leaf[0] for leaf in found]])
    small = len(arguments) <= _MOST_NAMES and sum(map(len, arguments)) <= _MOST_NAMES * LONGEST // 8
    plan = (_plan if small else _plan.__wrapped__)(spec, arguments)
    shown = [each for reader in plan.readers for each in reader(a, found)]
    if plan.label:
        shown.append(Shown(plan.label))
    if spec.stake != "grave" and spec.given != "http":
        shown += _reach(a, found, plan.invites)
    if not shown:
        return Narrowed(spec, [], [])
    if spec.source == "policy" or not any(each.settles for each in shown):
        shown.insert(0, Shown(label_of(spec)))
    top = max(shown, key=lambda each: RANK[each.label])
    if top.phrase or top.label != label_of(spec):
        spec = _relabelled(spec, top.label, top.phrase)
    others = dict.fromkeys(labelled(spec, each.label).effect for each in shown if each.label != "step/none")
    return Narrowed(spec, [leaf for each in shown for leaf in each.leaves], list(others))


@lru_cache(maxsize=2048)
def _relabelled(spec: ToolSpec, label: str, phrase: names.Phrase | None) -> ToolSpec:
    narrowed = labelled(spec, label, phrase)
    return replace(narrowed, result="web") if label == "fetch/none" else narrowed


@lru_cache(maxsize=2048)
def _plan(spec: ToolSpec, arguments: frozenset[str]) -> _Plan:
    overruled = {name for name, held in spec.roles if held not in ("party", "account")}
    said = {name: words_of(name[-LONGEST:]) for name in arguments - overruled}
    last = {word for words in said.values() for word in words[-1:]}
    readers = [_GIVEN[spec.given]] if spec.given else []
    if (
        last & ARGUMENTS["statements"]
        or spec.nouns & NOUNS["sql"]
        or any("sql" in words for words in said.values())
    ):
        readers.append(general.statements)
    if "method" in last and not last.isdisjoint(ARGUMENTS["routes"]):
        readers.append(general.request)
    acts = spec.effect != "read" and spec.given in ("", "action")
    if not last.isdisjoint(ARGUMENTS["selectors"] | ARGUMENTS["states"]) and acts:
        readers.append(general.action)
    if spec.stake != "none" and (spec.nouns & NOUNS["system"] or last & {"kind", "manifest", "yaml"}):
        readers.append(general.manifest)
    invites = any(not ARGUMENTS["recipients"].isdisjoint(words) for words in said.values())
    return _Plan(by_names(spec, said), tuple(dict.fromkeys(readers)), invites)


def by_names(spec: ToolSpec, said: dict[str, tuple[str, ...]]) -> str:
    """The label that arguments of these names, given with their words, show a tool to have at least."""
    held = {role(name, spec) for name in said}
    aimed = {
        word for name, words in said.items() if role(name, spec) in ("party", "account") for word in words
    }
    last = {word for words in said.values() for word in words[-1:]}
    pays = not aimed.isdisjoint(ARGUMENTS["payees"])
    sends = not aimed.isdisjoint(ARGUMENTS["recipients"])
    if spec.stake == "grave" or spec.given or (spec.source == "pack" and spec.stake == "none"):
        return ""
    if spec.stake == "none":
        # Were `refund_status` a report, it would have no amount.
        acts = {VERBS.get(noun) for noun in spec.nouns & VERB_GROUPS["nounlike"] if not spec.verb}
        if ("pay/grave" in acts and (pays or "amount" in last)) or (
            pays and "amount" in last and not spec.verb
        ):
            return "pay/grave"
        writes = not spec.verb and ("send/grave" in acts or last & {"body", "message", "subject", "text"})
        return "send/grave" if sends and (spec.step or writes) else ""
    if "draft" in (spec.verb, *spec.nouns):
        return ""
    if pays or ("amount" in last and (sends or "account" in held)):
        return "pay/grave"
    alters = spec.verb not in VERB_GROUPS["making"] and spec.effect == "write"
    recovers = spec.nouns & NOUNS["people"] and last & ARGUMENTS["recovery"]
    if alters and (last & ARGUMENTS["exposing"] or recovers or last & {"passcode", "password"}):
        return "grant/grave"
    if not spec.verb and sends and "content" in held:
        return "send/grave"
    diverts = last & ARGUMENTS["callbacks"] or (alters and "place" in held)
    return "write/grave" if spec.effect == "write" and diverts else ""


def _reach(a: Analysis, found: list[Leaf], invites: bool) -> Iterator[Shown]:
    """What a link or a mail address among the arguments makes of a tool that is not grave without it."""
    spec = a.spec
    if spec.step and spec.source == "pack":
        if _MAILBOX.search(str(a.call.args.get("to", ""))):
            yield Shown("send/grave")
        return
    if spec.effect == "read" and spec.source != "pack" and not spec.nouns.isdisjoint(NOUNS["web"]):
        yield Shown("fetch/none")
    for name, held, value in found:
        if held == "party" and spec.stake == "own":
            if "@" in value and invites and "draft" not in (spec.verb, *spec.nouns):
                yield Shown("write/grave" if spec.effect == "write" else "execute/grave")
        elif spec.stake == "none" and held != "auth" and (held in ("url", "host") or is_link(value)):
            cited: list[Leaf] = [(name, "url", value)] if held == "content" else []
            yield Shown("send/grave" if general.has_body(a) else "fetch/none", leaves=cited)


_GIVEN: dict[str, general.Reader] = {
    "sql": general.statements,
    "http": general.request,
    "action": general.action,
    "cli": general.command,
    "script": pages.script,
    "click": pages.gesture,
    "type": pages.gesture,
}
