"""A second listener, for Guild's agents, that has the check and nothing else.

Guild gives every field of a request to the model. So the key alone names the agent and the session: a model
that could name either could leave its taint or its quarantine behind.
"""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec
import uvicorn
from starlette.responses import Response

from holdwire.integrations.guild.contract import PATH, GuildCall, GuildDecision
from holdwire.integrations.sending import DeliveryCounts
from holdwire.server import refusals
from holdwire.server.access import check_site
from holdwire.server.hub import hub
from holdwire.server.refusals import Refusal
from holdwire.server.routes import calls
from holdwire.server.routing import JSON
from holdwire.server.server import Server
from holdwire.wire import asgi, loopback

PREFIX = "guild:"
MAX_BODY = 1 << 20


class _Check:
    def __init__(self, server: Server, tally: DeliveryCounts) -> None:
        self._server = server
        self._tally = tally

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        try:
            response = Response(msgspec.json.encode(await self._answer(scope, receive)), media_type=JSON)
            self._tally.succeed()
        except Exception as error:
            response = refusals.answer(error)
            del response.headers["www-authenticate"]
            self._tally.failed += 1
        await response(scope, receive, send)

    async def _answer(self, scope: asgi.Scope, receive: asgi.Receive) -> GuildDecision:
        server = self._server
        check_site(server.settings, scope)
        token = server.tokens.find(asgi.header(scope["headers"], b"x-api-key").strip())
        if token is None:
            raise Refusal(401, "the request has no valid key", "send an agent token as `X-API-Key`")
        if token.role != "agent":
            raise Refusal(403, f"a token of the role `{token.role}` is not for Guild", "use an agent token")
        server.limits.count_request(token)
        if (scope["method"], scope["path"]) != ("POST", PATH):
            raise Refusal(404, f"this listener has only `POST {PATH}`")
        ask = msgspec.json.decode(await asgi.read_body(receive, MAX_BODY), type=GuildCall)
        agent = PREFIX + token.name.removeprefix(PREFIX)
        # No result is ever reported, so the session counts as having read untrusted content.
        check = calls.CheckRequest(
            agent, PREFIX + token.id, ask.tool, ask.args, source="guild", wait=ask.wait
        )
        found = await calls.check(server, token, check, receive)
        hold = found.hold if found.verdict == "hold" else None
        return GuildDecision(found.id, found.verdict, found.rule, found.reason, found.remedy, hold or "")


class _Beside(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the main listener's."""
        yield


@contextlib.asynccontextmanager
async def listening(listener: socket.socket, tls: dict[str, Any], server: Server) -> AsyncIterator[None]:
    tally = DeliveryCounts()
    hub(server).served["guild-check"] = loopback.address(listener).partition("://")[2], tally
    serving = _Beside(loopback.config(_Check(server, tally), lifespan="off", log_config=None, **tls))
    task = asyncio.create_task(serving.serve([listener.dup()]))
    try:
        yield
    finally:
        serving.should_exit = True
        await task
