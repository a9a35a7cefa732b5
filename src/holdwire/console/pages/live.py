"""Live: agents, sessions, the stream of calls, and one call in full."""

import contextlib
import time

from holdwire.console import masking, recent
from holdwire.console.paging import paged
from holdwire.console.view import Names, View
from holdwire.fleet.backtest.reach import targets
from holdwire.model import Decided, Target
from holdwire.state import STRICTNESS
from holdwire.state.holds import UnknownHold
from holdwire.state.roster import SessionRow

LOOP_MICROS = 5 * 60 * 10**6  # how long after its last refusal a loop is still shown
_LOOP_RECORDS = 5000


async def banner(view: View) -> Names:
    server, since = view.server, time.time_ns() // 1000 - LOOP_MICROS
    lines = (item for item in recent.items(server, _LOOP_RECORDS) if b'"loop":true' in item[2])
    containment = server.guard.containment()
    loops: dict[tuple[str, str], Decided] = {}
    for call in recent.calls(lines):
        if call.time < since:
            break
        if call.loop and not containment.kills(call.facts.agent, call.session):
            loops.setdefault((call.facts.agent, call.session), masking.call(call))
    return {"loops": paged(view, "loops", loops.values(), lambda call: call.facts.agent, 3)}


async def agents(view: View) -> Names:
    contained = view.get("agents_is")
    every = [
        row for row in view.server.roster.agents().items() if not contained or row[1].standing != "normal"
    ]
    # By name, so that a row does not move from under the pointer whenever its agent calls.
    every.sort(key=lambda row: (-STRICTNESS[row[1].standing], row[0]))
    return {"agents": paged(view, "agents", every, lambda row: row[0], 8)}


async def sessions(view: View) -> Names:
    def text(row: SessionRow) -> str:
        return f"{row.agent} {row.session} {row.tool} {'' if view.masked else row.target}"

    killed = view.get("sessions_is")
    every = [
        row for row in view.server.roster.sessions(view.get("agent") or None) if row.killed or not killed
    ]
    return {"sessions": paged(view, "sessions", sorted(every, key=lambda row: -row.first), text, 8)}


async def calls(view: View) -> Names:
    oldest = next(recent.records(recent.items(view.server)[-1:]), None)
    return (await recent.page(view))._asdict() | {"oldest": oldest.time if oldest else 0}


def passages(call: Decided | None) -> list[Target]:
    """The targets that untrusted text chose, one for each passage."""
    aimed = targets(call.facts) if call else []
    return list({target.excerpt: target for target in reversed(aimed) if target.excerpt}.values())


async def call(view: View) -> Names:
    told, hold = await recent.find(view, view.get("id"), view.number("at")), None
    with contextlib.suppress(UnknownHold):
        hold = view.server.control.holds.get(told.call.id)
    return told._asdict() | {"hold": hold, "passages": passages(told.call)}


REGIONS = {f"live/{each.__name__}": each for each in (banner, agents, sessions, calls, call)}
