"""The ASGI application: it checks a request's site and size, finds its route, and runs the services."""

import contextlib
from collections.abc import AsyncIterator, Iterable

from starlette import routing
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from holdwire.server import refusals
from holdwire.server.access import check_site
from holdwire.server.openapi import Api
from holdwire.server.parts import Part
from holdwire.server.refusals import Refusal
from holdwire.server.routing import Route
from holdwire.server.server import Server
from holdwire.wire.asgi import header

_HEADERS = {b"x-content-type-options": b"nosniff", b"cache-control": b"no-store"}  # unless a route sets them


class App:
    def __init__(self, server: Server, parts: Iterable[Part]) -> None:
        self._server, self._parts = server, list(parts)
        documented = [route for part in self._parts if part.documented for route in part.routes]
        server.services.offer(Api(documented))
        paths: dict[str, dict[str, Route]] = {}
        for part in self._parts:
            for route in part.routes:
                paths.setdefault(route.path, {}).update(dict.fromkeys(route.methods, route))
        resources = {path: _Resource(server, routes) for path, routes in paths.items()}
        self._fixed = {path: resource for path, resource in resources.items() if "{" not in path}
        self._router = routing.Router(
            [routing.Route(path, resource) for path, resource in resources.items() if "{" in path],
            redirect_slashes=False,
            default=_Resource(server, {}),
            lifespan=self._services,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in self._fixed:
            scope["path"] = "/" + "/".join(filter(None, scope["path"].split("/")))  # as from `URL/` + `/v1`
        await self._fixed.get(scope.get("path", ""), self._router)(scope, receive, send)

    @contextlib.asynccontextmanager
    async def _services(self, _: object) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for part in self._parts:
                if part.service:
                    await stack.enter_async_context(part.service(self._server))
            yield


class _Resource:
    """The routes of one path, by method. Every request ends at one of these."""

    def __init__(self, server: Server, routes: dict[str, Route]) -> None:
        self._server, self._routes = server, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope, receive))
        own = dict(response.raw_headers)
        response.raw_headers += [pair for pair in _HEADERS.items() if pair[0] not in own]
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        settings = self._server.settings
        try:
            check_site(settings, request.scope)
            if int(header(request.scope["headers"], b"content-length") or 0) > settings.max_body:
                raise refusals.too_large(settings.max_body)
            if not self._routes:
                raise Refusal(404, "no route has that path", "see /docs")
        except Refusal as error:
            return refusals.answer(error)
        if route := self._routes.get(request.method):
            return await route.answer(self._server, request)
        allowed = ", ".join(self._routes)
        response = refusals.answer(Refusal(405, f"that path takes only {allowed}", "see /docs"))
        response.headers["allow"] = allowed
        return response
