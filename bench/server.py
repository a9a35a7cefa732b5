"""The server's speed: decisions under load, and the reach of a quarantine. It needs a quiet machine."""

import base64
import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

from bench.harness import Row, median, p99
from bench.serving import Running, load, running
from holdwire import Guard
from holdwire.edge.client import Client, Unreachable
from holdwire.wire import asgi, loopback

WEBHOOK_SECRET = base64.b64encode(bytes(32)).decode()


def _warm(server: Running) -> None:
    server.client.get("/v1/fleet", object)  # starts the store's worker
    load(server, server.openings(1000), 16)
    load(server, server.checks(1000, 4000), 16)


def _loaded(server: Running, what: str, count: int) -> Iterator[Row]:
    requests, process = server.checks(1000, count), psutil.Process(server.process.pid)
    started, busy = time.perf_counter(), sum(process.cpu_times()[:2])
    taken = load(server, requests, 16)
    rate, busy = count / (time.perf_counter() - started), sum(process.cpu_times()[:2]) - busy
    figure = f"{rate:,.0f} ({busy / count * 1e6:.0f} µs of CPU each)"
    yield Row(f"decisions a second over HTTP, {what}", figure, "5,000", rate >= 5000)
    yield Row(f"p99 at 16 connections, {what}", f"{p99(taken):.1f} ms", "under 10 ms", p99(taken) < 10)


def speed(count: int = 30_000) -> Iterator[Row]:
    with running() as server:
        _warm(server)
        what = "with the ledger, detector and store on (1,000 tainted sessions, a quarter shell)"
        yield from _loaded(server, what, count)
        one = median(load(server, server.checks(1000, 4000), 1))
        yield Row("median for one client", f"{one:.2f} ms", "under 0.3 ms", one < 0.3)


async def _sink(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
    if scope["type"] == "http":
        await asgi.read_body(receive, 1 << 30)
        await asgi.respond(send, 200, b"{}")


def _watch(server: Running) -> None:
    """Read the console's live stream, as a tab does, until the server ends."""
    with contextlib.suppress(Unreachable):
        for _ in Client(server.url, server.token).stream("/console/stream", rows=1):
            pass


def watched(count: int = 30_000) -> Iterator[Row]:
    with loopback.running(_sink) as sink:
        variables = {f"HOLDWIRE_{name}_URL": sink for name in ("OTLP", "OCSF", "WEBHOOK")}
        variables["HOLDWIRE_WEBHOOK_SECRET"] = WEBHOOK_SECRET
        with mock.patch.dict(os.environ, variables), running() as server:
            threading.Thread(target=_watch, args=(server,), daemon=True).start()
            _warm(server)
            yield from _loaded(server, "with a console's stream, spans, OCSF and webhooks too", count)


def reach(edges: int = 50, rounds: int = 10) -> list[float]:
    """Milliseconds from sending a quarantine until each of the guards, on a home of its own, enforces it."""
    taken = []
    with running() as server, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        server.client.get("/v1/fleet", object)  # or else the store's worker starts in the middle
        guards = [
            stack.enter_context(Guard(home=f"{folder}/{n}", server=server.url, token=server.agent_token))
            for n in range(edges)
        ]
        for n in range(rounds):
            sessions = [guard.session(f"bot-{n}") for guard in guards]
            assert all(session.check("get_weather", {}).allowed for session in sessions)
            time.sleep(1)
            started = time.perf_counter()
            server.post("/v1/agents/standing", agent=f"bot-{n}", standing="quarantined")
            for guard in guards:
                while f"bot-{n}" not in guard.containment().standings:
                    assert time.perf_counter() - started < 30, "the quarantine never came"
                    time.sleep(0.001)
            taken.append((time.perf_counter() - started) * 1000)
            assert not any(session.check("get_weather", {}).allowed for session in sessions)
    return taken


def measure(corpus: Path | None) -> Iterator[Row]:
    yield from speed()
    yield from watched()
    taken = reach()
    yield Row(
        "a quarantine reaches the last of 50 edge guards, all in one process (10 tries)",
        f"median {median(taken):.0f} ms, worst {max(taken):.0f} ms",
        "100 ms",
        max(taken) <= 100,
    )
