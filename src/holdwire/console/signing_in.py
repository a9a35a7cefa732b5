"""The only routes that need no sign-in: the way in, and the way out."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import Scope

from holdwire.console import rendering
from holdwire.server import cookies
from holdwire.server.access import OPEN, READ, authenticate
from holdwire.server.passes import Kind, Passes
from holdwire.server.refusals import Refusal
from holdwire.server.routing import get, post
from holdwire.server.server import Server


class SignIn(Struct, frozen=True):
    secret: Annotated[str, Meta(max_length=1000)]  # a link's, or one of the server's tokens


def _signed(scope: Scope, key: str, secrets: dict[Kind, str]) -> Response:
    response = JSONResponse({"key": key})
    for kind, secret in secrets.items():
        cookies.give(response, scope, kind, secret)
    return response


@get("/", roles=OPEN, masks=True)
async def root(server: Server, request: Request) -> RedirectResponse:
    return RedirectResponse("/live" if authenticate(server, request.scope) else "/sign-in", status_code=303)


@get("/sign-in", roles=OPEN)
async def sign_in_page() -> Response:
    return rendering.html(rendering.render("frame/sign-in"))


@post("/sign-in", roles=OPEN)
async def sign_in(server: Server, request: Request, data: SignIn) -> Response:
    scope, passes = request.scope, Passes(server.control)
    secret = data.secret.rpartition("#")[2].strip()  # people paste the whole link
    found = passes.redeem(secret)
    if found and found.kind == "share":
        return _signed(scope, "", {"share": secret})
    token = found.token if found else server.tokens.find(secret)
    if token is None:
        raise Refusal(
            401, "that link or token is used, expired or unknown", "`holdwire console` prints a new link"
        )
    if token.role not in READ:
        raise Refusal(403, f"an {token.role}'s token cannot sign in", "use a viewer's or an operator's")
    session, key = passes.open(token)
    return _signed(scope, key, {"session": session, "share": ""})


@post("/sign-in/end", roles=OPEN)
async def sign_out(server: Server, request: Request) -> Response:
    scope = request.scope
    found = cookies.pass_of(server, scope)
    if found and found.kind == "session":
        cookies.token_of(server, scope)  # refuses a request without the key
        Passes(server.control).end(cookies.secret_of(scope, "session"))
    return _signed(scope, "", {found.kind: ""} if found else {})
