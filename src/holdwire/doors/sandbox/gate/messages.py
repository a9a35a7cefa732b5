"""Reading HTTP/1.1 and WebSocket messages from a stream. Their framing is dropped, and written anew."""

from asyncio import IncompleteReadError, StreamReader
from collections.abc import AsyncIterator
from contextlib import suppress
from re import fullmatch
from typing import Any

import httptools

from holdwire.analysis.traffic.request import Headers
from holdwire.errors import HoldwireError

END_OF_HEAD = b"\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
PIECE = 1 << 18
_PER_HOP = frozenset(
    b"connection expect host keep-alive proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade sec-websocket-extensions".split()  # with no extension, a WebSocket's messages stay readable
)


class BadMessage(HoldwireError):
    """What came is not HTTP, or could be read in two ways."""


class Head:
    """The first line and the headers of a request or a response."""

    def __init__(self, data: bytes, *, is_request: bool) -> None:
        self.line, self.target = data.partition(b"\r\n")[0], b""
        self.headers: Headers = []
        self._values: dict[bytes, bytes] = {}
        self.method, self.status, self.is_old = "", 0, True
        self._parser: Any = (httptools.HttpRequestParser if is_request else httptools.HttpResponseParser)(
            self
        )
        try:
            with suppress(httptools.HttpParserUpgrade):
                self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            raise BadMessage(f"it is not valid HTTP/1.1: {error}") from None
        finally:
            del self._parser  # which refers back to this
        if not (self.method or self.status):
            raise BadMessage("it has no first line")
        self.closes = self.is_old or b"close" in self.get(b"connection").lower()
        self.is_chunked = b"transfer-encoding" in self._values
        if self.is_chunked and self.get(b"transfer-encoding").lower() != b"chunked":
            raise BadMessage("its transfer encoding is not `chunked`")
        self.length = int(self.get(b"content-length")) if b"content-length" in self._values else None

    def get(self, name: bytes) -> bytes:
        return self._values.get(name, b"")

    @property
    def passed_on(self) -> Headers:
        return [header for header in self.headers if header[0].lower() not in _PER_HOP]

    # The parser calls these.

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_headers_complete(self) -> None:
        if self.method or self.status:
            raise BadMessage("it is two messages")
        self.is_old = self._parser.get_http_version() != "1.1"
        if self.target:
            self.method = self._parser.get_method().decode()
        else:
            self.status = self._parser.get_status_code()

    def on_header(self, name: bytes, value: bytes) -> None:
        key, value = name.lower(), value.strip(b" \t")
        self.headers.append((name, value))
        self._values[key] = self._values[key] + b", " + value if key in self._values else value


def written(line: bytes, headers: Headers) -> bytes:
    return b"\r\n".join([line, *map(b": ".join, headers)]) + END_OF_HEAD


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


async def pieces(reader: StreamReader, size: int | None) -> AsyncIterator[bytes]:
    """`size` bytes as they come, or all until the stream ends."""
    while size != 0 and (piece := await reader.read(min(size or PIECE, PIECE))):
        size = size and size - len(piece)
        yield piece
    if size:
        raise IncompleteReadError(b"", size)


async def chunks(reader: StreamReader) -> AsyncIterator[bytes]:
    """A chunked body, without its extensions and trailers."""
    while line := fullmatch(rb"([0-9a-fA-F]{1,15})(?:[ \t]*;.*)?\r\n", await reader.readuntil(b"\r\n")):
        if not (size := int(line[1], 16)):
            while await reader.readuntil(b"\r\n") != b"\r\n":
                pass
            return
        async for piece in pieces(reader, size):
            yield piece
        if await reader.readexactly(2) != b"\r\n":
            break
    raise BadMessage("a chunk of its body is malformed")


async def frames(reader: StreamReader, limit: int) -> AsyncIterator[tuple[bytes, bytes]]:
    """Each whole message or control frame that a WebSocket's client sends: as it came, and its content."""
    raw, content = bytearray(), bytearray()
    while True:
        head = await reader.readexactly(2)
        extended = await reader.readexactly({126: 2, 127: 8}.get(head[1] & 127, 0))
        size = int.from_bytes(extended) if extended else head[1] & 127
        if head[0] & 0x70 or not head[1] & 0x80 or len(raw) + size > limit:
            raise BadMessage(f"a WebSocket's message is compressed, unmasked or over {limit:,} bytes")
        mask, masked = await reader.readexactly(4), await reader.readexactly(size)
        plain = (int.from_bytes(masked) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
        if head[0] & 0x08:  # a control frame may come between the parts of a message
            yield head + extended + mask + masked, plain
            continue
        raw += head + extended + mask + masked
        content += plain
        if head[0] & 0x80:
            yield bytes(raw), bytes(content)
            raw, content = bytearray(), bytearray()
