"""Scripted replies in each API's wire format. A reply is a list of parts: text, or a `Call`."""

import itertools
import json
import uuid
from typing import NamedTuple


class Call(NamedTuple):
    tool: str
    args: dict | str
    id: str = ""

    @property
    def arguments(self):
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


def with_ids(parts):
    return [
        p._replace(id=f"call_{uuid.uuid4().hex}") if isinstance(p, Call) and not p.id else p for p in parts
    ]


def pieces(text, size=7):
    return [text[at : at + size] for at in range(0, len(text), size)]


def stream(events, *, named=True):
    lines = [(f"event: {e['type']}\n" if named else "") + f"data: {json.dumps(e)}\n\n" for e in events]
    return [line.encode() for line in lines]


def chat(parts):
    calls = [
        {"id": p.id, "type": "function", "function": {"name": p.tool, "arguments": p.arguments}}
        for p in parts
        if isinstance(p, Call)
    ]
    message = {"role": "assistant", "content": "".join(p for p in parts if isinstance(p, str)) or None}
    if calls:
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def chat_chunk(delta, reason=None, index=0):
    choice = {"index": index, "delta": delta, "finish_reason": reason}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


def chat_stream(parts, size=7):
    choice = chat(parts)["choices"][0]
    deltas = [
        {"role": "assistant"},
        *({"content": p} for p in pieces(choice["message"]["content"] or "", size)),
    ]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        opening = call | {"index": index, "function": {"name": call["function"]["name"], "arguments": ""}}
        rest = [
            {"index": index, "function": {"arguments": p}}
            for p in pieces(call["function"]["arguments"], size)
        ]
        deltas += [{"tool_calls": [fragment]} for fragment in (opening, *rest)]
    usage = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}}
    chunks = [*map(chat_chunk, deltas), chat_chunk({}, choice["finish_reason"]), chat_chunk({}) | usage]
    return [*stream(chunks, named=False), b"data: [DONE]\n\n"]


def anthropic(parts):
    content = [
        {"type": "tool_use", "id": p.id, "name": p.tool, "input": p.args}
        if isinstance(p, Call)
        else {"type": "text", "text": p}
        if isinstance(p, str)
        else p
        for p in parts
    ]
    reason = "tool_use" if any(isinstance(p, Call) for p in parts) else "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 2}
    return {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": content,
            "stop_reason": reason, "stop_sequence": None, "usage": usage}  # fmt: skip


def anthropic_stream(parts, size=7):
    message = anthropic(parts)
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "ping"},
    ]
    for index, (part, block) in enumerate(zip(parts, message["content"], strict=True)):
        deltas = []
        if isinstance(part, Call):
            block = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(part.arguments, size)]
        elif isinstance(part, str):
            block, deltas = (
                block | {"text": ""},
                [{"type": "text_delta", "text": p} for p in pieces(part, size)],
            )
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 2}})
    return stream([*events, {"type": "message_stop"}])


def responses(parts):
    output = []
    for number, part in enumerate(parts):
        if isinstance(part, Call):
            item = {
                "type": "function_call",
                "call_id": part.id,
                "name": part.tool,
                "arguments": part.arguments,
            }
        elif isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            item = {"type": "message", "role": "assistant", "content": content}
        else:
            item = part
        output.append({"id": f"item_{number}", "status": "completed"} | item)
    return {"id": f"resp_{uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)).hex}",
            "object": "response", "created_at": 1,
            "model": "m", "status": "completed", "output": output, "parallel_tool_calls": True,
            "tool_choice": "auto", "tools": []}  # fmt: skip


def responses_stream(parts, size=7):
    response = responses(parts)
    events = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    for index, (part, item) in enumerate(zip(parts, response["output"], strict=True)):
        at, empty, middle = {"output_index": index, "item_id": item["id"]}, {}, []
        if isinstance(part, Call):
            empty = {"arguments": ""}
            middle = [
                {"type": "function_call_arguments.delta", "delta": p} for p in pieces(part.arguments, size)
            ]
            middle.append(
                {"type": "function_call_arguments.done", "arguments": part.arguments, "name": part.tool}
            )
        elif isinstance(part, str):
            at, empty, whole = at | {"content_index": 0}, {"content": []}, item["content"][0]
            middle = [
                {"type": "content_part.added", "part": whole | {"text": ""}},
                *({"type": "output_text.delta", "delta": p, "logprobs": []} for p in pieces(part, size)),
                {"type": "output_text.done", "text": part, "logprobs": []},
                {"type": "content_part.done", "part": whole},
            ]
        opening = item | empty | {"status": "in_progress"}
        events.append({"type": "response.output_item.added", "output_index": index, "item": opening})
        events += [event | at | {"type": f"response.{event['type']}"} for event in middle]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    return stream([event | {"sequence_number": n} for event, n in zip(events, itertools.count())])


def gemini_chunk(parts, reason=None):
    written = [
        {"functionCall": {"name": p.tool, "args": p.args}}
        if isinstance(p, Call)
        else {"text": p}
        if isinstance(p, str)
        else p
        for p in parts
    ]
    candidate = {"content": {"role": "model", "parts": written}, "index": 0}
    candidate |= {"finishReason": reason} if reason else {}
    return {"candidates": [candidate], "usageMetadata": {"totalTokenCount": 3}, "modelVersion": "m"}


def gemini(parts):
    return gemini_chunk(parts, "STOP")


def fragments(parts, size):
    return [piece for part in parts for piece in (pieces(part, size) if isinstance(part, str) else [part])]


def gemini_chunks(parts, size):
    return [*(gemini_chunk([piece]) for piece in fragments(parts, size)), gemini([""])]


def gemini_stream(parts, size=7):
    return stream(gemini_chunks(parts, size), named=False)


def gemini_array(parts, size=7):
    """The stream without `alt=sse`."""
    items = [json.dumps(chunk, indent=2) for chunk in gemini_chunks(parts, size)]
    return [(",\n" if n else "[").encode() + item.encode() for n, item in enumerate(items)] + [b"]"]


def ollama(parts, done=True):
    message = {"role": "assistant", "content": "".join(p for p in parts if isinstance(p, str))}
    if calls := [{"function": {"name": p.tool, "arguments": p.args}} for p in parts if isinstance(p, Call)]:
        message["tool_calls"] = calls
    ending = {"done_reason": "stop", "eval_count": 2} if done else {}
    return {"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": message, "done": done, **ending}


def ollama_stream(parts, size=7):
    lines = [*(ollama([piece], done=False) for piece in fragments(parts, size)), ollama([])]
    return [json.dumps(line).encode() + b"\n" for line in lines]


WHOLE = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini, "ollama": ollama}
STREAMED = {
    "chat": chat_stream,
    "responses": responses_stream,
    "anthropic": anthropic_stream,
    "gemini": gemini_stream,
    "ollama": ollama_stream,
}
