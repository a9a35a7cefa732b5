"""One connection to PostgreSQL, in libpq's pipeline mode.

A statement whose answer is not needed waits, and travels with the next one whose answer is. psycopg's
cursors cannot give up on a server that has fallen silent, so this drives its `pq` layer.
"""

import os
import re
import select
import weakref
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Dumper, PyFormat, Transformer
from psycopg.conninfo import conninfo_to_dict

from holdwire.errors import HoldwireError, Unavailable

SILENT_SECONDS = 4.0  # longer than a statement may take
_DEFAULTS: dict[str, Any] = {"connect_timeout": 2, "application_name": "holdwire"}
_SETTINGS = (
    "statement_timeout = '3500ms'",
    "idle_in_transaction_session_timeout = '10min'",
    "tcp_keepalives_idle = 5",  # so that the server frees the locks of a machine that has vanished
    "tcp_keepalives_interval = 1",
    "default_transaction_isolation = 'read committed'",  # what is read after a lock must be current
    "enable_seqscan = off",  # a plan made while a table was small must not outlast its growth
    "jit = off",
)
_MOST_QUEUED = 200
_URL = re.compile(r"postgres(ql)?://([^/@]*@)?[^@]*")


class Unreachable(Unavailable):
    """No connection can be made."""


class _TextAsBytes(Dumper):
    format = pq.Format.BINARY
    oid = psycopg.postgres.types["bytea"].oid

    def dump(self, obj: str) -> bytes:
        return obj.encode(errors="surrogatepass")


def parameters(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot parse, which may be the password, so its error is not passed on."""
    try:
        if _URL.fullmatch(url):
            return _DEFAULTS | conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        pass
    raise HoldwireError(
        "HOLDWIRE_DATABASE_URL is not a PostgreSQL URL",
        "write it like postgresql://USER:PASSWORD@HOST/NAME, and percent-encode any @, / or % in a part",
    )


def _failure(kind: type[Unavailable], cause: object) -> Unavailable:
    first_line = str(cause).strip().partition("\n")[0]
    help = "check that PostgreSQL runs, and HOLDWIRE_DATABASE_URL"
    return kind(f"cannot use the shared database: {first_line}", help)


class Connection:
    """For one thread at a time. Any failure closes it, and so rolls its transaction back."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        try:
            self._driver = psycopg.connect(autocommit=True, **parameters)
        except (psycopg.Error, OSError, UnicodeError) as error:
            raise _failure(Unreachable, error) from None
        weakref.finalize(self, self._driver.close).atexit = False
        self._driver.adapters.register_dumper(str, _TextAsBytes)
        self._adapter = Transformer(self._driver)
        self._pq = self._driver.pgconn
        self._pq.enter_pipeline_mode()
        self._socket = self._pq.socket
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._prepared: dict[tuple[str, object], bytes] = {}
        self._queued: list[tuple[str, tuple[object, ...]]] = [(f"SET {each}", ()) for each in _SETTINGS]
        self.closed = False
        self.silence: Unavailable | None = None  # the failure, if it was that no answer came
        self.depth = 0  # of transactions
        self.locks: set[int] = set()  # those of `Pool.transaction`, which an inner one of the same lock joins
        self.generation: bytes | None = None  # as it was read when this transaction locked a session

    def send(self, sql: str, *values: object) -> None:
        if len(self._queued) < _MOST_QUEUED:
            self._queued.append((sql, values))
        else:
            self.ask(sql, *values)

    def ask(self, sql: str, *values: object) -> list[Any]:
        """Run what was sent, and then this. It takes one round trip."""
        queued, self._queued = [*self._queued, (sql, values)], []
        try:
            if self.closed:
                raise _failure(Unavailable, "its transaction has failed")
            for statement in queued:
                self._write(*statement)
            self._pq.pipeline_sync()
            result = self._last_result()
            self._adapter.set_pgresult(result)
            return self._adapter.load_rows(0, result.ntuples, tuple) if result.nfields else []
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error):
                raise _failure(Unavailable, error) from None
            raise

    def _write(self, sql: str, values: tuple[object, ...]) -> None:
        adapter = self._adapter
        dumped = adapter.dump_sequence(values, [PyFormat.BINARY] * len(values))
        if (name := self._prepared.get((sql, adapter.types))) is None:
            name = self._prepared[sql, adapter.types] = b"s%d" % len(self._prepared)
            self._pq.send_prepare(name, sql.encode(), adapter.types)
        self._pq.send_query_prepared(name, dumped, adapter.formats, pq.Format.BINARY)

    def _last_result(self) -> pq.abc.PGresult:
        while self._pq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        results: list[pq.abc.PGresult] = []
        while True:
            while self._pq.is_busy():
                self._wait(select.POLLIN)
            if (result := self._pq.get_result()) is None:
                if self._pq.status == pq.ConnStatus.BAD:
                    raise _failure(Unavailable, "the connection was lost")
            elif (status := result.status) == pq.ExecStatus.PIPELINE_SYNC:
                return results[-1]
            elif status == pq.ExecStatus.FATAL_ERROR:
                raise _failure(Unavailable, result.get_error_message())
            else:
                results.append(result)

    def _wait(self, events: int) -> None:
        self._poll.modify(self._socket, events)
        if not self._poll.poll(SILENT_SECONDS * 1000):
            self.silence = _failure(Unavailable, f"it gave no answer for {SILENT_SECONDS:g} seconds")
            raise self.silence
        self._pq.consume_input()

    def was_ended(self) -> bool:
        """Whether the server has closed this idle connection, as at a restart."""
        self._poll.modify(self._socket, select.POLLIN)
        return bool(self._poll.poll(0))

    def after_fork(self) -> None:
        """Let go of the parent's socket without saying goodbye on it."""
        if not self.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._socket, inheritable=False)
            self.close()

    def close(self) -> None:
        self.closed = True
        self._driver.close()
