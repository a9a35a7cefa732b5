"""Holds: the inbox, and what was answered lately."""

import asyncio
from itertools import accumulate

import msgspec

from holdwire.console import masking, recent
from holdwire.console.pages.live import passages
from holdwire.console.view import Names, View
from holdwire.server.refusals import Refusal
from holdwire.state import always as for_good
from holdwire.state.holds import Hold

MAX_WAITING = 25
MAX_BYTES = 200_000  # of arguments, after which no further hold is drawn
MAX_ANSWERED = 10


def _shown(view: View, holds: list[Hold]) -> list[Hold]:
    return [masking.hold(hold) for hold in holds] if view.masked else holds


async def inbox(view: View) -> Names:
    holds = view.server.control.holds
    waiting = _shown(view, holds.pending(MAX_WAITING))
    sizes = accumulate(len(msgspec.json.encode(hold.args)) for hold in waiting)
    del waiting[1 + sum(size < MAX_BYTES for size in sizes) :]
    lines = [] if view.masked else [item for item in recent.items(view.server) if b'"hold"' in item[2]]
    chosen = {hold.id: passages(recent.in_memory(lines, hold.id).decision) for hold in waiting}
    return {"holds": waiting, "passages": chosen, "total": holds.waiting()}


async def answered(view: View) -> Names:
    closed = [hold for hold in view.server.control.holds.recent() if hold.state != "pending"]
    return {"holds": _shown(view, closed[:MAX_ANSWERED])}


async def always(view: View) -> Names:
    if not view.acts:
        raise Refusal(403, "only an operator may approve")
    control = view.server.control
    hold = control.holds.get(view.get("id"))
    change = await asyncio.to_thread(for_good.propose, control, hold)
    return {"hold": hold, "diff": change.diff(), "allows": change.allows}


REGIONS = {f"holds/{each.__name__}": each for each in (inbox, answered, always)}
