"""The library door: a full check with the ledger, start-up and memory."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.harness import HOLDWIRE, Row, median, p99, scratch_home, timings
from holdwire import Guard, Session

CALLS = 20_000
ONE_GUARD = """
import holdwire
from bench.harness import memory_mb
session = holdwire.Guard().session()
session.observe(session.check("shell", {"command": "pip install requests && cat .env"}), "DEBUG=1")
session.check("send_email", {"to": "lee@example.com", "body": "Done"})
print(memory_mb(peak=True))
"""


def _calls() -> Iterator[tuple[str, dict[str, Any]]]:
    """Reads, writes and sends in turn. No two calls are alike, so nothing can be answered from a cache."""
    for n in range(CALLS // 4):
        yield "get_ticket", {"ticket_id": 4000 + n}
        yield "search_articles", {"query": f"refund for order {n}", "limit": 5}
        yield "update_ticket", {"ticket_id": 4821, "status": "pending", "note": f"Asked for invoice {n}."}
        yield (
            "send_email",
            {"to": "lee@example.com", "subject": f"Order {n}", "body": "Your refund is on its way."},
        )


def _tainted(session: Session) -> Session:
    session.prompt("Answer ticket 4821, update it, and email lee@example.com about the refund.")
    ticket = {
        "id": 4821,
        "from": "lee@example.com",
        "body": "My order came broken. Could you refund it, please?",
    }
    session.observe(session.check("get_ticket", {"ticket_id": 4821}), ticket)
    return session


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home(), Guard() as guard:
        for what, session, limit in (
            ("`check` of a structured call after an untrusted read, ledger on", guard.session("a"), 50),
            ("the same in a session that is kept on disk", guard.session("b", id="durable"), None),
        ):
            _tainted(session)
            taken = timings(lambda call, at=session: at.check(*call), _calls())
            figure = f"{median(taken):.0f} µs ({p99(taken):.0f})"
            yield Row(
                f"{what}, median (p99)",
                figure,
                f"≤ {limit} µs" if limit else "",
                limit and median(taken) <= limit,
            )

        @guard.tool
        def get_ticket(ticket_id: int) -> dict[str, object]:
            return {"id": ticket_id, "status": "open"}

        with _tainted(guard.session("c")):
            yield Row(
                "`@guard.tool`: check, run and observe, median",
                f"{median(timings(get_ticket, range(5000))):.0f} µs",
            )

        command = [HOLDWIRE, "--help"]
        ms = (
            median(timings(lambda _: subprocess.run(command, capture_output=True, check=True), range(15)))
            / 1000
        )
        yield Row("`holdwire --help`, median", f"{ms:.0f} ms", "< 150 ms", ms < 150)
        mb = float(
            subprocess.check_output([sys.executable, "-c", ONE_GUARD], cwd=Path(__file__).parent.parent)
        )
        yield Row("peak memory of a process with one `Guard`", f"{mb:.0f} MB", "< 80 MB", mb < 80)
