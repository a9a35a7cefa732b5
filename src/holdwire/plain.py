"""Turning whatever a tool takes or returns into plain JSON data of bounded size."""

import os
from collections import UserString
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from holdwire.errors import HoldwireError
from holdwire.model import Result

T = TypeVar("T")

MAX_BYTES = 64 << 20
MAX_DEPTH = 100
KEPT_CHARACTERS = 4000  # of one string in a record
KEPT_ITEMS = 200  # of one list or object in a record
KEPT_TOTAL = 64_000
CAPTIONS = ("description", "justification")  # beside a command: a model words them anew each time
_LONGEST_SECRET = 8192
_SEEN_AROUND = 4 * _LONGEST_SECRET  # more than is kept, as redacting may shorten a text
_LEAST_ROOM = 32  # characters, for each item that is kept
_WORTH_SHARING = 1 << 14
_DATA = (str, int, float, list, tuple, set, frozenset, dict, os.PathLike)


class TooLarge(HoldwireError):
    """Input past a stated limit."""


def _simplify(value: Any) -> object:
    if dump := getattr(value, "model_dump", None):  # Pydantic, which most agent frameworks use
        return dump()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if issubclass(type(value), Sequence | MappingView) and not isinstance(value, UserString | range | tuple):
        # A database's row has keys.
        return dict(zip(value.keys(), value, strict=True)) if hasattr(value, "keys") else list(value)
    if isinstance(value, Iterator) or _has_text(value):
        return str(value)
    return _fields(value) or repr(value)


def _simplify_result(value: Any) -> object:
    """A model may be shown either the fields of an object or its own text, so both count as read."""
    simple = _simplify(value)
    fields = _fields(value) if isinstance(simple, str) and not isinstance(value, os.PathLike) else None
    return fields | {"_": simple} if fields else simple


def _has_text(value: object) -> bool:
    return type(value).__str__ is not object.__str__


def _fields(value: object) -> dict[str, object]:
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    public = {name: getattr(value, name, None) for name in names if name[:1] != "_"}
    return {name: item for name, item in public.items() if isinstance(item, _DATA)}


_encode = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number").encode
_encode_result = msgspec.json.Encoder(enc_hook=_simplify_result).encode
_decode = msgspec.json.Decoder().decode


def arguments(args: object) -> tuple[dict[str, Any], bytes]:
    """A private copy of a call's arguments, and the same as JSON."""
    try:
        copy: Any = {} if args is None else args.copy() if type(args) is dict else args
        try:
            encoded = _encode(copy)
        except UnicodeEncodeError:
            encoded = _encode(copy := _mended(copy, _simplify))
        if len(encoded) > MAX_BYTES:
            raise TooLarge(f"the arguments are larger than {MAX_BYTES >> 20} MB")
        if len(encoded) < _WORTH_SHARING or not _is_flat(copy):
            copy = _decode(encoded)
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(copy, dict):
        raise HoldwireError(f"the arguments must be an object of names and values, not {type(args).__name__}")
    if len(encoded) > 2 * MAX_DEPTH and _deeper_than(copy, MAX_DEPTH):
        raise _too_deep()
    return copy, encoded


def context(given: str) -> dict[str, Any] | None:
    """A session's context as a header, an option or a variable gives it: a JSON object, or nothing."""
    try:
        return msgspec.json.decode(given, type=dict[str, Any]) if given.strip() else None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise HoldwireError("the context is not a JSON object", help='write `{"customer": "C-17"}`') from None


