"""Serves a running sandbox: its hooks and servers, its protections, its stray traffic and its time limit."""

import contextlib
import math
import os
import re
import select
import socket
import time
from collections.abc import Callable

import psutil

from holdwire.analysis.traffic import TOOL
from holdwire.clients.notify import notify
from holdwire.core.session import Session
from holdwire.doors.sandbox import bubblewrap
from holdwire.doors.sandbox.gate import Gate
from holdwire.doors.sandbox.hooks import Hooks
from holdwire.doors.sandbox.mounts import Mounts
from holdwire.doors.sandbox.ports import Ports
from holdwire.doors.sandbox.runs import described
from holdwire.text import counted, visible

_LOOK_SECONDS = 0.1
_GRACE_SECONDS = 5  # that a command has to end at its time limit
# `OutNoRoutes` is the twelfth figure of `Ip`, and `NoPorts` the second of `Udp`.
_UNDELIVERED = re.compile(r"(?m)^(?:Ip:(?: \d+){11}|Udp: \d+|Ip6OutNoRoutes|Udp6NoPorts)\s+(\d+)")


class Watch:
    def __init__(
        self, hooks: Hooks, mounts: Mounts, gate: Gate, tell: Callable[[str], None], seconds: float | None
    ) -> None:
        self._hooks, self._mounts, self._gate, self._tell = hooks, mounts, gate, tell
        self._deadline = time.monotonic() + (seconds or math.inf)
        self._announced: set[str] = set()
        self.counters: list[int] = []  # the sandbox's `/proc/net/snmp` and `snmp6`, open
        self._strays = 0
        self.timed_out = False

    def serve(
        self, first: psutil.Process, ports: Ports, user: socket.socket, attended: Session | None
    ) -> None:
        """Until the sandbox must end, or has: the user's process speaks only then, or dies."""
        next_look = time.monotonic() + _LOOK_SECONDS
        while time.monotonic() < self._deadline + _GRACE_SECONDS:
            waiting = {each.fileno(): each for each in (user, self._hooks.listener, *ports.listeners)}
            poll = select.poll()
            for descriptor in waiting:
                poll.register(descriptor, select.POLLIN)
            for descriptor, _ in poll.poll(max(0, next_look - time.monotonic()) * 1000):
                if (ready := waiting[descriptor]) is user:
                    return
                with contextlib.suppress(OSError):  # too many connections are open
                    self._hooks.accept() if ready is self._hooks.listener else ports.accept(ready)
            if time.monotonic() >= next_look:
                if not self._mend(first.pid):
                    return
                for port in ports.refresh():
                    self._tell(f"port {port} is in use outside, so the server inside is out of reach")
                self._keep_time(first)
                self.record_strays()
                if attended:
                    self._announce_holds(attended)
                next_look = time.monotonic() + _LOOK_SECONDS

    def _mend(self, pid: int) -> bool:
        """Protect again what has been replaced from outside. False if that fails."""
        for path, source in self._mounts.lapsed(pid):
            self._tell(f"`{path}` was replaced from outside, and lay open for a moment")
            if not bubblewrap.mount_again(pid, path, source):
                self._tell("the run was ended, as that could not be protected again")
                return False
        return True

    def _keep_time(self, first: psutil.Process) -> None:
        if time.monotonic() > self._deadline and not self.timed_out:
            self.timed_out = True
            for process in first.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.terminate()

    def record_strays(self) -> None:
        """The kernel counts what found no route or no name server. Each record waits for twice as many."""
        tables = "".join(os.pread(each, 1 << 14, 0).decode() for each in self.counters)
        count = sum(map(int, _UNDELIVERED.findall(tables)))
        if count > 2 * self._strays:
            self._strays = count
            self._gate.refuse(
                f"a direct connection, UDP or DNS found no way out ({counted(count, 'attempt')} so far)",
                "have the program use the proxy in HTTPS_PROXY",
                "policy",
            )

    def _announce_holds(self, session: Session) -> None:
        """A program whose request is held only seems to hang."""
        for hold in session.guard.control.holds.pending(20, agent=session.agent, session=session.id):
            if hold.decision.tool == TOOL and hold.id not in self._announced:
                self._announced.add(hold.id)
                what = described(TOOL, hold.decision.target, hold.decision.reason)
                words = f"{what}. To let it go, in another terminal: holdwire approve {hold.id}"
                self._tell(f"held {words}")
                notify("Holdwire holds a request from the sandbox", visible(words))
