"""What every page has: the counts beside its links, the demo's banner, and share links."""

from dataclasses import dataclass

from starlette.responses import Response

from holdwire.console import rendering
from holdwire.console.view import Names, View
from holdwire.errors import HoldwireError
from holdwire.fleet.incidents import Incidents
from holdwire.server.access import ACT
from holdwire.server.passes import SECONDS, Passes, address
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state.tokens import Token


@dataclass
class DemoBanner:
    """What the demo's banner shows. Only the demo's server offers one."""

    says: str
    playing: bool = False


async def nav(view: View) -> Names:
    control = view.server.control
    return {"counts": {"holds": control.holds.waiting(), "incident": len(Incidents(control).open())}}


async def story(view: View) -> Names:
    told = view.server.services.get(DemoBanner)
    if told is None:
        raise HoldwireError("this server is not a demo", "`holdwire demo` starts one")
    return {"says": told.says, "playing": told.playing, "opened": Incidents(view.server.control).open()}


@post("/console/share", roles=ACT)
async def share(server: Server, token: Token) -> Response:
    path = address("", Passes(server.control).share(token.name))
    return rendering.html(rendering.render("frame/share", path=path, hours=SECONDS["share"] // 3600))


@post("/console/unshare", roles=ACT)
async def unshare(server: Server, token: Token) -> int:
    return Passes(server.control).revoke(token.name, "share")


REGIONS = {"frame/nav": nav, "frame/story": story}
