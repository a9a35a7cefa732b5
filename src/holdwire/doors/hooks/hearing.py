"""Tells a session what its model was given besides results: prompts, attachments and text out of sight."""

from weakref import WeakKeyDictionary, WeakSet

from holdwire.clients.catalogue import Client
from holdwire.clients.events import Event, Kind
from holdwire.clients.results import UNSEEN
from holdwire.core.session import Session
from holdwire.doors.hooks import context
from holdwire.doors.hooks.bindings import Binding
from holdwire.state import handoffs


class Hearing:
    """What it keeps only saves work and questions, so a restart may lose it."""

    def __init__(self) -> None:
        self._typed: WeakKeyDictionary[Session, str] = WeakKeyDictionary()  # the user's latest prompt
        self._exposed: WeakSet[Session] = WeakSet()  # they know of text out of sight

    def hear(self, client: Client, kind: Kind, event: Event, binding: Binding, session: Session) -> bool:
        """Whether the event holds a prompt that a person typed."""
        written = handoffs.Handoffs(session.guard.control, session.guard.key)
        latest = self._typed.get(session, "")
        written.note(context.scheduled(client, binding.project, binding.cwd), handoffs.MONTH, latest)
        typed = False
        for text, claimed in event.prompts:
            if text:
                role = "untrusted" if binding.subagent or binding.nested else written.role(text, claimed)
                session.prompt(text, role)
                if role == "user":
                    typed, self._typed[session] = True, text
        if kind == "call":
            written.note(*handoffs.written_by(event.tool, event.args), self._typed.get(session, ""))
        unseen = event.unseen or binding.subagent or binding.nested
        for path, text in context.attachments(event):
            session.observe("attachment", text, tool="Read", args={"file_path": path})
            unseen = True  # a client may read more of it, or a folder's files
        if session not in self._exposed and (
            unseen or (kind == "call" and context.has_unseen_text(client, event))
        ):
            session.prompt(UNSEEN, "untrusted")
            self._exposed.add(session)
        return typed
