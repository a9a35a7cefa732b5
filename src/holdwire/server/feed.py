"""The one reader of the ledger, which hands each new record to whoever in the server wants it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from holdwire import ledger
from holdwire.core import rulings
from holdwire.home import database_url
from holdwire.ledger import Entry, sharing
from holdwire.ledger.searching import Origins

log = logging.getLogger("holdwire")

POLL_SECONDS = 0.02
BATCH = 100  # records in one turn of the event loop
RECALLED = 10_000  # records from before the start

Subscriber = Callable[[list[Entry]], None]


def tell(subscribers: list[Subscriber], entries: list[Entry]) -> None:
    for subscriber in subscribers if entries else ():
        try:
            subscriber(entries)
        except Exception as error:
            log.error("a reader of the ledger failed: %s", rulings.trace_of(error))


class Broadcast:
    """Wakes all who wait, each time that it is notified."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()


class Feed:
    def __init__(self, home: Path) -> None:
        self._home = home
        self.start = ledger.end(home)
        self._follower = ledger.Follower(home, self.start)
        self._subscribers: list[Subscriber] = []
        self.origins = Origins(home)

    def subscribe(self, subscriber: Subscriber) -> None:
        """Call it with each batch of new records. It runs on the event loop, so it must be quick."""
        self._subscribers.append(subscriber)

    def recall(self) -> list[Entry]:
        """The last records from before those that the feed has yet to hand on, oldest first."""
        upto = self._follower.cursor
        earlier = (e for e in ledger.recent(self._home) if e.seq <= upto.get(e.chain, 0))
        return list(islice(earlier, RECALLED))[::-1]

    def step(self) -> bool:
        """Hand on one batch. True when more may be waiting."""
        entries = self._follower.poll(BATCH)
        tell(self._subscribers, entries)
        return len(entries) == BATCH

    async def catch_up(self) -> None:
        """For a request, which must see each call that any replica has answered."""
        if database_url(self._home):
            await asyncio.to_thread(sharing.catch_up, self._home)
        await self.follow()

    async def follow(self) -> None:
        """Hand on what is waiting, but return even if records keep coming faster."""
        for _ in range(RECALLED // BATCH):
            if not self.step():
                return
            await asyncio.sleep(0)
