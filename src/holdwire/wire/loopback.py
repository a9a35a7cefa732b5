"""Serving an ASGI application on loopback, out of reach of web pages."""

import asyncio
import contextlib
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast
from urllib.parse import urlsplit

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from holdwire.errors import HoldwireError
from holdwire.wire.asgi import App, Headers, Receive, Scope, Send, header, respond

BACKLOG = 2048


@lru_cache(maxsize=256)
def is_loopback(url: str) -> bool:
    """Whether a URL, or `//host:port`, names this machine."""
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def foreign(headers: Headers) -> str:
    """Why a request may come from a web page (DNS rebinding, or a cross-site fetch), or nothing."""
    if not is_loopback("//" + header(headers, b"host")):
        return "the Host header does not name this machine"
    if (origin := header(headers, b"origin")) and not is_loopback(origin):
        return "the Origin header does not name this machine"
    return ""


def local_only(app: App) -> App:
    """`app`, answering 403 to a foreign Host or Origin."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (reason := foreign(scope["headers"])):
            await respond(send, 403, reason.encode(), [(b"content-type", b"text/plain")])
        else:
            await app(scope, receive, send)

    return checked


def listen(port: int, host: str = "127.0.0.1") -> socket.socket:
    """A listening socket; port 0 picks a free one. Clients can connect at once, and wait for `run`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else str(error)
        raise HoldwireError(f"cannot listen on `{host}:{port}`: {cause}", "choose another --port") from error


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Joining:
    """A transport that sends a response's head with its first bytes, to save a write and a wake-up."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
            asyncio.get_running_loop().call_soon(self._flush)
        else:
            self._flush(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, data: bytes = b"") -> None:
        data, self._head = self._head + data, b""
        if data and not self._transport.is_closing():
            self._transport.write(data)


class _Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Joining(transport)))


def server(app: Any, **settings: Any) -> uvicorn.Server:
    """A quiet uvicorn server. `settings` are uvicorn's own, and outrank these."""
    quiet: dict[str, Any] = {
        "interface": "asgi3",
        "http": _Protocol,
        "ws": "none",
        "access_log": False,  # a query string can hold a key
        "log_level": "error",
        "server_header": False,
        "date_header": False,
        "proxy_headers": False,
        "backlog": BACKLOG,
        "timeout_keep_alive": 120,  # longer than clients keep an idle connection, so they close first
        "timeout_graceful_shutdown": 2,
    }
    return uvicorn.Server(uvicorn.Config(app, **quiet | settings))


def run(app: App, listener: socket.socket) -> None:
    """Serve `app`, for this machine only, from the main thread and until an interrupt or SIGTERM."""
    # uvicorn raises the signal again once it has stopped, and the caller must still get to close its guard.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server(local_only(app)).run([listener])


@contextlib.contextmanager
def running(app: App) -> Iterator[str]:
    """Serve `app` from a thread on a free port, and give its address."""
    with listen(0) as listener:
        serving = server(local_only(app), log_config=None)
        thread = threading.Thread(target=serving.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            yield address(listener)
        finally:
            serving.should_exit = True
            thread.join()
