"""Speaks Streamable HTTP for a client that speaks stdio. It only carries messages: the relay screens them."""

import asyncio
import base64
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from holdwire.clients.messages import part
from holdwire.doors.mcp import messages
from holdwire.doors.mcp.messages import FAILED, MAX_BYTES, Message
from holdwire.doors.mcp.relay import Relay
from holdwire.doors.mcp.remote import Remote
from holdwire.errors import HoldwireError
from holdwire.wire import asgi, sse

RETRY_SECONDS = 1.0  # before a stream that has ended is taken up again
_HEADERS = (*asgi.JSON, (b"accept", b"application/json, text/event-stream"))
_PLAIN_HEADER = re.compile(r"(?! |=\?base64\?)[ -~]*(?<! )")


class _SessionEnded(HoldwireError):
    pass


class Bridge:
    def __init__(self, remote: Remote, relay: Relay, deliver: Callable[[bytes], None]) -> None:
        self._remote, self._relay, self._deliver = remote, relay, deliver
        self._session: dict[bytes, bytes] = {}  # the headers that a handshake settled
        self._handshake: list[bytes] = []
        self._tasks: dict[asyncio.Task[None], object] = {}  # with the id of the request that each carries
        self._in_order = asyncio.Lock()

    def write(self, data: bytes) -> None:
        message = messages.from_client(data)
        if message.get("method") == "notifications/cancelled":
            for task, id in self._tasks.items():
                if id == part(message, "params").get("requestId", ()):
                    task.cancel()
            if not self._session:  # in the stateless era, closing the stream says it
                return
        self._start(self._carry(message, data), messages.request_id(message))

    def _start(self, work: Any, id: object) -> None:
        self._tasks[task := asyncio.create_task(work)] = id
        task.add_done_callback(self._tasks.pop)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        with contextlib.suppress(HoldwireError, TimeoutError):
            if b"mcp-session-id" in self._session:
                await asyncio.wait_for(self._exchange("DELETE", {}), RETRY_SECONDS)
        await self._remote.close()

    async def _carry(self, message: Message, data: bytes) -> None:
        id = messages.request_id(message)
        problem = "the server ended its stream without an answer"
        try:
            async with self._in_order:  # no request overtakes the handshake
                if id is None:
                    return await self._post(message, data)
                session = self._session
            try:
                await self._post(message, data)
            except _SessionEnded:
                await self._greet_again(session)
                await self._post(message, data)
        except HoldwireError as error:
            problem = error.message
        if id in self._relay.sent:
            self._deliver(messages.error(id, FAILED, problem))
        return None

    async def _greet_again(self, ended: dict[bytes, bytes]) -> None:
        """Servers forget idle sessions, and a client on stdio greets only once."""
        async with self._in_order:
            for data in self._handshake[:] if self._session is ended else ():
                await self._post(messages.from_client(data), data)

    async def _post(self, message: Message, data: bytes) -> None:
        method = message.get("method")
        if method == "initialize":
            self._session, self._handshake = {}, [data]
        last = await self._exchange("POST", message, data)
        if method == "notifications/initialized":
            self._handshake.append(data)
            self._start(self._listen(self._session), None)
        while last and messages.request_id(message) in self._relay.sent:
            await asyncio.sleep(RETRY_SECONDS)
            last = await self._exchange("GET", {}, last=last)

    async def _listen(self, session: dict[bytes, bytes]) -> None:
        """For what the server says outside any request. One that has nothing to say refuses."""
        last = ""
        with contextlib.suppress(HoldwireError):
            while self._session is session:
                last = await self._exchange("GET", {}, last=last)
                await asyncio.sleep(RETRY_SECONDS)

    async def _exchange(self, verb: str, message: Message, data: bytes = b"", last: str = "") -> str:
        """Deliver the reply, and return the id of its `last` event, from which it can be taken up again."""
        more = [(b"last-event-id", last.encode())] if last else self._mirrored(message)
        headers = [*_HEADERS, *{**self._session, **dict(more)}.items()]
        async with self._remote.exchange(verb, headers, data) as reply:
            if reply.status == 404 and b"mcp-session-id" in self._session:
                raise _SessionEnded("the server has ended the session")
            if message.get("method") == "initialize":
                self._session.update(each for each in reply.headers if each[0] == b"mcp-session-id")
            if reply.is_stream:
                parser = sse.Parser(MAX_BYTES)
                while chunk := await reply.chunk():
                    for event in parser.feed(chunk):
                        last = event.id or last
                        self._take(message, event.data or b"")
                return last
            body = await reply.read(MAX_BYTES)
        if reply.status >= 400 and not ("id" in message and messages.id_in(body) == message["id"]):
            advice = "; run `holdwire mcp login`, or set HOLDWIRE_HEADERS" if reply.status == 401 else ""
            raise HoldwireError(f"the server answered with status {reply.status}{advice}")
        self._take(message, body if "id" in message else b"")
        return ""

    def _take(self, request: Message, data: bytes) -> None:
        if request.get("method") == "initialize" and data.strip():
            for reply, _ in messages.from_server(data):
                if version := part(reply, "result").get("protocolVersion"):
                    self._session[b"mcp-protocol-version"] = _header(version)
            if request["id"] not in self._relay.sent:  # the client has had the first greeting's answer
                return
        self._deliver(data)

    def _mirrored(self, message: Message) -> Iterator[tuple[bytes, bytes]]:
        """The headers in which the stateless era repeats parts of a request."""
        params = part(message, "params")
        if version := part(params, "_meta").get(messages.VERSION_KEY):
            yield b"mcp-protocol-version", _header(version)
            yield b"mcp-method", _header(message["method"])
            if name := params.get("name") or params.get("uri") or params.get("taskId"):
                yield b"mcp-name", _header(name)
            if message["method"] == "tools/call":
                yield from _arguments(self._relay.screener.schema(str(name)), params.get("arguments"))


def _arguments(schema: Message, value: Any) -> Iterator[tuple[bytes, bytes]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _arguments(part(schema, "properties", name), inner)
    elif re.fullmatch(r"[\w-]+", name := str(schema.get("x-mcp-header", "")), re.ASCII) and value is not None:
        yield f"mcp-param-{name}".encode(), _header(str(value).lower() if type(value) is bool else value)


def _header(value: object) -> bytes:
    raw = str(value).encode(errors="replace")
    return raw if _PLAIN_HEADER.fullmatch(str(value)) else b"=?base64?%b?=" % base64.b64encode(raw)
