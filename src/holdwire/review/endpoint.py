"""One endpoint, OpenAI-compatible or Anthropic's, and its price list. Use it within one event loop."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from holdwire.errors import HoldwireError
from holdwire.review.prompts import PART, Question, Unusable, Wasted, schema_of, tidy
from holdwire.review.settings import Model
from holdwire.wire.asgi import Headers
from holdwire.wire.upstream import Upstream, retry_after

MAX_REPLY = 1 << 20
MAX_LIST = 16 << 20
PRICE_SECONDS = 3600, 60  # that a price list is kept, and the lack of one
MAX_REST = 60  # seconds of a `Retry-After` that are kept to
_PER_MILLION = 0.002  # no token costs this much, so such a price is for a million

Count = Annotated[int, Meta(ge=0, le=10**8)]


class Function(Struct, frozen=True):
    name: str
    arguments: str | dict[str, Any] = ""


class ToolCall(Struct, frozen=True):
    function: Function
    id: str | None = None


class Said(Struct, frozen=True):
    content: str | None = None
    tool_calls: list[ToolCall] | None = None


class _Choice(Struct):
    message: Said


class Counts(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


class Completion(Struct):
    choices: list[_Choice] = []
    usage: Counts | None = None


def completion_of(text: str, usage: Counts | None = None) -> Completion:
    return Completion([_Choice(Said(text))], usage)


class _Block(Struct):
    text: str = ""


class _Tokens(Struct):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count = 0


class _Message(Struct):
    """Anthropic's reply."""

    content: list[_Block]
    usage: _Tokens = msgspec.field(default_factory=_Tokens)

    def completion(self) -> Completion:
        *taken, given = msgspec.structs.astuple(self.usage)
        text = "".join(block.text for block in self.content)
        return completion_of(text, Counts(sum(filter(None, taken)), given))


class _Listed(Struct):
    id: str = ""
    pricing: Any = None


class _List(Struct):
    data: list[_Listed]


def _bodies(model: str, question: Question) -> list[dict[str, Any]]:
    """The ways to ask, best first. Some models refuse a temperature or `max_tokens`, some a constraint."""
    base: dict[str, Any] = {"model": model, "messages": question.messages}
    if question.tools:
        base["tools"] = question.tools
    shaped = dict(base)
    if question.tools and question.messages[-1]["role"] == "user":
        shaped["tool_choice"] = "required"
    if question.shape:
        schema = {"name": "answer", "schema": schema_of(question.shape)}
        shaped["response_format"] = {"type": "json_schema", "json_schema": schema}
    most = question.most_tokens
    return [
        {**shaped, "max_tokens": most, "temperature": 0},
        {**shaped, "max_completion_tokens": most},
        {**base, "max_tokens": most},
    ]


def _message_bodies(model: str, question: Question) -> list[dict[str, Any]]:
    """Anthropic caches only up to a block that is marked for it."""
    system, *rest = question.messages
    cached = {"cache_control": {"type": "ephemeral"}}
    parts = rest[-1]["content"].split(PART)
    blocks: list[dict[str, Any]] = [{"type": "text", "text": part} for part in parts if part.strip()]
    for block in blocks[-2:-1]:
        block.update(cached)
    base = {
        "model": model,
        "max_tokens": question.most_tokens,
        "system": [{"type": "text", "text": system["content"], **cached}],
        "messages": [*rest[:-1], rest[-1] | {"content": blocks}],
    }
    return [base | {"temperature": 0}, base]


def _headers(model: Model, native: bool) -> Headers:
    headers = {b"content-type": b"application/json", b"user-agent": b"holdwire"}
    if native:
        headers[b"anthropic-version"] = b"2023-06-01"
    if key := model.key.encode():
        headers |= {b"x-api-key": key} if native else {b"authorization": b"Bearer " + key}
    return [*headers.items(), *model.headers]


def _without(keys: Iterable[bytes], data: bytes) -> bytes:
    # A shorter key is a placeholder such as `ollama`, and may be a part of any word.
    for key in sorted((key for key in keys if len(key) >= 12), key=len, reverse=True):
        data = data.replace(key, b"[redacted key]")
    return data


