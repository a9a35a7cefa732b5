"""Rewrites replies of Ollama's `/api/chat`, whose stream is a JSON object on each line."""

import re
from collections.abc import Callable

from holdwire.clients import native
from holdwire.clients.messages import Json, as_object, objects
from holdwire.doors.proxy.rewrite.base import (
    Rewriter,
    Script,
    TextFilter,
    Unscreenable,
    encode,
    parse,
    without_calls,
)
from holdwire.wire.objects import Splitter

_LINE_END = re.compile("[\x85\u2028\u2029]")  # to the Python SDK, even inside a string


class OllamaRewriter(Rewriter):
    """Calls wait for the last line."""

    filler = b" "  # the SDKs fail on a blank line

    def __init__(self, new_filter: Callable[[], TextFilter]) -> None:
        super().__init__(new_filter)
        self._lines = Splitter()
        self._calls: list[Json] = []

    @staticmethod
    def error(status: int, message: str) -> Json:
        return {"error": message}

    def failure(self, message: str) -> bytes:
        return _line(self.error(502, message))

    def is_streamed(self, media: str, asked: bool) -> bool:
        return asked

    def feed(self, chunk: bytes) -> Script[None]:
        for data in self._lines.feed(chunk):
            yield from self._event("", parse(data))

    def _whole(self, reply: Json) -> Script[Json]:
        message = self._screen(reply, last=True)
        yield from self._release(message)
        return reply

    def _event(self, name: str, event: Json) -> Script[None]:
        message = self._screen(event, last=bool(event.get("done")))
        if event.get("done") and self._calls:  # on a line of their own, where clients look for them
            envelope = {key: event[key] for key in ("model", "created_at") if key in event}
            message = {"role": "assistant", "content": ""} | message
            yield from self._release(message)
            yield _line(envelope | {"message": message, "done": False})
            event["message"] = {"role": "assistant", "content": ""}
        self.ended = bool(event.get("done") or event.get("error"))
        yield _line(event)

    def _screen(self, event: Json, *, last: bool) -> Json:
        """The event's message, with its text screened and its calls taken out."""
        message = as_object(event.get("message"))
        calls = objects(message.pop("tool_calls", None))
        holders = event, message, *calls, *(as_object(call.get("function")) for call in calls)
        if any(key != key.casefold() for holder in holders for key in holder):  # Go's JSON ignores case
            raise Unscreenable("the reply has a key that is not in lower case")
        without_calls(event)
        self._calls += calls
        text = message.get("content")
        shown = self._text(0, text if isinstance(text, str) else "", last=last)
        if shown or text:
            message = event["message"] = {"role": "assistant"} | message | {"content": shown}
        if tokens := self._logprobs(0, event.pop("logprobs", None)):
            event["logprobs"] = tokens
        return message

    def _release(self, message: Json) -> Script[None]:
        calls, self._calls = self._calls, []
        if calls:
            functions = (as_object(call.get("function")) for call in calls)
            kept, notice = yield from self._allowed(0, calls, native.identified(functions, "arguments"))
            message["content"] = (message.get("content") or "") + notice
            message |= {"tool_calls": kept} if kept else {}


def _line(event: Json) -> bytes:
    return _LINE_END.sub(lambda end: f"\\u{ord(end[0]):04x}", encode(event).decode()).encode() + b"\n"
