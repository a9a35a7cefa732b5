"""The few ASGI steps that a door without a web framework needs."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from starlette.types import Receive as Receive
from starlette.types import Scope as Scope
from starlette.types import Send as Send

from holdwire.errors import HoldwireError

App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

JSON = ((b"content-type", b"application/json"),)


class BodyTooLarge(HoldwireError):
    """A body is past its limit."""


def header(headers: Headers, name: bytes) -> str:
    """The first header of that lower-case name, or nothing."""
    for key, value in headers:
        if key == name:
            return value.decode("latin-1")
    return ""


async def read_body(receive: Receive, limit: int) -> bytes:
    """The whole request body. Raises `TooLarge`, or `ConnectionResetError` if the client leaves first."""
    parts, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ConnectionResetError
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        if size > limit:
            raise BodyTooLarge(f"the request is larger than {limit:,} bytes")
        if not message.get("more_body"):
            return b"".join(parts)


async def start(send: Send, status: int, headers: Headers) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def write(send: Send, body: bytes, *, more: bool = True) -> None:
    await send({"type": "http.response.body", "body": body, "more_body": more})


async def respond(send: Send, status: int, body: bytes, headers: Headers = JSON) -> None:
    """A whole response."""
    headers = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def while_connected(receive: Receive, work: Coroutine[Any, Any, None]) -> None:
    """Do `work`, and cancel it if the client leaves. The request body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        scope.reschedule(0)

    watcher = asyncio.create_task(watch())
    try:
        async with asyncio.timeout(None) as scope:
            await work
    except TimeoutError:
        if not scope.expired():
            raise
    finally:
        watcher.cancel()
