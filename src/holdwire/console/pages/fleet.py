"""Fleet: the heatmap and its cells, the top risks, MCP servers, decoys and the denylist."""

import asyncio

from msgspec import Struct

from holdwire.console import recent, redline
from holdwire.console.paging import paged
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

HEAT = (1, 3, 10, 100)  # the risk at which each colour of the heatmap begins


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
    ranked, summary = await asyncio.gather(store.run(views.riskiest), store.run(views.summary))
    ranked.sort(key=lambda agent: agent[1])  # or a synthetic fleet would crowd the live agents out
    page = paged(view, "heat", ranked, lambda agent: agent[0], 24)
    return {
        "page": page,
        "map": await store.run(views.heatmap, agents=page.items),
        "summary": summary,
        "steps": HEAT,
    }


async def cell(view: View) -> Names:
    since = view.number("since")
    wanted = views.CallFilter(
        agent=view.get("agent"), since=since, until=since + HOUR, stops=bool(view.get("stops")),
        before=view.get("before"),
    )  # fmt: skip
    calls, page = await recent.stored(view, wanted)
    return {"calls": calls, "since": since, "page": page}


async def risks(view: View) -> Names:
    store, words = history(view.server), view.words("risks")
    for synthetic in False, True:
        top = await store.run(views.top_risks, limit=views.MAX_PAGE, synthetic=synthetic, words=words)
        if found := top.risks:
            break
    page = paged(view, "risks", found, lambda risk: f"{risk.rule} {risk.agent} {risk.tool}", 8)
    return {"risks": page, "most": views.MAX_PAGE}


async def mcp(view: View) -> Names:
    def read() -> Names:
        servers = Pins(view.server.control).all()
        withheld = [
            (server, tool, pin)
            for server, pins in servers.items()
            for tool, pin in pins.items()
            if pin.pending and not view.masked
        ]
        changes = paged(view, "withheld", withheld, lambda each: f"{each[0]} {each[1]}", 5)
        marked = [
            redline.changes(pin.approved.definition if pin.approved else {}, pin.latest.definition)
            for _, _, pin in changes.items
        ]
        listed = paged(view, "servers", servers.items(), lambda each: each[0])
        return {"servers": listed, "changes": changes, "marked": marked}

    return await asyncio.to_thread(read)


async def decoys(view: View) -> Names:
    planted = planting.table(view.server.control).all()
    shown = [] if view.masked else reversed(planted.values())
    return {"decoys": paged(view, "decoys", shown, lambda d: f"{d.place} {d.kind}"), "total": len(planted)}


async def bans(view: View) -> Names:
    banned = view.server.control.banned.all()
    shown = [] if view.masked else reversed(banned.items())
    return {
        "bans": paged(view, "bans", shown, lambda b: f"{b[0]} {b[1].by} {b[1].reason}"),
        "total": len(banned),
    }


@post("/console/pins", roles=ACT)
async def approve_tool(server: Server, token: Token, data: PinApproval) -> None:
    Pins(server.control).approve(data.server, {data.tool: data.digest}, token.name)


REGIONS = {f"fleet/{each.__name__}": each for each in (heatmap, cell, risks, mcp, decoys, bans)}
