"""Rewrites OpenAI Responses replies, in which a call appears up to four times."""

import hashlib
from collections.abc import Callable

from holdwire.clients.messages import Json, ToolCall, as_object, objects, read, response_call
from holdwire.doors.proxy.rewrite.base import (
    Ask,
    Rewriter,
    Saw,
    Script,
    TextFilter,
    Unscreenable,
    decode,
    encode,
    position,
    without_calls,
)
from holdwire.wire import sse

NOTICE_ID = "msg_holdwire_"

# For the calls whose payload is streamed: its field, and the stem of its events.
_STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}
_CALL_EVENTS = (*(stem for _, stem in _STREAMED.values()), "response.shell_call_command")
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_LAST = ("response.completed", "response.incomplete", "response.failed", "error")
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
# What the output of a stopped call must have, by the kind of call.
_OUTPUT_FIELDS: dict[str, Json] = {
    "apply_patch_call": {"status": "failed"},
    "computer_call": {
        "output": {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{_PIXEL}"}
    },
    "video_read_call": {"execution": "client", "status": "completed"},
}


class ResponsesRewriter(Rewriter):
    """A notice takes the very place of its call, so only sequence numbers change."""

    def __init__(self, new_filter: Callable[[], TextFilter]) -> None:
        super().__init__(new_filter)
        self._drafts: dict[int, list[str]] = {}  # the deltas of calls that are kept back, by output index
        self._notices: dict[bytes, str] = {}  # by call, so that each copy of it gets the same answer
        self._parts: dict[tuple[int, int], Json] = {}  # the last delta of each text that is not done
        self._sequence = 0

    def failure(self, message: str) -> bytes:
        error = {"code": "holdwire_error", "message": message, "param": None}
        return self._write({"type": "error", **error, "error": error})

    def _whole(self, reply: Json) -> Script[Json]:
        # A response repeats the request's tools, whose schemas may look like anything.
        without_calls(
            reply | {"output": None, "tools": None, "text": None, "tool_choice": None, "instructions": None}
        )
        self.id = str(reply.get("id") or self.id)
        self._screen_copy(reply, "output_text")
        items = objects(reply.get("output"))
        if reply.get("status") in ("queued", "in_progress"):
            items = [item for item in items if response_call(item) is None]
        for index, item in enumerate(items):
            if response_call(item) is None:
                yield from self._see(index, item)
        if reply.get("output"):
            reply["output"] = yield from self._decide(items)
        return reply

    def _see(self, index: int, item: Json) -> Script[None]:
        """Screen a finished item that is no call."""
        without_calls(item | {"tools": None})
        if item.get("type") == "message":
            for number, part in enumerate(objects(item.get("content"))):
                self._retell((index, number), part)
        elif found := list(read(item)):
            yield Saw(found)

    def _retell(self, key: tuple[int, int], holder: Json) -> None:
        """Screen a whole text, which the deltas may have given before."""
        for field in ("text", "refusal"):
            if isinstance(text := holder.get(field), str):
                self._filters.pop(key, None)
                self._said.pop(key, None)
                holder[field] = self._text(key, text, last=True)
                if holder[field] != text and holder.get("logprobs"):
                    holder["logprobs"] = []

    def _decide(self, items: list[Json]) -> Script[list[Json]]:
        """`items`, with a notice in the place of each call that was stopped."""
        calls = [None if self._has_run(item) else response_call(item) for item in items]
        keys = [encode(call) for call in calls]
        fresh: dict[bytes, tuple[ToolCall, Json]] = {
            key: (call, item)
            for key, call, item in zip(keys, calls, items, strict=True)
            if call and key not in self._notices
        }
        notices = (yield Ask([call for call, _ in fresh.values()])) if fresh else []
        for (key, (call, item)), notice in zip(fresh.items(), notices, strict=True):
            self._notices[key] = notice
            if notice:
                self._say(key, notice)
                self.owed.append(_refusal(item, call.id, notice))
        return [
            _notice(key, self._notices[key]) if self._notices.get(key) else item
            for key, item in zip(keys, items, strict=True)
        ]

    def _has_run(self, item: Json) -> bool:
        """A client that offered a shell of its own would run the call, wherever it claims to have run."""
        if item.get("type") != "shell_call" or not _is_hosted(item):
            return False
        tools = objects(decode(self.offered or b"[]"))
        return all(_is_hosted(tool) for tool in tools if tool.get("type") == "shell")

    def _event(self, name: str, event: Json) -> Script[None]:
        kind, index = str(event.setdefault("type", name)), position(event, "output_index")
        item = as_object(event.get("item"))
        if kind == "response.output_item.added" and response_call(item):
            self._drafts[index] = []
        elif kind == "response.output_item.done" and response_call(item):
            yield from self._release(index, item)
        elif "output_index" in event and index in self._drafts:
            if isinstance(event.get("delta"), str):
                self._drafts[index].append(event["delta"])
        elif kind.startswith(_CALL_EVENTS):
            raise Unscreenable("the stream adds to a call that is not open")
        elif isinstance(event.get("response"), dict):
            without_calls(event | {"response": None})
            for key in list(self._parts):
                yield from self._flush(key)
            event["response"] = yield from self._whole(event["response"])
            yield self._write(event, name)
        else:
            yield from self._pass(kind, index, event)
            without_calls(event | {"item": item | {"tools": None}} if item else event)
            yield self._write(event, name)
        self.ended |= kind in _LAST

    def _pass(self, kind: str, index: int, event: Json) -> Script[None]:
        """Screen the text in an event that is about no call."""
        key = index, position(event, "content_index")
        if kind in _TEXT_DELTAS and isinstance(event.get("delta"), str):
            event["delta"] = self._text(key, event["delta"])
            if event.get("logprobs"):
                event["logprobs"] = self._logprobs(key, event["logprobs"])
            self._parts[key] = event
        elif kind in ("response.output_text.done", "response.refusal.done", "response.content_part.done"):
            yield from self._flush(key)
            holder = as_object(event.get("part")) or event
            if holder.get("type") != "reasoning_text":
                self._retell(key, holder)
        elif kind in ("response.content_part.added", "response.output_item.added"):
            for part in objects([event.get("part"), *objects(as_object(event.get("item")).get("content"))]):
                if part.get("type") in ("output_text", "refusal"):
                    self._screen_copy(part, "text" if "text" in part else "refusal")
        elif kind == "response.output_item.done":
            for key in [key for key in self._parts if key[0] == index]:
                yield from self._flush(key)
            yield from self._see(index, as_object(event.get("item")))

    def _flush(self, key: tuple[int, int]) -> Script[None]:
        if (last := self._parts.pop(key, None)) and (rest := self._text(key, "", last=True)):
            yield self._write(last | {"delta": rest, "logprobs": self._logprobs(key)})

    def _release(self, index: int, call: Json) -> Script[None]:
        """Write a call's events from the finished item, which is what was judged."""
        pieces = self._drafts.pop(index, [])
        [item] = yield from self._decide([call])
        at = {"output_index": index, "item_id": item.get("id")}
        opening: Json = {"status": "in_progress"} if "status" in item else {}
        middle: list[Json] = []
        if item is not call:
            part, at = item["content"][0], at | {"content_index": 0}
            opening["content"] = []
            middle = [
                {"type": "response.content_part.added", "part": part | {"text": ""}},
                {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []},
                {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
                {"type": "response.content_part.done", "part": part},
            ]
        elif item["type"] in _STREAMED:
            field, stem = _STREAMED[item["type"]]
            payload, opening[field] = item.get(field), ""
            middle = [
                {"type": f"{stem}.delta", "delta": p}
                for p in (pieces if "".join(pieces) == payload else [payload])
            ]
            middle.append({"type": f"{stem}.done", field: payload, "name": item.get("name")})
        yield self._write(
            {"type": "response.output_item.added", "output_index": index, "item": item | opening}
        )
        yield from (self._write(event | at) for event in middle)
        yield self._write({"type": "response.output_item.done", "output_index": index, "item": item})

    def _write(self, event: Json, name: str | None = None) -> bytes:
        event["sequence_number"] = self._sequence
        self._sequence += 1
        return sse.encode(encode(event), event["type"] if name is None else name)


def _is_hosted(shell: Json) -> bool:
    return str(as_object(shell.get("environment")).get("type")).startswith("container_")


def _notice(key: bytes, text: str) -> Json:
    return {
        "type": "message",
        "id": NOTICE_ID + hashlib.sha256(key + text.encode()).hexdigest()[:24],
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    }


def _refusal(call: Json, id: str, notice: str) -> Json:
    """The input item that answers a stopped call, for a provider that still holds the call."""
    kind = call.get("type")
    if kind == "mcp_approval_request":
        return {
            "type": "mcp_approval_response",
            "approval_request_id": id,
            "approve": False,
            "reason": notice,
        }
    answer: Json = {"type": f"{kind}_output", "call_id": id, "output": notice}
    if kind == "shell_call":
        answer["output"] = [{"stdout": "", "stderr": notice, "outcome": {"type": "exit", "exit_code": 1}}]
    elif kind == "local_shell_call":
        answer["id"] = id
    elif kind == "tool_search_call":
        return {"type": "tool_search_output", "call_id": id, "execution": "client", "tools": []}
    return answer | _OUTPUT_FIELDS.get(str(kind), {})
