"""The process that the user starts: it gets a plan from a supervisor, starts the sandbox and waits for it.

The two speak in lines of JSON. This one sends a request, and later the exit status. The supervisor sends the
plan or an error, and at the end a report.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from typing import Any, TextIO

from holdwire.doors.hooks import launch
from holdwire.doors.sandbox import bubblewrap, inside
from holdwire.doors.sandbox.terminal import Terminal
from holdwire.errors import HoldwireError
from holdwire.home import open_home

RESIDENT = "sandbox"
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGTSTP", "SIGCONT")


def run(command: list[str], *, unattended: bool = False, seconds: float | None = None) -> int:
    """Run a command in the sandbox, and return its exit status."""
    bubblewrap.require()
    request = {
        "command": command,
        "cwd": os.getcwd(),
        "environment": dict(os.environ),
        "pid": os.getpid(),
        "unattended": unattended,
        "seconds": seconds,
    }
    supervisor, channel, plan = _ask(request)
    if "error" in plan:
        raise HoldwireError(*plan["error"])
    status, report = _start(plan, channel, may_stop=not (unattended or seconds)), None
    with contextlib.suppress(OSError), supervisor:
        send(supervisor, status)
        report = receive(supervisor)
    if status is None:
        raise HoldwireError(
            "the sandbox could not be made, so nothing ran", bubblewrap.advice(plan["arguments"][0])
        )
    if report is None:
        raise HoldwireError("the run's supervisor stopped, which ended the run", f"see {_log()}")
    sys.stderr.write(report["text"])
    return int(report["status"])


def send(stream: TextIO, message: object) -> None:
    print(json.dumps(message), file=stream, flush=True)


def receive(stream: TextIO) -> Any:
    """None if the other side has gone."""
    with contextlib.suppress(OSError):
        return json.loads(stream.readline() or "null")


def _ask(request: dict[str, Any]) -> tuple[TextIO, socket.socket, dict[str, Any]]:
    """A new supervisor, the sandbox's end of a channel to it, and its plan."""
    home = str(open_home())
    version = os.stat(inside.__file__)
    namespaces = [os.stat(f"/proc/self/ns/{name}").st_ino for name in ("net", "mnt", "pid", "user")]
    stamp = f"{sys.executable} {version.st_ino} {version.st_mtime_ns} {namespaces}"
    for _ in range(4):  # a resident process that is out of date hangs up and ends
        mask = os.umask(0o077)
        connection = launch.connect(home, stamp, RESIDENT)
        os.umask(mask)
        os.chdir(request["cwd"])
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with connection, theirs, contextlib.suppress(OSError):
            socket.send_fds(connection, [os.fsencode(stamp)], [theirs.fileno(), 2])
            supervisor = connection.makefile("rw")
            send(supervisor, request | {"home": home})
            if plan := receive(supervisor):
                return supervisor, ours, plan
    raise HoldwireError("the sandbox's supervisor keeps stopping", f"see {_log()}")


def _log() -> object:
    return open_home() / RESIDENT / launch.LOG


def _start(plan: dict[str, Any], channel: socket.socket, *, may_stop: bool) -> int | None:
    """The exit status, or None if the sandbox could not be made."""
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
            [*plan["arguments"], "--", *first, *plan["inside"]],
            env=plan["environment"],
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
