"""Reading and writing JSON-RPC messages, so that no peer can read one differently than the gateway did."""

import codecs
import json
from typing import Any, TypeGuard

import msgspec

from holdwire import plain
from holdwire.clients.messages import Repeated, part, without_repeats
from holdwire.errors import HoldwireError

Message = dict[str, Any]
Id = str | int | float

MAX_BYTES = plain.MAX_BYTES
PARSE_ERROR, INVALID_REQUEST, UNKNOWN_METHOD, INVALID_PARAMS, FAILED = -32700, -32600, -32601, -32602, -32603
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"

# Go's decoder matches these in any letter case, so `Method` could carry a call past the gateway.
_KEYS = frozenset({"id", "method", "params", "result", "error", "name", "arguments", "tools"})


class Unreadable(HoldwireError):
    def __init__(self, message: str, code: int = INVALID_REQUEST, id: Id | None = None) -> None:
        super().__init__(message)
        self.code, self.id = code, id


def _no_constant(name: str) -> None:
    raise ValueError(f"`{name}` is not a JSON value")


_strictly = json.JSONDecoder(object_pairs_hook=without_repeats, parse_constant=_no_constant).decode
_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


def _read(raw: bytes) -> Any:
    """The value of JSON that has only one reading. Raises `Repeated`, or another `ValueError`."""
    try:
        value = _decode(raw)
        # What can be written back as it came has lost no repeated key, and nearly all messages can.
        if (again := _encode(value)) == raw or again == msgspec.json.format(raw, indent=-1):
            return value
    except ValueError:
        pass
    return _strictly(raw.decode())


def is_id(value: object) -> TypeGuard[Id]:
    return type(value) in (str, int, float)


def _id_of(message: Message) -> Id | None:
    id = message.get("id")
    return id if is_id(id) else None


def request_id(message: Message) -> Id | None:
    """None for a notification or an answer."""
    return _id_of(message) if "method" in message else None


def from_client(raw: bytes | None) -> Message:
    """One unambiguous message, from one of `Lines` or a request's body. Raises `Unreadable`."""
    if raw is None:
        raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB")
    try:
        message = _read(raw.removeprefix(codecs.BOM_UTF8))
    except Repeated as error:
        raise Unreadable(str(error), id=id_in(raw)) from None
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is not JSON: {error}", PARSE_ERROR, id_in(raw)) from None
    if not isinstance(message, dict):
        raise Unreadable("it is not one JSON object; send the messages of a batch one at a time")
    id = _id_of(message)
    if not isinstance(message.get("method", ""), str):
        raise Unreadable("its `method` is not a string", id=id)
    params = part(message, "params") if message.get("method") == "tools/call" else {}
    for key in (*message, *params):
        if key not in _KEYS and key.casefold() in _KEYS:
            raise Unreadable(f"the key `{key}` must be written `{key.casefold()}`", id=id)
    return message


def id_in(raw: bytes) -> Id | None:
    """The id in a message that may be unreadable, so that nobody waits for ever."""
    try:
        return _id_of(part(json.loads(raw.decode(errors="replace"))))
    except (ValueError, RecursionError):
        return None


def from_server(raw: bytes) -> list[tuple[Message, bytes]]:
    """The messages in a server's bytes, each with the bytes to pass on. Raises `Unreadable`.

    A sloppy server still works: what is ambiguous is written anew, as it was read here.
    """
    try:
        try:
            if isinstance(value := _read(raw), dict):
                return [(value, raw)]
        except ValueError:
            value = json.loads(raw.decode("utf-8-sig", "replace"))
        messages = value if isinstance(value, list) else [value]
        if all(isinstance(message, dict) for message in messages):
            return [(message, encode(message)) for message in messages]
    except (ValueError, RecursionError):
        pass
    raise Unreadable("the server wrote something that is not a JSON-RPC message")


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def error(id: Id | None, code: int, text: str) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": f"Holdwire: {text}"}})


def notification(method: str, **params: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def result(request: Message, body: Message) -> bytes:
    """The answer to a request, in the era that the request speaks."""
    if VERSION_KEY in part(request, "params", "_meta"):
        body = {"resultType": "complete", **body}
    return encode({"jsonrpc": "2.0", "id": request["id"], "result": body})


def tool_error(request: Message, text: str) -> bytes:
    """Clients show this to the model, which they need not do with a JSON-RPC error."""
    return result(request, {"isError": True, "content": [{"type": "text", "text": text}]})


class Lines:
    """Turns bytes, cut anywhere, into lines. None stands for a line that was too long to keep."""

    def __init__(self, limit: int = MAX_BYTES) -> None:
        self._limit = limit
        self._rest = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes | None]:
        lines: list[bytes | None] = []
        # Some readers end a line at a carriage return, which could hide a message inside another.
        *ended, rest = chunk.replace(b"\r", b" ").split(b"\n")
        for line in ended:
            if self._rest or self._skipping or len(line) > self._limit:
                self._keep(line, lines)
                line, self._skipping = bytes(self._rest), False
                self._rest.clear()
            if line := line.strip():
                lines.append(line)
        if rest:
            self._keep(rest, lines)
        return lines

    def _keep(self, piece: bytes, lines: list[bytes | None]) -> None:
        if self._skipping:
            return
        self._rest += piece
        if len(self._rest) > self._limit:
            self._skipping = True
            self._rest.clear()
            lines.append(None)
