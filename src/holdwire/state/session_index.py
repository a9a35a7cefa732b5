"""An index of the sessions that have existed, so that a deleted journal is noticed."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from holdwire.home import open_private

FILE_BYTES = 32 << 10


class SessionIndex:
    """An entry is eight bytes of a session's name. It goes in the file named after the name's first two
    digits or, if that is full, its first three, and so on. So a search reads a few small files.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def __contains__(self, name: str) -> bool:
        """Sessions go by the hexadecimal digest that names them."""
        return self._place_for(name) is None

    def __iter__(self) -> Iterator[bytes]:
        for path in Path(self.folder).glob("*"):
            entries = path.read_bytes()
            yield from (entries[at : at + 8] for at in range(0, len(entries), 8))

    def enter(self, name: str) -> None:
        if path := self._place_for(name):
            with open(open_private(path, os.O_APPEND), "wb", 0) as file:
                if file.write(entry := _entry(name)) < len(entry):
                    raise OSError(errno.ENOSPC, "the disk is full")

    def _place_for(self, name: str) -> str | None:
        """The file that has room for a session, unless it is in the index."""
        digits = 2
        while True:
            path = f"{self.folder}/{name[:digits]}"
            try:
                with open(path, "rb", 0) as file:
                    entries = file.readall()
            except FileNotFoundError:
                return path
            if _entry(name) in entries:
                return None
            if len(entries) < FILE_BYTES:
                return path
            digits += 1


def _entry(name: str) -> bytes:
    return bytes.fromhex(name[-16:])
