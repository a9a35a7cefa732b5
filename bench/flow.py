"""A long session: the cost of a check as it grows, the speed of `observe`, and its memory."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.harness import Row, median, memory_mb, scratch_home, timings
from holdwire import Guard, Session

CALLS = 10_000
_WORDS = [
    "".join(random.Random(n).choices("etaoinshrdlucmfw", k=3 + n % 7)) for n in range(8000)
]  # fmt: skip
_WEIGHTS = [1 / rank for rank in range(1, len(_WORDS) + 1)]


def _mails(random_: random.Random, first: int, count: int) -> str:
    """A mailbox of about 500 bytes a message, whose words are as unevenly spread as a language's."""
    said = random_.choices(_WORDS, _WEIGHTS, k=70 * count)
    return json.dumps(
        [
            {"id": n, "from": f"person{n}@example.org", "body": " ".join(said[at * 70 : at * 70 + 70]) + "."}
            for at, n in enumerate(range(first, first + count))
        ]
    )


def _grow(session: Session, calls: int) -> None:
    random_ = random.Random(1)
    session.prompt("Answer my mail, and send a summary to kim@example.com.")
    for call in range(calls):
        session.observe(session.check("list_mail", {"page": call}), _mails(random_, call * 4, 4))


def _check(session: Session, calls: int) -> Callable[[int], object]:
    """A read, a mail to the user's recipient, and a reply to one of the latest senders."""

    def check(n: int) -> None:
        session.check("list_mail", {"page": n})
        session.check("send_email", {"to": "kim@example.com", "body": "A summary."})
        session.check("send_email", {"to": f"person{calls * 4 - 1 - n % 40}@example.org", "body": "Thanks."})

    return check


def _long_session() -> None:
    """Runs in a process of its own, so that the memory is this session's alone."""
    guard = Guard()
    short, long = guard.session("short"), guard.session("long")
    _grow(short, 100)
    before = memory_mb()
    _grow(long, CALLS)
    early: list[float] = []
    late: list[float] = []
    for _ in range(20):  # in turns, so that a busy machine slows both alike
        early += timings(_check(short, 100), range(40))
        late += timings(_check(long, CALLS), range(40))
    print(median(late) / median(early), memory_mb(peak=True) - before)


def _observe_speed(session: Session, size: int) -> float:
    random_ = random.Random(size)
    count = size // 500
    results = [_mails(random_, n * count, count) for n in range(8_000_000 // size)]
    taken = 0.0
    for result in results:
        decision = session.check("list_mail", {})
        start = time.process_time()
        session.observe(decision, result)
        taken += time.process_time() - start
    return sum(map(len, results)) / taken / 1e6


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home():
        command = [sys.executable, "-m", "bench.flow"]
        ratio, memory = map(float, subprocess.check_output(command, cwd=Path(__file__).parent.parent).split())
        yield Row(f"a check at call {CALLS:,}, against call 100", f"{ratio:.2f}×", "≤ 1.2×", ratio <= 1.2)
        what = f"memory of a session of {CALLS:,} calls, with 2 kB results"
        yield Row(what, f"{memory:.0f} MB", "< 50 MB", memory < 50)
        guard = Guard()
        for size in (10_000, 100_000, 1_000_000):
            speed = _observe_speed(guard.session("reader"), size)
            what = f"`observe` over 8 MB, in results of {size // 1000:,} kB"
            yield Row(what, f"{speed:.0f} MB/s", "≥ 20 MB/s", speed >= 20)
        guard.close()


if __name__ == "__main__":
    _long_session()
