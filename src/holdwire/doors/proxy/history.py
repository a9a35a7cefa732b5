"""A request's history, fingerprinted at once and decoded only where somebody looks."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import msgspec
from msgspec import Raw, Struct

from holdwire.clients import messages
from holdwire.clients.messages import Item
from holdwire.doors.proxy.rewrite.base import decode, encode
from holdwire.doors.proxy.routes import ApiRoute
from holdwire.errors import HoldwireError
from holdwire.model import Definition

_NULL = Raw(b"null")


class _Request(Struct):
    messages: list[Raw] = []
    input: list[Raw] | str | None = None
    system: Raw = _NULL
    instructions: Raw = _NULL
    tools: Raw = _NULL
    stream: Any = None
    previous_response_id: str | None = None
    conversation: dict[str, Any] | str | None = None


_decode_request = msgspec.json.Decoder(_Request).decode
_decode_object = msgspec.json.Decoder(dict).decode


def _read(data: bytes, decoder: Callable[[bytes], Any] = msgspec.json.decode) -> Any:
    try:
        return decode(data, decoder)
    except ValueError as error:
        raise HoldwireError(f"the request cannot be read: {error}") from error


class History:
    """Fingerprints are Python's own hashes: keyed afresh in each process, fast, and never stored."""

    def __init__(self, body: bytes, found: ApiRoute) -> None:
        if found.restate:
            given = _read(body, _decode_object)
            restated = found.restate(given)
            body = encode(
                {"messages": restated.messages, "tools": restated.tools, "stream": given.get("stream")}
            )
        request: _Request = _read(body, _decode_request)
        listed = request.messages or request.input or []
        if isinstance(listed, str):
            listed = [Raw(encode({"role": "user", "content": listed}))]
        system = [bytes(raw) for raw in (request.system, request.instructions) if raw != _NULL]
        self._raw = [*(Raw(b'{"role":"system","content":%s}' % each) for each in system), *listed]
        self._items: dict[int, list[Item]] = {}
        self.tools = bytes(request.tools)
        self.added: dict[str, Definition] = {}  # by the messages that have been decoded
        self.stream = found.streams if request.stream is None else bool(request.stream)
        kept = request.conversation
        self.thread = str(kept.get("id")) if isinstance(kept, dict) else kept or ""
        self.link = request.previous_response_id or self.thread  # to turns that only the provider keeps
        self.hashes = [hash(bytes(raw)) for raw in self._raw]
        # Entry N stands for the first N messages.
        self.prefixes = list(accumulate(self.hashes, lambda *pair: hash(pair), initial=hash(self.link)))

    def __len__(self) -> int:
        return len(self.hashes)

    def release(self) -> None:
        """Free what was decoded, as the reply may stream for minutes."""
        self._items.clear()
        self._raw.clear()

    def items(self, index: int) -> list[Item]:
        if index not in self._items:
            message = _read(bytes(self._raw[index]))
            self._items[index] = list(messages.read(message))
            self.added.update(messages.definitions(messages.added_tools(message)))
        return self._items[index]
