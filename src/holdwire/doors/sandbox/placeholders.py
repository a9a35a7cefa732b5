"""Empty folders and files that stand where a protected path does not exist, for a mount needs a place.

Each has the sticky bit, and every run that relies on one holds a lock on it. So the last run to end removes
it, whichever made it, also after a crash.
"""

import contextlib
import os
import stat
from functools import partial

from holdwire.runtime import locks


class Placeholders:
    def __init__(self) -> None:
        self.held: dict[str, tuple[int, str | None]] = {}  # with a descriptor, and a file's text

    def hold(self, path: str, text: str | None, top: str) -> None:
        """Make sure that something is at a path below `top`: a file with that text, or else a folder."""
        if path == top or path in self.held:
            return
        self.hold(os.path.dirname(path), None, top)
        while path not in self.held:
            with contextlib.suppress(FileExistsError):
                if text is None:
                    os.mkdir(path, 0o755 | stat.S_ISVTX)
                else:
                    with open(path, "x", opener=partial(os.open, mode=0o644 | stat.S_ISVTX)) as file:
                        file.write(text)
            with contextlib.suppress(FileNotFoundError):  # another run has just removed it
                if stat.S_IMODE(os.lstat(path).st_mode) & (stat.S_ISVTX | stat.S_IWOTH) != stat.S_ISVTX:
                    return
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                locks.take(descriptor, shared=True, wait=True)
                if os.fstat(descriptor).st_nlink:
                    self.held[path] = descriptor, text

    def release(self) -> None:
        """Remove those that no other run needs. One that has been filled becomes an ordinary folder."""
        for path, (descriptor, text) in reversed(self.held.items()):
            with contextlib.suppress(OSError):
                if locks.take(descriptor):
                    status = os.fstat(descriptor)
                    os.chmod(descriptor, stat.S_IMODE(status.st_mode) & ~stat.S_ISVTX)
                    if text is None:
                        os.rmdir(path)
                    elif os.path.samestat(status, os.lstat(path)) and status.st_size == len(text):
                        os.unlink(path)
            os.close(descriptor)
        self.held.clear()
