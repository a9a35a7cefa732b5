"""Storage on one machine: a SQLite file, a signal that tells guards it changed, and a folder of journals."""

import contextlib
import json
import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from holdwire.errors import HoldwireError
from holdwire.home import expect, is_lost, open_private, write_once
from holdwire.home import key as home_key
from holdwire.state.journal import Journals
from holdwire.state.storage import Damaged, HoldFilter, HoldRow, Journal, Storage, Unavailable

# Entry N takes the format from version N to N + 1. Released entries never change.
MIGRATIONS = (
    (
        "CREATE TABLE items (collection TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (collection, key))",
        "CREATE TABLE checksums (collection TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE TABLE holds (id TEXT PRIMARY KEY, digest TEXT NOT NULL, state TEXT NOT NULL,"
        " expires REAL NOT NULL, value BLOB NOT NULL)",
        "CREATE INDEX holds_by_digest ON holds (digest)",
        "CREATE INDEX holds_by_state ON holds (state, expires)",
    ),
    (
        "ALTER TABLE holds ADD agent TEXT",
        "ALTER TABLE holds ADD session TEXT",
        "ALTER TABLE holds ADD closes REAL",
        "UPDATE holds SET agent = json_extract(CAST(value AS TEXT), '$.agent'),"
        " session = json_extract(CAST(value AS TEXT), '$.session'),"
        " closes = expires - iif(state IN ('pending', 'expired'), 0, 900)"
        " WHERE json_valid(CAST(value AS TEXT))",
        "CREATE INDEX holds_by_agent ON holds (agent, state, expires, closes)",
        "CREATE INDEX holds_by_session ON holds (session)",
        "CREATE INDEX holds_by_closing ON holds (closes)",
        "CREATE TABLE hold_calls (id TEXT PRIMARY KEY, call BLOB NOT NULL)",
        "CREATE TABLE hold_labels (id TEXT, label TEXT, PRIMARY KEY (id, label)) WITHOUT ROWID",
        "CREATE INDEX hold_labels_by_label ON hold_labels (label)",
        "CREATE TRIGGER hold_deleted AFTER DELETE ON holds BEGIN"
        " DELETE FROM hold_calls WHERE id = old.id; DELETE FROM hold_labels WHERE id = old.id; END",
    ),
)
FILE = "control.db"
BUSY_SECONDS = 10
# The last is what a missing table gives, and the first what the driver does with text that is not UTF-8.
_DAMAGE = (None, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _blank() -> bytes:
    """A database without tables. SQLite would take an empty file for one, which would hide its loss."""
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA user_version = 0")
        return connection.serialize()


def _use_wal(connection: sqlite3.Connection) -> None:
    # SQLite does not apply its busy time-out when two processes switch a new file to WAL at once.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


class Database(Storage):
    shared = False

    def __init__(self, home: Path) -> None:
        self.path = home / FILE
        self.journals = Journals(home / "sessions")
        self._signal_path = home / "control.signal"
        self._signal = open(open_private(self._signal_path), "r+b", 0)  # noqa: SIM115
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inodes: tuple[int, ...] = ()
        self._signalled = False
        with _forking:
            _databases.add(self)
        self.reopen_if_replaced()

    @cached_property
    def key(self) -> bytes:
        return home_key(self.path.parent, "fingerprint")

    def reopen_if_replaced(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            if self._inodes == self._inodes_now():
                return False
        with self._lock:
            self._require_open()
            self._disconnect()
            self._inodes = ()
            descriptor = open_private(self._signal_path)
            os.dup2(descriptor, self._signal.fileno(), inheritable=False)
            os.close(descriptor)
            with self._explained():
                self._connected()
            self._inodes = self._inodes_now()
        return True

    def _inodes_now(self) -> tuple[int, ...]:
        return os.stat(self.path).st_ino, os.stat(self._signal_path).st_ino

    def _require_open(self) -> None:
        if self._signal.closed:
            raise Unavailable("the guard has been closed", help="make a new `Guard`")

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._require_open()
            if is_lost(self.path):
                raise self.damaged("it is missing")
            if not self.path.exists():
                write_once(self.path, _blank())
            if not self.path.stat().st_size:
                raise self.damaged("it was emptied")
            self._connection = sqlite3.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                _use_wal(self._connection)
                if self.query("PRAGMA user_version")[0][0] != len(MIGRATIONS):
                    self._migrate()
                expect(self.path)
            except BaseException:
                self._disconnect()
                raise
        return self._connection

    def _disconnect(self) -> None:
        if self._connection and not self._connection.in_transaction:
            self._connection.close()
            self._connection = None

    def _migrate(self) -> None:
        with self.transaction():
            version = self.query("PRAGMA user_version")[0][0]
            if version > len(MIGRATIONS):
                raise HoldwireError(
                    f"`{self.path}` has format {version}, which is newer than this Holdwire",
                    help="upgrade Holdwire",
                )
            for statements in MIGRATIONS[version:]:
                for statement in statements:
                    self.query(statement)
            self.query(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if (code and code & 0xFF) in _DAMAGE:
                raise self.damaged(error) from error
            raise Unavailable(
                self._unusable(error), "make room on the disk, or restore it from a backup"
            ) from error

    def damaged(self, cause: object) -> Damaged:
        return Damaged(self._unusable(cause), "restore it from a backup, or run `holdwire repair`")

    def _unusable(self, cause: object) -> str:
        return f"cannot use the control database `{self.path}`: {cause}"

    def query(self, sql: str, parameters: Sequence[object] | dict[str, object] = ()) -> list[Any]:
        with self._lock, self._explained():
            return self._connected().execute(sql, parameters).fetchall()

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self._lock:
            if self._connection and self._connection.in_transaction:
                yield
                return
            self.query(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self.query("BEGIN IMMEDIATE")
            self._signalled = False
            try:
                yield
                self.query("COMMIT")
                if self._signalled and durable:
                    self._empty_log()
            finally:
                if self._connection and self._connection.in_transaction:
                    self._connection.rollback()

    def _empty_log(self) -> None:
        """Move what guards enforce into the main file, as SQLite drops a damaged log without a word."""
        with contextlib.suppress(Unavailable):
            self.query("PRAGMA busy_timeout = 100")  # a slow reader, such as a backup, must not hold this up
            try:
                self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.query(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")

    def generation(self) -> bytes:
        try:
            return os.pread(self._signal.fileno(), 8, 0)
        except ValueError:
            self._require_open()
            raise

    def get(self, collection: str, key: str) -> bytes | None:
        rows = self.query("SELECT value FROM items WHERE collection = ? AND key = ?", (collection, key))
        return rows[0][0] if rows else None

    def all(self, collection: str, watched: bool) -> dict[str, bytes]:
        (_, _, total), *rows = self.query(  # one statement, so that both are from one moment
            "SELECT 0, '', (SELECT total FROM checksums WHERE collection = ?1)"
            " UNION ALL SELECT rowid, key, value FROM items WHERE collection = ?1 ORDER BY 1",
            (collection,),
        )
        # SQLite would not notice a damaged name, or a row that has gone.
        if watched and (total or 0) != sum(_checksum(key, value) for _, key, value in rows):
            raise self.damaged(f"its list of {collection} is damaged")
        return {key: value for _, key, value in rows}

    def put(self, collection: str, key: str, value: bytes | None, watched: bool) -> None:
        with self.transaction():
            if watched:
                self.query(
                    "INSERT INTO checksums VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = total + ?2",
                    (collection, _checksum(key, value) - _checksum(key, self.get(collection, key))),
                )
                # Before the commit: a guard reloads inside a transaction of its own, so it waits for this
                # one, and a writer that dies just after its commit cannot leave a change unannounced.
                os.pwrite(self._signal.fileno(), os.urandom(8), 0)
                self._signalled = True
            if value is None:
                self.query("DELETE FROM items WHERE collection = ? AND key = ?", (collection, key))
            else:
                sql = "INSERT INTO items VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3"
                self.query(sql, (collection, key, value))

    def put_hold(self, row: HoldRow, labels: Sequence[str] = (), call: bytes | None = None) -> None:
        with self.transaction():
            self.query(
                f"INSERT INTO holds ({', '.join(row._fields)}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"
                " ON CONFLICT DO UPDATE SET state = ?5, expires = ?6, closes = ?7, value = ?8",
                row,
            )
            for label in labels:
                self.query("INSERT OR IGNORE INTO hold_labels VALUES (?, ?)", (row.id, label))
            if call:
                self.query("INSERT OR IGNORE INTO hold_calls VALUES (?, ?)", (row.id, call))

    def hold_call(self, id: str) -> bytes | None:
        rows = self.query("SELECT call FROM hold_calls WHERE id = ?", (id,))
        return rows[0][0] if rows else None

    def holds(self, which: HoldFilter, limit: int | None = None, *, newest: bool = False) -> list[bytes]:
        keys = ["rowid"] if which.closes_by is None else ["closes", "rowid"]
        plus = "+" if which.id or which.digest or which.states else ""  # their indexes find fewer rows
        order = ", ".join(f"{plus}{key} {'DESC' if newest else 'ASC'}" for key in keys)
        where, given = _condition(which)
        if which.after:
            place = ", ".join(keys)
            where += f" AND ({place}) {'<' if newest else '>'} (SELECT {place} FROM holds WHERE id = :after)"
        # The page is chosen first, so that no value is read only to be sorted away.
        page = (
            f"SELECT rowid FROM holds WHERE {where} ORDER BY {order} LIMIT {-1 if limit is None else limit:d}"
        )
        rows = self.query(
            f"SELECT value FROM holds WHERE rowid IN ({page} OFFSET :skip) ORDER BY {order}", given
        )
        return [value for (value,) in rows]

    def on_holds(self, verb: str, which: HoldFilter) -> list[Any]:
        where, given = _condition(which)
        return [value for (value,) in self.query(f"{verb} FROM holds WHERE {where}", given)]

    def journal(self, agent: str, session: str, *, sole_writer: bool) -> Journal:
        return self.journals.of(agent, session, sole_writer)

    def close(self) -> None:
        self.journals.close()
        with self._lock:
            self._disconnect()
            self._signal.close()


def _condition(which: HoldFilter) -> tuple[str, dict[str, object]]:
    """The SQL that selects these holds, and its parameters."""
    plus = "+" if which.digest or which.session else ""  # a plus keeps SQLite from a column's index
    labels = {f"label{number}": label for number, label in enumerate(which.labels)}
    words = {f"word{number}": word for number, word in enumerate(which.words)}
    tests = {
        "id >= :id AND id < :id || '~'": which.id,
        "digest >= :digest AND digest < :digest || '~'": which.digest,
        f"{plus}state IN (SELECT value FROM json_each(:states))": which.states,
        "expires > :expires_after": which.expires_after is not None,
        "expires <= :expires_by": which.expires_by is not None,
        "closes <= :closes_by": which.closes_by is not None,
        f"{plus}agent IN (SELECT value FROM json_each(:agents))": which.agents is not None,
        "session = :session": which.session is not None,
        **{f"id IN (SELECT id FROM hold_labels WHERE label = :{name})": True for name in labels},
        **{f"instr(lower(CAST(value AS TEXT)), lower(:{name}))": True for name in words},
    }
    where = " AND ".join(test for test, applies in tests.items() if applies) or "1"
    lists = {"states": json.dumps(which.states), "agents": json.dumps(which.agents)}
    return where, which._asdict() | lists | labels | words


_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()
_paused: list[Database] = []
_forking = threading.RLock()


def _before_fork() -> None:
    """A child would take its parent's locks on the file for its own, and so miss later changes."""
    _forking.acquire()
    for database in list(_databases):
        database._lock.acquire()
        _paused.append(database)
        database._disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _forking.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def _checksum(key: str, value: bytes | None) -> int:
    return zlib.crc32(value, zlib.crc32(ascii(key).encode())) if isinstance(value, bytes) else 0
