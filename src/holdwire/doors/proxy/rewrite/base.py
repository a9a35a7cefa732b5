"""What the rewriters share: their commands, the path of reply text, and the last check on what they write.

A rewriter's generators yield bytes for the client, `Ask` for verdicts and `Saw` for results.
Everything is written from the parsed JSON, so the client cannot read a reply differently than Holdwire did.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable
from typing import Any, Protocol, TypeVar

import msgspec

from holdwire.clients.messages import CARRIER, Item, Json, ToolCall
from holdwire.errors import HoldwireError
from holdwire.wire import sse
from holdwire.wire.upstream import UpstreamError


class Ask(msgspec.Struct, frozen=True):
    """Decide these calls. The answer is a list with the notice for each, empty for one that may run."""

    calls: list[ToolCall]


class Saw(msgspec.Struct, frozen=True):
    """The model read these, from a tool that the provider ran."""

    items: list[Item]


T = TypeVar("T")
Script = Generator[bytes | Ask | Saw, Any, T]


class TextFilter(Protocol):
    def __call__(self, text: str, last: bool) -> str:
        """Take the next piece of one text, and give what can be shown now."""


class Unscreenable(HoldwireError):
    """A reply that could carry a call past the guard."""


_SURROGATE = re.compile(
    rb"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F][0-9a-fA-F]{2}",
)
_EVENT_NAME = re.compile(r"[\w.-]*", re.ASCII)
encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def decode(data: bytes, decoder: Callable[[bytes], Any] = _decode) -> Any:
    """JSON, with half a surrogate pair (which clients make by cutting text) read as U+FFFD.

    Raises `ValueError`.
    """
    try:
        try:
            return decoder(data)
        except msgspec.DecodeError:
            return decoder(_SURROGATE.sub(lambda found: found[1] or rb"\ufffd", data))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def without_calls(value: Any) -> bytes:
    """JSON for something that should hold no call."""
    data = encode(value)
    if CARRIER.search(data):
        raise Unscreenable("the reply carries a tool call in a shape that Holdwire cannot screen")
    return data


def position(holder: Json, key: str) -> int:
    """An index. Anything but a natural number could reach another entry in the client than it does here."""
    value = holder.get(key, 0)
    if type(value) is not int or value < 0:
        raise Unscreenable(f"the reply has an `{key}` that is not a natural number")
    return value


class _Notice(str):
    """Text of Holdwire's own."""


class Rewriter(ABC):
    """Rewrites one reply."""

    filler = sse.KEEP_ALIVE  # what may stand between two events, and means nothing

    def __init__(self, new_filter: Callable[[], TextFilter]) -> None:
        self._new_filter = new_filter
        self._filters: dict[Hashable, TextFilter] = {}
        self._said: dict[Hashable, list[str]] = {}
        self._unshown: dict[Hashable, str | None] = {}  # of each text; None once a part was redacted
        self._tokens: dict[Hashable, list[Any]] = {}
        self._parser = sse.Parser()
        self.offered = b""  # the request's `tools`, as JSON
        self.ended = False  # the stream has had its last event
        self.id = ""  # by which a later request can refer to this reply
        self.owed: list[Json] = []  # what the provider expects in such a request, for calls that were stopped

    @property
    def said(self) -> list[str]:
        """The texts that the client was given."""
        return [text for pieces in self._said.values() if (text := "".join(pieces))]

    @property
    def written(self) -> list[str]:
        """The same, as far as the model wrote them: without notices."""
        return ["".join(p for p in pieces if type(p) is not _Notice) for pieces in self._said.values()]

    @staticmethod
    def error(status: int, message: str) -> Json:
        """The body of a refusal. This shape is read by OpenAI's SDKs and by Anthropic's."""
        kind = "request_too_large" if status == 413 else "invalid_request_error"
        detail = {"type": "api_error" if status >= 500 else kind, "message": message}
        return {"type": "error", "error": detail | {"param": None, "code": "holdwire"}}

    def is_streamed(self, media: str, asked: bool) -> bool:
        """Whether a reply of this media type is for `feed`, and not for `whole`."""
        return "text/event-stream" in media or (asked and "json" not in media)

    def whole(self, body: bytes) -> Script[None]:
        """A reply that is not streamed."""
        yield encode((yield from self._whole(parse(body))))

    def feed(self, chunk: bytes) -> Script[None]:
        """The next bytes of a stream."""
        for event in self._parser.feed(chunk):
            if not event.data:
                yield self.filler
            elif event.data.strip() == b"[DONE]":
                yield from self._done()
                yield b"data: [DONE]\n\n"
            elif _EVENT_NAME.fullmatch(event.name):
                yield from self._event(event.name, parse(event.data))

    def close(self) -> Script[None]:
        """The upstream has finished."""
        yield from self.feed(b"\n\n")
        if not self.ended:
            raise UpstreamError("the upstream's stream broke off")

    @abstractmethod
    def failure(self, message: str) -> bytes:
        """The event that ends a stream with an error."""

    @abstractmethod
    def _whole(self, reply: Json) -> Script[Json]: ...

    @abstractmethod
    def _event(self, name: str, event: Json) -> Script[None]: ...

    def _done(self) -> Script[None]:
        yield from ()

    def _text(self, key: Hashable, text: str, *, last: bool = False) -> str:
        """Pass a piece of the text `key` through its filter."""
        if key not in self._filters:
            self._filters[key] = self._new_filter()
        shown = self._filters[key](text, last)
        self._said.setdefault(key, []).append(shown)
        if (unshown := self._unshown.get(key, "")) is not None:
            unshown += text
            self._unshown[key] = unshown.removeprefix(shown) if unshown.startswith(shown) else None
        return shown

    def _logprobs(self, key: Hashable, tokens: Any = None) -> list[Any]:
        """Tokens spell their text out, so they wait until it has been shown, and stop once it is redacted."""
        unshown = self._unshown.get(key, "")
        if isinstance(tokens, list) and unshown is not None:
            self._tokens.setdefault(key, []).extend(tokens)
        return self._tokens.pop(key, []) if unshown == "" else []

    def _screen_copy(self, holder: Json, field: str) -> None:
        """Screen a whole text that only repeats or quotes another."""
        if isinstance(holder.get(field), str):
            holder[field] = self._new_filter()(holder[field], True)

    def _allowed(
        self, key: Hashable, entries: list[Json], calls: list[ToolCall]
    ) -> Script[tuple[list[Json], str]]:
        """The entries whose calls may run, and what to add to the text `key` for the others."""
        notices = yield Ask(calls)
        text = "\n\n".join(filter(None, notices))
        if text and any(self._said.get(key, ())):
            text = "\n\n" + text
        self._say(key, text)
        return [entry for entry, notice in zip(entries, notices, strict=True) if not notice], text

    def _say(self, key: Hashable, notice: str) -> None:
        self._said.setdefault(key, []).append(_Notice(notice))


def parse(data: bytes) -> Json:
    try:
        value = decode(data)
    except ValueError as error:
        raise Unscreenable(f"the reply is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise Unscreenable("the reply is not a JSON object")
    return value
