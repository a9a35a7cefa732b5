"""Feeding the ledger into the store, exactly once.

A batch is announced with the range of each chain that it covers, written, then marked done. After a crash the
announced range is read again and written under the same token, which tables that already have it ignore.
A server forgets a token after an hour on a cluster, or once other homes have written enough. So of an older
batch, only the records that it lacks are written.
"""

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from holdwire import home, ledger
from holdwire.errors import HoldwireError
from holdwire.fleet import rows, schema
from holdwire.fleet.soundness import records, require_sound
from holdwire.fleet.store import Store
from holdwire.ledger import Entry, sharing
from holdwire.state import Control

BATCH_RECORDS = 25_000
BATCH_BYTES = 32 << 20
DAYS = "HOLDWIRE_FLEET_DAYS"
TOKEN_SECONDS = 60  # for which a server is trusted to remember one
_POLLED = 500


class _Batch(Struct, frozen=True):
    after: dict[str, int] = {}
    upto: dict[str, int] = {}
    token: str = ""  # empty once it is done
    clearing: bool = False
    records: int | None = 0  # that the store holds once it is done; unknown while old days are dropped
    time: float = 0  # when it was announced


class Ingest:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._shared = None if store.layout.embedded else sharing.history(store.home)
        self._home = self._feeder().hex()[:16]
        self._lock = threading.RLock()
        self._follower: ledger.Follower | None = None
        self._step = self._records = 0
        self._expired = 0.0
        days = os.environ.get(DAYS, "").strip() or "0"
        if not days.isdecimal():
            raise HoldwireError(f"{DAYS} is `{days}`, not a number of days", "0 keeps everything")
        self._days = int(days)

    def _feeder(self) -> bytes:
        """Replicas have one ledger, so they feed a server as one home: the one that moved in, if any did."""
        if not self._shared:
            return hashlib.sha256(home.key(self._store.home, "store")).digest()
        with Control(self._store.home) as control:
            return control.database.get("fleet", "feeder") or bytes.fromhex(self._shared.identity())

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock, self._shared.turn() if self._shared else contextlib.nullcontext():
            if self._shared:
                step = self._step
                self._last_batch()
                if self._step != step:  # another replica has gone on since
                    self._follower = None
            yield

    def catch_up(self) -> int:
        """Store what the ledger holds now, and return how many records that added."""
        with self._turn():
            sharing.catch_up(self._store.home)
            # It is put back only on success: after a failure, what the store itself says is the truth.
            follower, self._follower = self._follower, None
            follower = follower or self._recover()
            added, full, writing = 0, True, None
            with ThreadPoolExecutor(1) as writer:  # one batch is written while the next is read
                while full:
                    after = follower.cursor
                    tables, count, full = self._gather(follower)
                    if not count:
                        break
                    if writing:
                        writing.result()
                    self._records += count
                    batch = _Batch(
                        after, follower.cursor, os.urandom(8).hex(), records=self._records, time=time.time()
                    )
                    self._note(batch)
                    writing = writer.submit(self._write, batch, tables)
                    added += count
                if writing:
                    writing.result()
            if self._days and (added or time.time() > self._expired + 3600):
                self._expire(follower.cursor)
            self._follower = follower
            return added

    def _gather(self, follower: ledger.Follower) -> tuple[dict[str, bytearray], int, bool]:
        tables = rows.by_table(())
        count = 0
        while count < BATCH_RECORDS and sum(map(len, tables.values())) < BATCH_BYTES:
            entries = follower.poll(_POLLED)
            count += len(entries)
            for name, lines in rows.by_table(entries).items():
                tables[name] += lines
            if len(entries) < _POLLED:
                return tables, count, False
        return tables, count, True

    def _note(self, batch: _Batch) -> None:
        self._step += 1
        line = msgspec.json.encode([self._home, self._step, msgspec.json.encode(batch).decode()])
        self._store.insert("batches", "home, step, batch", line, os.urandom(8).hex())

    def _write(self, batch: _Batch, tables: dict[str, bytearray]) -> None:
        for name, lines in tables.items():
            if lines:
                self._store.insert(name, rows.COLUMNS[name], bytes(lines), batch.token)
        self._note(_Batch(upto=batch.upto, records=batch.records))

    def _last_batch(self) -> _Batch:
        last = "SELECT step, batch FROM batches WHERE home = {home:String} ORDER BY step DESC LIMIT 1"
        self._step, text = next(iter(self._store.query(last, home=self._home)), (0, "{}"))
        return msgspec.json.decode(text, type=_Batch)

    def _recover(self) -> ledger.Follower:
        batch = self._last_batch()
        if batch.clearing:
            self._clear()
        elif batch.token:
            entries = self._covered(batch)
            if not self._store.layout.embedded and time.time() - batch.time > TOKEN_SECONDS:
                entries, batch = self._lacking(entries), replace(batch, token=os.urandom(8).hex())
            self._write(batch, rows.by_table(entries))
        self._records = records(self._store) if batch.records is None else batch.records
        if self._days and batch.records is None:
            self._expire(batch.upto)  # a crash may have left a day in only some of the tables
        if self._store.layout.embedded:
            require_sound(self._store, self._records)
        return ledger.Follower(self._store.home, batch.upto)

    def _covered(self, batch: _Batch) -> list[Entry]:
        end = ledger.end(self._store.home)
        entries: list[Entry] = []
        for chain, last in batch.upto.items():
            if (first := batch.after.get(chain, 0)) < last:
                follower = ledger.Follower(self._store.home, end | {chain: first})
                while follower.cursor[chain] < last and (found := follower.poll(_POLLED)):
                    entries += [entry for entry in found if entry.chain == chain and entry.seq <= last]
        return entries

    def _lacking(self, entries: list[Entry]) -> list[Entry]:
        among = "WHERE (chain, seq) IN {places:Array(Tuple(String, UInt64))}"
        sql = " UNION ALL ".join(f"SELECT chain, seq FROM {name} {among}" for name in rows.COLUMNS)
        held = set(self._store.select(tuple[str, int], sql, places=[(e.chain, e.seq) for e in entries]))
        return [entry for entry in entries if (entry.chain, entry.seq) not in held]

    def _expire(self, upto: dict[str, int]) -> None:
        self._expired = time.time()
        oldest = time.time_ns() // 1000 // schema.DAY - self._days
        # Not from `system.parts`, which a user with rights on this database alone cannot read.
        days = "SELECT DISTINCT '{0.name}', toInt64({0.day}) FROM {0.name} WHERE {0.day} < {1}".format
        old = self._store.query(" UNION ALL ".join(days(table, oldest) for table in schema.HISTORY))
        if old:
            self._note(_Batch(upto=upto, records=None))
            for table, day in old:
                self._store.execute(
                    f"ALTER TABLE {table} DROP PARTITION {day} SETTINGS max_partition_size_to_drop = 0"
                )
            self._records = records(self._store)
            self._note(_Batch(upto=upto, records=self._records))

    def _clear(self) -> None:
        for statement in self._store.layout.drop():
            self._store.execute(statement)
        self._store.migrate()

    def rebuild(self) -> int:
        """Empty the store, and fill it again from the ledger."""
        with self._turn():
            others = "SELECT uniqExact(home) FROM batches WHERE home != {home:String}"
            if not self._store.layout.embedded and self._store.query(others, home=self._home)[0][0]:
                raise HoldwireError(
                    "other homes feed this database too, and this ledger lacks their history",
                    "drop the database in ClickHouse, and restart each server",
                )
            self._last_batch()
            self._follower = None
            self._note(_Batch(clearing=True))
            return self.catch_up()
