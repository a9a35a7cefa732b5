"""Waiting for a person's answer to a held call, while the rest of the traffic flows."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from holdwire.doors.mcp import messages
from holdwire.doors.mcp.relay import Command, Relay, Request

PROGRESS_SECONDS = 2.0
_LOOK_SECONDS = 0.05  # between looks at whether the client has cancelled


async def wait(relay: Relay, request: Request, tell: Callable[[bytes], Awaitable[None]]) -> list[Command]:
    """What to do once the hold is answered or its time is up. `tell` gets progress notifications."""
    assert request.screened
    asking = asyncio.create_task(relay.screener.ask(request.screened))
    due, count = 0.0, itertools.count(1)
    try:
        while relay.is_held(request) and not asking.done():
            await asyncio.wait([asking], timeout=_LOOK_SECONDS)
            if (notice := request.screened.notice) and request.token is not None and time.monotonic() >= due:
                due = time.monotonic() + PROGRESS_SECONDS
                # Progress must grow, so ours stays below whatever the server will report.
                params = {"progressToken": request.token, "progress": next(count) / 1e6, "message": notice}
                await tell(messages.notification("notifications/progress", **params))
        return relay.settle(request, time.monotonic())
    finally:
        asking.cancel()