def operative(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments that decide what a call does."""
    return {name: value for name, value in args.items() if name not in CAPTIONS or "command" not in args}


def _is_flat(args: object) -> bool:
    """Whether nothing in it can change, so that a huge text need not be held twice."""
    return type(args) is dict and all(
        type(name) is str and (value is None or type(value) in (str, int, bool))
        for name, value in args.items()
    )


def _too_deep() -> TooLarge:
    return TooLarge(f"the arguments nest deeper than {MAX_DEPTH} levels")


def _deeper_than(value: dict[str, Any], limit: int) -> bool:
    level: list[Any] = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def text(value: str | bytes | bytearray) -> str:
    """Text that can be encoded: bad bytes and lone surrogates become U+FFFD."""
    if isinstance(value, str):
        return (
            value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )
    return value.decode(errors="replace")


def _mended(value: object, simplify: Callable[[Any], object]) -> Any:
    """Data with `text` for every string. JavaScript leaves half a surrogate pair where it cuts an emoji."""

    def mend(item: object) -> object:
        if isinstance(item, dict):
            if len(whole := {mend(name): mend(child) for name, child in item.items()}) < len(item):
                raise HoldwireError("two names differ only in half a surrogate pair")
            return whole
        if isinstance(item, list | tuple):
            return list(map(mend, item))
        return text(item) if isinstance(item, str) else item

    return mend(msgspec.to_builtins(value, enc_hook=simplify, builtin_types=(Decimal,)))


def result(value: object) -> Result:
    if value is None:
        return Result(None, "")
    if not isinstance(value, (str, bytes, bytearray)):
        try:
            try:
                encoded = _encode_result(value)
            except UnicodeEncodeError:
                encoded = _encode_result(_mended(value, _simplify_result))
            data = _decode(encoded)
        except Exception:  # an object's own methods may raise anything
            value = _printed(value)
        else:
            return Result(data, data if isinstance(data, str) else encoded.decode())
    content = text(value)
    return Result(content, content)


def _printed(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"a {type(value).__name__} that cannot be read"


def abridge(value: Any, redact: Callable[[str], str], longest: int = KEPT_CHARACTERS) -> Any:
    """Plain data cut down to a size worth keeping. No part can crowd out those that follow it."""

    def cut(item: Any, room: int) -> tuple[Any, int]:
        """What is kept, and the room that it takes."""
        if isinstance(item, str):
            item = clip(item, redact, min(max(room, _LEAST_ROOM), longest))
            return item, len(item)
        if not isinstance(item, dict | list | tuple):
            return item, 0
        count = min(len(item), KEPT_ITEMS, max(room, 0) // _LEAST_ROOM)
        if count < min(len(item), 8):
            count = 0  # a password must not be parted from the field that says it is one
        parts, used = [], 0
        for number, part in enumerate(ends(list(item), count)):
            share = (room - used) // (count - number)
            if isinstance(item, dict):
                name = clip(part, redact, max(share // 2, _LEAST_ROOM)) if isinstance(part, str) else part
                kept, size = cut(item[part], share)
                kept, size = (name, kept), size + len(str(name))
            else:
                kept, size = cut(part, share)
            parts.append(kept)
            used += size + 8
        if count < len(item):
            gap = f"… [{len(item):,} items] …"
            parts.insert((count + 1) // 2, (gap, None) if isinstance(item, dict) else gap)
            used += len(gap)
        return dict(parts) if isinstance(item, dict) else parts, used

    return cut(value, KEPT_TOTAL)[0]


def ends(items: list[T], count: int = KEPT_ITEMS) -> list[T]:
    """At most `count` items: the first and the last."""
    return items if len(items) <= count else items[: (count + 1) // 2] + items[len(items) - count // 2 :]


def clip(content: str, redact: Callable[[str], str], limit: int = KEPT_CHARACTERS) -> str:
    """Both ends of a long text. They are redacted first, because a secret cut in two is not recognised."""
    if len(content) <= limit:
        return content
    half = limit // 2
    seen = half + _SEEN_AROUND
    if len(content) > 2 * seen:
        head, tail = redact(content[:seen])[:-_LONGEST_SECRET], redact(content[-seen:])[_LONGEST_SECRET:]
    elif len(head := redact(content)) <= limit:
        return head
    else:
        tail = head
    return f"{head[:half]}… [{len(content):,} characters] …{tail[-half:]}"
