"""The only routes that need no sign-in: the way in, and the way out."""

import contextlib
from typing import Annotated
from urllib.parse import urlencode

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import Scope

from holdwire.console import rendering
from holdwire.server import cookies, oidc, refusals
from holdwire.server.access import OPEN, READ, authenticate
from holdwire.server.passes import Kind, Passes
from holdwire.server.refusals import Refusal
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state.seal import seal, unseal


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
async def sign_in_page(server: Server, next: str = "") -> Response:
    return _page(server, next)


def _page(server: Server, next: str, refusal: Refusal | None = None) -> Response:
    provider = server.services.get(oidc.Provider)
    start, problem = provider and provider.console + oidc.START, refusal and refusals.problem(refusal)
    response = rendering.html(rendering.render("frame/sign-in", start=start, next=next, problem=problem))
    response.status_code = refusal.status if refusal else 200
    return response


def _provider(server: Server) -> oidc.Provider:
    if provider := server.services.get(oidc.Provider):
        return provider
    raise Refusal(404, "this server has no identity provider", "see docs/console.md")


@get(oidc.START, roles=OPEN)
async def to_provider(
    server: Server, request: Request, next: Annotated[str, Meta(max_length=1000)] = ""
) -> Response:
    """What the browser must bring back is in a sealed cookie, so that any replica can take it."""
    flow = request.scope["session"] = {"next": next}
    try:
        response = await _provider(server).redirect(request)
    except Refusal as refusal:
        return _page(server, next, refusal)
    cookies.give(response, request.scope, "link", seal(server.guard.key, flow).hex())
    return response


@get(oidc.CALLBACK, roles=OPEN)
async def from_provider(server: Server, request: Request) -> Response:
    """It ends at a one-time link, whose page hands the browser its session's key."""
    flow = None
    with contextlib.suppress(ValueError):
        flow = unseal(server.guard.key, bytes.fromhex(cookies.secret_of(request.scope, "link")))
    request.scope["session"] = flow if isinstance(flow, dict) else {}
    next = request.session.get("next", "")
    try:
        secret = Passes(server.control).link(await _provider(server).person(request))
    except Refusal as refusal:
        response = _page(server, next, refusal)
    else:
        response = RedirectResponse(f"/sign-in?{urlencode({'next': next})}#{secret}", 303)
    cookies.give(response, request.scope, "link", "")
    return response


@post("/sign-in", roles=OPEN)
async def sign_in(server: Server, request: Request, data: SignIn) -> Response:
    scope, passes = request.scope, Passes(server.control)
    secret = data.secret.rpartition("#")[2].strip()  # people paste the whole link
    found = passes.redeem(secret)
    if found and found.kind == "share":
        own = cookies.pass_of(server, scope)
        return _signed(scope, "", {} if own and own.kind == "session" else {"share": secret})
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
