"""Telling a person at a terminal from a guarded agent, by the processes above this one."""

import contextlib
import getpass
import os
import re
from collections.abc import Collection

import psutil

from holdwire.errors import HoldwireError
from holdwire.runtime import identity
from holdwire.state import Control
from holdwire.state.storage import Table

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "fish", "env"})


def _clients(control: Control) -> Table[str]:
    return control.local_table("clients", str)


def register(control: Control, hook_pid: int, names: Collection[str]) -> int | None:
    """Mark the client that started a hook as guarded, and return its process id.

    The client is the nearest process above the hook that is not a shell, if its program or script goes by
    one of `names`. A hook that a person or a test runs by hand marks nothing.
    """
    with contextlib.suppress(psutil.Error):
        client = psutil.Process(hook_pid).parent()
        while client and client.name() in _SHELLS:
            client = client.parent()
        if client is None:
            return None
        program, *rest = client.cmdline() or [""]
        scripts = [word for word in rest if not word.startswith("-")][:1] if "node" in program else []
        words = re.split(r"[^a-z]+", " ".join([client.name(), program, *scripts]).lower())
        if name := next((name for name in names if name in words), None):
            clients, key = _clients(control), identity.of(client.pid)
            if clients.get(key) is None:
                for ended in filter(identity.has_ended, clients.all()):
                    clients.delete(ended)
                clients.put(key, name)
            return client.pid
    return None


def guarded_client(control: Control, pid: int | None = None) -> tuple[int, str] | None:
    """The process id and name of the guarded client that a process, by default this one, runs under."""
    if clients := _clients(control).all():
        for process in psutil.Process(pid).parents():
            with contextlib.suppress(psutil.Error):
                if name := clients.get(identity.of(process.pid)):
                    return process.pid, name
    return None


def require_person(control: Control) -> str:
    """The name of the person at the terminal. Refuses when a guarded agent started this process."""
    if client := guarded_client(control):
        raise HoldwireError(
            f"this command was started by the guarded client `{client[1]}`, and only a person may run it",
            help="run it yourself, in a terminal of your own",
        )
    return user_name()


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
