"""Moving a home's state into a shared database, whole or not at all. The home's files stay as they are."""

import contextlib
import hashlib
import os
from pathlib import Path

from msgspec import Struct, msgpack

from holdwire import ledger, postgres
from holdwire.errors import HoldwireError
from holdwire.home import REPLICA, write_once
from holdwire.home import key as home_key
from holdwire.ledger import upkeep
from holdwire.ledger.shared import history_of
from holdwire.ledger.signing import Signer
from holdwire.state.database import FILE, Database
from holdwire.state.postgres import ADD_NOTES, BEGIN_SESSION, Postgres
from holdwire.state.storage import HoldRow
from holdwire.state.versions import Versions

_ENFORCED = """SELECT 1 FROM checksums WHERE total AND collection != 'policies'
    UNION SELECT 1 FROM items WHERE collection = 'caps' UNION SELECT 1 FROM holds"""
_IS_USED = """SELECT EXISTS (SELECT FROM holdwire_begun) OR EXISTS (SELECT FROM holdwire_holds)
    OR EXISTS (SELECT FROM holdwire_items WHERE collection IN ('caps', 'policies'))"""
_KEEP_AGE = "UPDATE holdwire_notes SET written = to_timestamp($2) WHERE session = $1"


class Moved(Struct):
    entries: int = 0  # of the control tables
    holds: int = 0
    sessions: int = 0
    records: int = 0


def require_moved(home: Path) -> None:
    """Refuse to pass over what a home enforces: a quarantine would be lifted, and a session look clean."""
    if (home / REPLICA).exists():
        return
    if (home / FILE).exists():
        with contextlib.closing(Database(home)) as own:
            if own.query(_ENFORCED) or any(own.journals.begun()):
                raise HoldwireError(
                    f"the home `{home}` has state of its own, which the shared database lacks",
                    "run `holdwire move-in`, or set HOLDWIRE_HOME to a new folder",
                )
    write_once(home / REPLICA, b"")


def move_in(home: Path) -> Moved:
    if (home / REPLICA).exists():
        raise HoldwireError(
            f"the home `{home}` is a replica's already", f"to move it in even so, remove `{home / REPLICA}`"
        )
    if not (home / FILE).exists():
        raise HoldwireError(f"the home `{home}` has no state of its own", "set HOLDWIRE_HOME to one that has")
    with contextlib.closing(Database(home)) as own, contextlib.closing(Postgres(home)) as shared:
        _require_unused(shared)
        upkeep.sign_abandoned(home, Signer(home))
        if problems := (report := ledger.verify(home)).problems:
            raise HoldwireError(
                f"the ledger is not whole: {problems[0]}",
                "restore it, or move `ledger/` and `ledger-heads/` out of the home",
            )
        Versions(home, own, lambda *_, **__: None).all()  # so that the policy in force is the last version
        moved = Moved(records=report.records)
        with own.transaction(), shared.transaction():
            _require_unused(shared)
            # The home's key becomes everyone's, so that its fingerprints match and its text opens.
            sql = "UPDATE holdwire_meta SET key = $1, generation = $2"
            shared.pool.send(sql, shared.pool.wrap(own.key), os.urandom(8))
            # A ClickHouse server knows by this how far it has the home's ledger.
            shared.put("fleet", "feeder", hashlib.sha256(home_key(home, "store")).digest(), False)
            _copy_tables(own, shared, moved)
            _copy_sessions(home, own, shared.pool, moved)
            history_of(home).publish(home)
    write_once(home / REPLICA, b"")
    return moved


def _require_unused(shared: Postgres) -> None:
    if shared.pool.ask(_IS_USED)[0][0]:
        raise HoldwireError(
            "the shared database is in use, with fingerprints that this home's would not match",
            "move one home into a new database, before any replica uses it",
        )


def _copy_tables(own: Database, shared: Postgres, moved: Moved) -> None:
    watched = {collection for (collection,) in own.query("SELECT collection FROM checksums")}
    for (collection,) in own.query("SELECT DISTINCT collection FROM items"):
        for key, value in own.all(collection, collection in watched).items():
            shared.put(collection, key, value, False)
            moved.entries += 1
    for values in own.query(f"SELECT {', '.join(HoldRow._fields)} FROM holds ORDER BY rowid"):
        row = HoldRow(*values)
        labels = [label for (label,) in own.query("SELECT label FROM hold_labels WHERE id = ?", (row.id,))]
        shared.put_hold(row, labels, own.hold_call(row.id))
        moved.holds += 1


def _copy_sessions(home: Path, own: Database, pool: postgres.Pool, moved: Moved) -> None:
    for name, news in own.journals.read_all():
        pool.send(ADD_NOTES, name, 1, 0, True, msgpack.encode(news.notes))
        if news.lost:  # a gap in the numbers says so
            pool.send(ADD_NOTES, name, 3, 0, False, msgpack.encode([]))
        pool.ask(_KEEP_AGE, name, (home / "sessions" / name.hex()).stat().st_mtime)
        moved.sessions += 1
    for entry in own.journals.begun():
        pool.send(BEGIN_SESSION, entry)
