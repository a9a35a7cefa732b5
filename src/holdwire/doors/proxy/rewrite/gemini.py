"""Rewrites replies of Gemini's `generateContent` and `streamGenerateContent`."""

from collections.abc import Callable

from holdwire.clients import native
from holdwire.clients.messages import UNSEEN, Json, Prompt, as_object, objects
from holdwire.doors.proxy.rewrite.base import (
    Rewriter,
    Saw,
    Script,
    TextFilter,
    Unscreenable,
    encode,
    parse,
    position,
    without_calls,
)
from holdwire.wire import sse
from holdwire.wire.objects import Splitter

_SIGNATURE = "thoughtSignature"


class GeminiRewriter(Rewriter):
    """Calls and finish reasons wait for the end of the stream, as some servers finish with every chunk."""

    filler = b"\n"  # Google's Python SDK fails on a comment

    def __init__(self, new_filter: Callable[[], TextFilter]) -> None:
        super().__init__(new_filter)
        self._array: Splitter | None = None  # without `alt=sse` the stream is one JSON array
        self._before = b"["
        self._calls: dict[int, list[Json]] = {}  # by candidate
        self._endings: dict[int, Json] = {}
        self._envelope: Json = {}

    @staticmethod
    def error(status: int, message: str) -> Json:
        name = "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT"
        return {"error": {"code": status, "message": message, "status": name}}

    def failure(self, message: str) -> bytes:
        error = encode(self.error(502, message))
        return self._frame(error) + b"]" if self._array else error + b"\n"  # bare, as Google sends it

    def is_streamed(self, media: str, asked: bool) -> bool:
        self._array = Splitter() if "json" in media else None
        return asked or super().is_streamed(media, asked)

    def feed(self, chunk: bytes) -> Script[None]:
        if self._array is None:
            yield from super().feed(chunk)
            return
        for data in self._array.feed(chunk):
            yield from self._event("", parse(data))

    def close(self) -> Script[None]:
        yield from self.feed(b"\n\n")
        yield from self._done()
        yield from super().close()
        if self._array:
            yield b"]"

    def _frame(self, data: bytes) -> bytes:
        before, self._before = self._before, b",\n"
        return before + data if self._array else sse.encode(data)

    def _whole(self, reply: Json) -> Script[Json]:
        _check(reply)
        for index, candidate in enumerate(objects(reply.get("candidates"))):
            parts = yield from self._screen(index, candidate, last=True)
            if calls := [part for part in parts if _is_call(part)]:
                decided = yield from self._decide(index, calls)
                if decided != calls:
                    candidate["content"]["parts"] = [part for part in parts if not _is_call(part)] + decided
        return reply

    def _event(self, name: str, event: Json) -> Script[None]:
        _check(event)
        candidates, passed = objects(event.get("candidates")), []
        self._envelope |= {} if event.get("error") else event
        self.ended |= bool(event.get("error") or as_object(event.get("promptFeedback")).get("blockReason"))
        for candidate in candidates:
            index = position(candidate, "index")
            parts = yield from self._screen(index, candidate, last=False)
            self._calls.setdefault(index, []).extend(filter(_is_call, parts))
            shown = [part for part in parts if not _is_call(part) and part != {"text": ""}]
            # The SDK drops a whole turn from its history if one chunk has no parts.
            if candidate.get("finishReason") or not shown:
                rest = {key: candidate.pop(key) for key in list(candidate) if key not in ("content", "index")}
                self._endings[index] = self._endings.get(index, {}) | rest
            if shown:
                candidate["content"]["parts"] = shown
                passed.append(candidate)
        if passed or not candidates:
            yield self._frame(encode(event | {"candidates": passed} if passed else event))

    def _done(self) -> Script[None]:
        if not self._calls or not all(self._endings.get(i, {}).get("finishReason") for i in self._calls):
            return
        waiting, self._calls, candidates = self._calls, {}, []
        for index, calls in waiting.items():
            parts = [{"text": rest}] if (rest := self._text(index, "", last=True)) else []
            parts += (yield from self._decide(index, calls)) if calls else []
            ending: Json = {**self._endings.pop(index), "index": index}
            self._tokens_shown(index, ending, ending.pop("logprobsResult", None))
            candidates.append({"content": {"role": "model", "parts": parts or [{"text": ""}]}, **ending})
        self.ended = True
        yield self._frame(encode(self._envelope | {"candidates": candidates}))

    def _screen(self, index: int, candidate: Json, *, last: bool) -> Script[list[Json]]:
        """A candidate's parts, with their texts screened and the session told what the model has read."""
        parts = _parts(candidate)
        for part in parts:
            if isinstance(part.get("text"), str) and not part.get("thought"):
                part["text"] = self._text(index, part["text"], last=last)
            if found := native.provider_result(part):
                yield Saw([Prompt(found, "untrusted")])
        grounding = as_object(candidate.get("groundingMetadata"))
        if grounding or candidate.get("urlContextMetadata"):
            yield Saw([UNSEEN])
        for support in objects(grounding.get("groundingSupports")):
            self._screen_copy(as_object(support.get("segment")), "text")
        self._tokens_shown(index, candidate, candidate.pop("logprobsResult", None))
        return parts

    def _tokens_shown(self, index: int, candidate: Json, result: Json | None) -> None:
        for each in objects(self._logprobs(index, [result] if result else None)):
            joined = candidate.setdefault("logprobsResult", {})
            for key, value in each.items():
                joined[key] = joined[key] + value if key in joined else value

    def _decide(self, index: int, calls: list[Json]) -> Script[list[Json]]:
        """The parts to send in the place of these."""
        functions = [as_object(part["functionCall"]) for part in calls]
        if any(native.field(f, "partialArgs") or native.field(f, "willContinue") for f in functions):
            raise Unscreenable("a call's arguments come in pieces", "unset `streamFunctionCallArguments`")
        kept, notice = yield from self._allowed(index, calls, native.identified(functions, "args"))
        # Google signs only a turn's first call, and refuses a history whose first call has no signature.
        if kept and _SIGNATURE in calls[0]:
            kept[0] = {_SIGNATURE: calls[0][_SIGNATURE]} | kept[0]
        return [{"text": notice}, *kept] if notice else kept


def _parts(candidate: Json) -> list[Json]:
    return objects(as_object(candidate.get("content")).get("parts"))


def _is_call(part: Json) -> bool:
    return part.get("functionCall") is not None


def _check(reply: Json) -> None:
    """Refuse a call anywhere but in its place. A `toolCall` is one that Google has run itself."""
    taken = [
        (part, key, part.pop(key))
        for candidate in objects(reply.get("candidates"))
        for part in _parts(candidate)
        for key in ("functionCall", "toolCall")
        if key in part
    ]
    without_calls(reply)
    for part, key, value in taken:
        part[key] = value
