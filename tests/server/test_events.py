import asyncio
import contextlib
import json

from holdwire import Guard
from holdwire.ledger import Entry
from holdwire.server import backlog
from holdwire.server.routes.events import _stream
from holdwire.server.server import Server
from holdwire.wire.sse import KEEP_ALIVE, Parser
from tests.server.rig import eventually, serving


@contextlib.contextmanager
def stream(rig, **headers):
    with rig.viewer.stream("GET", "/v1/events", headers=headers) as response:
        parser = Parser()
        yield (event for chunk in response.iter_bytes() for event in parser.feed(chunk) if event.data)


def call_of(event):
    return json.loads(event.data)["record"].get("id")


def test_the_stream_shows_every_door_and_resumes_even_after_a_restart(home):
    with serving(home) as rig, Guard(door="hook") as hook:
        with stream(rig) as events:
            first = hook.session("coder").check("get_weather").id
            seen = next(events)
        assert call_of(seen) == first
        assert [(row["agent"], row["door"]) for row in rig.read("/v1/sessions")] == [("coder", "hook")]
        missed = [rig.check("get_weather")["id"] for _ in range(3)]
    with serving(home) as rig:
        with stream(rig, **{"last-event-id": seen.id}) as events:
            assert [call_of(next(events)) for _ in missed] == missed
        with stream(rig, **{"last-event-id": "gone:1"}) as events:
            assert next(events).name == "gap"
        assert rig.read("/v1/agents")["bot"]["allow"] == 3


def test_revoking_a_token_ends_its_stream(rig):
    with stream(rig) as events:
        rig.server.tokens.revoke("the-viewer", "test")
        assert list(events) == []


def test_a_stream_ends_when_its_reader_leaves(rig, monkeypatch):
    ended = []

    async def endless(*_):
        try:
            yield KEEP_ALIVE
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    monkeypatch.setattr("holdwire.server.routes.events._stream", endless)
    with stream(rig):
        assert not ended
    eventually(lambda: ended, 5)


def test_a_reader_that_falls_behind_is_dropped(guard, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_RECORDS", 5)
    server = Server(guard)
    token = server.tokens.create("viewer", "slow", "test")[0]

    async def read_after(count):
        position = server.backlog.end
        server.backlog.add([Entry("c", n, None, b'{"record":{}}') for n in range(count)])
        chunks = _stream(server, token, position)
        await anext(chunks)
        return (await anext(chunks, b"")).count(b"data: ")

    assert [asyncio.run(read_after(count)) for count in (5, 6)] == [5, 0]
