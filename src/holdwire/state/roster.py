"""Who is at work: the agents and sessions in recent records, beside what control says about them."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.ledger import Entry
from holdwire.model import Acted, Decided, Standing
from holdwire.runtime.recent import Recent
from holdwire.state import ANY_AGENT, Containment, Control, Kill
from holdwire.state.outcomes import FATES, CallKey, Outcome, Replies, fate_of_hold, waits_since
from holdwire.state.remarks import alias
from holdwire.text import shorten

MAX_AGENTS = 10_000
MAX_SESSIONS = 20_000

# The field of a row that counts each outcome.
_COUNTS: dict[Outcome, str] = {
    "ran": "allow", "waiting": "hold", "stopped": "deny", "would have been stopped": "would"
}  # fmt: skip


class AgentRow(Struct, gc=False):
    """Of its calls, `allow` ran, `hold` wait, `deny` were stopped, and `would` would have been."""

    standing: Standing = "normal"
    reason: str = ""  # why it is contained
    allow: int = 0
    hold: int = 0
    deny: int = 0
    session: str = ""  # these two are of its last call
    time: int = 0
    would: int = 0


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
    would: int = 0
    tool: str = ""  # these two are of its last call
    target: str = ""


class _Held(Struct, gc=False):
    """A held call, which moves from one count to another as it is answered."""

    time: int
    rows: tuple[AgentRow, SessionRow]
    counted: Outcome


def _add(rows: tuple[AgentRow, SessionRow], outcome: Outcome, calls: int) -> None:
    for row in rows:
        setattr(row, _COUNTS[outcome], getattr(row, _COUNTS[outcome]) + calls)


def aim(call: Decided) -> str:
    """The target that a rule objected to, or else the first."""
    return call.target or next((target.value for target in call.facts.targets()), "")


class KilledSession(Struct, frozen=True):
    agent: str  # empty for every agent that uses the id
    session: str
    reason: str = ""


class Status(Struct, frozen=True):
    home: str
    policy: str
    hold_mode: bool
    holds: int
    agents: dict[str, AgentRow]
    killed: list[KilledSession] = []


def killed_sessions(containment: Containment, kills: Mapping[str, Kill]) -> list[KilledSession]:
    """`kills` has the reasons, as far as they are known here."""
    return [
        KilledSession(agent, session, kills[session].reason if session in kills else "")
        for session in sorted(containment.killed)
        for agent in containment.whose.get(session, [ANY_AGENT])
        if containment.kills(agent, session)
    ]


class Roster:
    """Counts the records that it is given, oldest first, and forgets those idle longest."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._agents: Recent[str, AgentRow] = Recent(MAX_AGENTS)
        self._sessions: Recent[tuple[str, str], SessionRow] = Recent(MAX_SESSIONS)
        self._held: Recent[CallKey, _Held] = Recent(MAX_SESSIONS)
        self.replies = Replies()

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            record = entry.record
            if isinstance(record, Decided):
                self._count(record)
            elif (key := self.replies.add(record)) and (held := self._held.get(key)):
                self._recount(key, held)
            elif isinstance(record, Acted) and record.action == "session.end" and not entry.is_shipped:
                self._sessions.pop((record.detail["agent"], record.subject), None)

    def _count(self, record: Decided) -> None:
        name = record.facts.agent
        key = name, record.session
        if (agent := self._agents.renew(name)) is None:
            agent = self._agents[name] = AgentRow()
        if (session := self._sessions.renew(key)) is None:
            session = self._sessions[key] = SessionRow(*key, record.door, record.time)
        _add((agent, session), outcome := FATES[self.replies.fate(record)], 1)
        agent.time = session.time = record.time
        if record.verdict == "hold":
            self._held[name, record.id] = _Held(record.time, (agent, session), outcome)
        agent.session = record.session
        session.tool, session.target = record.facts.tool, shorten(aim(record))
        session.tainted |= "untrusted" in record.facts.labels

    def _recount(self, key: CallKey, held: _Held) -> None:
        if (outcome := FATES[fate_of_hold(held.time, self.replies.by_call.get(key))]) != held.counted:
            _add(held.rows, held.counted, -1)
            _add(held.rows, outcome, 1)
            held.counted = outcome

    def _expire(self) -> None:
        """No record says that a hold which never reached the inbox has ended."""
        since = waits_since()
        for key, held in self._held.items():
            if held.counted == "waiting" and held.time < since:
                self._recount(key, held)

    def agents(self) -> dict[str, AgentRow]:
        """The recent agents, latest first, and all that are contained."""
        self._expire()
        rows = {name: replace(row) for name, row in reversed(self._agents.items())}
        for name, mark in self._control.agents.all().items():
            rows[name] = replace(rows.get(name, AgentRow()), standing=mark.standing, reason=mark.reason)
        return rows

    def sessions(self, agent: str | None = None, limit: int = MAX_SESSIONS) -> list[SessionRow]:
        """Latest first, and then the killed ones that have not called lately."""
        self._expire()
        containment = self._control.containment()
        rows = [*reversed(self._sessions.values()), *self._killed_long_ago()]
        rows = [row for row in rows if agent in (None, row.agent)]
        return [replace(r, killed=True) if containment.kills(r.agent, r.session) else r for r in rows[:limit]]

    def _killed_long_ago(self) -> Iterator[SessionRow]:
        for session, kill in self._control.killed.all().items():
            for agent, killed in kill.agents.items():
                if killed and agent != ANY_AGENT and (agent, session) not in self._sessions:
                    yield SessionRow(agent, session, "", int(kill.time * 1e6), int(kill.time * 1e6))

    def agent_of(self, session: str) -> str:
        """The agent that is meant by a session's id alone: any, if none has used that id lately."""
        session = alias(session)
        agents = sorted(agent for agent, id in self._sessions if id == session)
        if len(agents) > 1:
            names = shorten(", ".join(f"`{agent}`" for agent in agents), 300)
            raise HoldwireError(
                f"{len(agents)} agents have a session `{session}`: {names}",
                help="name one with --agent, or with `agent` over HTTP",
            )
        return agents[0] if agents else ANY_AGENT

    def status(self) -> Status:
        control, containment = self._control, self._control.containment()
        return Status(
            str(control.home),
            control.versions.source(),
            containment.hold_mode,
            control.holds.waiting(),
            self.agents(),
            killed_sessions(containment, control.killed.all()),
        )
