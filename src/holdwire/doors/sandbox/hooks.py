"""Answers the hooks of a client in the sandbox. Any process there can reach this, so it believes little.

Every hook belongs to the run's session, whichever it names. None settles a hold or brings a context. Only the
client that the user started speaks for the user, and no checker runs outside on files from inside.
"""

import contextlib
import os
import shlex
import socket
import struct
import sys
import threading
from pathlib import Path
from typing import Any

import psutil

from holdwire.clients.catalogue import Client
from holdwire.clients.events import Event, HookOutput, Kind
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.doors.hooks import launch, resident, settings
from holdwire.doors.hooks.bindings import Binding
from holdwire.doors.hooks.door import Door, HookRequest
from holdwire.doors.sandbox.gate import Gate

_MOST_AT_ONCE = 64


class Hooks(Door):
    def __init__(self, guard: Guard, session: Session, gate: Gate, folder: Path, unattended: bool) -> None:
        super().__init__([lambda *_: gate.news()], guard)  # the agent is told with its next result
        self._network = gate.network
        self._session, self._is_unattended = session, unattended
        self._room = threading.Semaphore(_MOST_AT_ONCE)
        self._speaker: tuple[str, str, psutil.Process] | None = None
        self._has_ended = False
        (folder / launch.FOLDER).mkdir()
        with contextlib.chdir(folder / launch.FOLDER):  # the whole path may be too long for an address
            self.listener = socket.create_server(launch.SOCKET, family=socket.AF_UNIX)

    def believe(self, client: Client, program: str, first: psutil.Process) -> None:
        """The user started this client, as the eldest child of the sandbox's first process."""
        self._speaker = client.name, os.path.realpath(program), first

    def accept(self) -> None:
        connection = self.listener.accept()[0]
        if self._room.acquire(blocking=False):
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
        else:
            connection.close()

    def close(self) -> None:
        self._has_ended = True
        self.listener.close()

    def _serve(self, connection: socket.socket) -> None:
        with (
            connection,
            connection.makefile("rb") as stream,
            contextlib.suppress(OSError, ValueError, KeyError),
        ):
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            _, client, hook, deadline, _, size = stream.readline(1024).decode().split()
            fields = [client, hook, deadline, str(struct.unpack("3i", credentials)[0]), size]
            connection.sendall(
                resident.answer(self, fields, stream.read, connection, lambda: self._has_ended)
            )
        self._room.release()

    def answer(self, request: HookRequest) -> HookOutput:
        is_believed = self._is_believed(request)

        def decode(hook: str, kind: Kind, fields: dict[str, Any]) -> Event:
            if kind == "call":
                self._network.note_tool_call()
            event = request.client.decode(hook, kind, fields)
            # The client's memory and transcript are out of sight, and a result is no proof of a person's yes.
            event = event._replace(unseen=True, transcript="", maybe_refused=True)
            if self._is_unattended:
                event = event._replace(can_ask=False)
            is_delegated = event.parent not in ("", event.session)
            if is_delegated or not is_believed or (self._is_unattended and self._typed):
                untrusted = tuple((text, "untrusted") for text, _ in event.prompts)
                event = event._replace(prompts=untrusted, attached=())
            if kind == "result" and not is_believed:  # some tools' results count as the user's word
                event = event._replace(tool="unknown", args={}, call_id="")
            return event

        return super().answer(request._replace(client=request.client._replace(decode=decode)))

    def _is_believed(self, request: HookRequest) -> bool:
        """Whether the hook's process is a child of the user's client, and not of something that it runs."""
        if not self._speaker or self._speaker[0] != request.client.name:
            return False
        _, program, first = self._speaker
        with contextlib.suppress(psutil.Error, ValueError, IndexError):
            parent = psutil.Process(psutil.Process(request.pid).ppid())
            if parent.cmdline()[-1].startswith(shlex.join([sys.executable, "-I", "-S", str(settings.RELAY)])):
                parent = psutil.Process(parent.ppid())  # that was the shell which runs the hook's line
            client = _eldest_child(first)
            # A script, such as Codex's, starts the real client.
            return parent == client or (client.exe() != program and parent == _eldest_child(client))
        return False

    def _bind(self, request: HookRequest, kind: Kind, event: Event) -> tuple[Binding, Session]:
        session = self._session
        return Binding(session.agent, session.id, session.root, session.root), session

    def _is_attended(self, session: Session) -> bool:
        return not self._is_unattended and super()._is_attended(session)


def _eldest_child(process: psutil.Process) -> psutil.Process:
    return min(process.children(), key=lambda child: (child.create_time(), child.pid))
