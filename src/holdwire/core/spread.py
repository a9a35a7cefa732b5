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

LARGEST = 256_000  # bytes of arguments; on another replica, a larger call's result is a stranger's prose
_HARMLESS = ("read", "write", "fetch", "execute", "install")


class Running(Struct, frozen=True):
    analysis: Analysis
    decision: Decision
    spent: tuple[float, dict[str, float]] | None  # under caps


def leave(memory: Memory, pending: Pending) -> None:
    analysis, call = pending.analysis, b""
    if len(analysis.encoded) <= LARGEST:
        spent = pending.tally.spent if pending.tally else None
        decision = replace(pending.decision, verdict="allow")  # an approval may be just about to say so
        call = msgspec.json.encode(Running(replace(analysis, definition=None), decision, spent))
    memory.note_call(pending.decision.id, pending.call_id, call)


def take(memory: Memory, id: str, known: Pending | None, *, more: bool) -> Pending | Running | None:
    """The call with this id or `call_id`. None if it is unknown, or the id could mean two different calls."""
    named = {own: call for own, (call_id, call) in memory.calls.items() if id in (own, call_id)}
    if not named:  # a `call_id` whose call has had its result elsewhere may have been used again
        return known if known and (id == known.decision.id or not known.ran) else None
    last = next(reversed(named))
    if not more:
        memory.note_call(last, None, None)
    if known and named.keys() == {known.decision.id}:
        return known
    calls = [msgspec.json.decode(call, type=Running) for call in named.values() if call]
    different = {(each.analysis.call.tool, each.analysis.encoded, each.analysis.place.cwd) for each in calls}
    return calls[-1] if len(calls) == len(named) and len(different) == 1 else None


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
