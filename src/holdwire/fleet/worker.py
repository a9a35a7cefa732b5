"""The server's worker process, which keeps the store open, feeds it and runs jobs.

ClickHouse's threads and memory, and the replaying of a backtest, stay out of the process that decides. The
worker ends when its standard input does, so it never outlives its server.
"""

import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

from holdwire import home as homes
from holdwire.core import rulings
from holdwire.errors import HoldwireError
from holdwire.fleet.access import Here, open_lock, take
from holdwire.fleet.engine import StoreError

log = logging.getLogger("holdwire")

FEED_SECONDS = 2
NICENESS = 10


class _Keeper:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._key = homes.key(home, "store")
        self._opening = threading.Lock()
        self._here: Here | None = None

    def _open(self) -> Here:
        with self._opening:
            self._here = self._here or Here(self._home)
            return self._here

    def feed(self) -> None:
        told = ""
        while True:
            try:
                self._open().ingest.catch_up()
                told = ""
            except Exception as error:
                if (cause := "; ".join(filter(None, rulings.explain(error)))) != told:
                    log.error("history is not being stored, and will be once that works again: %s", cause)
                told = cause
            time.sleep(FEED_SECONDS)

    def serve(self, connection: "Connection[Any, Any]") -> None:
        with connection, contextlib.suppress(OSError, EOFError, AuthenticationError):
            deliver_challenge(connection, self._key)
            answer_challenge(connection, self._key)
            connection.poll(None)
            reply: tuple[HoldwireError | None, object]
            try:
                method, args, named = connection.recv()
                reply = None, getattr(self._open(), method)(*args, **named)
            except EOFError:
                return
            except HoldwireError as error:
                kind = StoreError if isinstance(error, StoreError) else HoldwireError
                reply = kind(error.message, error.help), None
            except Exception as error:
                log.error("a job on the store failed: %s", rulings.trace_of(error))
                reply = StoreError(rulings.explain(error)[0], "the server's log has the cause"), None
            connection.send(reply)


def _work(home: Path, folder: str) -> None:
    with open_lock(home) as lock:
        while not take(lock):
            time.sleep(0.05)
        keeper = _Keeper(home)
        with Listener(os.path.join(folder, "store"), "AF_UNIX", backlog=128) as listener:
            lock.write(os.fsencode(listener.address))
            threading.Thread(target=keeper.feed, daemon=True).start()
            while True:
                threading.Thread(target=keeper.serve, args=(listener.accept(),), daemon=True).start()


def main(home: Path) -> None:
    os.nice(NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    folder = tempfile.mkdtemp(prefix="holdwire-")  # a home's path may be too long for a socket

    def end_with_server() -> None:
        sys.stdin.buffer.read()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # without waiting for a job: ingest is made to survive this

    threading.Thread(target=end_with_server, daemon=True).start()
    try:
        _work(home, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
