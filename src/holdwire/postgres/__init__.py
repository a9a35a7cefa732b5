"""The PostgreSQL database that replicas share: its connections, its tables and its key.

`state/postgres.py` keeps control tables and sessions in it, and `ledger/shared.py` the records. A thread
keeps one connection for as long as its transaction lasts, so a call's notes, counts and record commit
together. This package is imported only where HOLDWIRE_DATABASE_URL is set.
"""

import contextlib
import hmac
import os
import queue
import threading
import time
import weakref
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from holdwire.errors import HoldwireError, Unavailable
from holdwire.home import KEY_BYTES, database_url
from holdwire.runtime import forks

try:
    from holdwire.postgres.connection import SILENT_SECONDS, Connection, Unreachable, parameters
except ImportError as error:
    raise HoldwireError(
        "HOLDWIRE_DATABASE_URL is set, and psycopg is not installed", "run `pip install 'holdwire[postgres]'`"
    ) from error

VERSION = 1
CONNECTIONS = 8  # at most, for each process
RETRY_SECONDS = 0.1
LEAST_KEY = 32  # characters
# Advisory locks, in a range that other programs are unlikely to use. A session's is taken from its name.
SETUP, CONTROL, HISTORY, INGEST = (0x686F6C6477697200 + number for number in range(4))
LOCK = "SELECT CASE WHEN NOT pg_try_advisory_xact_lock($1) THEN holdwire_lock($1) END"
_HAS_TABLES = (
    "SELECT 1 FROM pg_tables WHERE tablename = 'holdwire_meta' AND schemaname = ANY(current_schemas(false))"
)


class _Thread(threading.local):
    connection: Connection | None = None


