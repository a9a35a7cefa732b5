"""A bounded queue in front of one destination, sent in batches and tried again when that may help."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Container

from msgspec import Struct

from holdwire.integrations.destinations import Destination
from holdwire.integrations.sending import PASSING, DeliveryCounts, Sender, Undelivered
from holdwire.wire.asgi import Headers

TRIES = 12  # which span about twenty minutes
CLOSING_SECONDS = 2


class MessageFormat(Struct, frozen=True):
    """How one kind of destination takes its messages."""

    name: str
    pack: Callable[[list[bytes], Destination], tuple[Headers, bytes]]  # called anew for each try
    batch: int = 1
    room: int = 8 << 20  # bytes, in each of an outbox's two queues
    gap: float = 0  # seconds of rest after a batch
    hurries: bool = True  # a full batch does not wait for the gap
    passing: Container[int] = PASSING
    rejected: Callable[[bytes], int] = lambda _: 0  # how many a successful reply says that it did not take


class _Queue:
    def __init__(self) -> None:
        self.messages: deque[bytes] = deque()
        self.size = 0

    def pop(self) -> bytes:
        self.size -= len(self.messages[0])
        return self.messages.popleft()


class Outbox:
    def __init__(self, format: MessageFormat, destination: Destination) -> None:
        self.tally = DeliveryCounts()
        self.sender = Sender(destination, format.passing)
        self._format = format
        self._destination = destination
        # Urgent messages queue apart, so that a flood of holds neither delays an incident nor pushes it out.
        self._urgent, self._plain = _Queue(), _Queue()
        self._batch: list[bytes] = []
        self._filled = asyncio.Event()

    @property
    def waiting(self) -> int:
        return len(self._urgent.messages) + len(self._plain.messages) + len(self._batch)

    def put(self, message: bytes, *, urgent: bool = False) -> None:
        """Never waits. When the queue is full, its oldest messages go."""
        queue = self._urgent if urgent else self._plain
        queue.messages.append(message)
        queue.size += len(message)
        while queue.size > self._format.room:
            queue.pop()
            self.tally.dropped += 1
        self._filled.set()

    async def send(self, batch: list[bytes]) -> int:
        """One try. Gives the number of messages that the destination did not take."""
        reply = await self.sender.request("POST", *self._format.pack(batch, self._destination))
        return max(0, min(self._format.rejected(reply), len(batch)))

    async def _deliver(self, batch: list[bytes]) -> None:
        tally, name = self.tally, self._format.name
        for number in range(1, TRIES + 1):
            try:
                rejected = await self.send(batch)
            except Undelivered as error:
                tally.complain(name, error.message)
                if not error.passing or number == TRIES:
                    tally.failed += len(batch)
                    return
                await asyncio.sleep(error.pause(number))
            else:
                tally.succeed(len(batch) - rejected)
                if rejected:
                    tally.failed += rejected
                    tally.complain(name, f"`{self.sender.host}` rejected part of a batch")
                return

    async def _run(self) -> None:
        format = self._format
        while await self._filled.wait():
            for queue in self._urgent, self._plain:
                while queue.messages and len(self._batch) < format.batch:
                    self._batch.append(queue.pop())
            if not self._batch:
                self._filled.clear()
                continue
            await self._deliver(self._batch)
            self._batch = []
            if not (format.hurries and self.waiting >= format.batch):
                await asyncio.sleep(format.gap)

    async def drain(self) -> None:
        """Wait briefly for what is queued to go, unless the destination is failing."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                while self.waiting and not self.tally.problem:
                    await asyncio.sleep(0.01)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await self.sender.close()
