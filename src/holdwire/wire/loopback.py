"""Serving an ASGI application on loopback, out of reach of web pages."""

import contextlib
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from holdwire.errors import HoldwireError
from holdwire.wire.asgi import App, Headers, Receive, Scope, Send, header, respond
from holdwire.wire.connection import Connection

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


def config(app: Any, **settings: Any) -> uvicorn.Config:
    """For a quiet server. `settings` are uvicorn's own, and outrank these."""
    quiet: dict[str, Any] = {
        "interface": "asgi3",
        "http": "httptools",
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
    quiet |= settings
    chosen = uvicorn.Config(app, **quiet)
    chosen.load()
    quiet["http"] = partial(Connection, chosen.http_protocol_class, chosen.timeout_keep_alive)
    return uvicorn.Config(app, **quiet)


def run_until_signal(server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve from the main thread, until an interrupt or SIGTERM."""
    # uvicorn raises the signal again once it has stopped, and the caller must still get to close its guard.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])


def run(app: App, listener: socket.socket) -> None:
    """Serve `app` to this machine only."""
    run_until_signal(uvicorn.Server(config(local_only(app))), listener)


@contextlib.contextmanager
def running(app: App) -> Iterator[str]:
    """Serve `app` from a thread on a free port, and give its address."""
    with listen(0) as listener:
        serving = uvicorn.Server(config(local_only(app), log_config=None))
        thread = threading.Thread(target=serving.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            yield address(listener)
        finally:
            serving.should_exit = True
            thread.join()
