"""Starts the sandbox as a child of the user's process, and passes it that one's terminal and signals."""

import contextlib
import signal
import socket
import subprocess
import sys

from holdwire.doors.sandbox import inside
from holdwire.doors.sandbox.terminal import Terminal

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGTSTP", "SIGCONT")


def run(
    arguments: list[str],
    words: list[str],
    environment: dict[str, str],
    channel: socket.socket,
    *,
    may_stop: bool,
) -> int | None:
    """`arguments` are for bubblewrap, and `words` for `inside.py`. None if the sandbox could not be made."""
    control, theirs = socket.socketpair()
    descriptors = channel.fileno(), theirs.fileno()
    first = [sys.executable, "-I", "-S", inside.__file__, *map(str, descriptors)]
    terminal = Terminal()

    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(OSError):
            control.send(bytes([number]))

    for number in (getattr(signal, name) for name in _PASSED_ON):
        if signal.getsignal(number) != signal.SIG_IGN:  # as by `nohup`
            signal.signal(number, pass_on)
    with channel, theirs:
        box = subprocess.Popen(
            [*arguments, "--", *first, *words],
            env=environment,
            stdin=terminal.streams[0],
            stdout=terminal.streams[1],
            stderr=terminal.streams[2],
            pass_fds=descriptors,
            start_new_session=True,
        )
    has_started = False
    with control, terminal.relayed():
        with contextlib.suppress(ConnectionError):
            while news := control.recv(1):
                has_started = True
                if news == inside.STOPPED and may_stop:
                    terminal.suspend()
                elif news == inside.STOPPED:
                    pass_on(signal.SIGCONT, None)
        status = box.wait()
    return (status if status >= 0 else 128 - status) if has_started else None
