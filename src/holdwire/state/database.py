"""The SQLite file that every process on a home shares, and the signal that tells guards it changed."""

import contextlib
import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from holdwire.errors import HoldwireError
from holdwire.home import expect, is_lost, open_private, write_once

T = TypeVar("T")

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
)
FILE = "control.db"
BUSY_SECONDS = 10
# The last is what a missing table gives, and the first what the driver does with text that is not UTF-8.
_DAMAGE = (None, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Unavailable(HoldwireError):
    """The database cannot be read or written just now."""


class Damaged(Unavailable):
    """The database is lost or damaged, and waiting will not help."""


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


class Database:
    def __init__(self, home: Path) -> None:
        self.path = home / FILE
        self._signal_path = home / "control.signal"
        self._signal = open(open_private(self._signal_path), "r+b", 0)  # noqa: SIM115
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inodes: tuple[int, ...] = ()
        self._signalled = False
        with _forking:
            _databases.add(self)
        self.reopen_if_replaced()

    def reopen_if_replaced(self) -> bool:
        """Follow files that were removed or restored, or else a later quarantine would never be heard of."""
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

    def decoder(self, kind: type[T]) -> Callable[[bytes], T]:
        """Reads a stored value. SQLite does not notice damage inside one."""
        decode = msgspec.json.Decoder(kind).decode

        def read(value: bytes) -> T:
            try:
                return decode(value)
            except (msgspec.DecodeError, UnicodeError, TypeError) as error:
                raise self.damaged("a value in it is damaged") from error

        return read

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._lock, self._explained():
            return self._connected().execute(sql, parameters).fetchall()

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """All or nothing, one writer at a time. An inner transaction joins the outer one.

        One that is not `durable` does not wait for the disk: it survives a crash, but not a power cut.
        """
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
        """Differs after each change that guards must see. Reading it touches no database."""
        try:
            return os.pread(self._signal.fileno(), 8, 0)
        except ValueError:
            self._require_open()
            raise

    def signal(self) -> None:
        """Call this inside the transaction that makes the change.

        A guard reloads inside a transaction of its own, so it waits for this one, and a writer that dies
        just after its commit cannot leave a change unannounced.
        """
        os.pwrite(self._signal.fileno(), os.urandom(8), 0)
        self._signalled = True

    def close(self) -> None:
        with self._lock:
            self._disconnect()
            self._signal.close()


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


class Table(Generic[T]):
    """Typed values by key, in the order that they were first put.

    Guards enforce a `watched` table. They reload it when it changes, and `all` checks it against a checksum,
    since SQLite would not notice a damaged name, or a row that has gone.
    """

    def __init__(self, database: Database, name: str, kind: type[T], watched: bool) -> None:
        self._database = database
        self._name = name
        self._decode = database.decoder(kind)
        self._watched = watched

    def get(self, key: str) -> T | None:
        value = self._stored(key)
        return None if value is None else self._decode(value)

    def all(self) -> dict[str, T]:
        (_, _, total), *rows = self._database.query(  # one statement, so that both are from one moment
            "SELECT 0, '', (SELECT total FROM checksums WHERE collection = ?1)"
            " UNION ALL SELECT rowid, key, value FROM items WHERE collection = ?1 ORDER BY 1",
            (self._name,),
        )
        values = {key: self._decode(value) for _, key, value in rows}
        if self._watched and (total or 0) != sum(_checksum(key, value) for _, key, value in rows):
            raise self._database.damaged(f"its list of {self._name} is damaged")
        return values

    def put(self, key: str, value: T) -> None:
        self._change(key, self._encode(value))

    def delete(self, key: str) -> None:
        self._change(key, None)

    def update(self, key: str, change: Callable[[T | None], T]) -> T:
        """Read, change and write one value, with no other writer in between."""
        with self._database.transaction():
            value = change(self.get(key))
            self.put(key, value)
        return value

    def _encode(self, value: T) -> bytes:
        return msgspec.json.encode(value)

    def _change(self, key: str, value: bytes | None) -> None:
        with self._database.transaction():
            if self._watched:
                difference = _checksum(key, value) - _checksum(key, self._stored(key))
                self._database.query(
                    "INSERT INTO checksums VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = total + ?2",
                    (self._name, difference),
                )
                self._database.signal()
            if value is None:
                self._database.query("DELETE FROM items WHERE collection = ? AND key = ?", (self._name, key))
            else:
                self._database.query(
                    "INSERT INTO items VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3",
                    (self._name, key, value),
                )

    def _stored(self, key: str) -> Any:
        sql = "SELECT value FROM items WHERE collection = ? AND key = ?"
        return next((value for (value,) in self._database.query(sql, (self._name, key))), None)


def _checksum(key: str, value: bytes | None) -> int:
    return zlib.crc32(value, zlib.crc32(ascii(key).encode())) if isinstance(value, bytes) else 0
