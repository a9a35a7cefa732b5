"""Who is at work: the agents and sessions in recent records, beside what control says about them."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from holdwire.control import Control
from holdwire.ledger import Entry
from holdwire.model import Acted, Decided, Standing

MAX_AGENTS = 10_000
MAX_SESSIONS = 20_000

K = TypeVar("K")
V = TypeVar("V")


class AgentRow(Struct, gc=False):
    standing: Standing = "normal"
    reason: str = ""  # why it is contained
    allow: int = 0
    hold: int = 0
    deny: int = 0
    session: str = ""  # these two are of its last call
    time: int = 0


class SessionRow(Struct, gc=False):
    agent: str
    session: str
    door: str
    first: int
    time: int = 0
    allow: int = 0
    hold: int = 0
    deny: int = 0
    tainted: bool = False
    killed: bool = False


class Status(Struct, frozen=True):
    home: str
    policy: str
    hold_mode: bool
    holds: int
    agents: dict[str, AgentRow]


class Roster:
    """Counts the records that it is given, oldest first, and forgets those idle longest."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._agents: OrderedDict[str, AgentRow] = OrderedDict()
        self._sessions: OrderedDict[tuple[str, str], SessionRow] = OrderedDict()

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            record = entry.record
            if isinstance(record, Decided):
                self._count(record)
            elif isinstance(record, Acted) and record.action == "session.end" and not entry.is_shipped:
                self._sessions.pop((record.detail["agent"], record.subject), None)

    def _count(self, record: Decided) -> None:
        name = record.facts.agent
        agent = self._agents.get(name) or AgentRow()
        renew(self._agents, name, agent, MAX_AGENTS)
        key = name, record.session
        session = self._sessions.get(key) or SessionRow(*key, record.door, record.time)
        renew(self._sessions, key, session, MAX_SESSIONS)
        for row in agent, session:
            setattr(row, record.verdict, getattr(row, record.verdict) + 1)
            row.time = record.time
        agent.session = record.session
        session.tainted |= "untrusted" in record.facts.labels

    def agents(self) -> dict[str, AgentRow]:
        """The recent agents, latest first, and all that are contained."""
        rows = {name: replace(row) for name, row in reversed(self._agents.items())}
        for name, mark in self._control.agents.all().items():
            rows[name] = replace(rows.get(name, AgentRow()), standing=mark.standing, reason=mark.reason)
        return rows

    def sessions(self, agent: str | None = None, limit: int = MAX_SESSIONS) -> list[SessionRow]:
        """Latest first."""
        killed = self._control.killed.all()
        rows = [row for row in reversed(self._sessions.values()) if agent in (None, row.agent)]
        return [replace(row, killed=row.session in killed) for row in rows[:limit]]

    def status(self) -> Status:
        control = self._control
        return Status(
            str(control.home),
            control.versions.source(),
            control.containment().hold_mode,
            control.holds.waiting(),
            self.agents(),
        )


def renew(rows: OrderedDict[K, V], key: K, row: V, limit: int) -> None:
    """Put a row last, and drop the first once there are more than `limit`."""
    rows[key] = row
    rows.move_to_end(key)
    if len(rows) > limit:
        rows.popitem(last=False)
