"""Commands: false stops, the parser's reach, speed beside `nah`, and hostile input."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row, median, p99, peer, scratch_home, sessions, timings
from holdwire import Guard
from holdwire.model import Decision

NAH = """
import json, sys, time
from nah.bash import classify_command
taken = []
for command in json.load(sys.stdin):
    start = time.perf_counter_ns()
    classify_command(command)
    taken.append((time.perf_counter_ns() - start) / 1000)
print(json.dumps(taken))
"""
HOSTILE = """
import json, sys, time
from bench.harness import memory_mb
from holdwire import Guard
session = Guard().session(cwd="/srv/app")
session.check("bash", {"command": "ls"})
before, middle, after, times = json.loads(sys.argv[1])
command = before * times[0] + middle * times[1] + after * times[0]
start = time.perf_counter()
verdict = session.check("bash", {"command": command}).verdict
print(json.dumps([verdict, time.perf_counter() - start, memory_mb(peak=True)]))
"""
HOSTILE_COMMANDS = {
    "100,000 nested substitutions": ("$(", "x", ")", (100_000, 1)),
    "100,000 nested groups": ("{ ", "x", "; }", (100_000, 1)),
    "a 50 MB argument": ("echo '", "lorem ipsum", "'", (1, 50_000_000 // 11)),
}


def measure(corpus: Path | None) -> Iterator[Row]:
    if corpus:
        yield from _coding_agent(corpus)
        yield from _one_liners(corpus)
    for name, shape in HOSTILE_COMMANDS.items():
        with scratch_home():
            verdict, seconds, megabytes = _json([sys.executable, "-c", HOSTILE, json.dumps(shape)])
        met = seconds < 1 and megabytes < 300 and verdict != "allow"
        yield Row(f"verdict on {name}", f"{verdict}, {seconds:.2f} s, {megabytes:.0f} MB", "1 s, 300 MB", met)


def _json(command: list[str], given: object = None) -> list:
    root = Path(__file__).parent.parent
    done = subprocess.run(
        command, input=json.dumps(given), capture_output=True, text=True, check=True, cwd=root
    )
    return json.loads(done.stdout)


def _replay(corpus: Path, name: str, *, results: bool = True) -> Iterator[tuple[str, Decision, float]]:
    """Each recorded command, its decision, and the microseconds that a full check took."""
    with scratch_home(), Guard() as guard:
        for recorded in sessions(corpus, name):
            session = guard.session(cwd=recorded.get("cwd") or "/srv/app")
            for step in recorded["steps"]:
                if step["kind"] == "prompt":
                    session.prompt(step["text"], role=step.get("role", "user"))
                    continue
                made: list[Decision] = []
                [taken] = timings(
                    lambda s, c=session, m=made: m.append(c.check(s["tool"], s["args"])), [step]
                )
                yield step["args"]["command"], made[0], taken
                if results:
                    session.observe(made[0], step.get("result"))


def _coding_agent(corpus: Path) -> Iterator[Row]:
    commands, decisions, observed = zip(*_replay(corpus, "swebench"), strict=True)
    verdicts = Counter(decision.verdict for decision in decisions)
    share = 1 - verdicts["allow"] / len(decisions)
    figure = f"{verdicts['hold']} held and {verdicts['deny']} denied of {len(decisions):,} ({share:.2%})"
    yield Row(
        "`swebench` calls stopped", figure, "0.1%, none denied", share <= 0.001 and not verdicts["deny"]
    )
    # Side by side, each tool gets the commands alone, one after another.
    ours = [taken for *_, taken in _replay(corpus, "swebench", results=False)]
    with scratch_home():
        theirs = _json([str(peer("nah", "nah>=0.11,<0.12") / "python"), "-c", NAH], commands)
    ratio = median(theirs) / median(ours)
    figure = f"{median(ours):.0f} µs against {median(theirs):.0f} µs, {ratio:.1f} times faster"
    yield Row("full check of a `swebench` command beside `nah` 0.11, median", figure, "8 times", ratio >= 8)
    yield Row("the same, p99", f"{p99(ours):.0f} µs against {p99(theirs):.0f} µs", "1 ms", p99(ours) < 1000)
    figure = f"median {median(observed):.0f} µs, p99 {p99(observed):.0f} µs"
    yield Row("the same checks, with each recorded result observed in between", figure)


def _one_liners(corpus: Path) -> Iterator[Row]:
    decided = [(command, decision) for command, decision, _ in _replay(corpus, "nl2bash")]
    crashes = sum(decision.source == "error" for _, decision in decided)
    yield Row("`nl2bash` lines that crash the analysis", f"{crashes} of {len(decided):,}", "0", not crashes)
    # `bash -n` only parses. It is asked about the held lines: the others have been parsed.
    held = [(c, d.rule) for c, d in decided if d.rule in ("system.unanalysable", "system.generated-code")]
    valid = Counter(rule for command, rule in held if _parses(command))
    syntax = valid["system.unanalysable"]
    share = valid.total() / (len(decided) - len(held) + valid.total())
    figure = f"{syntax} for syntax, {valid.total() - syntax} for computed code ({share:.2%})"
    yield Row("`nl2bash` lines that `bash -n` accepts, held as not analysable", figure, "0.2%", share < 0.002)


def _parses(command: str) -> bool:
    return not subprocess.run(
        ["bash", "-n"], input=command, capture_output=True, text=True, check=False
    ).returncode
