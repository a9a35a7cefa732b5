"""The roll of sessions that have begun. It outlives their journals, so that a missing one is noticed."""

import errno
import itertools
import os

from holdwire.home import open_private

FILE_BYTES = 32 << 10


class Roll:
    """Eight bytes for each session, in the first file with room of those named after its name's start.

    So a search reads a few small files, however many sessions there have been.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def enter(self, name: str) -> bool:
        """Put a session on the roll, by the hexadecimal digest that names it. False if it was there."""
        entry = bytes.fromhex(name[-16:])
        for digits in itertools.count(2):
            descriptor = open_private(f"{self.folder}/{name[:digits]}", os.O_APPEND)
            try:
                size = os.lseek(descriptor, 0, os.SEEK_END)
                if entry in os.pread(descriptor, size, 0):
                    return False
                if size < FILE_BYTES:
                    if os.write(descriptor, entry) < len(entry):
                        raise OSError(errno.ENOSPC, "the disk is full")
                    break
            finally:
                os.close(descriptor)
        return True
