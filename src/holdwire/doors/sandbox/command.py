"""The process that the user starts: it gets a plan from a supervisor, and has the sandbox run.

The two speak in lines of JSON. This one sends a request, and later the exit status. The supervisor sends the
plan or an error, and at the end a report. A run waits for every import here, so most of them come late.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys

from holdwire.doors.sandbox import NEEDS_LINUX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn, TextIO

RESIDENT = "sandbox"


def run(command: list[str], *, unattended: bool = False, seconds: float | None = None) -> int:
    """Run a command in the sandbox, and return its exit status."""
    if sys.platform != "linux":
        _fail(*NEEDS_LINUX)
    request = {
        "command": command,
        "cwd": os.getcwd(),
        "environment": dict(os.environ),
        "pid": os.getpid(),
        "unattended": unattended,
        "seconds": seconds,
    }
    for attempt in range(5):  # a resident process that is out of date hangs up and ends
        supervisor, channel = _ask(request, may_start=attempt > 0)
        from holdwire.doors.sandbox import child  # while the supervisor plans

        if supervisor and (plan := receive(supervisor)):
            break
    else:
        _fail("the sandbox's supervisor keeps stopping")
    if "error" in plan:
        _fail(*plan["error"])
    may_stop, report = not (unattended or seconds), None
    status = child.run(plan["arguments"], plan["inside"], plan["environment"], channel, may_stop=may_stop)
    with contextlib.suppress(OSError), supervisor:
        send(supervisor, status)
        report = receive(supervisor)
    if report is None:
        _fail("the run's supervisor stopped, which ended the run")
    if "error" in report:
        _fail(*report["error"])
    print(report["text"], end="", file=sys.stderr, flush=True)
    return int(report["status"])


def send(stream: TextIO, message: object) -> None:
    print(json.dumps(message), file=stream, flush=True)


def receive(stream: TextIO) -> Any:
    """None if the other side has gone."""
    with contextlib.suppress(OSError):
        return json.loads(stream.readline() or "null")


def _fail(message: str, help: str = f"see `{RESIDENT}/log` in Holdwire's home") -> NoReturn:
    from holdwire.errors import HoldwireError

    raise HoldwireError(message, help)


def _ask(request: dict[str, Any], may_start: bool) -> tuple[TextIO | None, socket.socket]:
    """A new supervisor, if one was reached, and the sandbox's end of a channel to it."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    started = _started() if may_start else None  # why it cannot start is for the user to see
    with theirs, contextlib.suppress(OSError), started or _running() as connection:
        socket.send_fds(connection, [os.fsencode(_stamp())], [theirs.fileno(), 2])
        supervisor = connection.makefile("rw")
        send(supervisor, request)
        return supervisor, ours
    return None, ours


def _stamp() -> str:
    """A resident process serves only this installation, in these namespaces."""
    version = os.stat(__file__)
    namespaces = [os.stat(f"/proc/self/ns/{name}").st_ino for name in ("net", "mnt", "pid", "user")]
    return f"{sys.executable} {version.st_ino} {version.st_mtime_ns} {namespaces}"


def _running() -> socket.socket:
    """A connection to the resident process, if it is where it nearly always is."""
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    folder = f"{os.environ.get('HOLDWIRE_HOME') or data + '/holdwire'}/{RESIDENT}"
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(f"{folder}/socket")
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    if int.from_bytes(credentials[4:8], sys.byteorder) != os.geteuid():
        raise PermissionError
    return connection


def _started() -> socket.socket:
    from holdwire.doors.hooks import launch
    from holdwire.doors.sandbox import bubblewrap
    from holdwire.home import open_home

    bubblewrap.require()
    home, mask = str(open_home()), os.umask(0o077)
    try:
        with contextlib.chdir("."):
            return launch.connect(home, _stamp(), RESIDENT)
    finally:
        os.umask(mask)