class Pool:
    def __init__(self, url: str, secret: str) -> None:
        if len(secret) < LEAST_KEY:
            raise HoldwireError(
                f"a shared database needs HOLDWIRE_KEY, of {LEAST_KEY} characters or more",
                "make one with `openssl rand -hex 32`, and give the same to every replica",
            )
        self._parameters = parameters(url)
        self._secret = os.fsencode(secret)
        self._box = SecretBox(self.derived("wrapping"))
        self._wrapped = self.key = b""  # the key is empty until the database has been reached
        self._has_tables = False
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._thread = _Thread()
        self._idle: list[Connection] = []
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(CONNECTIONS):
            self._turns.put(None)
        self._away: Unavailable | None = None

    def derived(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, f"holdwire {purpose} 1".encode(), "sha256")

    def wrap(self, key: bytes) -> bytes:
        return bytes(self._box.encrypt(key))

    def unwrap(self, wrapped: bytes) -> None:
        """Take up the database's key, which is another once a home has moved in."""
        if wrapped != self._wrapped:
            try:
                self.key, self._wrapped = self._box.decrypt(wrapped), wrapped
            except CryptoError:
                raise HoldwireError(
                    "HOLDWIRE_KEY is not the key of this shared database", "give every replica the same key"
                ) from None

    def generation(self) -> bytes:
        if (connection := self._thread.connection) and connection.generation:
            return connection.generation
        ((generation, key),) = self.ask("SELECT generation, key FROM holdwire_meta")
        self.unwrap(key)
        return bytes(generation)

    def _connect(self) -> Connection:
        connection = Connection(self._parameters)
        forks.watch(connection)
        try:
            if not connection.ask(_HAS_TABLES):
                self._make_tables(connection)
            ((version, wrapped),) = connection.ask("SELECT version, key FROM holdwire_meta")
            if version > VERSION:
                problem = f"the shared database has format {version}, which is newer than this Holdwire"
                raise HoldwireError(problem, "upgrade Holdwire")
            self.unwrap(wrapped)
        except BaseException:
            connection.close()
            if connection.silence:
                self._lose(connection.silence)
            raise
        self._has_tables = True
        return connection

    def _make_tables(self, connection: Connection) -> None:
        if self._has_tables:  # empty ones would lift every stop
            raise Unavailable("the shared database has lost its tables", "restore it from a backup")
        connection.send("BEGIN")
        connection.send("SELECT pg_advisory_xact_lock($1)", SETUP)
        if not connection.ask(_HAS_TABLES):
            for statement in files(__package__).joinpath("schema.sql").read_text("utf-8").split(";\n\n"):
                connection.send(statement)
            key = self.wrap(os.urandom(KEY_BYTES))
            connection.send("INSERT INTO holdwire_meta VALUES ($1, $2, $3)", VERSION, key, os.urandom(8))
        connection.ask("COMMIT")

    def _take(self) -> Connection:
        try:
            self._turns.get(timeout=2 * SILENT_SECONDS)
        except queue.Empty:
            raise Unavailable("every connection to the shared database is busy", "try again") from None
        try:
            if away := self._away:
                raise Unavailable(away.message, away.help)
            with contextlib.suppress(IndexError):
                while (connection := self._idle.pop()).was_ended():
                    connection.close()
                return connection
            return self._connect()
        except BaseException as error:
            self._turns.put(None)
            if isinstance(error, Unreachable):
                self._lose(error)
            raise

    def _give_back(self, connection: Connection) -> None:
        if connection.silence:
            self._lose(connection.silence)
        elif not connection.closed:
            self._idle.append(connection)
        self._turns.put(None)

    def _lose(self, error: Unavailable) -> None:
        """Until a thread has reached the database again, fail at once: a wait would stall a whole server."""
        if not self._away:
            self.close()
            self._away = error
            threading.Thread(
                target=self._regain, args=(error,), name="holdwire-database", daemon=True
            ).start()

    def _regain(self, error: Unavailable) -> None:
        while self._away is error:
            time.sleep(RETRY_SECONDS)
            try:
                Connection(self._parameters).close()
            except Unreachable:
                continue
            self._away = None

    @property
    def current(self) -> Connection | None:
        """That of this thread's transaction."""
        return self._thread.connection

    def begin(self) -> Connection:
        """Start a transaction, or a part of this thread's that can be undone alone."""
        connection = self._thread.connection = self._thread.connection or self._take()
        connection.send("SAVEPOINT part" if connection.depth else "BEGIN")
        connection.depth += 1
        return connection

    def end(self, connection: Connection, *, keep: bool) -> None:
        connection.depth -= 1
        if connection.depth:
            if not keep:
                connection.send("ROLLBACK TO part")
            connection.send("RELEASE part")
            return
        if connection is not self._thread.connection:
            raise Unavailable("the process forked inside a transaction", "try again")
        self._thread.connection = connection.generation = None
        try:
            if keep:
                connection.ask("COMMIT")
            else:
                with contextlib.suppress(Unavailable):
                    connection.ask("ROLLBACK")
        finally:
            self._give_back(connection)

    @contextlib.contextmanager
    def transaction(self, lock: int) -> Iterator[Connection]:
        """Others that name the same lock wait until the outermost transaction has ended."""
        if (connection := self.current) and lock in connection.locks:
            connection.generation = None
            yield connection
            return
        connection, keep = self.begin(), False
        connection.generation = None
        connection.locks.add(lock)
        try:
            connection.send(LOCK, lock)
            yield connection
            keep = True
        finally:
            connection.locks.remove(lock)
            self.end(connection, keep=keep)

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """What is done inside is no part of this thread's transaction."""
        outer, self._thread.connection = self._thread.connection, None
        try:
            yield
        finally:
            self._thread.connection = outer

    def ask(self, sql: str, *values: object) -> list[Any]:
        if connection := self._thread.connection:
            return connection.ask(sql, *values)
        connection = self._take()
        try:
            return connection.ask(sql, *values)
        finally:
            self._give_back(connection)

    def send(self, sql: str, *values: object) -> None:
        """Run a statement with this thread's transaction, or now if it has none."""
        if connection := self._thread.connection:
            connection.send(sql, *values)
        else:
            self.ask(sql, *values)

    def close(self) -> None:
        """A later use connects again."""
        self._away = None
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()


_pools: "weakref.WeakValueDictionary[tuple[Path, str, str], Pool]" = weakref.WeakValueDictionary()


def pool_of(home: Path) -> Pool:
    """One for each home in a process. It connects at its first use."""
    name = home.absolute(), database_url(home), os.environ.get("HOLDWIRE_KEY", "").strip()
    return _pools.get(name) or _pools.setdefault(name, Pool(*name[1:]))
