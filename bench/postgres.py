"""Shared state, on a real PostgreSQL over loopback with `fsync` on: a check's cost, and recovery."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

import psycopg

from bench.harness import Row, median, scratch_home, timings
from bench.library import _calls, _tainted
from holdwire import Guard
from holdwire.server.leading import Lease
from tests import cluster
from tests.server.rig import eventually, process

SAMPLE = 300
# Copies of a real session's rows under other names: making 100,000 by calls would take minutes.
MORE_SESSIONS = """
    INSERT INTO holdwire_notes SELECT decode(md5(n::text), 'hex'), seq, stamp, whole, notes
    FROM generate_series({0}, {1}) AS n, sample;
    INSERT INTO holdwire_begun SELECT substring(decode(md5(n::text), 'hex') FROM 9)
    FROM generate_series({0}, {1}) AS n;
    CHECKPOINT
"""


def _costs(server: cluster.Cluster, guard: Guard, other: Guard) -> Iterator[Row]:
    bare = psycopg.connect(server.url())
    bare.execute("CREATE TABLE bare (n bigint PRIMARY KEY)")
    bare.commit()
    numbers, calls = count(), _calls()

    def transaction(_: object) -> None:
        bare.execute("INSERT INTO bare VALUES (%s)", [next(numbers)])
        bare.commit()

    def row(what: str, check: Callable[[tuple[str, object]], object]) -> Row:
        """The two take turns, so that the same noise falls on both."""
        pairs = [(*timings(check, [call]), *timings(transaction, [None])) for call in islice(calls, SAMPLE)]
        ours, theirs = (median(each) for each in zip(*pairs, strict=True))
        figure = f"{ours:.0f} µs, {ours / theirs:.2f} times {theirs:.0f}"
        return Row(f"{what}, median, beside BEGIN, INSERT, COMMIT", figure, "2 times", ours <= 2 * theirs)

    session = _tainted(guard.session("bot", id="long"))
    server.run("CREATE TABLE sample AS TABLE holdwire_notes")
    made = 0
    for start in 100, 10_000:
        for call in islice(calls, start - made):
            session.check(*call)
        made = start + SAMPLE
        yield row(f"`check` from call {start:,} of a session", lambda call: session.check(*call))
    both = session, other.session("bot", id="long")
    yield row("`check` on two replicas in turn", lambda call: both[next(numbers) // 2 % 2].check(*call))
    stored = 0
    for total in 1_000, 100_000:
        for statement in MORE_SESSIONS.format(stored + 1, total).split(";"):
            server.run(statement)
        stored = total
        live = [_tainted(guard.session("bot", id=f"{total}-{n}")) for n in range(SAMPLE)]
        yield row(f"`check` among {total:,} sessions", lambda call, live=live: live.pop().check(*call))
    bare.close()


def _containment(guard: Guard, other: Guard) -> Row:
    def contain(number: int) -> None:
        guard.control.set_standing(f"agent-{number}", "quarantined", "bench")
        assert not other.session(f"agent-{number}", id="one").check("get_time").allowed

    slowest = max(timings(contain, range(50))) / 1000
    what = "from a quarantine's start to a denial on another replica, slowest of 50"
    return Row(what, f"{slowest:.0f} ms", "100 ms", slowest <= 100)


def _resumed(what: str, condition: Callable[[], object]) -> Row:
    began = time.monotonic()
    eventually(condition)
    seconds = time.monotonic() - began
    return Row(what, f"{seconds:.2f} s", "5 s", seconds <= 5)


def _recovery(server: cluster.Cluster, relay: cluster.Relay, guard: Guard, behind: Guard) -> Iterator[Row]:
    near, far = (each.session("bot", id="faults") for each in (guard, behind))
    server.crash()
    assert not near.check("get_time").allowed
    server.start()
    yield _resumed("calls resume after PostgreSQL has restarted", lambda: near.check("get_time").allowed)
    eventually(lambda: far.check("get_time").allowed)
    behind.use(type("Cut", (), {"before": lambda *_: relay.cut()})())
    assert not far.check("get_time").allowed
    behind.before.clear()
    relay.mend()
    yield _resumed("calls resume after a link, cut in a call, is back", lambda: far.check("get_time").allowed)

    def leader() -> str | None:
        lease = guard.control.table("leases", Lease).get("leader")
        return lease and lease.holder

    with process(guard.home / "first") as (child, _):
        first = eventually(leader)
        with process(guard.home / "second"):
            child.kill()
            yield _resumed("another server leads after the leader was killed", lambda: leader() != first)


def measure(corpus: Path | None) -> Iterator[Row]:
    with (
        scratch_home() as home,
        contextlib.closing(cluster.Cluster(fsync=True)) as server,
        contextlib.closing(cluster.Relay(server.port)) as relay,
    ):
        os.environ.update(HOLDWIRE_DATABASE_URL=server.url(port=relay.port), HOLDWIRE_KEY=cluster.KEY)
        with Guard(home=home / "behind") as behind:
            os.environ["HOLDWIRE_DATABASE_URL"] = server.url()
            with Guard(home=home / "a") as guard, Guard(home=home / "b") as other:
                yield from _costs(server, guard, other)
                yield _containment(guard, other)
                yield from _recovery(server, relay, guard, behind)
