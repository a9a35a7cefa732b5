"""The roll of sessions that have begun. It outlives their journals, so that a missing one is noticed."""

import errno
import os

from holdwire.home import open_private

FILE_BYTES = 32 << 10


class Roll:
    """Eight bytes for each session, in the first file with room of those named after its name's start.

    So a search reads a few small files, however many sessions there have been.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def __contains__(self, name: str) -> bool:
        """Sessions go by the hexadecimal digest that names them."""
        return self._place_for(name) is None

    def enter(self, name: str) -> None:
        if path := self._place_for(name):
            with open(open_private(path, os.O_APPEND), "wb", 0) as file:
                if file.write(entry := _entry(name)) < len(entry):
                    raise OSError(errno.ENOSPC, "the disk is full")

    def _place_for(self, name: str) -> str | None:
        """The file that has room for a session, unless it is on the roll."""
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
