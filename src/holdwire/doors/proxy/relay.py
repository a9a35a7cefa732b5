"""Moves a reply's bytes from the upstream to the client, through a rewriter or past a watch for calls."""

import asyncio
from collections.abc import Callable
from typing import Any

from holdwire.clients.messages import CARRIER, ToolCall, as_object, objects, response_call
from holdwire.doors.proxy.rewrite.base import Rewriter, Saw, Script, Unscreenable, decode, encode
from holdwire.doors.proxy.turn import Turn
from holdwire.wire import asgi
from holdwire.wire.upstream import UpstreamReply

MAX_REPLY_BYTES = 256 << 20
KEEP_ALIVE_SECONDS = 2.0
_OVERLAP = 256


class Outlet:
    """The response to the client. Until its first bytes are written, an error can take its place."""

    def __init__(self, send: asgi.Send) -> None:
        self._send = send
        self._head: tuple[int, asgi.Headers] = 200, ()
        self._filler = b""
        self._quiet = True
        self._timer: asyncio.TimerHandle | None = None
        self._beat: asyncio.Task[None] | None = None
        self.started = False

    def prepare(self, reply: UpstreamReply, filler: bytes = b"") -> None:
        """`filler` means nothing to the client, and is sent to keep it from timing out."""
        self._head, self._filler = (reply.status, reply.headers), filler
        if filler:
            self._tick(due=False)

    def _tick(self, *, due: bool = True) -> None:
        if due and self._quiet:
            self._beat = asyncio.create_task(self.write(self._filler))
        self._quiet = True
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._tick)

    async def write(self, data: bytes) -> None:
        if not self.started:
            self.started = True
            await asgi.start(self._send, *self._head)
        self._quiet = data is self._filler
        await asgi.write(self._send, data)

    async def end(self, data: bytes = b"") -> None:
        self.close()
        if self.started:
            await asgi.write(self._send, data, more=False)
        else:
            self.started = True
            await asgi.respond(self._send, self._head[0], data, self._head[1])

    def close(self) -> None:
        for pending in (self._timer, self._beat):
            if pending:
                pending.cancel()


async def screen_whole(reply: UpstreamReply, outlet: Outlet, rewriter: Rewriter, turn: Turn) -> None:
    outlet.prepare(reply, b"\n")  # JSON may begin with white space
    data = await _play(rewriter.whole(await reply.read(MAX_REPLY_BYTES)), outlet, turn)
    turn.finish(rewriter)
    await outlet.end(data)


async def screen_stream(reply: UpstreamReply, outlet: Outlet, rewriter: Rewriter, turn: Turn) -> None:
    outlet.prepare(reply, rewriter.filler)
    size, ended, data = 0, False, b""
    while chunk := await reply.chunk():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise Unscreenable(f"the reply is longer than {MAX_REPLY_BYTES:,} bytes")
        data = await _play(rewriter.feed(chunk), outlet, turn)
        if rewriter.ended and not ended:
            ended = True
            turn.finish(rewriter)
        if data and not (ended and reply.exhausted):  # the last bytes go out with the end, in one write
            await outlet.write(data)
            data = b""
    data += await _play(rewriter.close(), outlet, turn)
    turn.finish(rewriter)
    await outlet.end(data)


async def _play(script: Script[None], outlet: Outlet, turn: Turn) -> bytes:
    """Carry out a script's commands, and return the bytes that are still to be written."""
    ready: list[bytes] = []
    answer: Any = None
    while True:
        try:
            step = script.send(answer)
        except StopIteration:
            return b"".join(ready)
        answer = None
        if isinstance(step, bytes):
            ready.append(step)
        elif isinstance(step, Saw):
            turn.saw(step.items)
        else:
            decisions = await turn.check(step.calls)
            if any(decision.verdict == "hold" for decision in decisions):
                if ready:  # the text before a call must not wait for a person
                    await outlet.write(b"".join(ready))
                    ready.clear()
                decisions = await turn.wait(decisions)
            answer = turn.notices(step.calls, decisions)


async def pass_on(
    reply: UpstreamReply, outlet: Outlet, *, watch: bool, is_known: Callable[[ToolCall], bool] | None = None
) -> None:
    """Relay a reply as it is. With `watch`, refuse it as soon as it shows a call.

    With `is_known` it may list past calls: those that have their results, and those that are known.
    """
    outlet.prepare(reply)
    if "application/json" in asgi.header(reply.headers, b"content-type").partition(";")[0].split():
        data = await reply.read(MAX_REPLY_BYTES)
        if watch:
            _watched(_without_past_calls(data, is_known) if is_known else data)
        await outlet.end(data)
        return
    tail = b""
    while chunk := await reply.chunk():
        if watch:
            tail = _watched(tail + chunk)[-_OVERLAP:]
        await outlet.write(chunk)
    await outlet.end()


def _without_past_calls(data: bytes, is_known: Callable[[ToolCall], bool]) -> bytes:
    try:
        body = as_object(decode(data))
    except ValueError:
        return data
    field = next((key for key in ("data", "output") if isinstance(body.get(key), list)), "")
    items = objects(body.pop(field)) if field else [body]
    answered = {
        str(item.get("call_id") or item.get("approval_request_id"))
        for item in items
        if str(item.get("type")).endswith(("_output", "_approval_response"))
    }
    rest = [
        item | {"tools": None}
        for item in items
        if not ((call := response_call(item)) and (call.id in answered or is_known(call)))
    ]
    return encode([body, *rest] if field else rest)


def _watched(data: bytes) -> bytes:
    if CARRIER.search(data):
        raise Unscreenable("the reply carries a tool call on a route that Holdwire cannot screen")
    return data
