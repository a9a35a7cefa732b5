"""What people and the detector tell guards: containment, answers to holds, and the policy in force."""

import time
from pathlib import Path
from typing import Any, Self, TypeVar

from msgspec import Struct

from holdwire.control.database import Database, Table
from holdwire.control.holds import Holds
from holdwire.control.remarks import alias, remark, require_no_secret
from holdwire.control.sealed import SealedTable
from holdwire.control.versions import Versions
from holdwire.home import open_home
from holdwire.ledger import Ledger
from holdwire.model import Acted, Standing

T = TypeVar("T")

STRICTNESS: dict[Standing, int] = {"normal": 0, "heightened": 1, "quarantined": 2}


class Mark(Struct, frozen=True):
    """Why an agent, a session or a destination is contained."""

    by: str
    reason: str
    time: float
    standing: Standing = "quarantined"


class Containment(Struct, frozen=True):
    """All that a guard keeps in memory to enforce it."""

    standings: dict[str, Standing] = {}
    killed: frozenset[str] = frozenset()
    banned: frozenset[str] = frozenset()
    hold_mode: bool = True


class Control:
    """Each change is recorded in the ledger with its author, or does not happen."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = open_home(home)
        self.ledger = Ledger(self.home)
        self.database = Database(self.home)
        self.holds = Holds(self.database, self.act)
        self.versions = Versions(self.home, self.database, self.act)
        self.agents = self.table("agents", Mark, watched=True)
        self.killed = self.table("killed", Mark, watched=True)
        self.banned = self.table("banned", Mark, watched=True)
        self.switches = self.table("switches", bool, watched=True)

    def table(self, name: str, kind: type[T], watched: bool = False, sealed: bool = False) -> Table[T]:
        return SealedTable(self.database, name, kind) if sealed else Table(self.database, name, kind, watched)

    def act(self, action: str, by: str, subject: str = "", **detail: Any) -> None:
        self.ledger.append(Acted(time.time_ns() // 1000, action, by, subject, detail))

    def containment(self) -> Containment:
        with self.database.transaction():
            return Containment(
                {agent: mark.standing for agent, mark in self.agents.all().items()},
                frozenset(self.killed.all()),
                frozenset(self.banned.all()),
                self.switches.all().get("hold_mode", True),
            )

    def set_standing(self, agent: str, standing: Standing, by: str, reason: str = "", **detail: Any) -> None:
        action = {"normal": "restore", "heightened": "heighten", "quarantined": "quarantine"}[standing]
        mark = None if standing == "normal" else Mark(by, remark(reason), time.time(), standing)
        self._set(self.agents, alias(agent), mark, action, by, reason=reason, **detail)

    def kill(self, session: str, by: str, reason: str = "") -> None:
        self._set(
            self.killed, alias(session), Mark(by, remark(reason), time.time()), "kill", by, reason=reason
        )

    def ban(self, destination: str, by: str, reason: str = "") -> None:
        require_no_secret("the destination", destination)
        self._set(self.banned, destination, Mark(by, remark(reason), time.time()), "ban", by, reason=reason)

    def unban(self, destination: str, by: str) -> None:
        self._set(self.banned, destination, None, "unban", by)

    def set_hold_mode(self, on: bool, by: str) -> None:
        self._set(self.switches, "hold_mode", on, "switch", by, on=on)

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
