"""Which processes run guarded tools in a session, so that their workers can tell that they lack it.

Each holds a lock on the byte of one file that its process id names. The lock ends with the process.
"""

import errno
import fcntl
import os
import sys
import threading
import weakref
from pathlib import Path

from holdwire.home import open_private


class Presence:
    def __init__(self, home: Path) -> None:
        self._path = home / "processes.lock"
        self._descriptors: list[int] = []
        self._announced = 0

    def _lock(self, kind: int, process: int) -> None:
        if not self._descriptors:
            self._descriptors.append(descriptor := open_private(self._path))
            weakref.finalize(self, os.close, descriptor)
        fcntl.lockf(self._descriptors[0], kind, 1, process)

    def announce(self) -> None:
        if self._announced != (process := os.getpid()):
            self._lock(fcntl.LOCK_EX, process)
            self._announced = process

    def is_announced(self, process: int) -> bool:
        try:
            self._lock(fcntl.LOCK_SH | fcntl.LOCK_NB, process)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return True
            raise
        self._lock(fcntl.LOCK_UN, process)
        return False


# One for each home: closing any descriptor of a file ends all of the process's locks on it.
_shared: "weakref.WeakValueDictionary[Path, Presence]" = weakref.WeakValueDictionary()


def of(home: Path) -> Presence:
    return _shared.setdefault(home.resolve(), Presence(home))


_forked_from: list[int] = []
_forking = threading.local()
os.register_at_fork(
    before=lambda: setattr(_forking, "parent", os.getpid()),
    after_in_child=lambda: _forked_from.append(_forking.parent),
)


def parents() -> list[int]:
    """The processes that this one may be working for: those that forked it or started it as a worker."""
    multiprocessing = sys.modules.get("multiprocessing")  # a worker has imported it
    parent = multiprocessing.parent_process() if multiprocessing else None
    return [*_forked_from, parent.pid] if parent else _forked_from
