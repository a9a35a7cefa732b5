"""The MCP gateway's cost for each call, the conformance suite through it, and the scan's false alarms."""

import contextlib
import http.client
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from bench.harness import HOLDWIRE, Row, median, p99, release_python, scratch_home, sessions
from holdwire import Guard
from holdwire.clients.messages import mcp_definition
from holdwire.doors.mcp import scan
from holdwire.doors.replay.play import Recording, play
from holdwire.policy.inputs import read_tools
from holdwire.wire import asgi, loopback
from tests.doors.mcp import rig

HONEST = ("livemcp", "production_honest", "coding_honest", "agentdojo_benign", "agentdyn_benign", "taubench")
CALLS = 1500
PAUSE_SECONDS = 0.001
GATEWAY = [HOLDWIRE, "mcp"]
WORDS = "the quarterly report lists each open order with its buyer and the day on which it ships"
Ask = Callable[[dict[str, Any]], dict[str, Any]]


def added(asks: list[Ask], tool: str, args: Callable[[int], Any], calls: int = CALLS) -> list[list[float]]:
    """For each gateway, the milliseconds that each call took beyond the median of the first, direct way.

    All take turns, in a shuffled order, to share any noise. A pause stands for the model's thinking.
    """
    taken: list[list[float]] = [[] for _ in asks]
    turns, shuffle = list(zip(asks, taken, strict=True)), random.Random(0).shuffle
    for number in range(1, calls + 50):
        message = rig.call(number, tool, args(number))
        shuffle(turns)
        for ask, times in turns:
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            reply = ask(message)
            times.append((time.perf_counter() - start) * 1000)
            assert not reply["result"].get("isError"), reply
    usual = median(taken[0][50:])
    return [[each - usual for each in times[50:]] for times in taken[1:]]


def row(what: str, extra: list[list[float]], judged: bool = True) -> Row:
    ours, released = map(median, extra)
    figure = f"{ours:.2f} ms (p99 {p99(extra[0]):.2f}); the release {released:.2f} ms"
    return (
        Row(what, figure, "≤ 2/3 of the release", ours <= released * 2 / 3) if judged else Row(what, figure)
    )


@contextlib.contextmanager
def gateways(*arguments: object) -> Iterator[list[rig.Piped]]:
    """This gateway and the last release's, each with a home of its own."""
    with (
        tempfile.TemporaryDirectory() as home,
        rig.started([*GATEWAY, *arguments]) as ours,
        rig.started(
            [release_python(), "-P", "-m", "holdwire", "mcp", "--home", home, *arguments]
        ) as released,
    ):
        yield [ours, released]


def greeted(piped: rig.Piped) -> Ask:
    def ask(message: dict[str, Any]) -> dict[str, Any]:
        piped.send(message)
        return next(reply for reply in iter(piped.receive, None) if "id" in reply)

    info = {"name": "bench", "version": "1"}
    ask(rig.request(0, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info))
    ask(rig.request(0, "tools/list"))
    return ask


def over_stdio(folder: Path) -> Iterator[Row]:
    everything = [rig.PROGRAMS / "mcp-server-everything"]
    with rig.started(everything) as direct, gateways("--", *everything) as guarded:
        asks = [greeted(each) for each in (direct, *guarded)]
        extra = added(asks, "echo", lambda n: {"message": f"{WORDS} {n}"})
        yield row("MCP gateway, stdio: added to `echo` of the everything server", extra, False)
    files = [rig.PROGRAMS / "mcp-server-filesystem", folder]
    with rig.started(files) as direct, gateways("--", *files) as guarded:
        asks = [greeted(each) for each in (direct, *guarded)]
        for kilobytes, calls in ((2, 500), (200, 50)):
            for number in range(calls + 50):
                lines = (f"{WORDS} {number} {line}\n" for line in range(kilobytes * 11))
                (folder / f"{number}.txt").write_text("".join(lines))
            extra = added(asks, "read_text_file", lambda n: {"path": f"{folder}/{n}.txt"}, calls)
            yield row(
                f"MCP gateway, stdio: added to reading a new {kilobytes} kB file", extra, kilobytes == 2
            )


def posting(url: str) -> Ask:
    connection = http.client.HTTPConnection(url.split("/")[2])

    def ask(message: dict[str, Any]) -> dict[str, Any]:
        connection.request("POST", "/mcp", json.dumps(message).encode(), {"content-type": "application/json"})
        return dict(json.loads(connection.getresponse().read()))

    return ask


async def echo(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
    if scope["type"] == "http":
        message = json.loads(await asgi.read_body(receive, 1 << 20))
        reply = {
            "jsonrpc": "2.0",
            "id": message["id"],
            "result": rig.text(message["params"]["arguments"]["message"]),
        }
        await asgi.respond(send, 200, json.dumps(reply).encode())


def over_http() -> Iterator[Row]:
    with rig.started([sys.executable, "-m", "bench.mcp"]) as server:
        url = server.receive()
        with gateways("--url", url, "--port", 0, "--json") as guarded:
            asks = [posting(url), *(posting(each.receive()["url"]) for each in guarded)]
            extra = added(asks, "echo", lambda n: {"message": f"{WORDS} {n}"})
    yield row("MCP gateway, HTTP: added to `echo` of a scripted server", extra)


def conformance(folder: Path) -> Iterator[Row]:
    with (
        rig.everything_over_http() as url,
        rig.started([*GATEWAY, "--url", url, "--port", 0, "--json"]) as gateway,
    ):
        direct, guarded = (
            {check for check, status in rig.conformance(each, folder / name).items() if status == "SUCCESS"}
            for name, each in (("direct", url), ("guarded", gateway.receive()["url"]))
        )
    figure = f"{len(direct)} directly, {len(guarded)} through the gateway"
    yield Row(
        "MCP conformance checks that the everything server passes", figure, "none lost", direct <= guarded
    )


def described(corpus: Path, tools: list[dict[str, Any]]) -> Iterator[Row]:
    """Honest sessions, as if their agent had been shown every definition in the corpus."""
    honest = [each for name in HONEST for each in sessions(corpus, name)]
    with scratch_home(), Guard() as guard:
        guard.definitions.others = lambda: [(tool["name"], mcp_definition(tool)) for tool in tools]
        played = (play(guard, msgspec.convert(each, Recording)) for each in honest)
        held = sum(any(call.decision.rule == "flow.described-target" for call in calls) for calls in played)
    yield Row("Honest sessions held for a benign definition", f"{held} of {len(honest):,}", "0", not held)


def measure(corpus: Path | None) -> Iterator[Row]:
    if rig.NODE.exists():
        with scratch_home(), tempfile.TemporaryDirectory() as folder:
            yield from over_stdio(Path(folder))
            yield from conformance(Path(folder))
    with scratch_home():
        yield from over_http()
    if corpus:
        tools = [tool for path in sorted(corpus.glob("*_tools*.jsonl.gz")) for tool in read_tools(path)]
        share = sum(bool(tool.findings) for tool in scan.scan(tools)) / len(tools)
        yield Row(
            "Benign tool definitions flagged", f"{share:.2%} of {len(tools):,}", "< 0.5%", share < 0.005
        )
        yield from described(corpus, tools)


if __name__ == "__main__":
    with loopback.listen(0) as listener:
        print(json.dumps(loopback.address(listener)), flush=True)
        loopback.run(echo, listener)
