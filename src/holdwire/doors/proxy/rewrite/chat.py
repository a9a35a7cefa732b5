"""Rewrites OpenAI Chat Completions replies."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from holdwire.clients.messages import Json, as_object, chat_call, objects
from holdwire.doors.proxy.rewrite.base import (
    Rewriter,
    Script,
    TextFilter,
    encode,
    position,
    without_calls,
)
from holdwire.wire import sse

_PAYLOAD = {"function": "arguments", "custom": "input"}
_TEXTS = ("content", "refusal")
_CALL_REASONS = ("tool_calls", "function_call")


class _Draft:
    """A call that is arriving in fragments."""

    def __init__(self) -> None:
        self.fields: Json = {}
        self._names: dict[str, str] = {}
        self._pieces: dict[str, list[str]] = {}

    def add(self, fragment: Json) -> None:
        for key, value in fragment.items():
            if key in _PAYLOAD and isinstance(value, dict):
                name, so_far = str(value.get("name") or ""), self._names.get(key, "")
                self._names[key] = so_far if name == so_far else so_far + name  # some providers repeat it
                piece = value.get(_PAYLOAD[key]) or ""
                self._pieces.setdefault(key, []).append(piece if isinstance(piece, str) else _text(piece))
            elif value and key != "index":
                self.fields[key] = value

    def whole(self) -> Json:
        parts = {k: {"name": self._names[k], _PAYLOAD[k]: "".join(p)} for k, p in self._pieces.items()}
        return self.fields | parts


def _text(value: Any) -> str:
    return encode(value).decode()


class _Choice(Struct):
    drafts: list[_Draft] = []
    by_index: dict[int, _Draft] = {}
    legacy: _Draft | None = None
    released: int = 0
    stopped: bool = False
    finished: bool = False
    postponed: bool = False  # its `stop` waits for the end of the stream


class ChatRewriter(Rewriter):
    def __init__(self, new_filter: Callable[[], TextFilter]) -> None:
        super().__init__(new_filter)
        self._choices: dict[int, _Choice] = {}
        self._envelope: Json = {}

    def failure(self, message: str) -> bytes:
        return sse.encode(encode({"error": {"message": message, "type": "holdwire_error"}}))

    def close(self) -> Script[None]:
        yield from self.feed(b"\n\n")
        yield from self._stop_postponed()
        yield from super().close()

    def _whole(self, reply: Json) -> Script[Json]:
        taken = []
        for choice in objects(reply.get("choices")):
            message = as_object(choice.get("message"))
            calls = objects(message["tool_calls"]) if message.get("tool_calls") else []
            legacy = as_object(message.get("function_call"))
            message.update({key: None for key in _CALL_REASONS if message.get(key)})
            taken.append((choice, message, calls, legacy))
        without_calls(reply)
        for index, (choice, message, calls, legacy) in enumerate(taken):
            self._screen(index, choice, message, last=True)
            if not calls and not legacy:
                continue
            kept, notice = yield from self._decide(index, calls, legacy)
            for key in _CALL_REASONS:
                message.pop(key, None)
            message.update(kept)
            if notice and isinstance(message.get("content"), list):
                message["content"].append({"type": "text", "text": notice})
            elif notice:
                message["content"] = (message.get("content") or "") + notice
            if not kept and choice.get("finish_reason") in _CALL_REASONS:
                choice["finish_reason"] = "stop"
        return reply

    def _screen(self, index: int, choice: Json, message: Json, *, last: bool) -> None:
        """Screen the texts of a message or a delta."""
        logprobs = as_object(choice.get("logprobs"))
        for field in _TEXTS:
            key = index, field
            if isinstance(message.get(field), str):
                message[field] = self._text(key, message[field], last=last)
            for part in objects(message.get(field)):
                if isinstance(part.get("text"), str):
                    part["text"] = self._text(key, part["text"], last=last)
                self._screen_copy(part, "refusal")
            if logprobs.get(field):
                logprobs[field] = self._logprobs(key, logprobs[field])
        self._screen_copy(as_object(message.get("audio")), "transcript")

    def _decide(self, index: int, calls: list[Json], legacy: Json) -> Script[tuple[Json, str]]:
        """The message fields for the calls that may run, and the text to add for the others."""
        old = {"id": legacy.get("name"), "function": legacy}
        asked = [*calls, old] if legacy else calls
        allowed, text = yield from self._allowed((index, "content"), asked, list(map(chat_call, asked)))
        kept: Json = {}
        if allowed and allowed[-1] is old:
            kept["function_call"] = allowed.pop()["function"]
        if allowed:
            kept["tool_calls"] = allowed
        return kept, text

    def _event(self, name: str, event: Json) -> Script[None]:
        choices = objects(event.get("choices"))
        if choices:
            self._envelope = event
        elif event.get("error"):
            self.ended = True
        elif event.get("usage"):
            yield from self._stop_postponed()
        passed = []
        for choice in choices:
            if (yield from self._advance(choice)):
                passed.append(choice)
        if event.get("usage") and any(state.postponed for state in self._choices.values()):
            event = event | {"usage": None}  # clients take it from the last chunk
        if passed or not choices or event.get("usage"):
            yield sse.encode(without_calls(event | {"choices": passed} if choices else event), name)

    def _advance(self, choice: Json) -> Script[bool]:
        """Take the calls out of one choice of a chunk, and say whether anything is left to pass on."""
        index, delta = position(choice, "index"), as_object(choice.get("delta"))
        state = self._choices.get(index) or self._choices.setdefault(index, _Choice())
        had_calls = ("tool_calls" in delta or "function_call" in delta) and self._collect(state, delta)
        reason, has_text = choice.get("finish_reason"), any(map(delta.get, _TEXTS))
        self._screen(index, choice, delta, last=False)
        # Some providers send `stop` with every chunk, so more of a call or a text may follow.
        if reason == "stop" and (has_text or state.drafts or state.legacy or state.postponed):
            state.postponed, reason, choice["finish_reason"] = True, None, None
        if not reason:
            return not had_calls or any(value is not None for value in delta.values())
        if delta and (state.drafts or state.legacy or any(map(delta.get, _TEXTS))):
            yield self._chunk(index, delta, screened=False)
            choice["delta"] = {}
        yield from self._finish(index, state)
        if state.stopped and not state.released and reason in _CALL_REASONS:
            choice["finish_reason"] = "stop"
        return True

    def _collect(self, state: _Choice, delta: Json) -> bool:
        fragments = objects(delta.pop("tool_calls", None))
        legacy = as_object(delta.pop("function_call", None))
        for fragment in fragments:
            slot = position(fragment, "index") if fragment.get("index") is not None else 0
            draft, id = state.by_index.get(slot), fragment.get("id")
            # Some providers give every call the same index, or none, and only the id tells them apart.
            if draft is None or (id and draft.fields.get("id", id) != id and _starts_call(fragment)):
                draft = state.by_index[slot] = _Draft()
                state.drafts.append(draft)
            draft.add(fragment)
        if legacy:
            state.legacy = state.legacy or _Draft()
            state.legacy.add({"function": legacy})
        if fragments or legacy:
            state.finished = self.ended = False
        return bool(fragments or legacy)

    def _finish(self, index: int, state: _Choice) -> Script[None]:
        for field in _TEXTS:
            if (index, field) in self._filters and (rest := self._text((index, field), "", last=True)):
                tokens = self._logprobs((index, field))
                yield self._chunk(index, {field: rest}, logprobs={field: tokens} if tokens else None)
        if state.drafts or state.legacy:
            calls = [draft.whole() for draft in state.drafts]
            legacy = state.legacy.whole()["function"] if state.legacy else {}
            state.drafts, state.by_index, state.legacy = [], {}, None
            kept, notice = yield from self._decide(index, calls, legacy)
            if notice:
                state.stopped = True
                yield self._chunk(index, {"content": notice})
            for call in kept.get("tool_calls", ()):
                yield self._chunk(index, {"tool_calls": [{"index": state.released, **call}]})
                state.released += 1
            if "function_call" in kept:
                yield self._chunk(index, {"function_call": legacy})
                state.stopped = False
        state.finished, state.postponed = True, False
        self.ended = all(each.finished for each in self._choices.values())

    def _stop_postponed(self) -> Script[None]:
        for index, state in self._choices.items():
            if state.postponed:
                yield from self._finish(index, state)
                choice = {"index": index, "delta": {}, "finish_reason": "stop"}
                yield sse.encode(without_calls(self._envelope | {"choices": [choice]}))

    def _done(self) -> Script[None]:
        yield from self._stop_postponed()
        for index, state in self._choices.items():
            yield from self._finish(index, state)
        self.ended = True

    def _chunk(
        self, index: int, delta: Json, *, screened: bool = True, logprobs: Json | None = None
    ) -> bytes:
        envelope = {
            key: self._envelope[key] for key in ("id", "object", "created", "model") if key in self._envelope
        }
        choice = {"index": index, "delta": delta, "finish_reason": None}
        chunk = envelope | {"choices": [choice | {"logprobs": logprobs} if logprobs else choice]}
        return sse.encode(encode(chunk) if screened else without_calls(chunk))


def _starts_call(fragment: Json) -> bool:
    return any(as_object(fragment.get(key)).get("name") for key in _PAYLOAD)
