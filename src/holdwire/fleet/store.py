"""The open store: queries with bound parameters, each of which leaves a receipt."""

import contextlib
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from holdwire.analysis.secrets import redact
from holdwire.fleet import schema
from holdwire.fleet.engine import ClickHouse, StoreError
from holdwire.state import Control
from holdwire.text import shorten

T = TypeVar("T")

FOLDER, DATA = "fleet", "data"
KEPT_RECEIPTS = 200
LONGEST_PARAMETER = 16_000  # characters, well within the 131,072 bytes that a server takes in one
_PLACEHOLDER = re.compile(r"""'(?:[^'\\]|\\.)*'|\{(\w+):[^{}]+\}""")  # or a string, which has none


class QueryReceipt(Struct, frozen=True):
    sql: str
    ms: float
    rows_read: int


class Column(Struct, frozen=True):
    name: str
    type: str


class QueryResult(Struct, Generic[T], frozen=True):
    columns: list[Column]
    rows: list[T]
    receipt: QueryReceipt
    cut: bool = False  # there were more rows


class _Statistics(Struct):
    rows_read: int = 0


class _Reply(Struct, Generic[T]):
    meta: list[Column]
    data: list[T]
    statistics: _Statistics
    exception: str = ""  # a server that fails once it has begun to answer says so here


_collecting: ContextVar[tuple[list[QueryReceipt], ...]] = ContextVar("holdwire_receipts", default=())


@contextlib.contextmanager
def receipts() -> Iterator[list[QueryReceipt]]:
    """Gathers the receipts of the queries that the block makes."""
    gathered: list[QueryReceipt] = []
    token = _collecting.set((*_collecting.get(), gathered))
    try:
        yield gathered
    finally:
        _collecting.reset(token)


def _bound(sql: str, parameters: Mapping[str, object]) -> tuple[str, dict[str, object] | None]:
    """The text and the parameters that it uses. A large value goes in the text, as the client quotes it."""
    from clickhouse_connect.driver.binding import format_query_value

    used: dict[str, object] = {}

    def place(found: re.Match[str]) -> str:
        if (name := found[1]) in parameters:
            if len(literal := str(format_query_value(parameters[name]))) > LONGEST_PARAMETER:
                return literal
            used[name] = parameters[name]
        return found[0]

    return _PLACEHOLDER.sub(place, sql) if parameters else sql, used or None


class Store:
    """Safe under threads. Get it as a job's first argument: see `access.py`."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.engine = ClickHouse(home / FOLDER / DATA)
        self.layout = self.engine.layout
        self.recent: deque[QueryReceipt] = deque(maxlen=KEPT_RECEIPTS)
        self._idle: dict[tuple[tuple[str, object], ...], list[Any]] = {}
        self._kept: dict[str, list[Any]] = {}  # answers since the last write
        first = self.engine.connect()
        self._idle[()] = [first]
        try:
            with self.engine.explaining():
                # Asked first, because a server's user may own a database without the right to make one.
                if not first.command(f"EXISTS DATABASE `{self.layout.database}`"):
                    first.command(f"CREATE DATABASE IF NOT EXISTS `{self.layout.database}`{self.layout.on}")
            self.migrate()
        except BaseException:
            self.close()
            raise

    @cached_property
    def control(self) -> Control:
        return Control(self.home)

    def migrate(self) -> None:
        for statement in self.layout.create(schema.MIGRATIONS):
            self.execute(statement)
        ((reached,),) = self.query("SELECT max(number) FROM migrations")
        if reached > len(schema.STEPS):
            raise StoreError(f"the store has format {reached}, which is newer", "upgrade Holdwire")
        for number, step in enumerate(schema.STEPS[reached:], reached + 1):
            for statement in step(self.layout):
                self.execute(statement)
            self.execute(f"INSERT INTO migrations VALUES ({number})")

    @contextlib.contextmanager
    def _client(self, settings: Mapping[str, object]) -> Iterator[Any]:
        idle = self._idle.setdefault(tuple(settings.items()), [])
        try:
            client = idle.pop()
        except IndexError:
            client = self.engine.connect(**settings)
        client.database = self.layout.database
        try:
            with self.engine.explaining():
                yield client
        finally:
            idle.append(client)

    def query(self, sql: str, /, **parameters: object) -> list[Any]:
        """The rows of a SELECT, as lists. Values go in as `{name:Type}`, never into the text."""
        return self.answer(list[Any], sql, parameters).rows

    def select(self, row: type[T], sql: str, /, **parameters: object) -> list[T]:
        """`query`, with each row as a tuple type or an array-like Struct."""
        return self.answer(row, sql, parameters).rows

    def kept(self, row: type[T], sql: str) -> list[T]:
        """`select`, asked once between writes. A server is asked each time, as others write to it too."""
        kept = self._kept if self.layout.embedded else {}
        if sql not in kept:
            kept[sql] = self.select(row, sql)
        return kept[sql]

    def answer(
        self,
        row: type[T],
        sql: str,
        parameters: Mapping[str, object],
        settings: Mapping[str, object] | None = None,
    ) -> QueryResult[T]:
        with self._client(settings or {}) as client:
            started = time.perf_counter()
            body = client.raw_query(*_bound(sql, parameters), fmt="JSONCompact")
        reply = msgspec.json.decode(body, type=_Reply[row])  # type: ignore[valid-type]
        if reply.exception:
            raise StoreError(f"ClickHouse answered: {shorten(reply.exception, 600)}")
        ms = round((time.perf_counter() - started) * 1000, 2)
        # A person's or a model's query may quote a secret, and others see the receipts.
        shown = shorten(" ".join((redact(sql) if settings else sql).split()), 4000)
        receipt = QueryReceipt(shown, ms, reply.statistics.rows_read)
        for gathered in (self.recent, *_collecting.get()):
            gathered.append(receipt)
        return QueryResult(reply.meta, reply.data, receipt)

    def text(self, sql: str, /, **parameters: object) -> str:
        """The output of a statement that reads no table."""
        with self._client({}) as client:
            return str(client.raw_query(*_bound(sql, parameters)).decode(errors="replace"))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Any]:
        try:
            with self._client({}) as client:
                yield client
        finally:
            self._kept = {}

    def execute(self, sql: str, /, **parameters: object) -> None:
        with self._writing() as client:
            client.command(*_bound(sql, parameters))

    def insert(self, table: str, columns: str, lines: bytes, token: str) -> None:
        """Add rows, given as lines of JSON arrays. Doing so again with the same `token` adds nothing."""
        with self._writing() as client:
            settings = {"insert_deduplication_token": token}
            client.raw_insert(table, columns.split(", "), lines, settings, "JSONCompactEachRow")

    def close(self) -> None:
        if control := vars(self).pop("control", None):
            control.close()
        for idle in self._idle.values():
            while idle:
                idle.pop().close()
