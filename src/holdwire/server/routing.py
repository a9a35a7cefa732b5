"""Declaring a route: an async function whose arguments say what it needs.

`server`, `token` and `request` are given by name, and `data` is the JSON body. Any other argument comes from
the path, if that names it, or else from the query. msgspec checks both against the annotations. What the
function returns is the response, or its body as JSON.
"""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from holdwire.server import bodies, cookies, refusals
from holdwire.server.access import Roles, admit
from holdwire.server.server import Server
from holdwire.wire.asgi import BodyTooLarge, read_body

JSON, EVENTS = "application/json", "text/event-stream"
_GIVEN = ("server", "token", "request")

Handler = Callable[..., Awaitable[Any]]


def _refuse(_: Request, error: Exception) -> Response:
    return refusals.answer(error)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    roles: Roles
    media_type: str = JSON
    masks: bool = False  # it hides arguments from a share link, which may therefore read it
    refuse: Callable[[Request, Exception], Response] = _refuse

    @property
    def methods(self) -> tuple[str, ...]:
        """Monitors ask with HEAD. A stream has no end, so its head alone would block the connection."""
        return ("GET", "HEAD") if self.method == "GET" and self.media_type != EVENTS else (self.method,)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.handler)

    @cached_property
    def _unwanted(self) -> list[str]:
        return [name for name in _GIVEN if name not in self.signature.parameters]

    @cached_property
    def body(self) -> inspect.Parameter | None:
        return self.signature.parameters.get("data")

    @cached_property
    def parameters(self) -> type[msgspec.Struct]:
        """Those of the path and the query."""
        fields = [
            (each.name, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
            for each in self.signature.parameters.values()
            if each.name not in (*_GIVEN, "data")
        ]
        return msgspec.defstruct("Parameters", fields, kw_only=True)

    async def arguments(self, server: Server, request: Request) -> dict[str, Any]:
        # The token is checked before anything else of the request is read.
        request.scope[cookies.MASKS] = self.masks
        token = admit(server, request.scope, self.roles) if self.roles else None
        found: dict[str, Any] = {"server": server, "token": token, "request": request}
        for name in self._unwanted:
            del found[name]
        if self.parameters.__struct_fields__:
            texts = {**request.query_params, **request.path_params}
            found |= msgspec.structs.asdict(msgspec.convert(texts, self.parameters, strict=False))
        if self.body:
            try:
                body = await read_body(request.receive, server.settings.max_body)
            except BodyTooLarge:
                raise refusals.too_large(server.settings.max_body) from None
            if body or self.body.default is self.body.empty:
                found["data"] = bodies.decode(body, self.body.annotation)
        return found


def routes_of(*modules: ModuleType) -> list[Route]:
    """The routes that these modules declare, in order."""
    return [each for module in modules for each in vars(module).values() if isinstance(each, Route)]


def get(path: str, *, roles: Roles, **options: Any) -> Callable[[Handler], Route]:
    return lambda handler: Route("GET", path, handler, roles, **options)


def post(path: str, *, roles: Roles, **options: Any) -> Callable[[Handler], Route]:
    return lambda handler: Route("POST", path, handler, roles, **options)
