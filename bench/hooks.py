"""The hook as a whole process, beside a bare interpreter and two peers, in turns within one run."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import PEERS, Row, median, memory_mb, peer, scratch_home
from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import launch, probe, settings

CLAUDE = CLIENTS["claude-code"]
ROUNDS, COLD_STARTS = 60, 5
# Text to judge. Nothing here is run.
COMMANDS = ("git status", "pytest -q tests | tail -n 20", "grep -rn TODO src", "npm run build && ls dist")
BAD = "rm -rf /"


def _peers() -> dict[str, str]:
    """The lines that each peer's own installer gives Claude Code."""
    nah = peer("nah", "nah>=0.11,<0.12") / "nah"
    safety_net = PEERS / "cc-safety-net/node_modules/.bin/cc-safety-net"
    if not safety_net.exists():
        install = [
            "npm",
            "install",
            "--silent",
            "--no-package-lock",
            "--prefix",
            str(PEERS / "cc-safety-net"),
        ]
        subprocess.run([*install, "cc-safety-net@2.4.5"], check=True)
    return {
        "nah 0.11": shlex.join([str(nah), "_claude-hook"]),
        "cc-safety-net 2.4": shlex.join([str(safety_net), "hook", "--coding-cli"]),
    }


def _input(project: Path, command: str) -> bytes:
    fields = probe.payload(CLAUDE, "PreToolUse", "bench", str(project), "Bash", {"command": command})
    return json.dumps({**fields, "tool_use_id": os.urandom(8).hex()}).encode()


def _time(argv: list[str], data: bytes, project: Path) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(argv, input=data, cwd=project, capture_output=True, check=True)
    return (time.perf_counter() - start) * 1000, done.stdout.decode()


def measure(corpus: Path | None) -> Iterator[Row]:
    peers = _peers()
    with scratch_home() as scratch:
        home, project = scratch / "state", scratch / "project"
        project.mkdir()
        os.environ["HOME"] = str(scratch)  # the peers keep logs there
        lines = {"holdwire": settings.command(CLAUDE, "PreToolUse", home, 0), **peers}
        runs = {name: ["/bin/sh", "-c", line] for name, line in lines.items()}
        try:
            yield from _warm(runs, project)
            idle = memory_mb(launch.running(home) or 0)
            yield Row("resident process, idle after use", f"{idle:.0f} MB", "< 100 MB", idle < 100)
            cold = []
            for _ in range(COLD_STARTS):
                launch.stop(home)
                cold.append(_time(runs["holdwire"], _input(project, COMMANDS[0]), project)[0])
            what = f"cold start, median of {COLD_STARTS}"
            yield Row(what, f"{median(cold):.0f} ms", "< 1,000 ms", median(cold) < 1000)
        finally:
            launch.stop(home)


def _warm(runs: dict[str, list[str]], project: Path) -> Iterator[Row]:
    for name, argv in runs.items():  # a hook that does not judge would be quick for nothing
        reply = _time(argv, _input(project, BAD), project)[1]
        if '"deny"' not in reply and '"ask"' not in reply:
            raise RuntimeError(f"{name} did not stop `{BAD}`: {reply}")
    runs = {**runs, "bare": [sys.executable, "-I", "-S", "-c", "pass"]}
    taken: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(ROUNDS):
        for name, argv in runs.items():
            milliseconds, reply = _time(argv, _input(project, COMMANDS[number % len(COMMANDS)]), project)
            if name == "holdwire" and reply:
                raise RuntimeError(f"Holdwire stopped a harmless command: {reply}")
            taken[name].append(milliseconds)
    ours, bare = median(taken.pop("holdwire")), median(taken.pop("bare"))
    yield Row(
        f"warm hook with its shell, median of {ROUNDS}, against a bare `python -I -S`",
        f"{ours:.1f} ms against {bare:.1f} ms: {ours / bare:.2f}×",
        "≤ 1.5×",
        ours <= 1.5 * bare,
    )
    for name, times in taken.items():
        theirs = median(times)
        figure = f"{ours:.1f} ms against {theirs:.0f} ms: {theirs / ours:.1f}× faster"
        yield Row(f"the same against {name}", figure, "≥ 4× faster", theirs >= 4 * ours)
