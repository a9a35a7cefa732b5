"""The gateway in front of a Streamable HTTP server. A client's own credentials pass through."""

import asyncio
import contextlib
import time
from functools import partial

from holdwire.doors.mcp import messages, waiting
from holdwire.doors.mcp.messages import FAILED, MAX_BYTES, Message, Unreadable
from holdwire.doors.mcp.peers import Peers
from holdwire.doors.mcp.relay import Command, Relay, Request, ToClient, ToServer
from holdwire.doors.mcp.remote import Remote
from holdwire.doors.mcp.screener import Screener
from holdwire.errors import HoldwireError
from holdwire.runtime.recent import Recent
from holdwire.wire import asgi, sse
from holdwire.wire.asgi import BodyTooLarge, Receive, Scope, Send
from holdwire.wire.upstream import UpstreamReply

MAX_SESSIONS = 10_000
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class HttpGateway:
    """An ASGI application. Every path leads to the one upstream URL."""

    def __init__(self, screener: Screener, upstream: Remote) -> None:
        screener.defers = True
        self._peers = Peers(screener)
        self._upstream = upstream
        self._sessions: Recent[str, Relay] = Recent(MAX_SESSIONS)
        self._lone: set[Relay] = set()  # each serves one request that belongs to no session

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._upstream.lifespan(receive, send)
        if scope["path"].startswith("/.well-known/"):  # a client's search for sign-in metadata
            return await asgi.respond(send, 404, b"", ())
        relay = self._relay(scope)
        exchange = _Exchange(relay, self._upstream, self._peers, scope, send)
        try:
            body = await asgi.read_body(receive, MAX_BYTES)
            await asgi.while_connected(receive, exchange.run(self._take(exchange, scope, body)))
        except BodyTooLarge as error:
            await asgi.respond(send, 413, relay.refuse(Unreadable(error.message)).data)
        except Unreadable as error:
            await asgi.respond(send, 400, relay.refuse(error).data)
        except ConnectionResetError:
            pass
        finally:
            self._lone.discard(relay)
        return None

    def _relay(self, scope: Scope) -> Relay:
        session = asgi.header(scope["headers"], b"mcp-session-id")
        relay = self._sessions.get(session) or Relay(*self._peers.of(scope))
        if session:
            self._sessions[session] = relay
        else:
            self._lone.add(relay)
        return relay

    def _take(self, exchange: "_Exchange", scope: Scope, body: bytes) -> list[Command]:
        if not body and scope["method"] != "POST":
            return [ToServer(b"")]
        # The server must decode the very text that was judged.
        kind = asgi.header(scope["headers"], b"content-type").lower().replace('"', "")
        is_utf8 = kind.count("charset") == kind.count("charset=utf-8")
        if asgi.header(scope["headers"], b"content-encoding") or not is_utf8:
            raise Unreadable("it is not plain UTF-8")
        exchange.message = message = messages.from_client(body)
        if message.get("method") == "notifications/cancelled" and exchange.relay in self._lone:
            for other in self._lone:
                if other.held and other.screener is exchange.relay.screener:
                    other.cancel(message)
        return exchange.relay.take(message, body, time.monotonic())


