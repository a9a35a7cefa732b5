"""A session whose calls are spread over several machines.

Replicas that share a database leave each call that runs in the session's memory, as its result may reach
another. Guards that share only a server have a memory each, and so hold the session's grave calls.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from holdwire.core.pending import Pending
from holdwire.flow.memory import Memory
from holdwire.model import Analysis, Decision, Finding
from holdwire.state.memory import OpenCall

LARGEST = 256_000  # bytes of arguments; on another replica, a larger call's result is a stranger's prose
_HARMLESS = ("read", "write", "fetch", "execute", "install")


class Running(Struct, frozen=True):
    analysis: Analysis
    decision: Decision
    repeats_under: str  # the policy's version, if running it again uses up nothing


def leave(memory: Memory, pending: Pending) -> None:
    analysis, decision, call = pending.analysis, pending.decision, b""
    if len(analysis.encoded) <= LARGEST:
        version = pending.policy.version if decision.allowed and pending.is_repeatable else ""
        decision = replace(decision, verdict="allow")  # an approval may be just about to say so
        call = msgspec.json.encode(Running(replace(analysis, definition=None), decision, version))
    spent = pending.tally.spent if pending.tally else None
    memory.note_call(decision.id, OpenCall(pending.call_id, call, spent))


def named(memory: Memory, id: str) -> dict[str, OpenCall]:
    """The calls that await a result and have this id or `call_id`, oldest first."""
    return {own: call for own, call in memory.calls.items() if id in (own, call.call_id)}


def only(calls: dict[str, OpenCall]) -> Running | None:
    """The last of these, if they are known to be all the same call."""
    found = [msgspec.json.decode(call.running, type=Running) for call in calls.values() if call.running]
    different = {(each.analysis.call.tool, each.analysis.encoded, each.analysis.place.cwd) for each in found}
    return found[-1] if len(found) == len(calls) and len(different) == 1 else None


def doubt(memory: Memory, analysis: Analysis, is_elsewhere: Callable[[], bool | None] | None) -> None:
    """Add a finding to a grave call, unless this memory is known to be the session's only one."""
    if not _is_grave(analysis):
        return
    elsewhere = memory.is_partial or (is_elsewhere and is_elsewhere())
    if elsewhere and not memory.is_partial:
        memory.note_elsewhere()
    if elsewhere is None:
        detail = "the server is away, and only it knows whether another machine has served this session"
        analysis.facts.findings.append(Finding("flow.lost", detail))
    elif elsewhere:
        detail = "another machine has served this session; HOLDWIRE_DATABASE_URL lets them share its memory"
        analysis.facts.findings.append(Finding("flow.lost", detail))


def _is_grave(analysis: Analysis) -> bool:
    by_command = any(effect.via and effect.kind not in _HARMLESS for effect in analysis.facts.effects)
    return by_command or analysis.spec.stake == "grave" or any(map(_is_grave, analysis.calls))
