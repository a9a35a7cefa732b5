"""Replacing a control database that is lost or damaged, when there is no backup of it."""

import contextlib
import os
import tempfile
from pathlib import Path

from holdwire import ledger
from holdwire.errors import HoldwireError
from holdwire.home import database_url
from holdwire.model import Acted, Standing
from holdwire.state import ANY_AGENT, Control, planting
from holdwire.state.database import FILE, Database
from holdwire.state.storage import Damaged
from holdwire.state.tokens import Tokens

_STANDINGS: dict[str, Standing] = {"restore": "normal", "heighten": "heightened", "quarantine": "quarantined"}


def repair(home: Path, by: str) -> list[str]:
    """What was done, as lines for a person. A sound database is left alone."""
    if database_url(home):
        raise HoldwireError("this home's state is in a shared database", "restore that from a backup")
    try:
        _examine(home)
    except Damaged as damage:
        cause = damage.message
    else:
        return []
    old = Path(tempfile.mkdtemp(dir=home, prefix="damaged-"))
    # Made whole elsewhere, so that no guard ever sees a database without the containment.
    with tempfile.TemporaryDirectory(dir=home, prefix=".repair-") as scratch:
        with Control(Path(scratch)) as fresh, fresh.database.transaction():
            decoys = _replay(home, fresh)
            contained = fresh.containment()
        for path in home.glob(f"{FILE}*"):
            path.rename(old / path.name)
        os.replace(Path(scratch, FILE), home / FILE)
    with Control(home) as control:
        control.act("control.repair", by, reason=cause)
    counts = (
        f"{len(contained.standings)} agents, {len(contained.killed)} sessions and {len(contained.banned)}"
    )
    return [
        f"Made a new control database. What was left of the old one is in {old}.",
        f"From the ledger, {counts} destinations are contained again.",
        "Tokens, holds, incidents, MCP pins and earlier policy versions are gone.",
        *(f"The decoy at {place} is no longer recognised: plant a new one." for place in decoys.values()),
    ]


def _examine(home: Path) -> None:
    with Control(home) as control, contextlib.closing(Database(home)) as database:
        if database.query("PRAGMA integrity_check(1)") != [("ok",)]:
            raise database.damaged("it fails SQLite's own check")
        control.containment()
        control.versions.all()
        control.holds.recent(None)
        control.table("orders", object, watched=True).all()
        planting.planted(control)
        Tokens(control).all()


def _replay(home: Path, fresh: Control) -> dict[str, str]:
    """Contain again what the home's ledger says was contained. Returns the places of decoys, by id."""
    decoys = {}
    for entry in ledger.read(home):
        if entry.is_shipped or not isinstance(record := entry.record, Acted):
            continue
        action, subject, reason = record.action, record.subject, str(record.detail.get("reason", ""))
        if action in _STANDINGS:
            fresh.set_standing(subject, _STANDINGS[action], record.by, reason)
        elif action == "kill":
            fresh.kill(subject, record.by, reason, agent=record.detail.get("agent", ANY_AGENT))
        elif action == "session.restore":
            fresh.restore_session(record.detail["agent"], subject, record.by, reason)
        elif action == "ban":
            fresh.ban(subject, record.by, reason)
        elif action == "unban":
            fresh.unban(subject, record.by)
        elif action == "decoy.plant":
            decoys[subject] = str(record.detail.get("place"))
        elif action == "decoy.remove":
            decoys.pop(subject, None)
    return decoys
