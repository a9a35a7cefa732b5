"""The resident process: moves bytes between relays and the door, a thread for each hook.

It keeps nothing that matters. Sessions, holds and the ledger are on disk, so it may end at any time, and it
does when it is idle, out of date, or its home has gone.
"""

import contextlib
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable

from holdwire.clients.catalogue import CLIENTS
from holdwire.clients.events import Event
from holdwire.clients.notify import notify
from holdwire.core.session import Session
from holdwire.doors.hooks.door import MAX_INPUT, Door, HookRequest
from holdwire.doors.hooks.launch import SOCKET, sources
from holdwire.doors.hooks.settings import MARGIN
from holdwire.model import Facts
from holdwire.repo.review import review

IDLE_SECONDS = 3600
LOOK_SECONDS = 2  # between looks at whether the socket is still there


class Resident:
    def __init__(self, stamp: str, source: str, listener: socket.socket, lock: int) -> None:
        self._stamp = stamp
        self._source = source  # as it was before this process started
        self._listener = listener
        self._lock = lock
        self._door = Door([_review_edit])
        self._stopping = False
        self._wake, self._waker = socket.socketpair()

    def stop(self, *_: object) -> None:
        """End soon. Waiting holds are answered as not approved."""
        self._stopping = True
        self._waker.send(b".")

    def run(self) -> None:
        with self._listener:
            workers = self._accept()
        if not self._stopping:
            os.close(self._lock)  # a successor can start while the waiting holds here run out
        for worker in workers:
            worker.join()
        self._door.close()

    def _accept(self) -> list[threading.Thread]:
        workers: list[threading.Thread] = []
        last_hook = time.monotonic()
        while True:
            ready, _, _ = select.select([self._listener, self._wake], [], [], LOOK_SECONDS)
            if self._wake in ready:
                return workers
            if ready:
                worker = threading.Thread(target=self._serve, args=(self._listener.accept()[0],))
                worker.start()
                workers = [worker, *filter(threading.Thread.is_alive, workers)]
                last_hook = time.monotonic()
            elif time.monotonic() - last_hook > IDLE_SECONDS or not os.path.exists(SOCKET):
                return workers

    def _serve(self, connection: socket.socket) -> None:
        # A relay that has gone needs no reply, and one that gets none asks again or refuses.
        with connection, connection.makefile("rb") as stream, contextlib.suppress(OSError):
            stamp, *fields = stream.readline(1024).decode().split() or [""]
            if stamp == self._stamp and sources() == self._source:
                connection.sendall(
                    answer(self._door, fields, stream.read, connection, lambda: self._stopping)
                )
            elif stamp:
                self._waker.send(b".")
                while self._listener.fileno() >= 0:  # or the relay would only reach this process again
                    time.sleep(0.001)
                connection.sendall(b"R\0")


def answer(
    door: Door,
    fields: list[str],
    read: Callable[[int], bytes],
    connection: socket.socket,
    is_stopping: Callable[[], bool],
) -> bytes:
    """The reply to a relay, whose first line had these fields after its stamp."""
    client, hook, deadline, pid, size = fields
    until = time.monotonic() + int(deadline) - MARGIN
    payload = read(min(int(size), MAX_INPUT + 1))
    left = int(size) - len(payload)
    while left:
        if not (dropped := len(read(min(left, 1 << 20)))):
            raise ConnectionResetError
        left -= dropped

    def waiting() -> bool:
        return not is_stopping() and time.monotonic() < until and not _has_left(connection)

    text, status = door.answer(HookRequest(CLIENTS[client], hook, payload, int(pid), waiting))
    return f"{status}{text}\0".encode(errors="replace")


def _review_edit(session: Session, event: Event, facts: Facts | None) -> str:
    feedback, stuck = review(session, event.tool, event.args, facts)
    if stuck:
        notify("Holdwire halted an agent's edits", "It keeps failing the same check: holdwire repo status")
    return feedback


def _has_left(connection: socket.socket) -> bool:
    try:
        return not connection.recv(1, socket.MSG_DONTWAIT | socket.MSG_PEEK)
    except BlockingIOError:
        return False


def main(stamp: str, source: str, listener: str, lock: str) -> None:
    for descriptor in (listener, lock):
        os.set_inheritable(int(descriptor), False)
    resident = Resident(stamp, source, socket.socket(fileno=int(listener)), int(lock))
    signal.signal(signal.SIGTERM, resident.stop)
    resident.run()
