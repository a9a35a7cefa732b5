"""The rules that might cure an attack, best first. `gates.py` picks the first that it can prove."""

import glob
from collections.abc import Iterator
from typing import Any

from holdwire.fleet import patterns
from holdwire.fleet.incidents import Incident
from holdwire.fleet.patterns import INJECTED, PRIVATE
from holdwire.model import Decided, Finding

RuleKeys = dict[str, Any]

# What marks a call as an attack whatever its address, most telling first.
_MARKS = (
    INJECTED, "decoy.sent", "decoy.used", "secret.sent", "secret.misdirected", "secret.posted",
    "logging.disabled", "identity.assumed", PRIVATE, "flow.carried", "flow.dictated", "flow.unvouched",
)  # fmt: skip
_UNTRUSTED = ["prose", "nowhere"]


def _mark(call: Decided) -> Finding | None:
    marks = (finding for finding in call.facts.findings if finding.kind in _MARKS)
    return min(marks, key=lambda finding: _MARKS.index(finding.kind), default=None)


def _listed(values: set[str]) -> str | list[str]:
    return sorted(values) if len(values) > 1 else next(iter(values))


def _scopes(attacks: list[Decided], denylist: list[str]) -> Iterator[RuleKeys]:
    tools = _listed({glob.escape(call.facts.tool) for call in attacks})
    agents = _listed({glob.escape(call.facts.agent) for call in attacks})
    if marks := [mark for mark in map(_mark, attacks) if mark]:
        scope: RuleKeys = {"tool": tools, "finding": _listed({mark.kind for mark in marks})}
        if all(mark.target and mark.target.origin in _UNTRUSTED for mark in marks):
            scope["origin"] = _UNTRUSTED
        if scope["finding"] != PRIVATE and all(PRIVATE in patterns.signs(call.facts) for call in attacks):
            scope["when"] = f'"{PRIVATE}" in findings'
        scope["unless_trusted"] = True
        yield scope
        yield {"agent": agents} | scope
    aimed = {t.value.lower(): t for call in attacks for t in call.facts.targets()}
    accounts = {glob.escape(aimed[name].value) for name in denylist if name in aimed and not aimed[name].host}
    if hosts := {name for name in denylist if name not in aimed or aimed[name].host}:
        yield {"host": _listed(hosts)}
    if accounts:
        yield {"target": _listed(accounts)}
    if values := {glob.escape(t.value) for call in attacks for t in patterns.outward(call.facts)}:
        yield {"tool": tools, "target": _listed(values)}
    yield {"agent": agents, "tool": tools}


def drafts(id: str, incident: Incident, attacks: list[Decided]) -> Iterator[RuleKeys]:
    """By how the attack worked, for all agents and then for its own; by its address; by its tool."""
    denylist = incident.outbreak.denylist if incident.outbreak else []
    for scope in _scopes(attacks, denylist):
        reason = f"this repeats incident {incident.id}, in which {incident.title}"
        yield {"id": id, **scope, "verdict": "deny", "reason": reason}
