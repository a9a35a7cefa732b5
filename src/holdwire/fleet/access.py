"""Running a job where the store is: in the server's worker if there is one, or else in this process.

A job is a module-level function whose first argument is the `Store`. It sees every record that the ledger
held when it began. Jobs and their results cross a Unix socket, on which both ends prove that they can read
the home's key before anything is unpickled.
"""

import contextlib
import gc
import os
import shutil
import time
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, BinaryIO, Concatenate, ParamSpec, TypeVar

from holdwire import home as homes
from holdwire.errors import HoldwireError
from holdwire.fleet import releases
from holdwire.fleet.engine import URL, StoreError, require_extra
from holdwire.fleet.ingest import Ingest
from holdwire.fleet.store import DATA, FOLDER, Store
from holdwire.runtime import locks

P = ParamSpec("P")
T = TypeVar("T")

WAIT_SECONDS = 600
_AFRESH = "run `holdwire stop`, then `holdwire fleet rebuild`"
_LOCK = "store.lock"  # its owner has the store open, and a worker writes its socket's path in it


class Here:
    """The store, open in this process. The caller holds the lock."""

    def __init__(self, home: Path) -> None:
        gc.set_threshold(50_000, 20, 100)  # ingest and replay make many objects, and no cycles
        try:
            self.store = Store(home)
        except StoreError:
            raise
        except HoldwireError as error:
            mend = f"check {URL}" if os.environ.get(URL) else _AFRESH
            raise StoreError(f"cannot open the store: {error.message}", mend) from None
        try:
            self.ingest = Ingest(self.store)
        except BaseException:
            self.store.close()
            raise
        releases.remember(home)

    def run(self, job: Callable[Concatenate[Store, P], T], /, *args: P.args, **named: P.kwargs) -> T:
        self.ingest.catch_up()
        return job(self.store, *args, **named)

    def rebuild(self) -> int:
        return self.ingest.rebuild()

    def close(self) -> None:
        self.store.close()


class Worker:
    """The store, open in the server's worker."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def _connect(self) -> "Connection[Any, Any] | None":
        with contextlib.suppress(OSError, EOFError, AuthenticationError):
            if address := (self._home / FOLDER / _LOCK).read_text():
                return Client(address, "AF_UNIX", homes.key(self._home, "store"))
        return None

    def is_there(self) -> bool:
        if connection := self._connect():
            connection.close()
        return connection is not None

    def _ask(self, method: str, *args: object, **named: object) -> Any:
        if connection := self._connect():
            with connection, contextlib.suppress(OSError, EOFError):
                connection.send((method, args, named))
                error, result = connection.recv()
                if error:
                    raise error
                return result
        raise StoreError("the server's store stopped before it answered", "try again")

    def run(self, job: Callable[Concatenate[Store, P], T], /, *args: P.args, **named: P.kwargs) -> T:
        result: T = self._ask("run", job, *args, **named)
        return result

    def rebuild(self) -> int:
        return int(self._ask("rebuild"))


Fleet = Here | Worker


def open_lock(home: Path) -> BinaryIO:
    folder = home / FOLDER
    # The lock is made before the data, and the key just after. A rebuild deletes that folder.
    if (folder / DATA).exists() and not ((folder / _LOCK).exists() or (home / "keys/store.key").exists()):
        raise StoreError(f"`{folder / DATA}` was not made by Holdwire", "move it, or use another home")
    return open(homes.open_private(home / FOLDER / _LOCK), "r+b", 0)


def take(lock: BinaryIO) -> bool:
    """Try to become the store's owner, until the file is closed or the process ends."""
    if taken := locks.take(lock.fileno()):
        lock.truncate(0)
    return taken


@contextlib.contextmanager
def open_fleet(
    home: Path, waiting: Callable[[str], object] | None = None, seconds: float = WAIT_SECONDS
) -> Iterator[Fleet]:
    """The home's store. While another command has it, this waits, and tells `waiting` so once."""
    worker, began = Worker(home), time.monotonic()
    with open_lock(home) as lock:
        while not take(lock):
            if worker.is_there():
                yield worker
                return
            waited = time.monotonic() - began
            if waited > seconds:
                raise StoreError("another command has the store open", "try again once it has ended")
            if waiting and waited > 1:
                waiting("waiting for the store, which another command has open")
                waiting = None
            time.sleep(0.05)
        require_extra()
        with contextlib.closing(Here(home)) as here:
            yield here


def rebuild_store(home: Path, waiting: Callable[[str], object] | None = None) -> int:
    """Fill the store afresh from the ledger, even if its files are too damaged to open."""
    require_extra()
    with open_lock(home) as lock:
        if not os.environ.get(URL) and take(lock):
            # Renamed first, so that a crash cannot leave half of the files in use.
            discarded = home / FOLDER / "discarded"
            shutil.rmtree(discarded, ignore_errors=True)
            with contextlib.suppress(FileNotFoundError):
                (home / FOLDER / DATA).rename(discarded)
            shutil.rmtree(discarded, ignore_errors=True)
    with open_fleet(home, waiting) as fleet:
        try:
            return fleet.rebuild()
        except HoldwireError as error:
            if isinstance(fleet, Worker) and not os.environ.get(URL):  # it has the damaged files open
                raise StoreError(error.message, _AFRESH) from None
            raise
