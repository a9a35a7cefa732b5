"""What guards share: containment, answers to holds, the policy in force, and the journals of sessions."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.home import REPLICA, database_url, open_home
from holdwire.ledger import Ledger
from holdwire.model import Acted, Standing
from holdwire.state.database import Database
from holdwire.state.holds import Holds
from holdwire.state.remarks import alias, remark, require_no_secret
from holdwire.state.storage import Storage, Table

if TYPE_CHECKING:
    from holdwire.state.versions import Versions

T = TypeVar("T")

ANY_AGENT = ""  # in a kill, it stands for the agents that are not named
_EVERY_AGENT = {ANY_AGENT: True}

STRICTNESS: dict[Standing, int] = {"normal": 0, "heightened": 1, "quarantined": 2}


class Mark(Struct, frozen=True):
    """Why an agent, a session or a destination is contained."""

    by: str
    reason: str
    time: float
    standing: Standing = "quarantined"


class Kill(Mark, frozen=True):
    """Whose sessions of one id are killed. Agents choose their ids, so several may have the same."""

    agents: dict[str, bool] = field(default_factory=lambda: _EVERY_AGENT)


class Containment(Struct, frozen=True):
    """All that a guard keeps in memory to enforce it."""

    standings: dict[str, Standing] = {}
    killed: frozenset[str] = frozenset()  # the ids of sessions; `whose` narrows each to its agents
    banned: frozenset[str] = frozenset()
    hold_mode: bool = True
    whose: dict[str, dict[str, bool]] = {}

    def kills(self, agent: str, session: str) -> bool:
        if session not in self.killed:
            return False
        agents = self.whose.get(session, _EVERY_AGENT)
        return agents.get(agent, agents.get(ANY_AGENT, False))

    def with_kills_of(self, other: "Containment") -> "Containment":
        killed, whose = self.killed | other.killed, {}
        for session in killed:
            agents = (ANY_AGENT, *self.whose.get(session, ()), *other.whose.get(session, ()))
            whose[session] = {a: self.kills(a, session) or other.kills(a, session) for a in agents}
        return replace(self, killed=killed, whose=whose)


def _storage(home: Path) -> Storage:
    if database_url(home):
        from holdwire.state import moving, postgres  # late, as psycopg is an extra

        shared = postgres.Postgres(home)
        moving.require_moved(home)
        return shared
    if (home / REPLICA).exists():  # alone, it would miss every quarantine, cap and session of the others
        raise HoldwireError(
            f"the home `{home}` is a replica's, and HOLDWIRE_DATABASE_URL is not set",
            f"set it and HOLDWIRE_KEY for this program; to use the home alone, remove `{home / REPLICA}`",
        )
    return Database(home)


class Control:
    """Each change is recorded in the ledger with its author, or does not happen."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = open_home(home)
        self.ledger = Ledger(self.home)
        self.database = _storage(self.home)
        self._local = None if self.database.shared else self.database
        self.holds = Holds(self.database, self.act)
        self.agents = self.table("agents", Mark, watched=True)
        self.killed = self.table("killed", Kill, watched=True)
        self.banned = self.table("banned", Mark, watched=True)
        self.switches = self.table("switches", bool, watched=True)
        self.paused = self.table("paused", float, watched=True)  # until when, by workspace
        self.restored = self.table("restored", int)  # when each agent last was, in microseconds

    @cached_property
    def versions(self) -> "Versions":
        from holdwire.state.versions import Versions  # late, as most commands need no policy compiler

        return Versions(self.home, self.database, self.act)

    def table(self, name: str, kind: type[T], watched: bool = False, sealed: bool = False) -> Table[T]:
        return Table(self.database, name, kind, watched, self.database.key if sealed else None)

    def local_table(self, name: str, kind: type[T]) -> Table[T]:
        """One about this machine's processes or files, which replicas do not share."""
        if self._local is None:
            self._local = Database(self.home)
        return Table(self._local, name, kind, watched=False)

    def act(self, action: str, by: str, subject: str = "", **detail: Any) -> None:
        self.ledger.append(Acted(time.time_ns() // 1000, action, by, subject, detail))

    def containment(self) -> Containment:
        with self.database.transaction():
            kills = self.killed.all()
            return Containment(
                {agent: mark.standing for agent, mark in self.agents.all().items()},
                frozenset(kills),
                frozenset(self.banned.all()),
                self.switches.all().get("hold_mode", True),
                {session: kill.agents for session, kill in kills.items() if kill.agents != _EVERY_AGENT},
            )

    def set_standing(self, agent: str, standing: Standing, by: str, reason: str = "", **detail: Any) -> None:
        action = {"normal": "restore", "heightened": "heighten", "quarantined": "quarantine"}[standing]
        mark = None if standing == "normal" else Mark(by, remark(reason), time.time(), standing)
        with self.database.transaction():
            if mark is None:
                self.restored.put(alias(agent), time.time_ns() // 1000)
            self._set(self.agents, alias(agent), mark, action, by, reason=reason, **detail)

    def kill(self, session: str, by: str, reason: str = "", *, agent: str = ANY_AGENT) -> None:
        self._set_killed(alias(agent), alias(session), True, by, reason)

    def require_killed(self, agent: str, session: str) -> None:
        """A misspelt name must not pass for a session that was restored."""
        agent, session = alias(agent), alias(session)
        if not self.containment().kills(agent, session):
            raise HoldwireError(
                f"the session `{session}` of `{agent}` is not killed",
                help="`holdwire status` lists the sessions",
            )

    def restore_session(self, agent: str, session: str, by: str, reason: str = "") -> None:
        """Undo a kill, for this agent alone."""
        self._set_killed(alias(agent), alias(session), False, by, reason)

    def _set_killed(self, agent: str, session: str, killed: bool, by: str, reason: str) -> None:
        with self.database.transaction():
            earlier = self.killed.get(session)
            agents = earlier.agents if earlier and agent != ANY_AGENT else {}
            agents = agents | {agent: killed}
            kill = Kill(by, remark(reason), time.time(), agents=agents) if any(agents.values()) else None
            action = "kill" if killed else "session.restore"
            self._set(self.killed, session, kill, action, by, agent=agent, reason=reason)

    def ban(self, destination: str, by: str, reason: str = "") -> None:
        require_no_secret("the destination", destination)
        self._set(self.banned, destination, Mark(by, remark(reason), time.time()), "ban", by, reason=reason)

    def unban(self, destination: str, by: str) -> None:
        self._set(self.banned, destination, None, "unban", by)

    def set_hold_mode(self, on: bool, by: str) -> None:
        self._set(self.switches, "hold_mode", on, "switch", by, on=on)

    def pause(self, workspace: str, until: float | None, by: str) -> None:
        """With no time, the pause ends."""
        self._set(self.paused, workspace, until, "pause" if until else "pause.end", by, until=until)

    def _set(self, table: Table[T], key: str, value: T | None, action: str, by: str, **detail: Any) -> None:
        with self.database.transaction():
            if value is None:
                table.delete(key)
            else:
                table.put(key, value)
            self.act(action, by, key, **detail)

    def close(self) -> None:
        self.ledger.close()
        self.database.close()
        if self._local and self.database.shared:
            self._local.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
