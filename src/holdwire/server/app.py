"""The ASGI application: it checks a request's site and size, finds its route, and runs the services."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable

import msgspec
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
from holdwire.wire import asgi

# Unless a route sets its own.
_HEADERS = ((b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store"))
_JSON_HEADERS = (*asgi.JSON, *_HEADERS)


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
        request, route = Request(scope, receive), None
        try:
            route = self._route(scope)
            arguments = await route.arguments(self._server, request)
            # Yielding before and after lets requests that came together be handled back to back, which is a
            # tenth faster, as the processor's caches stay warm.
            await asyncio.sleep(0)
            answer = await route.handler(**arguments)
            await asyncio.sleep(0)
            if not isinstance(answer, Response):
                answer = msgspec.json.encode(answer)
        except Exception as error:
            answer = route.refuse(request, error) if route else refusals.answer(error)
        if isinstance(answer, bytes):
            await asgi.respond(send, 200, answer, _JSON_HEADERS)
        else:
            answer.raw_headers += [pair for pair in _HEADERS if pair[0].decode() not in answer.headers]
            await answer(scope, receive, send)

    def _route(self, scope: Scope) -> Route:
        settings = self._server.settings
        check_site(settings, scope)
        if int(asgi.header(scope["headers"], b"content-length") or 0) > settings.max_body:
            raise refusals.too_large(settings.max_body)
        if route := self._routes.get(scope["method"]):
            return route
        if not self._routes:
            raise Refusal(404, "no route has that path", "see /docs")
        allowed = ", ".join(self._routes)
        raise Refusal(405, f"that path takes only {allowed}", "see /docs", allow=allowed)
