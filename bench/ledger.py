"""What the ledger costs: appending, following, verifying, the disk, and many short-lived writers."""

import multiprocessing
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row, median, p99, scratch_home, timings
from holdwire.analysis.secrets.hiding import scrub_record
from holdwire.ledger import Follower, Ledger, verify
from holdwire.model import Decided, Effect, Facts, Target

RECORDS = 100_000
WRITERS = 1000


def _decision(number: int, body: str = "Thanks, the invoice is paid and the ticket is closed.") -> Decided:
    address = f"customer{number}@example.com"
    target = Target("address", address, "example.com", "public", "user")
    args = {"to": address, "subject": f"Ticket {number}", "body": body}
    facts = Facts("support-bot", "send_email", args, [Effect("send", [target])], labels=["untrusted"])
    id, now = f"{number * 2654435761:016x}", time.time_ns() // 1000
    return Decided(
        now, id, "5d1c0b7e92af", facts, "allow", "default", "9f2c41d07a3e", "library", 31,
        cwd="/srv/app", caller="/srv/app/agent.py:88",
    )  # fmt: skip


def _one_chain(home: Path) -> Iterator[Row]:
    ledger = Ledger(home)
    taken = timings(lambda record: ledger.append(record, scrub_record), map(_decision, range(RECORDS)))
    ledger.close()
    yield Row(
        f"append with redaction, median of {RECORDS:,}",
        f"{median(taken):.1f} µs (p99 {p99(taken):.1f} µs)",
        "10 µs or less",
        median(taken) <= 10,
    )
    old = list(home.glob("ledger/*/*.gz"))
    packed = max(int(path.name[:12]) for path in home.glob("ledger/*/*")) - 1
    yield Row(
        "disk for a record, compressed", f"{sum(path.stat().st_size for path in old) / packed:.0f} bytes"
    )

    [micros] = timings(verify, [home])
    yield Row("verify", f"{RECORDS / micros * 1e6:,.0f} records a second")
    follower = Follower(home)
    micros = sum(timings(follower.poll, [1000] * (RECORDS // 1000)))
    yield Row("follow", f"{RECORDS / micros * 1e6:,.0f} records a second")
    yield Row("follow, a poll that finds nothing", f"{median(timings(follower.poll, [1000] * 1000)):.0f} µs")

    for size in (10_000, 100_000):
        records = [_decision(0, "the invoice is paid " * (size // 20))] * 200
        micros = median(timings(lambda record: ledger.append(record, scrub_record), records))
        yield Row(f"append with redaction, {size // 1000} kB of arguments", f"{micros:.0f} µs")
    ledger.close()


def _write_one(home: Path) -> None:
    Ledger(home).append(_decision(0), scrub_record)


def _short_lived(home: Path) -> Row:
    context = multiprocessing.get_context("fork")
    for _ in range(WRITERS // 8):
        writers = [context.Process(target=_write_one, args=(home,)) for _ in range(8)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
    report, files = verify(home), len(list(home.glob("ledger/*/*")))
    return Row(
        f"{WRITERS:,} short-lived processes, 8 at a time, none calling `close`",
        f"{report.records:,} records in {files} files, {report.unsigned} unsigned",
        "all there and signed",
        report.ok and (report.records, report.unsigned) == (WRITERS, 0),
    )


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home() as home:
        yield from _one_chain(home)
    with scratch_home() as home:
        yield _short_lived(home)
