"""The ledger's records: the latest, one in full, and the live stream."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.requests import Request
from starlette.responses import StreamingResponse

from holdwire.edge.protocol import RecordEvent
from holdwire.ledger import searching
from holdwire.server.access import READ
from holdwire.server.backlog import Item
from holdwire.server.feed import BATCH
from holdwire.server.routing import EVENTS, get
from holdwire.server.server import Server
from holdwire.state.tokens import Token
from holdwire.wire import sse

KEEP_ALIVE_SECONDS = 15
MAX_COUNT = 10_000

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class _Line(Struct):
    record: Raw


_decode = msgspec.json.Decoder(_Line).decode


@get("/v1/records", roles=READ)
async def records(
    server: Server, agent: str = "", stops: bool = False, limit: Count = 100
) -> list[RecordEvent]:
    """The latest decisions, answers and actions, newest first. `stops` leaves out allowed calls."""
    latest = partial(searching.latest, server.home, agent or None, stops)
    found = await asyncio.to_thread(lambda: list(islice(latest(), limit)))
    return [RecordEvent(f"{e.chain}:{e.seq}", server.feed.origins[e.chain], e.record) for e in found]


@get("/v1/why", roles=READ)
async def why(server: Server, id: str = "", agent: str = "") -> searching.Explained:
    """The decision whose id starts with `id`, or else the last stop, with its answer."""
    return await asyncio.to_thread(searching.explain, server.home, id or None, agent or None)


@get("/v1/events", roles=READ, media_type=EVENTS)
async def events(
    server: Server,
    token: Token,
    request: Request,
    last: Count = 0,
    after: str = "",
) -> StreamingResponse:
    """Every new record, as server-sent events whose data is `{id, origin, record}`.

    It begins after the event that the header `Last-Event-ID` or `after` names, or else with the `last` so
    many records. The event `gap` says that some were missed. A reader that falls far behind is disconnected.
    """
    await server.feed.catch_up()
    backlog, id = server.backlog, request.headers.get("last-event-id") or after
    position = backlog.after(id) if id else backlog.last(last)
    return StreamingResponse(_stream(server, token, position), media_type=EVENTS)


async def _stream(server: Server, token: Token, position: int | None) -> AsyncIterator[bytes]:
    backlog = server.backlog
    if position is None:
        position = backlog.end
        yield sse.encode(b"{}", "gap")
    yield sse.KEEP_ALIVE
    while not server.closing and server.tokens.is_valid(token):
        items = backlog.take(position, BATCH)
        if items is None:
            return
        if items:
            position += len(items)
            yield b"".join(_event(server, item) for item in items)
            await asyncio.sleep(0)
        else:
            await backlog.added.wait(KEEP_ALIVE_SECONDS)
            if position == backlog.end:
                yield sse.KEEP_ALIVE


def _event(server: Server, item: Item) -> bytes:
    chain, seq, line = item
    id = f"{chain}:{seq}"
    data = {"id": id, "origin": server.feed.origins[chain], "record": _decode(line).record}
    return sse.encode(msgspec.json.encode(data), id=id)
