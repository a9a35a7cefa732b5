"""Answering check, prompt and observe straight from the HTTP parser.

A task, ASGI messages and a framework cost about as much as a decision. So an ordinary request to one of these
routes is answered here, by the functions that its ordinary route calls. One that is large or chunked, waits
for a hold or for the judge, or queues behind another goes the usual way.
"""

from collections.abc import Callable
from typing import Any, cast

import msgspec

from holdwire.model import Decision
from holdwire.server import bodies, refusals
from holdwire.server.access import ASK, admit, check_site
from holdwire.server.connection import Connection
from holdwire.server.routes import calls
from holdwire.server.routing import ADMITTED
from holdwire.server.server import Server
from holdwire.wire.asgi import header

SMALL = 64 << 10  # bytes of body that are read before the token is looked at

_ROUTES: dict[bytes, tuple[type, Callable[..., object]]] = {
    b"/v1/check": (calls.Check, calls.check_now),
    b"/v1/prompt": (calls.Prompt, calls.prompt),
    b"/v1/observe": (calls.Observe, calls.observe),
}
_encode = msgspec.json.Encoder().encode


class Shortcut(Connection):
    def __init__(self, served: Server, **settings: Any) -> None:
        super().__init__(**settings)
        self._served = served
        self._body: bytearray | None = None  # of a request that is taking the shortcut

    def on_headers_complete(self) -> None:
        if (
            self.url in _ROUTES
            and self.parser.get_method() == b"POST"
            and 0 < int(header(self.headers, b"content-length") or 0) <= SMALL
            and (self.cycle is None or self.cycle.response_complete)
            and not (self.expect_100_continue or self.flow.write_paused or self.parser.should_upgrade())
        ):
            self._body, self._unparsed = bytearray(), 0
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._body is None:
            super().on_body(body)
        else:
            self._body += body
            self._unparsed = 0

    def on_message_complete(self) -> None:
        if self._body is not None:
            body, self._body = bytes(self._body), None
            if self._answer(body):
                return
            super().on_headers_complete()
            super().on_body(body)
        super().on_message_complete()

    def _answer(self, body: bytes) -> bool:
        server, (kind, handle) = self._served, _ROUTES[self.url]
        scope = {"method": "POST", "path": self.url.decode(), "headers": self.headers}
        status, extra = 200, b""
        try:
            check_site(server.settings, scope)
            token, data = admit(server, scope, ASK), bodies.decode(body, kind)
            answer = None if getattr(data, "wait", 0) else handle(server, token, data)
            if answer is None or type(answer) is Decision:
                cast(dict[str, Any], self.scope).update({ADMITTED: token, calls.HELD: answer})
                return False
            body = _encode(answer)
        except Exception as error:
            status, problem, headers = refusals.explain(error)
            body, extra = _encode(problem), "".join(f"{k}: {v}\r\n" for k, v in headers.items()).encode()
        stays = self.parser.should_keep_alive() and self.parser.get_http_version() != "1.0"
        self.reply(status, body, extra, stays=stays)
        self.on_response_complete()
        return True