class _Exchange:
    """One HTTP request and its response."""

    def __init__(self, relay: Relay, upstream: Remote, peers: Peers, scope: Scope, send: Send) -> None:
        self.relay = relay
        self.message: Message = {}
        self._screener = relay.screener
        self._upstream = upstream
        self._is_owner = partial(peers.is_owner, scope)
        self._scope = scope
        self._send = send
        self._streaming = False
        self._resumable = False  # the stream has event ids, so its answer may come on a later one

    async def run(self, commands: list[Command]) -> None:
        id = messages.request_id(self.message)
        try:
            if commands and isinstance(commands[0], Request):
                commands = await waiting.wait(self.relay, commands[0], self._event)
            if not commands:
                await self._answer(202, b"")
            elif isinstance(commands[0], ToClient):
                await self._answer(200, commands[0].data)
            elif isinstance(commands[0], ToServer):
                await self._forward(commands[0].data, id)
        except HoldwireError as error:
            status = 502 if id is None else 200  # clients show a JSON-RPC error, but not a 502's body
            await self._answer(status, messages.error(id, FAILED, error.message))
        finally:
            if id is not None:
                self.relay.held.pop(id, None)
                if not self._resumable:
                    self.relay.sent.pop(id, None)

    async def _forward(self, body: bytes, id: messages.Id | None) -> None:
        request = self.relay.sent.get(id) if id is not None else None
        seconds = self._screener.settings.silent_seconds
        headers = [header for header in self._scope["headers"] if header[0] != b"origin"]  # checked already
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            if request and self.relay.is_overdue(request, time.monotonic(), seconds):
                patience.reschedule(0)
            else:
                timer = loop.call_later(min(seconds, 1), look)

        timer = loop.call_later(min(seconds, 1), look)
        try:
            async with (
                asyncio.timeout(None) as patience,
                self._upstream.exchange(self._scope["method"], headers, body, self._is_owner) as reply,
            ):
                await (self._stream(reply, id) if reply.is_stream else self._whole(reply))
        except TimeoutError:
            raise HoldwireError(f"the server did not answer `{self.message.get('method')}` in time") from None
        finally:
            timer.cancel()

    async def _whole(self, reply: UpstreamReply) -> None:
        body = await reply.read(MAX_BYTES)
        try:
            parts = self._from_server(body) if body else []
            body = b"[%s]" % b",".join(parts) if len(parts) > 1 else b"".join(parts)
        except Unreadable:
            if reply.status < 300 and messages.request_id(self.message) is not None:
                raise
            if reply.status >= 400 and "id" in self.message:  # clients show an error page to the model
                self._screener.read("", {"page": body.decode(errors="replace")})
            parts = []
        if not self._streaming:
            await asgi.respond(self._send, reply.status, body, reply.headers)
        elif parts and reply.status == 200:
            await asgi.write(self._send, b"".join(map(sse.encode, parts)), more=False)
        else:
            raise HoldwireError(f"the server answered with status {reply.status}")

    async def _stream(self, reply: UpstreamReply, id: messages.Id | None) -> None:
        if not self._streaming:
            self._streaming = True
            # Our own type, so that no client reads as one JSON text what was screened as events.
            theirs = [header for header in reply.headers if header[0] not in dict(_STREAM)]
            await asgi.start(self._send, reply.status, [*theirs, *_STREAM])
        parser, last = sse.Parser(MAX_BYTES), b""
        while chunk := await reply.chunk():
            last = b"".join(map(self._screened, parser.feed(chunk)))
            if reply.exhausted:  # one write then ends the response too
                break
            if last:
                await asgi.write(self._send, last)
                last = b""
        if id in self.relay.sent and not self._resumable:
            last += sse.encode(messages.error(id, FAILED, "the server ended its stream without an answer"))
        await asgi.write(self._send, last, more=False)

    def _from_server(self, data: bytes) -> list[bytes]:
        soon = asyncio.get_running_loop().call_soon
        soon(soon, self._screener.prepare)  # the reply goes out in the loop's next turn
        return self.relay.from_server(data, time.monotonic())

    def _screened(self, event: sse.Event) -> bytes:
        self._resumable |= bool(event.id)
        if event.name == "endpoint":
            raise HoldwireError(
                "the server speaks the old SSE transport; give --url its Streamable HTTP address"
            )
        if not (event.data and event.data.strip()):
            return event.raw
        with contextlib.suppress(Unreadable):
            parts = self._from_server(event.data)
            if parts == [event.data]:
                return event.raw
            return b"".join(sse.encode(data, event.name, event.id) for data in parts)
        return b""

    async def _event(self, data: bytes) -> None:
        """Progress of a hold. Only a client that asks for it gets a stream before the server answers."""
        if "text/event-stream" in asgi.header(self._scope["headers"], b"accept"):
            if not self._streaming:
                self._streaming = True
                await asgi.start(self._send, 200, _STREAM)
            await asgi.write(self._send, sse.encode(data))

    async def _answer(self, status: int, data: bytes) -> None:
        if self._streaming:
            await asgi.write(self._send, sse.encode(data) if data and status == 200 else b"", more=False)
        else:
            await asgi.respond(self._send, status, data)
