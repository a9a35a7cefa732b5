"""The store on 30 million synthetic calls: backtests, views, memory, ingest, and decisions meanwhile.

It uses the store of `bench/stored.py`.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

from bench.harness import Row, median, memory_mb, p99, scratch_home, timings
from bench.serving import CALLS, PAGE, POLICY, Running
from bench.stored import loaded_home
from holdwire import Guard
from holdwire.fleet import readonly, schema, views
from holdwire.fleet.access import Fleet, open_fleet
from holdwire.fleet.backtest import backtest

RECORDS = 300_000
REPEATS = 9

# Each is an edit of the policy in force, which is not the one that history was recorded under.
HOST_RULE = POLICY + "  - {id: a, host: paste.example.net, verdict: deny}"
TOOL_RULE = POLICY + "  - {id: a, tool: send_email, verdict: hold}"
OTHER_RULES = {
    "a rule on an argument": "  - {id: a, tool: send_money, when: args.amount > 500, verdict: hold}",
    "a rule on a path": "  - {id: a, path: .env, verdict: deny}",
}
GRAPH = (
    f"""{POLICY}graph:
  agent: synthetic-support-6
"""
    + """\
  tools:
    read_ticket: {next: [read_ticket, get_customer, update_ticket, send_email, http_get]}
    get_customer: {role: source, next: [read_ticket, get_customer, update_ticket, send_email, http_get]}
    update_ticket: {role: processor, clears: get_customer, next: [read_ticket, get_customer, send_email]}
    send_email: {role: destination, next: [read_ticket, get_customer, update_ticket, http_get]}
    http_get: {next: [read_ticket, get_customer, update_ticket, send_email, http_get]}
