"""The calls that a framework has put to a person. They are on disk, as a run may resume elsewhere."""

import hashlib

from msgspec import Struct

from holdwire.doors.messages import ToolCall
from holdwire.guard import Guard
from holdwire.session import Session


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
        what = repr((scope, call.id, call.tool, call.args)).encode(errors="replace")
        return hashlib.blake2b(what, key=self._secret, digest_size=16).hexdigest()
