"""One connection from inside. Nothing of a request goes out, not even its host's name, unless allowed."""

import asyncio
import json
import re
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from holdwire.analysis import hosts
from holdwire.analysis.traffic import is_push
from holdwire.analysis.traffic.request import OPAQUE, PORTS, Headers, Request
from holdwire.doors.sandbox.gate import messages
from holdwire.doors.sandbox.gate.checkpoint import Checkpoint
from holdwire.doors.sandbox.gate.messages import END_OF_HEAD, LAST_CHUNK, BadMessage, Head, chunk, written
from holdwire.doors.sandbox.gate.outside import Link
from holdwire.doors.sandbox.gate.swap import Swap
from holdwire.errors import HoldwireError

LONGEST_BODY = 32 << 20  # that is searched. The rest of a longer one follows unread, if that is allowed
_LONGEST_HEAD = 1 << 16
_SILENCE_SECONDS = 2  # after which a tunnel is taken to be for a server that speaks first
_AUTHORITY = re.compile(rb"([\w-][\w.-]{0,252}|\[[\da-fA-F:.]{2,45}\])(?::(\d{1,5}))?")
_WHOLE_URL = re.compile(rb"(https?)://([^/?#]*)(.*)", re.I)
_BEGINS_HTTP = re.compile(rb"[A-Z]{3,9} /")
_ESTABLISHED = b"HTTP/1.1 200 OK\r\n\r\n"
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_BROKEN = (OSError, EOFError, asyncio.LimitOverrunError)


class _Refusal(Exception):
    """A status, and the words for the program."""


