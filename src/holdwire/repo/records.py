"""What the home remembers of a repository: that a person set the gate up there, and how its runs went."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from holdwire.state import Control
from holdwire.state.storage import Table

if TYPE_CHECKING:
    from holdwire.repo.gate import GateReport

LOOP = 3
HALT = f"This is the same failure {LOOP} times running. Stop, and ask a person how to go on."


class Setup(Struct, frozen=True):
    """What `repo init` did, so that it can be undone."""

    adopted: str  # the commit that the gate began at; empty before the first
    created: dict[str, str] = {}  # settings files, and the text that they were given
    hooked: tuple[str, ...] = ()  # files that hold a block of Holdwire's


def setups(control: Control) -> Table[Setup]:
    return control.local_table("repositories", Setup)


def adopted(control: Control, root: Path) -> str | None:
    """The commit that the gate began at, or None where it is not set up."""
    return known.adopted if (known := setups(control).get(str(root))) else None


def note(control: Control, root: Path, report: GateReport, by: str, loop: str) -> bool:
    """Record a run. True if the runs that share the name `loop` have now failed alike too often."""
    errors = sorted(
        (each.path, each.rule, each.message) for each in report.diagnostics if each.severity == "error"
    )
    gates = {each.name: each.status for each in report.outcomes}
    rules = sorted({rule for _, rule, _ in errors})
    control.act("repo.check", by, str(root), stage=report.stage, gates=gates, rules=rules)
    table, key = control.table("repository_failures", tuple[str, int]), f"{root} {loop}"
    last, count = table.get(key) or ("", 0)
    failure = hashlib.sha256(ascii(errors).encode()).hexdigest() if errors else ""
    if failure or last:
        count = count % LOOP + 1 if failure == last else 1
        with control.database.transaction(durable=False):
            if failure:
                table.put(key, (failure, count))
            else:
                table.delete(key)
    if count == LOOP:
        control.act("alert.repo-loop", by, str(root), stage=report.stage, rules=rules)
    return count == LOOP
