"""Which agent, project and process a client's session belongs to."""

import hashlib
import os
import re

import psutil
from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import paths
from holdwire.control import Control, caller
from holdwire.control.remarks import alias
from holdwire.doors.hooks.clients import Client

TABLE = "hook_sessions"


class Binding(Struct, frozen=True):
    """It is stored, so that an agent that changes folder stays the same agent, also after a restart."""

    agent: str
    session: str
    cwd: str  # where the session began
    project: str
    process: int | None = None  # the client's


def bind(control: Control, client: Client, session: str, cwd: str, hook_pid: int, new_turn: bool) -> Binding:
    """The session's binding, with its client marked as guarded. A resumed session has a new process."""
    session = alias(session)
    table, key = control.table(TABLE, Binding, sealed=True), f"{client.name}:{session}"
    known = table.get(key)
    if known and not new_turn and (known.process is None or psutil.pid_exists(known.process)):
        return known
    process = caller.register(control, hook_pid, client.programs)
    if known and known.process == process:
        return known
    return table.update(key, lambda old: replace(old or _new(control, client, session, cwd), process=process))


def _new(control: Control, client: Client, session: str, cwd: str) -> Binding:
    place = paths.place(cwd or "/", str(control.home), True)
    project = place.workspace or place.cwd
    label = re.sub(r"[^\w.-]+", "-", alias(os.path.basename(project)))[:64] or "root"
    # The digest tells apart two projects of one name.
    digest = hashlib.sha256(project.encode(errors="replace")).hexdigest()[:6]
    return Binding(f"{client.name}:{label}-{digest}", session, place.cwd, project)
