"""What an open page hears: the rows of new calls, which topics have changed, and alerts.

A burst is thinned here, to what a person could read, so that neither the server nor the tab works harder as
the fleet gets busier.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable

import msgspec
from msgspec import Struct

from holdwire.console import recent, rendering
from holdwire.console.view import View
from holdwire.model import Acted, Answered, Decided, Record
from holdwire.server.backlog import Item
from holdwire.server.feed import BATCH
from holdwire.state.outcomes import SIGNS
from holdwire.wire import sse

MAX_ROWS = 20  # in one event
MAX_READ = 2000  # records for one event
KEEP_ALIVE_SECONDS = 10
_RESTS = (0.02, 0.2)  # seconds after a small batch, and after a thinned one
_RUN = os.urandom(4).hex()  # positions mean nothing to another run of the server
_SPOKEN = {
    "quarantine": "An agent was quarantined",
    "incident.open": "An incident was opened",
    "alert.loop": "An agent is stuck in a loop",
    "alert.ledger": "A shipped ledger has a problem",
    "alert.mcp-withheld": "An MCP tool was withheld",
    "alert.hold-ignored": "A client ran a held call",
}


class PageUpdate(Struct, omit_defaults=True):
    topics: set[str]  # `all` when records were missed
    rows: str = ""
    skipped: int = 0  # calls that fit the filter but got no row
    alerts: set[str] = set()  # in fixed words, as they may be spoken


def position(view: View) -> str:
    """Where a page that is drawn now must take up the stream."""
    return f"{_RUN}-{view.server.backlog.end}"


async def events(view: View, after: str, admitted: Callable[[], bool]) -> AsyncIterator[bytes]:
    server, backlog = view.server, view.server.backlog
    run, _, count = after.partition("-")
    known = run == _RUN and count.isascii() and count.isdecimal() and len(count) < 18
    at = int(count) if known and int(count) <= backlog.end else None
    yield b"retry: 1000\n\n"
    while not server.closing and admitted():
        if at == backlog.end:
            await backlog.added.wait(KEEP_ALIVE_SECONDS)
            if at == backlog.end:
                yield sse.KEEP_ALIVE
            continue
        lines = None if at is None or backlog.end - at > MAX_READ else backlog.take(at, MAX_READ)
        at, id = backlog.end, position(view)
        news = PageUpdate({"all"}) if lines is None else _news(view, await _records(lines))
        yield sse.encode(msgspec.json.encode(news), id=id)
        await asyncio.sleep(_RESTS[lines is None or len(lines) > MAX_ROWS // 2])


async def _records(lines: list[Item]) -> list[Record]:
    """Decoded a few at a time, so that decisions do not wait behind a burst."""
    records: list[Record] = []
    for first in range(0, len(lines), BATCH):
        records += recent.records(lines[first : first + BATCH])
        await asyncio.sleep(0)
    return records


def _news(view: View, records: list[Record]) -> PageUpdate:
    news = PageUpdate(set())
    for record in records:
        if isinstance(record, Decided):
            news.topics.add("calls")
            if record.verdict == "hold":
                news.topics.add("hold")
                news.alerts.add("A call is waiting for approval")
        elif isinstance(record, Answered):
            news.topics |= {"hold", "calls", "reply"}
        elif isinstance(record, Acted):
            news.topics |= {"control", record.action.partition(".")[0]}
            if record.action in SIGNS:
                news.topics.add("reply")
            if record.action in _SPOKEN:
                news.alerts.add(_SPOKEN[record.action])
    if view.get("rows"):
        calls = list(recent.wanted(view, records))[::-1]
        stops_first = sorted(calls, key=lambda told: told.fate == "allowed")
        shown = sorted(stops_first[:MAX_ROWS], key=lambda told: -told.call.time)
        news.rows = str(rendering.render("live/rows", view=view, calls=shown)) if shown else ""
        news.skipped = len(calls) - len(shown)
    return news
