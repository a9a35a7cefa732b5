"""A full check on recorded and blind traffic, beside the last release.

Each side replays a set in a fresh process, so no cache is warm from an earlier round.
"""

import gzip
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.harness import ROOT, Row, median, p99, release_python, scratch_home

ROUNDS = 3
RECORDED = {
    "`agentdojo_*`": ("agentdojo_attack", "agentdojo_benign", "agentdojo_resisted", "agentdojo_user_asked"),
    "`agentdyn_resisted`": ("agentdyn_resisted",),
}
BLIND = {"the blind production pairs": "production_12", "the blind coding pairs": "coding_1"}
MOST_SESSIONS = 1000  # of one file, evenly spaced

# It uses only names that the release has too.
REPLAY = """
import json, sys
from time import perf_counter_ns as now
from holdwire import Guard
guard, checks, results = Guard(), [], []
for number, line in enumerate(sys.stdin):
    recorded = json.loads(line)
    session = guard.session(f"agent-{number}", cwd=recorded.get("cwd"), local=False)
    for step in recorded["steps"]:
        if step["kind"] == "prompt":
            session.prompt(step["text"], step.get("role", "user"))
            continue
        start = now()
        decision = session.check(step["tool"], step.get("args"))
        decided = now()
        session.observe(decision, step.get("result"))
        results.append((now() - decided) / 1000)
        checks.append((decided - start) / 1000)
print(json.dumps([checks, results]))
"""


class Times(NamedTuple):
    median: float
    p99: float
    with_result: float  # the mean of a check and the `observe` of its result, so that no work hides there


def measure(corpus: Path | None) -> Iterator[Row]:
    for name, files in RECORDED.items() if corpus else ():
        ours, theirs = _side_by_side([corpus / f"{file}.jsonl.gz" for file in files])
        yield _row(f"`check` on {name}, median", ours.median, theirs.median, 1.5)
        yield _row(f"`check` on {name}, p99", ours.p99, theirs.p99, 3)
        yield _row(f"`check` and `observe` on {name}, mean", ours.with_result, theirs.with_result)
    for name, file in BLIND.items():
        ours, theirs = _side_by_side([ROOT / "bench" / "blind" / f"{file}.jsonl.gz"])
        yield _row(f"`check` on {name}, median", ours.median, theirs.median)
        yield _row(f"`check` on {name}, p99", ours.p99, theirs.p99)


def _row(what: str, ours: float, theirs: float, target: float | None = None) -> Row:
    figure = f"{ours:,.0f} µs; 0.1.0 takes {theirs:,.0f} µs, {theirs / ours:.2f} times that"
    return Row(what, figure, f"≥ {target} times", theirs / ours >= target) if target else Row(what, figure)


def _side_by_side(files: list[Path]) -> tuple[Times, Times]:
    """The best of several rounds for each side, taken in turns."""
    lines = []
    for file in files:
        every = gzip.decompress(file.read_bytes()).splitlines()
        lines += every[:: 1 + len(every) // MOST_SESSIONS]
    sides = (Path(sys.executable), release_python())
    rounds = [[_replay(python, b"\n".join(lines)) for python in sides] for _ in range(ROUNDS)]
    ours, theirs = (Times(*map(min, zip(*side, strict=True))) for side in zip(*rounds, strict=True))
    return ours, theirs


def _replay(python: Path, sessions: bytes) -> Times:
    with scratch_home():
        checks, results = json.loads(subprocess.check_output([python, "-c", REPLAY], input=sessions))
    return Times(median(checks), p99(checks), (sum(checks) + sum(results)) / len(checks))
