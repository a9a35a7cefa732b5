"""One request to a destination, what its failure means, and the count of how they went."""

import asyncio
import logging
import random
import time
from collections.abc import Container

from msgspec import Struct

from holdwire import __version__
from holdwire.errors import HoldwireError
from holdwire.integrations.destinations import Destination
from holdwire.wire.asgi import Headers
from holdwire.wire.upstream import Upstream, retry_after

log = logging.getLogger("holdwire")

TIMEOUT_SECONDS = 15
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 300.0
MAX_REPLY = 16 << 20
PASSING = frozenset({408, 429, *range(500, 600)})  # statuses after which another try may succeed

_AGENT = (b"user-agent", f"holdwire/{__version__}".encode())


class DeliveryCounts(Struct):
    sent: int = 0
    failed: int = 0  # given up on
    dropped: int = 0  # pushed out of a full queue
    last: float = 0  # when something was last sent
    problem: str = ""  # why the latest try failed

    def succeed(self, count: int = 1) -> None:
        self.sent, self.last, self.problem = self.sent + count, time.time(), ""

    def complain(self, name: str, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s: %s", name, problem)
        self.problem = problem


class Undelivered(HoldwireError):
    def __init__(self, message: str, *, passing: bool = True, after: float = 0) -> None:
        super().__init__(message)
        self.passing = passing
        self.after = after  # seconds that the destination asked for

    def pause(self, failures: int) -> float:
        """Seconds until the next try: doubling, with jitter, and no sooner than was asked."""
        doubled = min(FIRST_PAUSE * 2.0 ** min(failures - 1, 30), LONGEST_PAUSE)
        return max(doubled * random.uniform(0.8, 1), min(self.after, LONGEST_PAUSE))


class Sender:
    """Use and close it within one event loop."""

    def __init__(self, destination: Destination, passing: Container[int] = PASSING) -> None:
        self._upstream = Upstream(destination.url)
        self._headers = (_AGENT, *destination.headers)
        self._passing = passing
        self.host = self._upstream.host
        self.close = self._upstream.close

    async def request(self, method: str, headers: Headers = (), body: bytes = b"", path: str = "") -> bytes:
        """The body of a successful reply. Anything else, a redirect too, raises `Undelivered`."""
        every = dict([*headers, *self._headers]).items()
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                self._upstream.request(method, every, body, path) as reply,
            ):
                if 200 <= reply.status < 300:
                    return await reply.read(MAX_REPLY)
        except TimeoutError:
            raise Undelivered(f"`{self.host}` did not answer in {TIMEOUT_SECONDS} seconds") from None
        except HoldwireError as error:
            raise Undelivered(error.message) from None
        problem = f"`{self.host}` answered with status {reply.status}"
        raise Undelivered(problem, passing=reply.status in self._passing, after=retry_after(reply.headers))
