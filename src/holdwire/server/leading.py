"""Which replica does what must be done once: detecting attacks, and telling integrations.

The leader renews a lease in the shared database. Another takes it after seeing no renewal for a while, by
its own clock, so the replicas' clocks need not agree. A server with a database of its own always leads.
"""

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from holdwire.errors import Unavailable
from holdwire.ledger import Entry
from holdwire.server.feed import RECALLED, Feed, Subscriber, tell
from holdwire.state import Control

RENEW_SECONDS = 0.25
LEASE_SECONDS = 2.5
_NAME = "leader"


class Lease(Struct, frozen=True):
    holder: str  # empty once it has stopped
    renewals: int
    cursor: dict[str, int]  # how far it has handed records on


class Leader:
    def __init__(self, control: Control, feed: Feed) -> None:
        self._database = control.database
        self._table = control.table("leases", Lease)
        self._id = os.urandom(8).hex()
        self._seen: tuple[Lease | None, float] = None, 0.0  # another's lease, and since when it has been so
        self._until = 0.0 if self._database.shared else float("inf")
        self._cursor = feed.start.copy()
        self._unhandled: deque[Entry] = deque(maxlen=RECALLED)
        self._subscribers: list[Subscriber] = []
        self.term = 0  # changes each time that it takes over
        feed.subscribe(self.hand_on)

    @property
    def leads(self) -> bool:
        return time.monotonic() < self._until

    def subscribe(self, subscriber: Subscriber) -> None:
        """Like the feed's, but for the records that no other replica has handed on."""
        self._subscribers.append(subscriber)

    def hand_on(self, entries: list[Entry]) -> None:
        self._unhandled += entries
        if self.leads and self._unhandled:
            fresh = [entry for entry in self._unhandled if entry.seq > self._cursor.get(entry.chain, 0)]
            self._unhandled.clear()
            self._cursor = self._cursor | {entry.chain: entry.seq for entry in fresh}
            tell(self._subscribers, fresh)

    def renew(self) -> None:
        """Keep the lease, or take it if it has lapsed."""
        if not self._database.shared:
            return
        began = time.monotonic()
        with self._database.transaction(durable=False):
            lease = self._table.get(_NAME)
            if lease and lease.holder != self._id:
                if lease != self._seen[0]:
                    self._seen = lease, time.monotonic()
                if lease.holder and began < self._seen[1] + LEASE_SECONDS:
                    self._until = 0.0
                    return
                self._cursor = lease.cursor
                self.term += 1
            self._table.put(_NAME, Lease(self._id, lease.renewals + 1 if lease else 0, self._cursor))
        self._until = began + LEASE_SECONDS

    @contextlib.contextmanager
    def acting(self) -> Iterator[bool]:
        """A transaction, and whether this is still the leader in it, however long it has stalled."""
        if not self._database.shared:
            yield True
            return
        with self._database.transaction():
            yield bool((lease := self._table.get(_NAME)) and lease.holder == self._id)

    def resign(self) -> None:
        if self._database.shared:
            with contextlib.suppress(Unavailable), self.acting() as leads:
                if leads:
                    self._table.put(_NAME, Lease("", 0, self._cursor))
