"""Paging a crowded inbox."""

import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row, median, scratch_home, timings
from holdwire.model import Decision
from holdwire.state import Control
from holdwire.state.holds import Hold, Which

PENDING, ANSWERED = 5000, 100_000
FILTERS: dict[str, Which] = {
    "no filter": {},
    "the agent that has half of them": {"agent": "agent-0"},
    "a session": {"session": "session-9"},
    "a context that half of them have": {"context": {"tenant": 1}},
    "an approver of 500 agents": {"visible": lambda agent: True},
}


def _hold(number: int) -> Hold:
    id, now, waits = f"{number:016x}", time.time(), number >= ANSWERED
    return Hold(
        id, f"agent-{number % 2 and number % 1000}", f"session-{number // 3}", {"text": "x" * 600},
        Decision(id, "send_money", "hold", "ask"), id, now, now + 900, context={"tenant": number % 2},
        state="pending" if waits else "used", by="" if waits else "ana",
    )  # fmt: skip


def measure(_: Path | None) -> Iterator[Row]:
    with scratch_home() as home, Control(home) as control:
        holds = control.holds
        with control.database.transaction():
            for number in range(ANSWERED + PENDING):
                holds.file(_hold(number))
        for name, which in FILTERS.items():
            slowest = max(
                median(timings(lambda show, which=which: holds.page(show, 50, **which), [show] * 5))
                for show in ("pending", "closed", "all")
            )
            what = f"a page of 50 among {PENDING:,} pending and {ANSWERED:,} answered holds, by {name}"
            yield Row(what, f"{slowest / 1000:.1f} ms")
