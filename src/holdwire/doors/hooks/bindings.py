"""Which agent, project and process a client's session belongs to."""

import contextlib
import hashlib
import os
import re

import psutil
from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import paths
from holdwire.clients.catalogue import CLIENTS, Client
from holdwire.clients.events import Event
from holdwire.core import handover
from holdwire.core.guard import Guard
from holdwire.runtime import identity
from holdwire.state import Control, caller
from holdwire.state.remarks import alias

TABLE = "hook_sessions"


class Binding(Struct, frozen=True):
    """It is stored, so that an agent that changes folder stays the same agent, also after a restart."""

    agent: str
    session: str
    cwd: str  # where the session began
    project: str
    process: int | None = None  # the client's
    subagent: bool = False  # it reports under an id of its own, and belongs to `session`
    nested: bool = False  # a guarded agent started the client's process


def bind(guard: Guard, client: Client, event: Event, hook_pid: int, new_turn: bool) -> Binding:
    """The event's binding. A subagent shares its parent's session, and so all that the parent has read."""
    table = guard.control.table(TABLE, Binding, sealed=True)
    own, parent = alias(event.session), alias(event.parent)
    if parent not in ("", own):
        known = table.get(f"{client.name}:{own}")
        if not (known and known.subagent):
            above = _bind(guard, client, parent, event.cwd, hook_pid, False)
            table.put(f"{client.name}:{own}", replace(above, subagent=True))
    binding = _bind(guard, client, own, event.cwd, hook_pid, new_turn)
    for child in event.children:
        table.put(f"{client.name}:{alias(child)}", replace(binding, subagent=True))
    return binding


def _bind(guard: Guard, client: Client, session: str, cwd: str, hook_pid: int, new_turn: bool) -> Binding:
    """With the client marked as guarded. A resumed session has a new process."""
    control = guard.control
    table, key = control.table(TABLE, Binding, sealed=True), f"{client.name}:{session}"
    known = table.get(key)
    if known and not new_turn and (known.process is None or psutil.pid_exists(known.process)):
        return known
    process = caller.register(control, hook_pid, client.programs)
    if known and known.process == process:
        return known
    new, starter = _new(control, client, session, cwd), _starter(guard, process)
    if starter and _new(control, client, session, starter.cwd).project == new.project:
        new = replace(new, agent=starter.agent, session=starter.session)
    return table.update(key, lambda old: replace(old or new, process=process, nested=starter is not None))


def _starter(guard: Guard, process: int | None) -> handover.HookSession | None:
    """The session of the agent that started this client, as by `claude -p`."""
    with contextlib.suppress(psutil.Error):
        for above in psutil.Process(process).parents() if process else ():
            hooked = handover.session_of(guard, identity.of(above.pid))
            if hooked and not CLIENTS[hooked.agent.partition(":")[0]].editor:
                return hooked
    return None


def _new(control: Control, client: Client, session: str, cwd: str) -> Binding:
    place = paths.place(cwd or "/", str(control.home), True)
    project = place.workspace or place.cwd
    return Binding(agent_name(client.name, project), session, place.cwd, project)


def agent_name(kind: str, project: str) -> str:
    label = re.sub(r"[^\w.-]+", "-", alias(os.path.basename(project)))[:64] or "root"
    # The digest tells apart two projects of one name.
    digest = hashlib.sha256(project.encode(errors="replace")).hexdigest()[:6]
    return f"{kind}:{label}-{digest}"
