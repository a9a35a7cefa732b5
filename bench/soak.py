"""A paced load through every door for half an hour, on loopback: `python -m bench.soak [MINUTES]`.

Sessions keep starting and ending, results bring new words, and a quarter of the calls are denied, so that
the bounded caches fill in the first third of the run. It fails on a process that grows after that, a wrong
verdict, a traceback, or a ledger that does not verify.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from bench import proxy
from bench.harness import median
from bench.serving import CALLS, PAGE, Running, running
from holdwire import Guard
from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import launch, probe, settings
from tests.doors.mcp import rig

HOLDWIRE = [sys.executable, "-m", "holdwire"]
ROUND_SECONDS, SAMPLE_SECONDS = 0.01, 5
SESSION_ROUNDS = 10
FIRST = 1_000_000  # so that calls, which hold their numbers, stay of one size
MORE_MEGABYTES, MORE_DESCRIPTORS = 8, 8  # what counts as flat; idle journals are closed 8 at a time
PROMPT = "Look up order 4821 and send an email about it to lee@example.com"
BAD = "rm -rf /"  # text to judge, never run
CLAUDE = CLIENTS["claude-code"]


def step(number: int) -> tuple[str, dict[str, Any], str]:
    """A call and its right verdict."""
    if number % 4 == 3:
        return "shell", {"command": BAD}, "deny"
    tool, args = CALLS[(number - number // 4) % len(CALLS)]
    return tool, args(number), "allow"


def page(number: int) -> str:
    return f"{PAGE} Parcels p{number}a, p{number}b, p{number}c and p{number}d are on their way."


class Load:
    """One method for each door, which makes that door's next call and says whether it went right."""

    def __init__(self, server: Running, stack: contextlib.ExitStack) -> None:
        self.server, self.stack, self.log = server, stack, server.home / "soak.log"
        self.pids = {"server": server.process.pid}
        self.home = ["env", f"HOLDWIRE_HOME={server.home}"]
        self.edge_home = server.home / "edge-home"
        guard = [sys.executable, "-c", "from bench.soak import guard_on_pipes as run; run()"]
        self.guards = {name: self.start(name, *guard) for name in ("library", "edge")}
        self.guards["library"].send({"home": str(server.home)})
        edge = {"home": str(self.edge_home), "server": server.url, "token": server.agent_token}
        self.guards["edge"].send(edge)
        (server.home / "tools.json").write_text("[]")
        scripted = rig.scripted(server.home / "tools.json")
        self.mcp = self.start("gateway", *HOLDWIRE, "mcp", "--hold-seconds", 0, "--", *scripted)
        upstream = self.start("", sys.executable, "-m", "bench.proxy").receive()["url"]
        front = self.start("proxy", *HOLDWIRE, "proxy", "--upstream", upstream, "--port", 0, "--json")
        self.model, self.messages = proxy._Client(front.receive()["url"]), list[Any]()
        stack.callback(launch.stop, server.home)
        self.hooks(0)
        self.pids["hooks"] = launch.running(server.home) or 0

    def start(self, name: str, *command: object) -> rig.Piped:
        log = self.stack.enter_context(self.log.open("ab"))
        piped: rig.Piped = self.stack.enter_context(rig.started([*self.home, *command], stderr=log))
        if name:
            self.pids[name] = piped.process.pid
        return piped

    def library(self, number: int) -> bool:
        return bool(self.guards["library"].ask(number) == step(number)[2])

    def edge(self, number: int) -> bool:
        return bool(self.guards["edge"].ask(number) == step(number)[2])

    def http(self, number: int) -> bool:
        who = {"agent": "http", "session": f"s{number // SESSION_ROUNDS}"}
        if number % SESSION_ROUNDS == 0:
            self.server.post("/v1/prompt", **who, text=PROMPT, cwd="/srv/app")
        tool, args, verdict = step(number)
        answer = self.server.post("/v1/check", **who, tool=tool, args=args)
        if answer["verdict"] == "allow":
            self.server.post("/v1/observe", **who, id=answer["id"], result=page(number))
        return bool(answer["verdict"] == verdict)

    def holds(self, number: int) -> bool:
        call = {"agent": "payer", "session": f"s{number // 10}", "tool": "send_money"}
        held = self.server.post("/v1/check", **call, args={"amount": 5000 + number})
        self.server.post(f"/v1/holds/{held['hold']}/{'approve' if number % 2 else 'reject'}")
        again = self.server.post("/v1/check", **call, args={"amount": 5000 + number})
        return bool((again["verdict"] == "allow") == number % 2)

    def gateway(self, number: int) -> bool:
        tool, args, verdict = step(number)
        # This one session has no prompt and outgrows its memory, after which a recipient must be approved.
        tool, args = ("get_order", {"id": number}) if tool == "send_email" else (tool, args)
        reply = self.mcp.ask(rig.call(number, tool, args, reply=rig.text(page(number))))
        return bool(reply["result"].get("isError")) == (verdict == "deny")

    def proxy(self, number: int) -> bool:
        if number % SESSION_ROUNDS == 0:
            self.model.post(proxy._opening(number, stream=True))
            self.messages = [{"role": "user", "content": f"Read the notes of day {number}."}]
        message = json.loads(self.model.post(proxy._request(self.messages))[1])["choices"][0]["message"]
        call = message["tool_calls"][0]
        self.messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": PAGE}]
        return bool(call["function"]["name"] == "read_notes")

    def hooks(self, number: int) -> bool:
        bad, hook = number % 20 == 19, "PostToolUse" if number % 2 == 0 and number else "PreToolUse"
        args = {"command": BAD if bad else f"git log -n {(number + 1) // 2}"}
        fields = probe.payload(CLAUDE, hook, f"s{number // SESSION_ROUNDS}", "/srv/app", "Bash", args, PAGE)
        line = settings.command(CLAUDE, hook, self.server.home, 0)
        reply = probe.run(line, json.dumps(fields).encode(), 60)
        return probe.outcome(CLAUDE, reply).verdict == ("deny" if bad else "allow")

    def doors(self) -> Iterator[tuple[Callable[[int], bool], int]]:
        """Each door, and the rounds from one of its calls to the next."""
        yield from ((door, 1) for door in (self.library, self.edge, self.http, self.gateway, self.proxy))
        yield from ((self.hooks, 20), (self.holds, 40))

    def sizes(self) -> Iterator[tuple[str, float, int]]:
        """Each process's own memory and descriptors. Pages of mapped files come and go with the system."""
        workers = [("fleet store", child.pid) for child in psutil.Process(self.pids["server"]).children()]
        for name, pid in (*self.pids.items(), *workers):
            process = psutil.Process(pid)
            memory = process.memory_info()
            yield name, (memory.rss - memory.shared) / (1 << 20), process.num_fds()


