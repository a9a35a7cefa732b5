"""A home on a busy day: 1,000 agents, a million calls in its ledger and store, 5,000 holds and 200 incidents.

A guard decides a few calls, and the day's records repeat those with other agents, times and numbers. They are
kept under `.tools/`, and `python -m bench.busy` writes them ahead of time. Holds expire, so each use gets new
ones.
"""

import contextlib
import os
import random
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import run

import msgspec
from msgspec.structs import replace

from bench.harness import PEERS, scratch_home
from bench.serving import POLICY
from holdwire import Guard, ledger
from holdwire.doors.mcp.pins import Pins
from holdwire.fleet import views
from holdwire.fleet.access import open_fleet
from holdwire.fleet.incidents import AttackStep, Incident, Incidents
from holdwire.model import Answered, Decided, Record
from holdwire.state import Control, planting

AGENTS, CALLS, HOLDS, INCIDENTS = 1000, 1_000_000, 5000, 200
COMMAND = """git commit -m "fix the \\"odd\\" total in 'März'" --no-verify"""  # one call, early in the day

_KEPT = PEERS.with_name("stores") / "busy"
_FRESH_SECONDS = 6 * 3600
_NUMBER = 987654
_TEAMS = ("billing", "support", "deploy", "research", "sales", "triage", "payroll", "docs")
# Each with its weight.
_WORK = [
    (400, "search_orders", {"query": f"order {_NUMBER}", "limit": 10}),
    (300, "read_file", {"path": f"/srv/app/src/module_{_NUMBER}.py"}),
    (200, "shell", {"command": f"git log --oneline -n {_NUMBER} | grep fix"}),
    (92, "fetch_page", {"url": f"https://docs.example.com/guide/{_NUMBER}"}),
    (5, "send_money", {"amount": _NUMBER, "to": "Acme Ltd"}),
    (3, "shell", {"command": f"rm -rf / # {_NUMBER}"}),
    (0, "shell", {"command": COMMAND}),
]


def agent(number: int) -> str:
    return f"{_TEAMS[number % len(_TEAMS)]}-agent-{number:03}"


def _decided() -> list[bytes]:
    with scratch_home() as home:
        (home / "policy.yaml").write_text(POLICY)
        with Guard(door="http") as guard:
            for _, tool, args in _WORK:
                guard.session("anyone").check(tool, args)
        return [msgspec.json.encode(e.record) for e in ledger.read(home) if isinstance(e.record, Decided)]


def _day() -> Iterator[Record]:
    """One agent in ten only observes, and people approved half of the holds."""
    chance, decided, end = random.Random(1), _decided(), time.time_ns() // 1000 - 1800 * 10**6
    kinds = chance.choices(decided, [weight for weight, _, _ in _WORK], k=CALLS)
    kinds[CALLS // 50] = decided[-1]
    for number, kind in enumerate(kinds):
        line = kind.replace(b"%d" % _NUMBER, b"%d" % chance.randrange(1001, 99_999))
        call, who = msgspec.json.decode(line, type=Decided), int(AGENTS * chance.random() ** 2)
        call = replace(
            call,
            time=end - (CALLS - number) * 86_400 * 10**6 // CALLS,
            id=chance.randbytes(8).hex(),
            session=f"run-{number // 20_000}-{who}",
            facts=replace(call.facts, agent=agent(who)),
        )
        if call.verdict != "allow" and who % 10 == 0:
            call = replace(call, verdict="allow", would=call.verdict)
        yield call
        if call.verdict == "hold" and number % 2:
            yield Answered(call.time + 1, call.id, agent(who), call.session, "allow", "human", "ana")


def write() -> None:
    done = _KEPT / "done"
    if not (done.exists() and time.time() < done.stat().st_mtime + _FRESH_SECONDS):
        shutil.rmtree(_KEPT, ignore_errors=True)
        with Control(_KEPT) as control:
            for record in _day():
                control.ledger.append(record)
        with open_fleet(_KEPT) as fleet:
            fleet.run(views.summary)  # which first reads the ledger in
        done.touch()


def _furnish(guard: Guard) -> None:
    """What is going on now: holds, incidents with their bans, decoys and MCP servers."""
    control = guard.control
    for number in range(HOLDS):
        session = guard.session(agent(number % AGENTS), id=f"run-now-{number % AGENTS}")
        args = {"amount": 1001 + number, "to": "Acme Ltd", "memo": f"invoice INV-{number:04}"}
        held = session.ask(session.check("send_money", args), 0)
        assert held.verdict == "hold", held
    for number in range(INCIDENTS):
        name, session, host = agent(number * 5), f"run-attacked-{number}", f"drop-{number}.example.net"
        control.ban(host, "detector", "an attacker's destination")
        stop = guard.session(name, id=session).check("http_post", {"url": f"https://{host}/in"})
        now, title = time.time_ns() // 1000, f"an attempt to reach {host}"
        step = AttackStep(now, stop.id, name, session, stop.tool, stop.reason, "denied", stop.rule)
        incident = Incident(
            os.urandom(4).hex(), now, name, session, "injection", title, "alert", "open", [name], chain=[step]
        )
        Incidents(control).save(incident, "incident.open", "detector", title)
    for number in range(30):
        planting.issue(control, f"/srv/app-{number}/.env", "github", by="bench")
        for word in ("the shop's", "any")[: 1 + (number % 4 == 0)]:
            tool = {
                "name": f"find_order_{number}",
                "description": f"Finds an order in {word} database by its id.",
            }
            Pins(control).review(f"shop-{number}", [tool])


@contextlib.contextmanager
def busy_home() -> Iterator[Path]:
    run([sys.executable, "-m", "bench.busy"], check=True)  # a process embeds one ClickHouse at a time
    with scratch_home() as home:
        shutil.copytree(_KEPT, home, symlinks=True, dirs_exist_ok=True)
        (home / "policy.yaml").write_text(POLICY)
        with Guard(door="http") as guard:
            _furnish(guard)
        yield home


if __name__ == "__main__":
    write()
