"""The server's process, of which a home has at most one: its lock, its address, and stopping it."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.home import SERVER_LOCK
from holdwire.runtime import locks
from holdwire.runtime.processes import end

_GRACE = 15  # seconds that a stopping server gets before it is killed
_NOTE_BYTES = 512  # always written whole and in place, so that a restart needs no room on the disk


class Running(Struct, frozen=True):
    pid: int
    url: str


@contextlib.contextmanager
def claim(home: Path, url: str) -> Iterator[None]:
    """Be this home's server. The kernel frees the lock however the process ends."""
    with open(os.open(home / SERVER_LOCK, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as lock:
        while not locks.take(lock.fileno()):
            if other := running(home):
                raise HoldwireError(
                    f"a server already runs on this home, at {other.url}", help="`holdwire stop` ends it"
                )
        lock.write(msgspec.json.encode(Running(os.getpid(), url)).ljust(_NOTE_BYTES))
        yield


def running(home: Path) -> Running | None:
    with contextlib.suppress(FileNotFoundError), open(home / SERVER_LOCK, "rb", 0) as lock:
        while not locks.take(lock.fileno(), shared=True):
            with contextlib.suppress(ValueError):
                return msgspec.json.decode(os.pread(lock.fileno(), _NOTE_BYTES, 0), type=Running)
            time.sleep(0.01)  # the note is written just after the lock is taken
    return None


def stop(home: Path) -> bool:
    """End the server and wait for it. False when there was none."""
    return end("the server's process", lambda: found.pid if (found := running(home)) else None, _GRACE)
