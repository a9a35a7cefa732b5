"""Fleet: the heatmap and its cells, the top risks, MCP servers, decoys and the denylist."""

import asyncio

from msgspec import Struct

from holdwire.console import masking
from holdwire.console.view import Names, View
from holdwire.doors.mcp.pins import Pins
from holdwire.errors import HoldwireError
from holdwire.fleet import views
from holdwire.fleet.engine import require_extra
from holdwire.fleet.schema import HOUR
from holdwire.server.access import ACT
from holdwire.server.history import history
from holdwire.server.refusals import ErrorBody
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state import planting
from holdwire.state.tokens import Token

MAX_LIVE, MAX_SYNTHETIC = 30, 12  # rows of the heatmap
MAX_LISTED = 50


class PinApproval(Struct, frozen=True):
    server: str
    tool: str
    digest: str


def lacking() -> ErrorBody | None:
    """How to get the store, if it is not installed."""
    try:
        require_extra()
    except HoldwireError as error:
        return ErrorBody(error.message, error.help)
    return None


async def heatmap(view: View) -> Names:
    store = history(view.server)
    # Asked apart, or a synthetic fleet would crowd the live agents out of the riskiest.
    real, every, summary = await asyncio.gather(
        store.run(views.heatmap, synthetic=False), store.run(views.heatmap), store.run(views.summary)
    )
    synthetic = [band for band in every.agents if band.synthetic]
    groups = {"Live agents": real.agents[:MAX_LIVE], "Synthetic agents": synthetic[:MAX_SYNTHETIC]}
    return {
        "groups": {name: (bands, max(max(b.risk) for b in bands)) for name, bands in groups.items() if bands},
        "starts": [real.since + number * HOUR for number in range(real.hours)],
        "summary": summary,
        "receipts_made": real.receipts + every.receipts,
    }


async def cell(view: View) -> Names:
    since = view.number("since")
    wanted = views.CallFilter(
        agent=view.get("agent"), since=since, until=since + HOUR, stops=bool(view.get("stops")),
        before=view.get("before"),
    )  # fmt: skip
    page = await history(view.server).run(views.calls, wanted)
    calls = [masking.call(each.call) if view.masked else each.call for each in page.calls]
    return {"calls": calls, "since": since, "page": page}


async def risks(view: View) -> Names:
    store = history(view.server)
    real = await store.run(views.top_risks, limit=8, synthetic=False)
    return {"risks": (real if real.risks else await store.run(views.top_risks, limit=8)).risks}


async def mcp(view: View) -> Names:
    pins = Pins(view.server.control)
    servers, changes = await asyncio.to_thread(lambda: (pins.all(), pins.changes()))
    return {"servers": servers, "changes": changes[:MAX_LISTED]}


async def decoys(view: View) -> Names:
    planted = planting.table(view.server.control).all()
    return {"decoys": list(planted.values())[: -MAX_LISTED - 1 : -1], "total": len(planted)}


async def bans(view: View) -> Names:
    banned = view.server.control.banned.all()
    return {"bans": [] if view.masked else list(banned.items())[: -MAX_LISTED - 1 : -1], "total": len(banned)}


@post("/console/pins", roles=ACT)
async def approve_tool(server: Server, token: Token, data: PinApproval) -> None:
    Pins(server.control).approve(data.server, {data.tool: data.digest}, token.name)


REGIONS = {f"fleet/{each.__name__}": each for each in (heatmap, cell, risks, mcp, decoys, bans)}