class Relay:
    def __init__(self, gate: Checkpoint, connection: socket.socket) -> None:
        self._gate, self._socket = gate, connection
        self._loop = asyncio.get_running_loop()
        self._tunnel: Request | None = None  # where all its requests must go
        self._client: Link | None = None
        self._link: Link | None = None
        self._is_answering = self._wants_json = False

    async def run(self, port: int | None) -> None:
        """Serve a client of the proxy, or with `port` one that connected to a granted port."""
        try:
            await self._serve(port)
        except _Refusal as refusal:
            await self._refuse(*refusal.args)
        except (BadMessage, asyncio.LimitOverrunError) as error:
            cause = error.message if isinstance(error, BadMessage) else "its head is over 64 KB"
            await self._refuse(400, self._gate.refuse(f"the request cannot be passed on: {cause}"))
        except _BROKEN:
            pass
        except Exception as error:
            await self._refuse(500, self._gate.refuse(f"the gate failed with {type(error).__name__}"))
        finally:
            self._unlink()
            (self._client.writer if self._client else self._socket).close()

    async def _serve(self, port: int | None) -> None:
        if port:
            self._tunnel = Request("CONNECT", OPAQUE, "localhost", port)
            if port not in self._gate.network.web_ports:
                return await self._pass_unread(self._tunnel)
        elif (await self._peek()).startswith(b"CONNECT "):
            head = Head(await self._take_head(), is_request=True)
            self._tunnel = Request("CONNECT", OPAQUE, *_place(head.target, 443))
            if head.get(b"upgrade") == b"ssh":  # it can show a refusal only before its own protocol begins
                return await self._pass_unread(self._tunnel, _ESTABLISHED)
            await self._loop.sock_sendall(self._socket, _ESTABLISHED)
        if self._tunnel:
            try:
                first = await asyncio.wait_for(self._peek(), _SILENCE_SECONDS)
            except TimeoutError:
                first = await self._peek() if self._tunnel.port in (80, 443) else b""
            if not (first.startswith(b"\x16") or _BEGINS_HTTP.match(first)):
                return await self._pass_unread(self._tunnel)
            self._tunnel.scheme = "https" if first.startswith(b"\x16") else "http"
        client = await self._attach()
        while await self._exchange(client):
            pass
        return None

    async def _peek(self) -> bytes:
        """What has come, left in the socket: TLS must find its first bytes there."""
        while True:
            with suppress(BlockingIOError):
                if data := self._socket.recv(_LONGEST_HEAD, socket.MSG_PEEK):
                    return data
                raise EOFError
            readable = asyncio.Event()
            self._loop.add_reader(self._socket.fileno(), readable.set)
            try:
                await readable.wait()
            finally:
                self._loop.remove_reader(self._socket.fileno())

    async def _take_head(self) -> bytes:
        head = b""
        while not head.endswith(END_OF_HEAD):
            if len(head) > _LONGEST_HEAD:
                raise asyncio.LimitOverrunError("", len(head))
            before, end, _ = (head + await self._peek()).partition(END_OF_HEAD)
            head += self._socket.recv(len(before + end) - len(head))
        return head

    async def _attach(self) -> Link:
        if self._client is None:
            reader, tunnel = asyncio.StreamReader(_LONGEST_HEAD), self._tunnel
            tls = self._gate.authority.context(tunnel.host) if tunnel and tunnel.scheme == "https" else None
            protocol = asyncio.StreamReaderProtocol(reader)
            transport, _ = await self._loop.connect_accepted_socket(lambda: protocol, self._socket, ssl=tls)
            self._client = Link(reader, asyncio.StreamWriter(transport, protocol, reader, self._loop))
        return self._client

    async def _pass_unread(self, request: Request, greeting: bytes = b"") -> None:
        client = await self._attach()
        await self._judge(request)
        link = await self._connect(request)
        self._gate.hosts[request.target.host] += 1
        client.writer.write(greeting)
        self._is_answering = True
        upward = _copy(messages.pieces(client.reader, None), link.writer, ends=True)
        await _side_by_side(_copy(messages.pieces(link.reader, None), client.writer), upward)

    async def _exchange(self, client: Link) -> bool:
        """Pass on one request and its answer. False if the connection must end."""
        self._is_answering = False
        head = Head(await client.reader.readuntil(END_OF_HEAD), is_request=True)
        self._wants_json = b"json" in head.get(b"accept") or head.get(b"user-agent").startswith(b"npm/")
        request = self._addressed(head)
        if head.get(b"expect").lower() == b"100-continue":
            client.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        rest = (
            messages.chunks(client.reader)
            if head.is_chunked
            else messages.pieces(client.reader, head.length or 0)
        )
        body = bytearray()
        while request.is_whole and (piece := await anext(rest, b"")):
            body += piece
            request.is_whole = len(body) <= LONGEST_BODY
        request.body = bytes(body)
        del body
        kept = await self._admit(request)
        swap = Swap(request, self._gate.network.credentials.of(request))
        while True:
            link = kept or await self._connect(request)
            try:
                answer = await self._send(link, head, request, swap, rest)
                break
            except (*_BROKEN, BadMessage) as error:
                # A server may close an idle link just as it is used.
                if not (kept and request.method in ("GET", "HEAD") and request.is_whole):
                    raise _unreachable(request, error) from error
                kept = None
        self._gate.hosts[request.target.host] += 1
        return await self._answer(client, link, head, request, swap, answer)

    def _addressed(self, head: Head) -> Request:
        tunnel, host = self._tunnel, head.get(b"host")
        if tunnel and head.target.startswith(b"/"):
            request = Request(head.method, tunnel.scheme, tunnel.host, tunnel.port, head.target)
        elif not tunnel and (url := _WHOLE_URL.fullmatch(head.target)):
            scheme, path = url[1].decode().lower(), b"/" + url[3].removeprefix(b"/")
            request = Request(head.method, scheme, *_place(url[2], PORTS[scheme]), path)
        else:
            raise BadMessage("its target is neither a URL for the proxy nor a path in a tunnel")
        if host:
            said, port = _place(host, request.port)
            names = {hosts.normalise(said), hosts.normalise(request.host)}
            if {zone for _, zone in names} == {"loopback"} and tunnel and tunnel.host == "localhost":
                request.host = said
            elif len(names) > 1 or port != request.port:
                raise BadMessage("its Host header names another host than its connection does")
        request.headers = head.passed_on
        return request

    async def _admit(self, request: Request) -> Link | None:
        """Judge a request. If an earlier one has left a link open, it is judged by that link's addresses."""
        link = self._link = self._gate.outside.kept(request)
        request.addresses = link.addresses if link else ()
        await self._judge(request)
        return link if link and link.is_open() else None

    async def _connect(self, request: Request) -> Link:
        """Judge a request again if the addresses behind its host's name say more than the name did."""
        gate = self._gate
        self._unlink()
        try:
            if not request.addresses:
                by_name = {finding.kind for finding in gate.network.of_addresses(request)}
                request.addresses = await gate.outside.resolve(request)
                if {finding.kind for finding in gate.network.of_addresses(request)} != by_name:
                    await self._judge(request)
            self._link = await gate.outside.open(request)
        except (*_BROKEN, HoldwireError, ValueError) as error:
            raise _unreachable(request, error) from error
        return self._link

    async def _judge(self, request: Request) -> None:
        decision = await self._gate.judge(request, (await self._attach()).is_open)
        if not decision.allowed:
            raise _Refusal(403, decision.message)

    async def _send(
        self, link: Link, head: Head, request: Request, swap: Swap, rest: AsyncIterator[bytes]
    ) -> Head:
        headers, target = [(b"Host", request.authority.encode()), *swap.headers], swap.path
        if link.proxy_login is not None:
            headers, target = headers + link.proxy_login, b"http://" + request.authority.encode() + target
        if head.get(b"upgrade").lower() == b"websocket":
            headers += _UPGRADE
        frame: Callable[[bytes], bytes] = bytes
        if head.is_chunked and request.is_whole:
            headers.append((b"Content-Length", b"%d" % len(request.body)))
        elif head.is_chunked:
            headers.append((b"Transfer-Encoding", b"chunked"))
            frame = chunk
        link.writer.write(
            written(b"%b %b HTTP/1.1" % (head.method.encode(), target), headers) + frame(request.body)
        )
        if not request.is_whole:
            await _copy(rest, link.writer, frame)
        while True:
            answer = Head(swap.hide(await link.reader.readuntil(END_OF_HEAD)), is_request=False)
            if swap.is_restored and answer.get(b"content-encoding").lower() not in (b"", b"identity"):
                raise BadMessage("its answer is compressed, and so could hold the real credential")
            if answer.status >= 200 or (answer.status == 101 and _UPGRADE[1] in headers):
                return answer

    async def _answer(
        self, client: Link, link: Link, head: Head, request: Request, swap: Swap, answer: Head
    ) -> bool:
        self._is_answering = True
        line, headers = b"HTTP/1.1 " + answer.line.partition(b" ")[2], answer.passed_on
        if answer.status == 101:
            client.writer.write(written(line, headers + _UPGRADE))
            downward = _copy(swap.hide_in(messages.pieces(link.reader, None)), client.writer)
            await _side_by_side(downward, self._pass_messages(client, link, request))
            return False
        length = 0 if head.method == "HEAD" or answer.status in (204, 304) else answer.length
        is_chunked = answer.is_chunked and length is None
        body = messages.chunks(link.reader) if is_chunked else messages.pieces(link.reader, length)
        frames = length is None and not head.is_old
        framing: Headers = [(b"Transfer-Encoding", b"chunked")] if frames else []
        client.writer.write(written(line, headers + framing + [(b"Connection", b"close")] * head.closes))
        body = self._noted(request, body) if is_push(request) else body
        await _copy(swap.hide_in(body), client.writer, chunk if frames else bytes)
        if not answer.closes and link.is_open():
            self._gate.outside.keep(request, link)
            self._link = None
        self._unlink()
        return not head.closes

    async def _noted(self, push: Request, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        report = b""
        async for piece in body:
            report = (report + piece)[-_LONGEST_HEAD:]
            self._gate.network.note_pushed(push, report)
            yield piece

    async def _pass_messages(self, client: Link, link: Link, opening: Request) -> None:
        async for raw, content in messages.frames(client.reader, LONGEST_BODY):
            if len(content) > 2 or not raw[0] & 0x08:  # a bare ping or a closing code says nothing
                await self._judge(replace(opening, method="MESSAGE", body=content))
            link.writer.write(raw)
            await link.writer.drain()

    async def _refuse(self, status: int, message: str) -> None:
        """Many programs show only the status line, so that has the reason too."""
        if self._is_answering:
            return
        body = (json.dumps({"error": message}) if self._wants_json else message + "\n").encode()
        kind = b"application/json" if self._wants_json else b"text/plain; charset=utf-8"
        reason = re.sub(r"[^ -~]", "?", message.partition("\n")[0][:300]).encode()
        headers = [(b"Content-Type", kind), (b"Content-Length", b"%d" % len(body)), (b"Connection", b"close")]
        with suppress(*_BROKEN):
            client = await self._attach()
            client.writer.write(written(b"HTTP/1.1 %d %b" % (status, reason), headers) + body)
            async with asyncio.timeout(_SILENCE_SECONDS):  # closing on unread bytes would lose the answer
                while await client.reader.read(messages.PIECE):
                    pass

    def _unlink(self) -> None:
        if self._link:
            self._link.writer.transport.abort()
        self._link = None


def _place(authority: bytes, usual: int) -> tuple[str, int]:
    match = _AUTHORITY.fullmatch(authority)
    if not match or not 0 < (port := int(match[2] or usual)) < 1 << 16:
        raise BadMessage("it names no valid host and port")
    return match[1].decode(), port


def _unreachable(request: Request, error: Exception) -> _Refusal:
    cause = getattr(error, "verify_message", "") or getattr(error, "strerror", "")
    cause = error.message if isinstance(error, HoldwireError) else cause or type(error).__name__
    return _Refusal(502, f"Holdwire got no answer from {request.authority}: {cause}")


async def _copy(
    pieces: AsyncIterator[bytes],
    writer: asyncio.StreamWriter,
    frame: Callable[[bytes], bytes] = bytes,
    *,
    ends: bool = False,
) -> None:
    async for piece in pieces:
        if writer.is_closing():
            raise EOFError
        writer.write(frame(piece))
        await writer.drain()
    if frame is chunk:
        writer.write(LAST_CHUNK)
    if ends and writer.can_write_eof():
        writer.write_eof()


async def _side_by_side(downward: Coroutine[Any, Any, None], upward: Coroutine[Any, Any, None]) -> None:
    """Until the server has ended, or either way has failed."""
    down, up = asyncio.create_task(downward), asyncio.create_task(upward)
    try:
        for finished in asyncio.as_completed((down, up)):
            await finished
            if down.done():
                return
    finally:
        down.cancel()
        up.cancel()
