"""Takes secrets out of a request, for `--redact`. The same history always gives the same bytes."""

import base64
import json
import re
from typing import Any

from holdwire.analysis.secrets import UNSCANNED, redact, scrub
from holdwire.analysis.secrets.scanner import search
from holdwire.clients.messages import Json
from holdwire.doors.proxy.rewrite.base import decode, encode
from holdwire.errors import HoldwireError

# What the provider signs, encrypts or looks up, which it refuses when changed, and what is no text.
_SEALED_TYPES = ("thinking", "redacted_thinking", "reasoning", "compaction")
_SEALED_KEYS = frozenset(
    {"id", "call_id", "tool_call_id", "tool_use_id", "previous_response_id", "signature",
     "encrypted_content", "encrypted_index", "thought_signature", "thoughtSignature", "input_audio",
     "images"}
)  # fmt: skip
# The credentials of the servers that the provider is to call, in the lists that describe those.
_SERVERS = ("tools", "mcp_servers", "streamableHttpTransport")
_FOR_THE_PROVIDER = ("authorization", "authorization_token", "headers")
# An object under one of these is a call's arguments or other free data, where no key is the API's.
_FREE = (
    "input",
    "arguments",
    "action",
    "operation",
    "output",
    "content",
    "metadata",
    "variables",
    "args",
    "response",
)
_DATA_URL = re.compile(r"data:[\w/+.;= -]{0,200};base64,")


def without_secrets(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        if url := _DATA_URL.match(value):
            return url[0] + _attachment(value[url.end() :])
        return _attachment(value) if key == "file_data" else _text(value)
    if isinstance(value, list):
        return [without_secrets(each, key if key in _SERVERS else "") for each in value]
    if not isinstance(value, dict):
        return value
    if key in _FREE and not (key == "content" and str(value.get("type")).endswith("_result")):
        return decode(scrub(encode(value)))
    return value if value.get("type") in _SEALED_TYPES else _object(value, is_server=key in _SERVERS)


def refuse_secrets(upload: bytes) -> None:
    """A form or a file cannot be changed safely, so one with a secret in it does not go."""
    for secret in search(upload):
        if secret.value or secret.about is UNSCANNED:
            raise HoldwireError(
                f"the upload holds a secret ({secret.kind}), and `--redact` cannot change an upload",
                "take it out of the file",
            )


def _object(value: Json, *, is_server: bool) -> Json:
    changed = dict(value)
    is_encoded = value.get("type") == "base64" or "mimeType" in value or "mime_type" in value
    for key, each in value.items():
        if key == "data" and is_encoded and isinstance(each, str):
            changed[key] = _attachment(each)
        elif key not in _SEALED_KEYS and not (is_server and key in _FOR_THE_PROVIDER):
            changed[key] = without_secrets(each, key)
    return changed


def _text(text: str) -> str:
    """Arguments and results are often JSON, which must stay valid, and whose keys say what is a password."""
    if text.lstrip().startswith(("{", "[")):
        try:
            value = decode(text.encode())
            hidden = scrub(encode(value))
            return redact(text) if decode(hidden) == value else hidden.decode()
        except (ValueError, RecursionError):
            pass
    return redact(text)


def _attachment(encoded: str) -> str:
    """Base64, with the secrets taken out if it is a text."""
    try:
        digits = "".join(encoded.splitlines()).replace("-", "+").replace("_", "/")
        data = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return redact(encoded)
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text or text.startswith("%PDF-") or (hidden := _text(text)) == text:
        return encoded
    return base64.b64encode(hidden.encode()).decode()
