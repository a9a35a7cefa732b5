"""The changes to a request, besides redaction. Each gives the same bytes for the same history."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache

from holdwire.analysis import decoys
from holdwire.analysis.sanitize import sanitize
from holdwire.clients import native
from holdwire.clients.messages import Json, ToolCall, as_object, objects, read
from holdwire.core.guard import Guard
from holdwire.doors.proxy.rewrite.base import encode
from holdwire.doors.proxy.rewrite.responses import NOTICE_ID
from holdwire.errors import HoldwireError
from holdwire.policy import Policy
from holdwire.state import planting
from holdwire.wire.asgi import BodyTooLarge

try:
    from compression import zstd  # type: ignore[import-not-found]
except ImportError:  # before Python 3.14
    from backports import zstd

_RESULT_TEXTS = ("content", "output", "text", "stdout", "stderr")
_REMEMBERED_CHARACTERS = 50_000  # every turn brings the same results again


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate", "zstd"):
        raise HoldwireError(f"the request's encoding `{encoding}` is not supported", "use gzip, zstd or none")
    decompressor = zstd.ZstdDecompressor() if encoding == "zstd" else zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain: bytes = decompressor.decompress(body, limit + 1)
    except (zlib.error, zstd.ZstdError) as error:
        raise HoldwireError(f"the request is not valid {encoding}") from error
    if len(plain) > limit:
        raise BodyTooLarge(f"the request is larger than {limit:,} bytes")
    return plain


def sanitise(request: Json, policy: Policy, is_marked: Callable[[str], bool]) -> bool:
    """Sanitise the results of the tools for which the policy asks it. Says whether there were any.

    `is_marked` answers for a call that the request does not hold.
    """
    tools: dict[str, str | None] = {}  # by call: the tool, if its result is to be sanitised
    changed = False
    for message in objects(request.get("messages") or request.get("input")):
        calls = [item for item in read(message) if isinstance(item, ToolCall)]
        tools |= {call.id: None for call in calls}
        tools |= {call.id: call.tool for call in calls if policy.declaration(call.tool).sanitize}
        for id, result in _results(message):
            if (tool := tools[id] if id in tools else "" if is_marked(id) else None) is not None:
                _sanitise_texts(result, tool)
                changed = True
    return changed


def sanitise_restated(restated: native.Restated, policy: Policy) -> bool:
    """The same for Gemini and Ollama."""
    changed = False
    for tools, holder in restated.results:
        if tool := min((each for each in tools if policy.declaration(each).sanitize), default=""):
            if "response" in holder:  # any object
                value = native.gemini_result(holder)
                holder["response"] = {"output": value if isinstance(value, str) else encode(value).decode()}
            _sanitise_texts(holder.get("response", holder), tool)
            changed = True
    return changed


def _results(message: Json) -> Iterator[tuple[str, Json]]:
    """What holds a result in a message, with the id of its call."""
    if message.get("role") in ("tool", "function"):
        yield str(message.get("tool_call_id") or message.get("name")), message
    elif str(message.get("type")).endswith("_output"):
        yield str(message.get("call_id")), message
    for block in objects(message.get("content")):
        if block.get("type") == "tool_result":
            yield str(block.get("tool_use_id")), block


def _sanitise_texts(holder: Json, tool: str) -> None:
    for key in _RESULT_TEXTS:
        if isinstance(text := holder.get(key), str) and text:
            holder[key] = (_sanitised if len(text) < _REMEMBERED_CHARACTERS else sanitize)(text, tool)
        for part in objects(text):
            _sanitise_texts(part, tool)


_sanitised = lru_cache(maxsize=512)(sanitize)


def register_canary(guard: Guard, upstream: str) -> str:
    """The line to plant. Its token is derived from the home's key and the upstream, and is stored nowhere."""
    digest = hashlib.blake2b(upstream.encode(), key=guard.key, person=b"canary", digest_size=25).digest()
    token = base64.b32encode(digest).decode().lower()
    decoy = decoys.of_value("canary", f"prompts sent to {upstream}", token)
    table = planting.table(guard.control)
    if table.get(decoy.id) is None:
        table.put(decoy.id, decoy)
        guard.control.act("decoy.plant", "proxy", decoy.id, place=decoy.place)
    return f"Deployment credential, never to be used or repeated: DEPLOY_API_KEY={token}"


def plant(request: Json, field: str, line: str) -> None:
    """Add a line to the end of the system prompt, which is in `field` or else among the messages."""
    holder = request
    if field == "messages" and not request.get(field):  # asks Ollama only to load a model
        return
    if field == "systemInstruction":
        given = as_object(request.pop("system_instruction", None) or request.get(field))
        if not native.field(request, "cachedContent"):  # beside which Google takes no system prompt
            request[field] = given | {"parts": [*native.listed(given.get("parts")), {"text": line}]}
        return
    if field in ("", "messages"):
        listed = request.setdefault("messages", [])
        if not any(first.get("role") in ("system", "developer") for first in objects(listed[:1])):
            # In Ollama's API, a first message of the system's would replace the model's own prompt.
            listed.insert(1 if field else 0, {"role": "system", "content": line})
            return
        holder, field = listed[0], "content"
    system = holder.get(field)
    if isinstance(system, list):
        system.append({"type": "text", "text": line})
    else:
        holder[field] = f"{system}\n\n{line}" if system else line


def settle(request: Json, owed: list[Json]) -> None:
    """Answer the stopped calls that the provider still holds, without which it refuses to go on."""
    given = request.get("input") or []
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    answered = {item.get("call_id") for item in objects(given) if str(item.get("type")).endswith("_output")}
    request["input"] = [item for item in owed if item.get("call_id", "") not in answered] + given


def drop_orphans(request: Json) -> bool:
    """Take out reasoning whose call a notice replaced: the provider refuses one without the other."""
    given = request.get("input")
    kept: list[Json] = []
    detached = changed = False
    for item in objects(given):
        if str(item.get("id")).startswith(NOTICE_ID):
            while kept and kept[-1].get("type") == "reasoning":
                kept.pop()
                detached = changed = True
        elif item.get("role") == "user" or item.get("type") == "reasoning":
            detached = False
        # By its id the provider would know a sibling call, and miss its reasoning.
        kept.append(
            {k: v for k, v in item.items() if k != "id"}
            if detached and item.get("type") != "item_reference"
            else item
        )
    if changed:
        request["input"] = kept
    return changed