"""
)
STATEFUL = {
    "a graph with labels": (GRAPH, "agent = 'synthetic-support-6'"),
    "a cap on a sum": (
        POLICY + "caps: [{id: a, tool: send_money, sum: args.amount, max: 5000}]",
        "tool = 'send_money'",
    ),
}


def _ms(action: Callable[[], object], repeats: int = REPEATS) -> float:
    return median(timings(lambda _: action(), range(repeats))) / 1000


def _against_scans(fleet: Fleet) -> Iterator[Row]:
    # `rand` keeps indexes and caches from turning the scan into a look-up.
    one_host = """SELECT agent, tool, outcome, count() FROM calls
        WHERE has(hosts, 'paste.example.net') OR rand() = 0 GROUP BY ALL"""
    by_hour = f"""SELECT agent, intDiv(time, {schema.HOUR}) AS hour, count(), countIf(outcome = 'hold'),
        countIf(outcome = 'deny') FROM calls GROUP BY ALL"""
    for what, action, sql, scan, times in (
        ("backtest of a host rule", partial(fleet.run, backtest, HOST_RULE), one_host, "for one host", 15),
        ("backtest of a tool rule", partial(fleet.run, backtest, TOOL_RULE), one_host, "for one host", 15),
        ("heatmap", partial(fleet.run, views.heatmap), by_hour, "by agent and hour", 10),
    ):
        took, plain = _ms(action), median(fleet.run(readonly.query, sql).receipt.ms for _ in range(3))
        figure = f"{took:.1f} ms; a plain scan {scan} {plain:.0f} ms ({plain / took:.0f} times)"
        yield Row(what, figure, f"{times} times faster than the scan", plain >= times * took)
    texts = (f"{HOST_RULE}  # {number}" for number in range(REPEATS))
    took = _ms(lambda: fleet.run(backtest, next(texts)))
    yield Row("backtest of a host rule, with compiling a text that is new", f"{took:.1f} ms")


def _backtests(fleet: Fleet) -> Iterator[Row]:
    def sessions(test: str) -> int:
        return int(fleet.run(readonly.query, f"SELECT uniq(session) FROM calls WHERE {test}").rows[0][0])

    for what, (text, test) in STATEFUL.items():
        result, share = fleet.run(backtest, text), sessions(test) / sessions("true")
        figure = f"{result.elapsed_ms / 1000:.2f} s, {result.changed:,} changes"
        yield Row(f"backtest of {what}, on {share:.1%} of sessions", figure, "5 s", result.elapsed_ms < 5000)
    for what, text in OTHER_RULES.items():
        result = fleet.run(backtest, POLICY + text)
        figure = f"{result.elapsed_ms / 1000:.2f} s, {result.changed:,} changes"
        yield Row(f"backtest of {what}", figure, "5 s", result.elapsed_ms < 5000)


def _pages(fleet: Fleet) -> Iterator[Row]:
    since = (time.time_ns() // 1000 // schema.HOUR - 30) * schema.HOUR
    cell = views.CallFilter(agent="synthetic-coder-1", since=since, until=since + schema.HOUR)
    session = fleet.run(views.calls, cell).calls[0].call.session
    filters = {
        "latest": views.CallFilter(),
        "a heatmap cell": cell,
        "denials": views.CallFilter(outcome="deny"),
        "a session": views.CallFilter(session=session),
        "a rare host": views.CallFilter(host="site-4321.example.org"),
        "no match": views.CallFilter(rule="none"),
    }
    took = {name: _ms(partial(fleet.run, views.calls, wanted), 1) for name, wanted in filters.items()}
    figure = ", ".join(f"{name} {ms:.0f} ms" for name, ms in took.items())
    yield Row("a page of calls", figure, "500 ms", max(took.values()) < 500)


def _decisions(server: Running, fleet: Fleet) -> Row:
    def check(number: int) -> None:
        tool, args = CALLS[number % len(CALLS)]
        body = {"agent": "bench", "session": f"s{number % 50}", "tool": tool, "args": args(number)}
        server.client.post("/v1/check", body, object)

    stop = threading.Event()

    def keep_backtesting() -> None:
        while not stop.is_set():
            fleet.run(backtest, GRAPH)

    quiet, busy = [], []
    timings(check, range(1000))
    for _ in range(3):  # in turns, so that the machine's own noise falls on both
        quiet += timings(check, range(8000))
        stop.clear()
        (thread := threading.Thread(target=keep_backtesting)).start()
        busy += timings(check, range(8000))
        stop.set()
        thread.join()
    figure = f"{p99(busy):.0f} µs, against {p99(quiet):.0f} µs"
    return Row(
        "p99 of a check over HTTP during a backtest", figure, "at most double", p99(busy) <= 2 * p99(quiet)
    )


def _ingest() -> Row:
    with scratch_home() as home, open_fleet(home) as fleet:
        with Guard() as guard:
            for number in range(RECORDS * 4 // 5):
                if number % 20 == 0:
                    session = guard.session(f"agent-{number % 49}", local=False)
                tool, args = CALLS[number % len(CALLS)]
                decision = session.check(tool, args(number))
                if number % 4 == 0:
                    session.observe(decision, PAGE[:100])
        rate = RECORDS / _ms(lambda: fleet.run(views.summary), 1) * 1000
    return Row("ingest of a real guard's ledger", f"{rate:,.0f} records/s", "50,000", rate >= 50_000)


def served(home: Path) -> Iterator[Row]:
    """The rows that are measured through a server's worker."""
    server = Running(home)
    with contextlib.ExitStack() as stack:
        stack.callback(server.close)
        server.client.get("/v1/fleet", object)
        fleet = stack.enter_context(open_fleet(home))
        (worker,) = psutil.Process(server.process.pid).children()
        while worker.cpu_percent(1) > 20:  # it is still merging parts
            pass
        yield from _against_scans(fleet)
        yield from _backtests(fleet)
        yield from _pages(fleet)
        yield _decisions(server, fleet)
        peak = memory_mb(worker.pid, peak=True)
        yield Row("peak memory of the store's process", f"{peak:,.0f} MB", "2 GB", peak < 2000)


def measure(corpus: Path | None) -> Iterator[Row]:
    yield _ingest()
    with loaded_home() as home:
        yield from served(home)
