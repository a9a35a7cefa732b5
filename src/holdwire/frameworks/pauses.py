"""The calls that a framework has put to a person. They are on disk, as a run may resume elsewhere."""

import hashlib
from functools import cached_property

from msgspec import Struct

from holdwire.clients.messages import ToolCall
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.model import Decision
from holdwire.state.storage import Table


class Paused(Struct, frozen=True):
    agent: str
    session: str


class Pauses:
    """`scope` tells apart calls that have the same id and arguments."""

    def __init__(self, guard: Guard) -> None:
        self._secret = guard.key
        self._table = guard.control.table("paused_calls", Paused)

    def add(self, scope: str, call: ToolCall, session: Session) -> None:
        self._table.put(self._key(scope, call), Paused(session.agent, session.id))

    def get(self, scope: str, call: ToolCall) -> Paused | None:
        return self._table.get(self._key(scope, call))

    def remove(self, scope: str, call: ToolCall) -> None:
        self._table.delete(self._key(scope, call))

    def _key(self, scope: str, call: ToolCall) -> str:
        return _key(self._secret, scope, call.id, call.tool, call.args)


class Questions:
    """A session's holds that await an answer, so that whichever process learns of it can record it."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @cached_property
    def _table(self) -> Table[Decision]:
        return self._session.guard.control.table("paused_holds", Decision)

    def add(self, id: str, decision: Decision) -> None:
        self._table.put(self._key(id), decision)

    def take(self, id: str) -> Decision | None:
        if decision := self._table.get(key := self._key(id)):
            self._table.delete(key)
        return decision

    def _key(self, id: str) -> str:
        return _key(self._session.guard.key, self._session.agent, self._session.id, id)


def _key(secret: bytes, *what: object) -> str:
    return hashlib.blake2b(repr(what).encode(errors="replace"), key=secret, digest_size=16).hexdigest()
