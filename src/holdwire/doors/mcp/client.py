"""Which client a gateway serves, and so which session its calls belong to."""

import contextlib
import os
import re
from collections.abc import Iterable
from itertools import chain

import psutil

from holdwire.clients.catalogue import CLIENTS
from holdwire.core import handover
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.doors.mcp.settings import GatewaySettings
from holdwire.runtime import identity
from holdwire.state import caller

# These start a command for someone else, anew for each server.
_LAUNCHERS = frozenset(
    {"sh", "bash", "dash", "zsh", "fish", "env", "uv", "uvx", "pipx", "timeout", "nice", "curl", "wget"}
)


class McpClient:
    """A process that sends calls. All the gateways that it uses share a session."""

    def __init__(self, guard: Guard, settings: GatewaySettings, process: psutil.Process | None) -> None:
        """Without a `process`, it stands for every client that cannot be traced to one."""
        self._guard = guard
        label = "mcp"
        self.process = identity.of(os.getpid())
        if process:
            process = next((p for p in (process, *process.parents()) if p.name() not in _LAUNCHERS), process)
            label += ":" + re.sub(r"[^\w.-]+", "-", process.name())
            self.process = identity.of(process.pid)
        self._agent = settings.agent or label
        self._id = settings.session or f"mcp-{self.process.replace(':', '-')}"
        self._cwd = settings.cwd
        self._context = settings.context
        self._follows_hooks = bool(process) and not (settings.agent or settings.session)
        self.is_hooked = False  # when `session` last looked

    def session(self) -> Session:
        hooked = self._follows_hooks and handover.session_of(self._guard, self.process)
        self.is_hooked = bool(hooked)
        if hooked:
            return self._guard.session(hooked.agent, hooked.cwd, hooked.session, context=self._context)
        return self._guard.session(self._agent, self._cwd, self._id, context=self._context)


def starter(guard: Guard, settings: GatewaySettings) -> McpClient:
    """The client that started this process. Its own shell tool can no longer approve holds."""
    programs = [program for known in CLIENTS.values() for program in known.programs]
    caller.register(guard.control, os.getpid(), programs)
    return McpClient(guard, settings, psutil.Process().parent())


def connected(own_port: int, port: int, likely: Iterable[int]) -> psutil.Process | None:
    """The process whose `port` is connected to ours. The `likely` ones are looked at first."""

    def others() -> Iterable[int]:
        yield from reversed(psutil.pids())

    for pid in chain(likely, others()):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            for each in process.net_connections("tcp"):
                if each.raddr and each.laddr and (each.laddr[1], each.raddr[1]) == (port, own_port):
                    return process
    return None
