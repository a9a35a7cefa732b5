"""From a client's record of a tool's result to what its model reads, and back."""

from collections.abc import Iterator
from typing import Any

# Strings under these keys tell the kind of a value, or are an image's bytes.
_NOT_TEXT = frozenset({"type", "mode", "base64", "data", "mimeType", "media_type"})
_MEDIA = ("image", "audio", "pdf", "document")

# Stands in a session for what its model was given and Holdwire could not read.
UNSEEN = "(unseen)"


def readable(response: Any, *, structured: bool = False) -> Any:
    """The result as text. Only an MCP server's own data stays `structured`.

    A client's envelope must not look like data: a command's whole output is not a vouched field.
    """
    if isinstance(response, str):
        return response
    content = response.get("content") if isinstance(response, dict) else response
    if _are_blocks(content):
        text = "\n".join(_strings(content))
        if text or not isinstance(response, dict):
            return text
        return response.get("structuredContent") or ""
    return response if structured else "\n".join(_strings(response))


def has_media(response: Any) -> bool:
    """Whether a result holds a picture, a sound or a binary file. Any of them can carry instructions."""
    if isinstance(response, dict):
        if response.get("type") in _MEDIA or response.get("isImage") is True:
            return True
        return "inlineData" in response or "blob" in response or any(map(has_media, response.values()))
    return isinstance(response, list) and any(map(has_media, response))


def refill(response: Any, text: str) -> Any:
    """`response` in the same shape, with `text` for its longest string and without the other prose."""
    longest = max(_strings(response), key=len, default="")

    def fill(value: Any) -> Any:
        if isinstance(value, str):
            if value is longest:
                return text
            # A single word may be one that the shape needs.
            return value if " " not in value and value in text else ""
        if isinstance(value, dict):
            return {key: item if _is_skipped(key, item) else fill(item) for key, item in value.items()}
        return [fill(item) for item in value] if isinstance(value, list) else value

    return fill(response)


def _are_blocks(value: Any) -> bool:
    kinds = ("text", "image", "audio", "resource", "resource_link")
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, dict) and item.get("type") in kinds for item in value)
    )


def _is_skipped(key: str, value: Any) -> bool:
    if key == "filePath":  # the call's own argument
        return True
    return key in _NOT_TEXT and isinstance(value, str) and " " not in value


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if value:
            yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            if not _is_skipped(key, item):
                yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
