"""The compressed streams inside some bytes: an encoded body, an archive in a form, the objects of a push."""

import bz2
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from holdwire.analysis.secrets.matcher import Exhausted

if sys.version_info >= (3, 14):
    from compression import zstd  # type: ignore[import-not-found]
else:
    from backports import zstd

ROOM = 128 << 20  # bytes read and written, in all
_DEPTH = 4
_SLICE = 2048  # which is also what a false start costs
_ZIP = b"PK\x03\x04"
_READERS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b\x08": lambda: zlib.decompressobj(31),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\xfd7zXZ\0": lambda: lzma.LZMADecompressor(memlimit=ROOM),
    b"BZh": bz2.BZ2Decompressor,
    _ZIP: lambda: zlib.decompressobj(-15),
    **{b"x%c" % level: zlib.decompressobj for level in b"\x01\x5e\x9c\xda"},
}
_START = re.compile(b"|".join(map(re.escape, _READERS)))


class Unpacker:
    """Raises `Exhausted` at what it cannot read in full."""

    def __init__(self) -> None:
        self._room = ROOM

    def layers(self, data: bytes, *, encoded: bool = False, depth: int = _DEPTH) -> Iterator[bytes]:
        """`data`, and then all that it holds. `encoded` says that it must begin with a whole stream."""
        yield data
        if not depth or (encoded and not _START.match(data)):
            raise Exhausted
        at = len(data) if data.isascii() else 0
        while start := _START.search(data, at):
            inner, end = self._stream(data, start.start(), start[0])
            if encoded and not (at or end):
                raise Exhausted
            if inner:
                yield from self.layers(inner, depth=depth - 1)
            at = end or start.end()

    def _stream(self, data: bytes, at: int, magic: bytes) -> tuple[bytes, int]:
        """What one stream holds, and where it ends: at 0 if it is broken."""
        reader, parts = _READERS[magic](), []
        if magic == _ZIP:  # a header of 30 bytes, which ends with the lengths of two more fields
            at += 30 + sum(int.from_bytes(data[each : each + 2], "little") for each in (at + 26, at + 28))
        while not reader.eof and (piece := data[at : at + _SLICE]):
            at += len(piece)
            self._spend(len(piece))
            try:
                parts.append(reader.decompress(piece, self._room))
            except (zlib.error, zstd.ZstdError, lzma.LZMAError, OSError):
                return b"".join(parts), 0
            self._spend(len(parts[-1]))
        return b"".join(parts), at - len(reader.unused_data) if reader.eof else 0

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room <= 0:
            raise Exhausted
