"""Storage that replicas share, in PostgreSQL.

A check takes two round trips. The first locks its session, and brings what other replicas have added and the
generation. The second writes its notes and its record, and commits. Nothing is pushed, so no lost message
can leave a replica allowing what was contained.
"""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import msgpack

from holdwire import postgres
from holdwire.errors import Unavailable
from holdwire.postgres import Pool
from holdwire.postgres.connection import Connection
from holdwire.state import journal
from holdwire.state.storage import Damaged, HoldFilter, HoldRow, Journal, News, Storage

ADD_NOTES = "INSERT INTO holdwire_notes VALUES ($1, $2, $3, $4, $5)"
BEGIN_SESSION = "INSERT INTO holdwire_begun VALUES ($1) ON CONFLICT DO NOTHING"
_NEWS = """SELECT generation, key, $2 = 0 AND EXISTS (SELECT FROM holdwire_begun WHERE session = $3),
        seq, stamp, whole, CASE WHEN seq > $2 THEN notes END
    FROM holdwire_meta LEFT JOIN holdwire_notes ON session = $1 AND seq >= $2"""
_SWEEP = """DELETE FROM holdwire_notes WHERE session = ANY(ARRAY(
        SELECT session FROM holdwire_notes AS first WHERE whole AND written < now() - $1 * interval '1 day'
        AND (SELECT written FROM holdwire_notes WHERE session = first.session ORDER BY seq DESC LIMIT 1)
            < now() - $1 * interval '1 day'
        LIMIT 100
    )) RETURNING 1"""
_HAS_WORD = """strpos(
        lower(convert_from(value, 'LATIN1') COLLATE "C"), lower(convert_from({0}, 'LATIN1') COLLATE "C")
    ) > 0"""
_ITEM = "collection = $1 AND sha256(key) = sha256($2)"


