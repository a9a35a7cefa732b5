"""The server's way to the fleet's store: it keeps the worker running, and hands it jobs."""

import asyncio
import contextlib
import logging
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from holdwire.fleet.access import Worker
from holdwire.fleet.engine import StoreError, require_extra
from holdwire.fleet.store import Store
from holdwire.server.refusals import Refusal
from holdwire.server.server import Server, repeating

log = logging.getLogger("holdwire")

P = ParamSpec("P")
T = TypeVar("T")

TEND_SECONDS = 5  # also the delay before the first start, unless a job asks sooner
WAIT_SECONDS = 15
JOBS = 4  # at once


class StoreWorker:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._worker = Worker(home)
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._threads = ThreadPoolExecutor(JOBS, "store")  # its own, so that slow jobs delay nothing else

    def tend(self) -> None:
        """Start the worker, unless it is running."""
        require_extra()
        with self._lock:
            if self._closed:
                raise StoreError("the server is stopping")
            if self._process and self._process.poll() is not None:
                log.error(
                    "the store's worker ended with status %s, and starts again", self._process.returncode
                )
                self._end()
            command = [sys.executable, "-P", "-m", "holdwire.fleet.worker", str(self._home)]
            self._process = self._process or subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )

    def _ready(self) -> Worker:
        until = time.monotonic() + WAIT_SECONDS
        self.tend()
        while not self._worker.is_there():
            if self._closed or time.monotonic() > until:
                raise StoreError("a command has the store open", "try again once it has ended")
            time.sleep(0.02)
        return self._worker

    async def run(self, job: Callable[Concatenate[Store, P], T], /, *args: P.args, **named: P.kwargs) -> T:
        """The job's result. While the store is down, busy or not installed, a refusal with status 503."""
        try:
            return await asyncio.wrap_future(
                self._threads.submit(lambda: self._ready().run(job, *args, **named))
            )
        except StoreError as error:
            raise Refusal(503, error.message, error.help) from None

    def _end(self) -> None:
        if process := self._process:
            self._process = None
            try:
                process.communicate(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._end()
        self._threads.shutdown(wait=False, cancel_futures=True)


def history(server: Server) -> StoreWorker:
    return server.services[StoreWorker]


@contextlib.asynccontextmanager
async def keeping(server: Server) -> AsyncIterator[None]:
    kept = server.services.offer(StoreWorker(server.home))

    async def tend() -> None:
        with contextlib.suppress(StoreError):  # without the extra there is nothing to keep
            await asyncio.to_thread(kept.tend)

    with contextlib.closing(kept):
        async with repeating(TEND_SECONDS, tend):
            yield
