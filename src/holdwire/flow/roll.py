"""The roll of sessions that have begun. It outlives their journals, so that a missing one is noticed."""

import errno
import os

from holdwire.home import open_private


class Roll:
    """Eight bytes for each session, spread over 256 files so that each stays quick to search."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def enter(self, name: str) -> bool:
        """Put a session on the roll, by the hexadecimal digest that names it. False if it was there."""
        entry = bytes.fromhex(name[2:18])
        descriptor = open_private(f"{self.folder}/{name[:2]}", os.O_APPEND)
        try:
            if entry in os.pread(descriptor, os.lseek(descriptor, 0, os.SEEK_END), 0):
                return False
            if os.write(descriptor, entry) < len(entry):
                raise OSError(errno.ENOSPC, "the disk is full")
            return True
        finally:
            os.close(descriptor)