def _text(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


class Postgres(Storage):
    shared = True

    def __init__(self, home: Path) -> None:
        self._open: Pool | None = postgres.pool_of(home)
        self._sweep_at = 0.0

    @property
    def pool(self) -> Pool:
        if self._open is None:
            raise Unavailable("the guard has been closed", help="make a new `Guard`")
        return self._open

    @property
    def key(self) -> bytes:
        if not self.pool.key:
            self.generation()
        return self.pool.key

    def transaction(self, *, durable: bool = True) -> contextlib.AbstractContextManager[Connection]:
        return self.pool.transaction(postgres.CONTROL)

    def generation(self) -> bytes:
        return self.pool.generation()

    def reopen_if_replaced(self) -> bool:
        return False  # a restored database has another generation

    def get(self, collection: str, key: str) -> bytes | None:
        rows = self.pool.ask(f"SELECT value FROM holdwire_items WHERE {_ITEM}", collection, key)
        return rows[0][0] if rows else None

    def all(self, collection: str, watched: bool) -> dict[str, bytes]:
        sql = "SELECT key, value FROM holdwire_items WHERE collection = $1 ORDER BY position"
        return {_text(key): value for key, value in self.pool.ask(sql, collection)}

    def put(self, collection: str, key: str, value: bytes | None, watched: bool) -> None:
        with self.transaction() as connection:
            if watched:
                connection.send("UPDATE holdwire_meta SET generation = $1", os.urandom(8))
            if value is None:
                connection.send(f"DELETE FROM holdwire_items WHERE {_ITEM}", collection, key)
            else:
                sql = """INSERT INTO holdwire_items (collection, key, value) VALUES ($1, $2, $3)
                    ON CONFLICT (collection, sha256(key)) DO UPDATE SET value = $3"""
                connection.send(sql, collection, key, value)

    def put_hold(self, row: HoldRow, labels: Sequence[str] = (), call: bytes | None = None) -> None:
        sql = f"""INSERT INTO holdwire_holds AS old ({", ".join(row._fields)}, labels, call)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (id) DO UPDATE
            SET state = $5, expires = $6, closes = $7, value = $8,
                labels = coalesce(old.labels, $9), call = coalesce(old.call, $10)"""
        with self.transaction() as connection:
            connection.send(sql, *row, list(labels) or None, call)

    def hold_call(self, id: str) -> bytes | None:
        rows = self.pool.ask("SELECT call FROM holdwire_holds WHERE id = $1", id)
        return rows[0][0] if rows else None

    def holds(self, which: HoldFilter, limit: int | None = None, *, newest: bool = False) -> list[bytes]:
        keys = ["position"] if which.closes_by is None else ["closes", "position"]
        place, order = ", ".join(keys), ", ".join(f"{key} {'DESC' if newest else 'ASC'}" for key in keys)
        where, values = _condition(which)
        if which.after:
            values.append(which.after)
            last = f"SELECT {place} FROM holdwire_holds WHERE id = ${len(values)}"
            where += f" AND ({place}) {'<' if newest else '>'} ({last})"
        page = f"ORDER BY {order} LIMIT ${len(values) + 1} OFFSET ${len(values) + 2}"
        sql = f"SELECT value FROM holdwire_holds WHERE {where} {page}"
        return [value for (value,) in self.pool.ask(sql, *values, limit, which.skip)]

    def on_holds(self, verb: str, which: HoldFilter) -> list[Any]:
        where, values = _condition(which)
        rows = self.pool.ask(f"{verb} FROM holdwire_holds WHERE {where}", *values)
        return [_text(value) if isinstance(value, bytes) else value for (value,) in rows]

    def journal(self, agent: str, session: str, *, sole_writer: bool) -> Journal:
        if time.monotonic() > self._sweep_at:
            self._sweep_at = time.monotonic() + 3600
            threading.Thread(target=self.sweep, name="holdwire-sweep", daemon=True).start()
        return _Journal(self, bytes.fromhex(journal.name_of(agent, session)))

    def sweep(self) -> None:
        """Remove the journals of long-finished sessions."""
        with contextlib.suppress(Unavailable):  # the next sweep goes on
            while self.pool.ask(_SWEEP, journal.KEPT_DAYS):
                pass

    def damaged(self, cause: object) -> Damaged:
        return Damaged(f"cannot use the shared database: {cause}", "restore it from a backup")

    def close(self) -> None:
        pool, self._open = self._open, None
        if pool:
            pool.close()


def _condition(which: HoldFilter) -> tuple[str, list[object]]:
    """The SQL that selects these holds, and its parameters."""
    tests: dict[str, object] = {
        "id >= {0} AND id < {0} || '~'::bytea": which.id or None,
        "digest >= {0} AND digest < {0} || '~'::bytea": which.digest or None,
        "state = ANY({0})": list(which.states) or None,
        "expires > {0}": which.expires_after,
        "expires <= {0}": which.expires_by,
        "closes <= {0}": which.closes_by,
        "agent = ANY({0})": None if which.agents is None else [*which.agents, ""],  # no agent is named ""
        "session = {0}": which.session,
        "labels @> {0}": list(which.labels) or None,
    }
    given = [(test, value) for test, value in tests.items() if value is not None]
    given += [(_HAS_WORD, word.replace("\0", "\1")) for word in which.words]  # JSON has neither
    where = " AND ".join(test.format(f"${number}") for number, (test, _) in enumerate(given, 1))
    return where or "true", [value for _, value in given]


class _Journal:
    """From `lock` to `unlock` is one transaction. If that fails its notes are dropped, and all is read anew:
    kept for later, an old count would overwrite those that other replicas have added meanwhile.
    """

    def __init__(self, storage: Postgres, name: bytes) -> None:
        self.unwritten: list[Any] = []
        self._storage, self._name = storage, name
        self._locked: tuple[Pool, Connection] | None = None
        self._seq = self._stamp = 0  # of the last row that this process knows
        self._bytes = 0  # since the last whole row
        self._compact_at = journal.COMPACT_BYTES

    def lock(self) -> News | None:
        pool = self._storage.pool
        connection = pool.begin()
        try:
            connection.send(postgres.LOCK, int.from_bytes(self._name[:8], signed=True))
            rows = connection.ask(_NEWS, self._name, self._seq, self._name[8:])
            connection.generation, key, begun = rows[0][:3]
            pool.unwrap(key)
            news = self._read(sorted(row[3:] for row in rows if row[3]), begun, pool.key)
        except BaseException:
            self.forget()
            pool.end(connection, keep=False)
            raise
        self._locked = pool, connection
        return news

    def _read(self, rows: list[tuple[int, int, bool, bytes]], begun: bool, key: bytes) -> News | None:
        if not rows:
            return News([], anew=not self._seq, lost=begun or bool(self._seq), key=key)
        (first, stamp, whole, _), last = rows[0], rows[-1]
        follows = (first, stamp) == (self._seq, self._stamp)
        if follows and len(rows) == 1:
            return None
        anew = whole and first > self._seq
        frames = [notes for *_, notes in rows if notes]
        self._seq, self._stamp = last[:2]
        self._bytes = (0 if anew else self._bytes) + sum(map(len, frames))
        if anew:
            self._compact_at = max(journal.COMPACT_BYTES, 2 * len(frames[0]))
        is_unbroken = (follows or anew) and last[0] - first + 1 == len(rows)
        return News([note for frame in frames for note in msgpack.decode(frame)], anew, not is_unbroken, key)

    def unlock(self) -> None:
        if not self._locked:
            return
        (pool, connection), self._locked = self._locked, None
        try:
            pool.end(connection, keep=True)
        except BaseException:
            self.forget()
            raise
        if pool.current:  # a transaction around this one may yet be undone
            self.forget()

    def flush(self) -> bool:
        self._add(self.unwritten, whole=not self._seq)
        return self._bytes > self._compact_at

    def rewrite(self, notes: Iterable[Any]) -> None:
        every, self._bytes = list(notes), 0
        self._storage.pool.send("DELETE FROM holdwire_notes WHERE session = $1", self._name)
        self._add(every, whole=True)
        self._compact_at = max(journal.COMPACT_BYTES, 2 * self._bytes)

    def _add(self, notes: list[Any], *, whole: bool) -> None:
        pool, frame = self._storage.pool, msgpack.encode(notes)
        self._seq, self._stamp, self._bytes = self._seq + 1, secrets.randbits(63), self._bytes + len(frame)
        if whole:
            pool.send(BEGIN_SESSION, self._name[8:])
        pool.send(ADD_NOTES, self._name, self._seq, self._stamp, whole, frame)
        self.unwritten.clear()

    def forget(self) -> None:
        self._seq = self._stamp = self._bytes = 0

    def miss(self) -> None:
        """With the database away, no other replica can be told."""
