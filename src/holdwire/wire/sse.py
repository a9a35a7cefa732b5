"""Server-sent events, read and written as the HTML standard says, without I/O."""

from msgspec import Struct

from holdwire.errors import HoldwireError

MAX_EVENT_BYTES = 64 << 20
KEEP_ALIVE = b": keep-alive\n\n"


class Event(Struct, frozen=True, gc=False):
    """One block of a stream. `data` is None for a block without data, such as a comment."""

    name: str
    data: bytes | None
    raw: bytes  # the whole block, with line feeds as its line ends
    id: str = ""


class Parser:
    """Turns bytes, cut anywhere, into events. An unfinished last block is never an event."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._after_return = False
        self._first = True

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        searched = max(len(self._pending) - 1, 0)
        self._pending += chunk
        end = self._pending.rfind(b"\n\n", searched)
        whole = bytes(self._pending[: max(end, 0)])
        if end >= 0:
            del self._pending[: end + 2]
        if len(self._pending) > self._limit:
            raise HoldwireError(f"an event in the stream is longer than {self._limit:,} bytes")
        if end >= 0 and self._first:
            whole, self._first = whole.removeprefix(b"\xef\xbb\xbf"), False
        return [_event(block) for part in whole.split(b"\n\n") if (block := part.strip(b"\n"))]


def _event(block: bytes) -> Event:
    if block.startswith(b"data: ") and b"\n" not in block:  # the usual event
        return Event("", block[6:], block + b"\n\n")
    name, id, data = b"", b"", []
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            data.append(value)
        elif field == b"event":
            name = value
        elif field == b"id":
            id = value
    joined = b"\n".join(data) if data else None
    return Event(name.decode(errors="replace"), joined, block + b"\n\n", id.decode(errors="replace"))


def encode(data: bytes, name: str = "", id: str = "") -> bytes:
    """One event. `name` and `id` must hold no line end."""
    if b"\n" in data or b"\r" in data:
        data = b"\ndata: ".join(data.splitlines())
    head = (f"id: {id}\n" if id else "") + (f"event: {name}\n" if name else "")
    return b"%sdata: %s\n\n" % (head.encode(), data)
