"""What a model can read in a result, whichever carrier holds it."""

import base64
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from holdwire.clients.results import refill
from holdwire.doors.mcp.messages import Message

# The protocol's own bookkeeping, which no client shows to a model.
_PLUMBING = frozenset(
    {"_meta", "resultType", "requestState", "nextCursor", "ttlMs", "cacheScope", "taskId", "status",
     "createdAt", "lastUpdatedAt", "type", "role", "mimeType", "annotations", "icons"}
)  # fmt: skip
_MEDIA = ("image", "audio")


def readable(body: Message) -> list[str]:
    """The body's text and then, if it says anything more, its structured content as JSON."""
    structured: list[Any] = []
    texts = list(_texts(body, structured))
    records = len(texts) > 1 and all(text[0] == "{" for text in texts)  # a list, one block for each item
    text = f"[{','.join(texts)}]" if records else "\n".join(texts)
    more = [json.dumps(value, ensure_ascii=False) for value in structured if not _repeats(value, texts, text)]
    return [part for part in (text, *more) if part]


def replaced(body: Message, text: str) -> Message:
    """The body with `text` in place of all that a model would read."""
    if isinstance(inner := body.get("result"), dict):  # a task's
        return {**body, "result": replaced(inner, text)}
    if "structuredContent" in body:  # its shape stays, for clients that check it against a schema
        body = {**body, "structuredContent": refill(body["structuredContent"], text)}
    if "content" in body or "structuredContent" in body:
        return {**body, "content": [{"type": "text", "text": text}]}
    if "code" in body:
        return {"code": body["code"], "message": text}
    return {**body, "statusMessage": text} if "statusMessage" in body else body


def _texts(value: Any, structured: list[Any]) -> Iterator[str]:
    if isinstance(value, str):
        if value:
            yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, structured)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "structuredContent" or (key == "data" and "code" in value):
                structured.append(item)
            elif key == "blob" and isinstance(item, str):
                with contextlib.suppress(ValueError):  # not base64, or not text
                    yield from _texts(base64.b64decode(item).decode(), structured)
            elif key not in _PLUMBING and not (key == "data" and value.get("type") in _MEDIA):
                yield from _texts(item, structured)


def _repeats(value: Any, texts: list[str], text: str) -> bool:
    """Servers are told to give structured content as text too, and many only wrap their text in it."""
    forms = [value, *value.values()] if isinstance(value, dict) and len(value) == 1 else [value]
    if value is None or text in forms or texts in forms:
        return True
    try:
        return json.loads(text) in forms
    except ValueError:
        return False
