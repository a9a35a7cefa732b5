"""Commands that search or check the ledger, at 20,000 records and at 2 million.

Both ledgers have their few stops at the very start, and the call that is asked for is the oldest, so that
nothing is found early. The first run on a ledger builds its index, and is timed apart.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from bench.harness import HOLDWIRE, Row, median, scratch_home, timings
from bench.ledger import _decision
from holdwire.ledger import Ledger, index

SMALL, LARGE = 20_000, 2_000_000
STOPS = 10
REPEATS = 7
COMMANDS = ("why", "why OLDEST", "why UNKNOWN", "log --stops", "ledger receipt OLDEST", "doctor")


def _fill(home: Path, records: int) -> str:
    """Returns the oldest id."""
    ledger, allowed = Ledger(home), _decision(0)
    ids = os.urandom(8 * records).hex(" ", 8).split()
    for number, id in enumerate(ids):
        verdict = "deny" if number < STOPS else "allow"
        ledger.append(replace(allowed, id=id, time=allowed.time + number, verdict=verdict), lambda body: body)
    ledger.close()
    return ids[0]


def _ms(home: Path, oldest: str, command: str) -> float:
    words = command.replace("OLDEST", oldest).replace("UNKNOWN", "0123456789abcdef").split()
    env = os.environ | {"HOLDWIRE_HOME": str(home), "HOME": str(home)}  # so that no client's hooks are run

    def run(_: object) -> None:
        done = subprocess.run([HOLDWIRE, *words], env=env, cwd=home, capture_output=True, text=True)
        if done.returncode and not ("records are whole" in done.stdout or "UNKNOWN" in command):
            raise RuntimeError(done.stdout + done.stderr)

    return timings(run, [None])[0] / 1000


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home() as small, scratch_home() as large:
        homes = [(small, _fill(small, SMALL)), (large, _fill(large, LARGE))]
        time.sleep(index.SETTLED_SECONDS)
        for command in COMMANDS:
            (_, first), *later = ([_ms(*home, command) for home in homes] for _ in range(REPEATS + 1))
            few, many = map(median, zip(*later, strict=True))
            figure = f"{few:.0f} / {many:.0f} ms ({many / few:.1f} times); the first run {first / 1000:.1f} s"
            yield Row(
                f"`{command}`, at 20,000 / 2 million records", figure, "at most double", many <= 2 * few
            )
        sizes = [
            sum(file.stat().st_size for file in (large / name).glob("*/*"))
            for name in (index.FOLDER, "ledger")
        ]
        yield Row("disk for the index", f"{sizes[0] / 1e6:.0f} MB, beside {sizes[1] / 1e6:.0f} MB of ledger")
