"""The console's routes: its pages, their regions, and the stream."""

import asyncio
import time
from functools import partial
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse

from holdwire.console import assets, rendering, signing_in, stream
from holdwire.console.pages import evidence, fleet, frame, holds, incident, live, playbook, policy, runs
from holdwire.console.view import Region, View
from holdwire.errors import HoldwireError
from holdwire.server import refusals
from holdwire.server.access import READ, authenticate
from holdwire.server.refusals import Refusal
from holdwire.server.routing import EVENTS, get, routes_of
from holdwire.server.server import Server
from holdwire.state.tokens import Token


class ConsolePage(NamedTuple):
    path: str
    title: str
    key: str  # its shortcut, after `g`
    regions: tuple[str, ...]  # those that come with it; the browser fetches the slow ones


PAGES = {
    "live": ConsolePage("/live", "Live", "l", ("banner", "agents", "sessions", "calls")),
    "holds": ConsolePage("/holds", "Holds", "h", ("inbox", "answered")),
    "runs": ConsolePage("/runs", "Runs", "r", ("list",)),
    "incident": ConsolePage("/incidents", "Incidents", "i", ("list", "detail")),
    "policy": ConsolePage("/policy", "Policy", "p", ("editor", "versions", "copilot")),
    "fleet": ConsolePage("/fleet", "Fleet", "f", ("mcp", "decoys", "bans")),
    "evidence": ConsolePage("/evidence", "Evidence", "e", ("times", "evaluation", "cost", "ledger", "parts")),
}
_MODULES = (frame, live, holds, runs, incident, policy, playbook, fleet, evidence)
REGIONS: dict[str, Region] = {name: region for each in _MODULES for name, region in each.REGIONS.items()}


async def _region(view: View, name: str) -> Markup:
    """A region that cannot be drawn says why, and the rest of its page stands."""
    try:
        return rendering.render(name, view=view, pages=PAGES, **await REGIONS[name](view))
    except HoldwireError as error:
        return rendering.render("frame/problem", problem=refusals.problem(error))


def _refuse(request: Request, error: Exception) -> Response:
    """Someone who opens a page without having signed in is shown the way."""
    answer = refusals.answer(error)
    if answer.status_code == 401 and "html" in request.headers.get("accept", ""):
        wanted = f"{request.scope['path']}?{request.query_params}".removesuffix("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)
    return answer


_shown = partial(get, roles=READ, masks=True, refuse=_refuse)


async def page(name: str, server: Server, token: Token, request: Request) -> Response:
    await server.feed.catch_up()
    view = View(server, token, {**request.query_params, "page": name})
    position = stream.position(view)
    demo = server.services.get(frame.DemoBanner) is not None
    wanted = ["frame/nav", *["frame/story"] * demo, *(f"{name}/{region}" for region in PAGES[name].regions)]
    drawn = dict(zip(wanted, await asyncio.gather(*(_region(view, each) for each in wanted)), strict=True))
    names = {"view": view, "pages": PAGES, "drawn": drawn, "position": position, "now": time.time()}
    return rendering.html(rendering.render(f"{name}/page", **names, demo=demo))


@_shown("/console/{owner}/{name}")
async def region(server: Server, token: Token, request: Request, owner: str, name: str) -> Response:
    if f"{owner}/{name}" not in REGIONS:
        raise Refusal(404, f"the console has no region `{owner}/{name}`")
    await server.feed.catch_up()
    return rendering.html(await _region(View(server, token, dict(request.query_params)), f"{owner}/{name}"))


@_shown("/console/stream", media_type=EVENTS)
async def news(server: Server, token: Token, request: Request) -> StreamingResponse:
    view, scope = View(server, token, dict(request.query_params)), request.scope
    view.number("until")  # refuses a bad one while an error can still be sent
    after = request.headers.get("last-event-id") or view.get("after")
    events = stream.events(view, after, lambda: authenticate(server, scope) == token)
    return StreamingResponse(events, media_type=EVENTS, headers={"x-accel-buffering": "no"})


_PAGES = (_shown(each.path)(partial(page, name)) for name, each in PAGES.items())
ROUTES = (*_PAGES, region, news, *routes_of(assets, signing_in, *_MODULES))
