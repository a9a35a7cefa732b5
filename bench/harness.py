"""What every benchmark shares: its row, its timer, scratch homes and the peers' environments."""

import contextlib
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".tools" / "peers"
RELEASE = "9929b3a"  # the commit of 0.1.0
HOLDWIRE = str(Path(sys.executable).with_name("holdwire"))


class Row(NamedTuple):
    what: str  # what was measured, and how
    figure: str
    target: str = ""
    met: bool | None = None


def timings(action: Callable[[Any], object], inputs: Iterable[Any]) -> list[float]:
    """Microseconds that `action` took on each input."""
    taken = []
    for item in inputs:
        start = time.perf_counter_ns()
        action(item)
        taken.append((time.perf_counter_ns() - start) / 1000)
    return taken


def median(values: Iterable[float]) -> float:
    return statistics.median(values)


def p99(values: Iterable[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[98]


def memory_mb(pid: int | str = "self", *, peak: bool = False) -> float:
    """A process's resident memory, on Linux."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:" if peak else "VmRSS:")[1].split()[0]) / 1024


@contextlib.contextmanager
def scratch_home() -> Iterator[Path]:
    """An empty `HOLDWIRE_HOME`, for this process and its children."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="holdwire-") as folder:
        os.environ["HOLDWIRE_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(before)


def peer(name: str, *requirements: str) -> Path:
    """The `bin` folder of a peer's own environment, made on first use."""
    root = PEERS / name
    if not (root / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", root], check=True)
        subprocess.run([root / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        (root / "ready").touch()
    return root / "bin"


def release_python() -> Path:
    """The Python of an environment that has the last release, built from this repository's history."""
    return peer("release", f"holdwire[fleet] @ git+file://localhost{ROOT.resolve()}@{RELEASE}") / "python"


def sessions(corpus: Path, name: str) -> Iterator[dict[str, Any]]:
    with gzip.open(corpus / f"{name}.jsonl.gz") as lines:
        yield from map(json.loads, lines)
