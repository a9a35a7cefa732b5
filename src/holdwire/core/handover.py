"""How a hook tells a gateway which session its client is in, and which calls it has already passed.

A ticket covers one call with exactly these arguments, once, from the process that the hook ran under. It
only saves a second record and a second question: the gateway still judges the call, and takes the ticket
only if it finds no stop that the hook did not know of. Without a ticket the gateway decides as usual, so
losing one is always safe.
"""

import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
import psutil
from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import tool_names
from holdwire.core.engine import Engine
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.model import Decision
from holdwire.runtime import identity

T = TypeVar("T")

LIFETIME = 15 * 60  # seconds; a call that comes later is decided anew


class HookSession(Struct, frozen=True):
    """A hooked client's session."""

    format: Literal[1]
    process: str
    agent: str
    session: str
    cwd: str


class Ticket(Struct, frozen=True):
    hooked: HookSession
    tool: str  # under the client's name for it
    decision: Decision
    policy: str
    hold: str  # set when the client's own prompt stands between the hook and the call


def announce(session: Session, pid: int | None) -> HookSession | None:
    """For the hook: note the session that the client with this process id is now in."""
    with contextlib.suppress(OSError, psutil.Error):
        if pid:
            root = session.redact(session.root)  # the journal has the true one
            hooked = HookSession(1, identity.of(pid), session.agent, session.id, root)
            if session_of(session.guard, hooked.process) != hooked:
                folder = _folder(session.guard, "clients")
                _write(folder, hooked.process, hooked)
                for name in filter(identity.has_ended, _names(folder)):
                    _take(f"{folder}/{name}")
            return hooked
    return None


def session_of(guard: Engine, process: str) -> HookSession | None:
    path = f"{_folder(guard, 'clients')}/{process}"
    return (
        _read(path, HookSession) if os.access(path, os.F_OK) else None
    )  # an exception costs more than a look


def offer(session: Session, hooked: HookSession | None, decision: Decision, hold: str = "") -> None:
    """For the hook: pass on its last word about a call. `hold` names the hold that the client asks about."""
    pending = session.find(decision.id)
    if not (hooked and pending and re.search("(?i)mcp|-", decision.tool)):
        return
    tool, args = decision.tool, pending.analysis.call.args
    folder = _folder(session.guard, "calls")
    with contextlib.suppress(OSError):
        for name in _names(folder):
            if _is_stale(name):
                _take(f"{folder}/{name}")
        # A new word about the call voids the old: the person may have refused it at the client's prompt.
        for path, old in _tickets(session.guard, args):
            if (old.hooked.process, old.tool) == (hooked.process, tool) and (
                old.hold or not decision.allowed
            ):
                _take(path)
        if decision.allowed or hold:
            name = f"{_digest(session.guard, args)}.{int(time.time())}.{decision.id}"
            _write(folder, name, Ticket(hooked, tool, decision, pending.policy.version, hold))


def claim(guard: Guard, tool: str, args: Any, process: str) -> tuple[Session, Ticket | None] | None:
    """For the gateway: the session of the hook that saw this call, and its ticket if that still stands.

    Such a ticket allows the call. If the hook held it, the client sends it only after a person's approval.
    """
    for path, ticket in _tickets(guard, args):
        if tool_names.may_name(ticket.tool, tool) and ticket.hooked.process == process and _take(path):
            session = guard.session(ticket.hooked.agent, ticket.hooked.cwd, ticket.hooked.session)
            if not stands(session, ticket, tool, args):
                return session, None
            return session, replace(ticket, decision=replace(ticket.decision, tool=tool, verdict="allow"))
    return None


def stands(session: Session, ticket: Ticket, tool: str, args: Any) -> bool:
    """Whether the gateway, which also knows the tool's definition, has nothing to add to the hook's word."""
    guard, passed = session.guard, ticket.decision
    try:
        if session.is_contained:
            return False
        if ticket.hold and guard.control.holds.get(ticket.hold).state in ("rejected", "expired"):
            return False
        own, facts = session.peek(tool, args)
        policy = guard.policies.for_workspace(facts.workspace)
    except (HoldwireError, OSError, ValueError):
        return False
    asked = own.verdict == "hold" and (own.rule, own.target) == (passed.rule, passed.target)
    # The hook has counted the call, so the graph and the caps now see it twice.
    counted = own.source == "graph" or any(cap.id == own.rule for cap in policy.document.caps)
    return policy.version == ticket.policy and (own.allowed or asked or counted)


def _tickets(guard: Engine, args: Any) -> Iterator[tuple[str, Ticket]]:
    folder = _folder(guard, "calls")
    if names := _names(folder):
        digest = _digest(guard, args)
        for name in sorted(name for name in names if name.startswith(digest) and not _is_stale(name)):
            if ticket := _read(f"{folder}/{name}", Ticket):
                yield f"{folder}/{name}", ticket


def _digest(guard: Engine, args: Any) -> str:
    encoded = json.dumps(args or {}, sort_keys=True).encode()
    return hashlib.blake2b(encoded, key=guard.key, digest_size=16).hexdigest()


def _is_stale(name: str) -> bool:
    written = name.partition(".")[2].partition(".")[0]
    return not written.isdigit() or abs(time.time() - int(written)) > LIFETIME


def _folder(guard: Engine, name: str) -> str:
    return f"{guard.home}/handover/{name}"


def _names(folder: str) -> list[str]:
    try:
        names = os.listdir(folder) if os.access(folder, os.F_OK) else []
    except OSError:
        return []
    return [name for name in names if not name.startswith(".")]  # those are still being written


def _take(path: str) -> bool:
    """Of several takers, one succeeds."""
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def _read(path: str, kind: type[T]) -> T | None:
    try:
        with open(path, "rb", 0) as file:
            return msgspec.json.decode(file.read(), type=kind)
    except (OSError, ValueError):
        return None


def _write(folder: str, name: str, value: Struct) -> None:
    """Whole or not at all, but without waiting for the disk: these files mean nothing after a restart."""
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    write_atomic(Path(folder, name), msgspec.json.encode(value), durable=False)
