"""One HTTP connection: uvicorn's, with limits on a request's head, and patient with offers to upgrade."""

import asyncio
from typing import Any

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from holdwire.server.refusals import Problem

MAX_HEAD = 64 << 10  # bytes, all of which are read before a token is looked at

_RESPONSE = (
    b"%bcontent-type: application/json\r\nx-content-type-options: nosniff\r\ncache-control: no-store\r\n"
    b"content-length: %d\r\n%b\r\n%b"
)
_TOO_LONG = Problem(f"the request's address and headers are longer than {MAX_HEAD:,} bytes")
_NOT_HTTP = Problem("the request is not valid HTTP/1.1", "if the address begins with https, try http")


class Connection(HttpToolsProtocol):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._unparsed = 0  # bytes since the last head or piece of body

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def data_received(self, data: bytes) -> None:
        # Unlike uvicorn's, this leaves the idle timer running, so a head cannot trickle in forever.
        self._unparsed += len(data)
        try:
            while data:
                data = self._feed(data)
        except httptools.HttpParserError:
            self.reply(400, msgspec.json.encode(_NOT_HTTP), stays=False)
        if self._unparsed > MAX_HEAD:
            self.reply(431, msgspec.json.encode(_TOO_LONG), stays=False)

    def _feed(self, data: bytes) -> bytes:
        """Parse `data`, and return what must be parsed again.

        Java and `curl --http2` offer an upgrade with an ordinary POST, and the parser then skips its body.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            if method == b"CONNECT":
                raise httptools.HttpParserError from offer
            headers = b"".join(b"%b: %b\r\n" % pair for pair in self.headers if pair[0] != b"upgrade")
            self.parser = httptools.HttpRequestParser(self)
            return b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, headers, data[offer.args[0] :])
        return b""

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if not self.parser.should_upgrade():
            self._unset_keepalive_if_required()
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def reply(self, status: int, body: bytes, headers: bytes = b"", *, stays: bool) -> None:
        if not self.transport.is_closing():
            headers += b"" if stays else b"connection: close\r\n"
            self.transport.write(_RESPONSE % (STATUS_LINE[status], len(body), headers, body))
            if not stays:
                self.transport.close()
