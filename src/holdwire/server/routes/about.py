"""The server's health, and its description of itself."""

import asyncio
from importlib.resources import files
from typing import Any

from jinja2 import Template
from msgspec import Struct
from starlette.responses import Response

from holdwire.server.access import ANY, OPEN
from holdwire.server.openapi import Api
from holdwire.server.routing import get
from holdwire.server.server import Server
from holdwire.state.tokens import Token

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Health(Struct):
    ok: bool


@get("/healthz", roles=OPEN)
async def health() -> Health:
    """Answers while the server runs."""
    return Health(True)


@get("/v1/whoami", roles=ANY)
async def whoami(token: Token) -> Token:
    """The name, role and agents of the request's token."""
    return token


@get("/openapi.json", roles=ANY)
async def openapi(server: Server) -> dict[str, Any]:
    """This API, as OpenAPI 3.1."""
    return await asyncio.to_thread(lambda: server.services[Api].document)


def _page(api: Api) -> str:
    template: Template = Template(
        files(__package__).joinpath("docs.html").read_text("utf-8"), autoescape=True
    )
    return template.render(api=api.document)


@get("/docs", roles=ANY, media_type="text/html")
async def docs(server: Server) -> Response:
    """This API, as one page that loads nothing."""
    page = await asyncio.to_thread(_page, server.services[Api])
    return Response(page, media_type="text/html", headers={"content-security-policy": _POLICY})
