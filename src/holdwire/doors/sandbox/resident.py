"""The sandbox's resident process. It keeps nothing but its imports, and forks a supervisor for each run."""

import gc
import os
import select
import signal
import socket
import time
import traceback

from holdwire.doors.hooks.launch import SOCKET, sources
from holdwire.doors.hooks.resident import IDLE_SECONDS, LOOK_SECONDS
from holdwire.doors.sandbox import supervisor


def main(stamp: str, source: str, listening: str, lock: str) -> None:
    supervisor.warm()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the supervisors
    listener, last_run = socket.socket(fileno=int(listening)), time.monotonic()
    while os.path.exists(SOCKET) and time.monotonic() - last_run < IDLE_SECONDS:
        if not select.select([listener], [], [], LOOK_SECONDS)[0]:
            continue
        with listener.accept()[0] as connection:
            given, descriptors, _, _ = socket.recv_fds(connection, 8192, 2)
            if given != os.fsencode(stamp) or sources() != source:
                listener.close()
                return
            if not os.fork():
                listener.close()
                os.close(int(lock))
                _supervise(connection, *descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
        last_run = time.monotonic()


def _supervise(connection: socket.socket, channel: int, errors: int) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        supervisor.serve(connection, socket.socket(fileno=channel), errors)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
