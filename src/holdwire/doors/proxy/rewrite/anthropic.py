"""Rewrites Anthropic Messages replies."""

from collections.abc import Callable

from msgspec import Struct

from holdwire.clients.messages import CUT_OFF, Json, ToolCall, as_object, make_call, objects, read_block
from holdwire.doors.proxy.rewrite.base import (
    Ask,
    Rewriter,
    Saw,
    Script,
    TextFilter,
    Unscreenable,
    encode,
    position,
    without_calls,
)
from holdwire.wire import sse


class _Draft(Struct):
    """A `tool_use` block that is kept back."""

    block: Json
    pieces: list[str] = []


class AnthropicRewriter(Rewriter):
    """Blocks are numbered in the order that the client gets them, which is how its SDK stores them."""

    def __init__(self, new_filter: Callable[[], TextFilter]) -> None:
        super().__init__(new_filter)
        self._drafts: dict[int, _Draft] = {}
        self._open: dict[int, int] = {}  # the client's index of each other open block, by the upstream's
        self._count = 0
        self._passed = self._stopped = self._started = False

    def failure(self, message: str) -> bytes:
        return _write({"type": "error", "error": {"type": "api_error", "message": message}})

    def _whole(self, reply: Json) -> Script[Json]:
        blocks = objects(reply.get("content"))
        rest = [block for block in blocks if block.get("type") != "tool_use"]
        without_calls(reply | {"content": rest} if blocks else reply)
        calls: dict[int, ToolCall] = {}
        for index, block in enumerate(blocks):
            if block.get("type") == "tool_use":
                calls[index] = make_call(block.get("id"), block.get("name"), block.get("input"))
            else:
                yield from self._see(index, block, last=True)
        for index, notice in zip(calls, (yield from self._ask(list(calls.values()))), strict=True):
            if notice:
                blocks[index] = {"type": "text", "text": notice}
                self._say(index, notice)
        if blocks:
            reply["content"], self._count = blocks, len(blocks)
        self._mend_stop_reason(reply)
        return reply

    def _see(self, index: int, block: Json, *, last: bool) -> Script[None]:
        if block.get("type") == "text" and isinstance(block.get("text"), str):
            block["text"] = self._text(index, block["text"], last=last)
            for citation in objects(block.get("citations")):
                self._screen_copy(citation, "cited_text")
        elif items := list(read_block(block)):
            yield Saw([*items])

    def _ask(self, calls: list[ToolCall]) -> Script[list[str]]:
        notices: list[str] = (yield Ask(calls)) if calls else []
        self._passed |= not all(notices)
        self._stopped |= any(notices)
        return notices

    def _mend_stop_reason(self, holder: Json) -> None:
        if self._stopped and not self._passed and holder.get("stop_reason") == "tool_use":
            holder["stop_reason"] = "end_turn"

    def _event(self, name: str, event: Json) -> Script[None]:
        kind = event.setdefault("type", name)
        if kind == "message_start":
            if self._started or self._count:
                raise Unscreenable("the stream starts a second message")
            self._started = True
            without_calls(event | {"message": None})
            yield _write(event | {"message": (yield from self._whole(as_object(event.get("message"))))})
        elif kind == "content_block_start":
            yield from self._start(event)
        elif kind in ("content_block_delta", "content_block_stop"):
            yield from self._continue(event)
        else:
            if kind in ("message_delta", "message_stop"):
                for index in list(self._drafts):
                    yield from self._release(index, whole=False)
                for shown in self._open.values():
                    yield from self._flush(shown)
                self._mend_stop_reason(as_object(event.get("delta")))
            self.ended |= kind in ("message_stop", "error")
            yield sse.encode(without_calls(event), name)

    def _start(self, event: Json) -> Script[None]:
        index, block = position(event, "index"), as_object(event.get("content_block"))
        if index in self._drafts:
            yield from self._release(index, whole=False)
        if block.get("type") == "tool_use":
            self._drafts[index] = _Draft(block)
            return
        event["index"] = self._open[index] = self._next()
        yield from self._see(event["index"], block, last=False)
        yield sse.encode(without_calls(event), "content_block_start")

    def _continue(self, event: Json) -> Script[None]:
        index, delta = position(event, "index"), as_object(event.get("delta"))
        stop = event["type"] == "content_block_stop"
        if index in self._drafts:
            if stop:
                yield from self._release(index, whole=True)
            elif isinstance(piece := delta.get("partial_json"), str):
                self._drafts[index].pieces.append(piece)
            return
        if index not in self._open:
            raise Unscreenable("the stream adds to a block that is not open")
        shown = event["index"] = self._open[index]
        if stop:
            del self._open[index]
            yield from self._flush(shown)
        elif delta.get("type") == "text_delta" and isinstance(delta.get("text"), str):
            delta["text"] = self._text(shown, delta["text"])
        self._screen_copy(as_object(delta.get("citation")), "cited_text")
        yield sse.encode(without_calls(event), event["type"])

    def _flush(self, shown: int) -> Script[None]:
        if shown in self._filters and (rest := self._text(shown, "", last=True)):
            yield _delta(shown, {"type": "text_delta", "text": rest})

    def _release(self, index: int, *, whole: bool) -> Script[None]:
        draft = self._drafts.pop(index)
        block, pieces = draft.block, draft.pieces
        if not "".join(pieces) and block.get("input"):
            pieces = [encode(block["input"]).decode()]
        call = make_call(block.get("id"), block.get("name"), "".join(pieces))
        if not whole:
            call = ToolCall(call.id, call.tool, unreadable=CUT_OFF)
        [notice] = yield from self._ask([call])
        shown = self._next()
        if notice:
            self._say(shown, notice)
            block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": notice}]
        else:
            block = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield _write({"type": "content_block_start", "index": shown, "content_block": block})
        yield from (_delta(shown, delta) for delta in deltas)
        yield _write({"type": "content_block_stop", "index": shown})

    def _next(self) -> int:
        self._count += 1
        return self._count - 1


def _write(event: Json) -> bytes:
    return sse.encode(encode(event), event["type"])


def _delta(index: int, delta: Json) -> bytes:
    return _write({"type": "content_block_delta", "index": index, "delta": delta})
