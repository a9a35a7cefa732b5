"""What uvicorn lacks on a connection, added around its protocol through asyncio's interfaces alone.

uvicorn reads a request's head without limit of size or time, and drops the body of a request that offers an
upgrade, as Java and `curl --http2` do with an ordinary POST. So it is handed only whole heads, with no offer.
"""

import asyncio
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

import httptools
import msgspec

MAX_HEAD = 64 << 10  # bytes, all of which are read before a token is looked at

_CORKED_BYTES = 16 << 10
_CONNECTION = re.compile(rb"^(?:proxy-)?connection:.*", re.I | re.M)
_REFUSAL = (
    b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
)


class _Corked:
    """A transport that sends small writes together, at the end of the event loop's turn.

    A response's head then goes with its body, and the requests of one turn are decided back to back.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._soon = asyncio.get_running_loop().call_soon
        self._waiting = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._waiting:
            self._soon(self._flush)
        self._waiting += data
        if len(self._waiting) > _CORKED_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        data, self._waiting = self._waiting, b""
        if data and not self.is_closing():
            self._transport.write(data)


class Connection(asyncio.Protocol):
    def __init__(self, protocol: Callable[..., asyncio.Protocol], seconds: float, **given: Any) -> None:
        """`seconds` is the time for the first head. uvicorn's own idle timer covers the later ones."""
        self._inner = protocol(**given)
        self._seconds = seconds
        self._parser = httptools.HttpRequestParser(self)
        self._unparsed = 0  # bytes since the last head or piece of body
        self._ready: list[bytes] = []  # for uvicorn

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = _Corked(cast(asyncio.Transport, transport))
        self._timer = asyncio.get_running_loop().call_later(self._seconds, transport.close)
        self._inner.connection_made(cast(asyncio.Transport, self._transport))

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        self._inner.connection_lost(error)
        del self._parser  # which refers back to this

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        try:
            while data:
                data = self._feed(data)
        except httptools.HttpParserError:
            self._refuse(
                400, "the request is not valid HTTP/1.1", "if the address begins with https, try http"
            )
            return
        if self._unparsed > MAX_HEAD:
            self._refuse(431, f"the request's address and headers are longer than {MAX_HEAD:,} bytes")
        elif self._ready:
            ready, self._ready = self._ready, []
            self._inner.data_received(b"".join(ready))

    def _feed(self, data: bytes) -> bytes:
        """Parse `data`, and return what must be parsed again: a request without its offer to upgrade."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            if self._parser.get_method() == b"CONNECT":
                raise httptools.HttpParserError from offer
            # Without this word in `Connection`, an `Upgrade` header is one like any other.
            head = _CONNECTION.sub(lambda line: line[0].lower().replace(b"upgrade", b"-"), self._head())
            self._parser = httptools.HttpRequestParser(self)
            return head + data[offer.args[0] :]
        return b""

    def _head(self) -> bytes:
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self._url, version, b"".join(self._headers))

    def _refuse(self, status: int, error: str, help: str = "") -> None:
        body = msgspec.json.encode({"error": error, "help": help})
        self._transport.write(_REFUSAL % (status, HTTPStatus(status).phrase.encode(), len(body), body))
        self._transport.close()

    # The parser calls these.

    def on_message_begin(self) -> None:
        self._url, self._is_chunked = b"", False
        self._headers: list[bytes] = []

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers += name, b": ", value, b"\r\n"

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if not self._parser.should_upgrade():
            self._timer.cancel()
            self._ready.append(self._head())

    def on_chunk_header(self) -> None:
        self._is_chunked = True

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        self._ready.append(b"%x\r\n%b\r\n" % (len(body), body) if self._is_chunked else body)

    def on_message_complete(self) -> None:
        if self._is_chunked:
            self._ready.append(b"0\r\n\r\n")