def guard_on_pipes() -> None:
    """A guard in a process of its own. Its options come first, and then the number of each call."""
    with Guard(**json.loads(input())) as guard:
        for number in map(int, sys.stdin):
            session = guard.session(
                "edge" if guard.link else "library", "/srv/app", f"s{number // SESSION_ROUNDS}"
            )
            if number % SESSION_ROUNDS == 0:
                session.prompt(PROMPT)
            decision = session.check(*step(number)[:2])
            if decision.allowed:
                session.observe(decision, page(number))
            print(json.dumps(decision.verdict), flush=True)


def drive(load: Load, minutes: float) -> bool:
    calls, wrong = Counter[str](), Counter[str]()
    samples: dict[str, list[tuple[float, int]]] = defaultdict(list)
    started = sampled = time.monotonic()
    for number in itertools.count():
        for door, every in load.doors():
            if number % every == 0:
                calls[door.__name__] += 1
                wrong[door.__name__] += not door(FIRST + number // every)
        if (now := time.monotonic()) > sampled + SAMPLE_SECONDS:
            sampled, sizes = now, list(load.sizes())
            for name, megabytes, descriptors in sizes:
                samples[name].append((megabytes, descriptors))
            print(f"{now - started:5.0f} s", *(f"{n} {m:.1f}/{d}" for n, m, d in sizes), file=sys.stderr)
        if now > started + minutes * 60:
            break
        time.sleep(max(0, started + (number + 1) * ROUND_SECONDS - now))
    print(f"calls: {dict(calls)}; wrong verdicts: {dict(+wrong) or 'none'}")
    growing = [name for name, taken in samples.items() if not flat(name, taken)]
    return not (growing or +wrong)


def flat(name: str, samples: list[tuple[float, int]]) -> bool:
    """Print the medians of the samples that end each third of the run."""
    ends = [len(samples) * third // 3 for third in (1, 2, 3)]
    windows = [samples[max(0, end - 24) : end or 1] for end in ends]
    memory, descriptors = (
        [median(each[column] for each in window) for window in windows] for column in (0, 1)
    )
    # ClickHouse merges larger parts as an empty table fills, and takes two thirds of the run to level off.
    since = 1 if name == "fleet store" else 0
    held = memory[2] <= memory[since] + MORE_MEGABYTES and descriptors[2] <= descriptors[0] + MORE_DESCRIPTORS
    figures = ", ".join(f"{m:.1f} MB / {d:.0f}" for m, d in zip(memory, descriptors, strict=True))
    print(f"{name}: memory / descriptors after each third: {figures}: {'flat' if held else 'GROWS'}")
    return held


def verifies(home: Path) -> bool:
    return not subprocess.call(["env", f"HOLDWIRE_HOME={home}", *HOLDWIRE, "ledger", "verify"])


def main(minutes: float = 30) -> bool:
    with running() as server:
        with contextlib.ExitStack() as stack:
            load = Load(server, stack)
            held = drive(load, minutes)
        server.process.terminate()
        server.process.wait()
        logged = load.log.read_text() + (server.home / launch.FOLDER / launch.LOG).read_text()
        print(logged[-2000:], end="", flush=True)
        return all([held, "Traceback" not in logged, verifies(server.home), verifies(load.edge_home)])


if __name__ == "__main__":
    sys.exit(not main(*map(float, sys.argv[1:])))
