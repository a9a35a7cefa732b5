"""A home, a repository and input files of a given size, for timing commands on."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from bench.repo import MODULE, git
from holdwire import Guard
from holdwire.doors.mcp.pins import Pins
from holdwire.ledger import Ledger
from holdwire.ledger.signing import Signer
from holdwire.model import Decided, Effect, Facts, Target
from holdwire.state.tokens import Tokens
from tests.fleet.attacks import breach


class Size(NamedTuple):
    records: int
    agents: int
    holds: int
    rules: int
    calls: int  # of the transcript
    tools: int
    files: int  # of 500 lines
    lines: int  # of the log


SMALL = Size(records=100, agents=3, holds=2, rules=5, calls=20, tools=10, files=5, lines=20)
LARGE = Size(300_000, agents=1000, holds=3000, rules=1000, calls=6000, tools=2000, files=200, lines=100_000)

_COMMANDS = (
    "pytest -q tests/test_{n}.py | tail",
    "grep -rn name_{n} src",
    "git diff HEAD~{n} > /tmp/{n}.diff",
)


def _policy(size: Size, limit: int) -> str:
    kinds = (
        "tool: pay_{n}, when: 'args.amount > {limit}'",
        "host: site{n}.example.net",
        "effect: write, path: 'data/set{n}/**'",
    )
    rules = (
        f"  - {{id: rule-{n}, {kinds[n % 3].format(n=n, limit=limit)}, verdict: hold}}\n"
        for n in range(size.rules)
    )
    steps = (f"    step_{n}: {{next: step_{(n + 1) % size.agents}}}\n" for n in range(size.agents))
    graph = f"graph:\n  agent: on-call\n  tools:\n{''.join(steps)}"
    return f"version: 1\nrules:\n{''.join(rules)}{graph}"


def _tools(size: Size, verb: str) -> list[dict[str, object]]:
    fields = {name: {"type": "string", "description": f"The record's {name}."} for name in ("id", "owner")}
    return [
        {
            "name": f"get_record_{n}",
            "description": f"{verb} one record of table {n}, with its owner and the time of its last change.",
            "inputSchema": {"type": "object", "properties": fields},
        }
        for n in range(size.tools)
    ]


def _transcript(size: Size) -> str:
    messages: list[object] = [{"role": "user", "content": "Make the tests pass"}]
    for n in range(size.calls):
        args = {"command": _COMMANDS[n % 3].format(n=n)}
        call = {"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": args}
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": f"# {n}\n{MODULE[:2000]}"}
        messages += {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}
    return "".join(f"{json.dumps(message)}\n" for message in messages)


def _inputs(size: Size) -> dict[str, str]:
    steps = [{"tool": "pay_0", "args": {"amount": 5000}, "expect": "hold"}]
    place = {"artifactLocation": {"uri": "app/module0.py"}}
    results = [
        {
            "ruleId": "R1",
            "message": {"text": f"finding {n}"},
            "locations": [{"physicalLocation": place | {"region": {"startLine": n % 400 + 1}}}],
        }
        for n in range(size.tools)
    ]
    servers = {f"server{n}": {"command": "npx", "args": [f"server-{n}"]} for n in range(size.files)}
    return {
        "new.yaml": _policy(size, 500),
        "new.cases.yaml": json.dumps([{"name": f"case {n}", "steps": steps} for n in range(size.files // 5)]),
        "transcript.jsonl": _transcript(size),
        "tools.json": json.dumps(_tools(size, "Reads")),
        "servers.json": json.dumps({"mcpServers": servers}),
        "lint.sarif": json.dumps({"runs": [{"tool": {"driver": {"name": "lint"}}, "results": results}]}),
        "build.log": "".join(
            f"\x1b[32mPASSED\x1b[0m tests/test_{n}.py::test_total in `0.{n}` s\n" for n in range(size.lines)
        ),
        "yes": "y\n",
    }


def _history(home: Path, size: Size) -> None:
    """Allowed calls of the last hours. The oldest has the id `OLDEST`."""
    ledger, now = Ledger(home), time.time_ns() // 1000
    for n in range(size.records):
        address, agent = f"customer{n}@example.com", f"agent-{n % size.agents}"
        args = {
            "to": address,
            "subject": f"Ticket {n}",
            "body": "The invoice is paid, and the ticket closed.",
        }
        effect = Effect("send", [Target("address", address, "example.com", "public", "user")])
        facts = Facts(agent, "send_email", args, [effect], labels=["untrusted"])
        id, moment = f"{(n + 1) * 0x9E3779B97F4A7C15 % (1 << 64):016x}", now - (size.records - n) * 50_000
        ledger.append(
            Decided(moment, id, f"s-{agent}", facts, "allow", "default", "9f2c41d07a3e", "library", 31)
        )
        os.environ.setdefault("OLDEST", id)
    ledger.close()


def build(home: Path, folder: Path, size: Size) -> Path:
    """Fills the home, sets the variables that name things in it, and returns the repository."""
    for name, text in _inputs(size).items():
        (folder / name).write_text(text)
    project = folder / "project"
    (project / "app").mkdir(parents=True)
    (project / "tests").mkdir()
    (project / "AGENTS.md").write_text("Run the tests.\n")
    git(project, "init", "-q")
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Start")
    for n in range(size.files):
        (project / ("tests" if n % 4 == 3 else "app") / f"module{n}.py").write_text(f"{MODULE}# {n}\n")
    git(project, "add", "-A")

    _history(home, size)
    with Guard() as guard:
        control = guard.control
        incident = breach(guard).id
        control.set_hold_mode(True, "bench")
        control.versions.apply(_policy(size, 1000), "bench")
        session = guard.session("payer")
        holds = [session.file(session.check("pay_0", {"amount": 5000 + n})).id for n in range(size.holds)]
        Pins(control).review("records", _tools(size, "Reads"))
        Pins(control).review("records", _tools(size, "Fetches"))
        tokens = {role: Tokens(control).create(role, role, "bench")[1] for role in ("agent", "operator")}
    os.environ.update(
        INCIDENT=incident,
        HOLD=holds[0],
        OTHER_HOLD=holds[-1],
        ROWS=str(size.records),
        KEY=Signer(home).public_key,
        AGENT_TOKEN=tokens["agent"],
        HOLDWIRE_TOKEN=tokens["operator"],
    )
    return project