def _price(pricing: Any) -> tuple[float, float] | None:
    """US dollars for one token in, and for one out."""
    for names in (("input", "output"), ("prompt", "completion")):
        with contextlib.suppress(TypeError, KeyError, ValueError, OverflowError):
            taken, given = (float(pricing[name]) for name in names)
            if 0 <= taken < math.inf and 0 <= given < math.inf:
                unit = 1e6 if max(taken, given) > _PER_MILLION else 1
                return taken / unit, given / unit
    return None


def _complaint(body: bytes) -> str:
    """An error's words, in OpenAI's shape or in AkashML's."""
    with contextlib.suppress(ValueError, RecursionError):
        found = msgspec.json.decode(body, type=dict[str, Any])
        error = found.get("error")
        return str((error if isinstance(error, dict) else found).get("message") or error or "")
    return ""


class Endpoint:
    def __init__(self, url: str, keys: Iterable[str]) -> None:
        """`keys` are those of all endpoints. An agent may have read one, and no body may hold it."""
        self._upstream = Upstream(url)
        self._hidden = [key.encode() for key in keys]
        self._way: dict[tuple[str, bool, type | None], int] = {}
        self._resting: dict[int, float] = {}  # by the model's hash, so that no lent key is kept
        self._listing: asyncio.Task[None] | None = None
        self._list_again = 0.0
        self.prices: dict[str, tuple[float, float] | None] = {}

    async def complete(self, model: Model, question: Question) -> Completion:
        if time.monotonic() < self._resting.get(hash(model), 0):
            raise Unusable("the endpoint has asked for a pause (429)")
        native = model.anthropic and not question.tools  # Anthropic serves chat completions too, uncached
        bodies = (_message_bodies if native else _bodies)(model.id, question)
        kind, path = (model.id, native, question.shape), "messages" if native else "chat/completions"
        keys = [*self._hidden, *(value.rpartition(b" ")[2] for _, value in model.headers)]
        for way in range(self._way.get(kind, 0), len(bodies)):
            sent = _without(keys, msgspec.json.encode(bodies[way]))
            async with self._upstream.request("POST", _headers(model, native), sent, path) as reply:
                try:
                    body = _without(keys, await reply.read(MAX_REPLY))
                except HoldwireError as error:
                    raise (Wasted if reply.status == 200 else Unusable)(error.message) from None
            if reply.status not in (400, 422):
                break
        if reply.status == 429:
            self._resting[hash(model)] = time.monotonic() + min(retry_after(reply.headers, 1), MAX_REST)
        if reply.status in (401, 403):  # such a message may quote a part of the key
            raise Unusable(f"the endpoint refused the key ({reply.status})")
        if reply.status != 200:
            raise Unusable(f"the endpoint answered {reply.status} {tidy(_complaint(body), 160)}".strip())
        self._way[kind] = way
        try:
            if native:
                return msgspec.json.decode(body, type=_Message).completion()
            return msgspec.json.decode(body, type=Completion)
        except (ValueError, RecursionError):
            raise Wasted("the reply is not a chat completion") from None

    def listing(self, model: Model) -> asyncio.Task[None]:
        """Starts to fetch the price list if that is due. `prices` has it once the task is done."""
        if self._listing is None or time.monotonic() > self._list_again:
            self._list_again = time.monotonic() + PRICE_SECONDS[1]
            self._listing = asyncio.create_task(self._list(_headers(model, model.anthropic)))
        return self._listing

    async def _list(self, headers: Headers) -> None:
        with contextlib.suppress(HoldwireError, TimeoutError, ValueError, RecursionError):
            async with asyncio.timeout(20), self._upstream.request("GET", headers, path="models") as r:
                listed = msgspec.json.decode(await r.read(MAX_LIST), type=_List)
            self.prices = {row.id: _price(row.pricing) for row in listed.data}
            self._list_again = time.monotonic() + PRICE_SECONDS[0]

    async def close(self) -> None:
        await self._upstream.close()
