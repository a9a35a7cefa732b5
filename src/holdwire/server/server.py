"""What all routes and services share."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar, cast

from holdwire.core import rulings
from holdwire.core.guard import Guard
from holdwire.ledger import Entry
from holdwire.model import Acted
from holdwire.server.backlog import Backlog
from holdwire.server.feed import POLL_SECONDS, Broadcast, Feed
from holdwire.server.leading import RENEW_SECONDS, Leader
from holdwire.server.limits import Limits
from holdwire.server.settings import DEFAULTS, ServerSettings
from holdwire.state.roster import Roster
from holdwire.state.tokens import Tokens

log = logging.getLogger("holdwire")

WATCH_SECONDS = 0.01  # how soon another process's change to control is pushed

T = TypeVar("T")
Work = Callable[[], Awaitable[object]]


class Services:
    """What the parts of a server offer to one another, by its class."""

    def __init__(self) -> None:
        self._offered: dict[type, object] = {}

    def offer(self, service: T) -> T:
        self._offered[type(service)] = service
        return service

    def __getitem__(self, kind: type[T]) -> T:
        return cast(T, self._offered[kind])

    def get(self, kind: type[T]) -> T | None:
        return cast(T | None, self._offered.get(kind))


class Server:
    def __init__(self, guard: Guard, settings: ServerSettings = DEFAULTS) -> None:
        self.guard = guard
        guard.sole_writer = True
        self.settings = settings
        self.home = guard.home
        self.control = guard.control
        self.tokens = Tokens(self.control)
        self.limits = Limits(settings)
        self.feed = Feed(self.home)
        self.leader = Leader(self.control, self.feed)
        self.roster = Roster(self.control)
        self.backlog = Backlog()
        self.changed = Broadcast()  # containment, decoys, the policy, a token, or the answer to a hold
        self.changes = 0
        self.closed = asyncio.Event()
        self.services = Services()
        self._seen: object = None
        earlier = self.feed.recall()
        for subscriber in self.roster.add, self.backlog.add:
            subscriber(earlier)
            self.feed.subscribe(subscriber)
        self.feed.subscribe(self._notice_answers)

    @property
    def closing(self) -> bool:
        return self.closed.is_set()

    def _notice_answers(self, entries: list[Entry]) -> None:
        if any(isinstance(e.record, Acted) and e.record.action.startswith("hold.") for e in entries):
            self._notify()

    def _notify(self) -> None:
        self.changes += 1
        self.changed.notify()

    async def watch(self) -> None:
        """Notify `changed` if control or the policy file has."""
        generation = self.control.database.generation()
        self.guard.containment()
        if (seen := (generation, self.guard.policies.base)) != self._seen:
            self._seen = seen
            self._notify()

    def close_streams(self) -> None:
        """End the requests that wait, which would hold up a shutdown."""
        self.closed.set()
        self.changed.notify()
        self.backlog.added.notify()


@contextlib.asynccontextmanager
async def repeating(seconds: float, work: Work) -> AsyncIterator[None]:
    """Do `work` again and again while the block runs. A failure is logged once, and does not end it."""

    async def repeat() -> None:
        failing = False
        while True:
            await asyncio.sleep(seconds)
            try:
                await work()
                failing = False
            except Exception as error:
                if not failing:
                    log.error("background work failed: %s", rulings.explain(error)[0])
                failing = True

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()


def leading(server: Server, seconds: float, work: Work) -> contextlib.AbstractAsyncContextManager[None]:
    """`repeating`, on one replica at a time."""

    async def if_leader() -> None:
        if server.leader.leads:
            await work()

    return repeating(seconds, if_leader)


@contextlib.asynccontextmanager
async def upkeep(server: Server) -> AsyncIterator[None]:
    """Follow the ledger and control, expire holds, and lead the replicas if no other does."""

    async def expire() -> None:
        server.control.holds.expire()

    async def lead() -> None:
        await asyncio.to_thread(server.leader.renew)
        server.leader.hand_on([])

    async with (
        contextlib.AsyncExitStack() as stack,
        repeating(RENEW_SECONDS, lead),
        repeating(POLL_SECONDS, server.feed.follow),
        repeating(WATCH_SECONDS, server.watch),
        repeating(1, expire),
    ):
        stack.callback(server.leader.resign)
        yield
