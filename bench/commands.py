"""Every command as a whole process, on a small home with small inputs and on a large one."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench import worlds
from bench.harness import HOLDWIRE, Row, median, scratch_home
from holdwire import cli, home
from tests import cluster
from tests.assist import scripted
from tests.doors.mcp.hosted import BROWSER, hosting

SMALL_ROUNDS = 3

# Each command with the rest of its line for `sh`, in the order in which they run, from the repository.
# One that ends in `&` is timed until it answers, and stays.
LINES = {
    "completion": "bash",
    "check": "'git status && pytest -q | tail'",
    "status": "",
    "why": "$OLDEST",
    "log": "",
    "undo": "",
    "holds": "",
    "approve": "$HOLD",
    "reject": "$OTHER_HOLD",
    "quarantine": "agent-1",
    "restore": "agent-1",
    "kill": "s-agent-2",
    "ban": "drop.example.net",
    "pause": "--end",
    "ledger verify": "",
    "ledger show": "--agent agent-1",
    "ledger receipt": "$OLDEST > ../receipt.json",
    "ledger check": "../receipt.json --key $KEY",
    "ledger key": "",
    "replay": "../transcript.jsonl",
    "sanitize": "../build.log",
    "decoy plant": "../planted.env",
    "decoy list": "",
    "decoy identify": "< ../planted.env",
    "decoy remove": "--all",
    "decoy demo": "",
    "demo": "--no-serve",
    "demo new": "../mine",
    "fleet rebuild": "",
    "fleet load": "--rows $ROWS",
    "fleet query": "'SELECT agent, count() FROM calls GROUP BY agent'",
    "fleet heatmap": "",
    "fleet incidents": "",
    "fleet trace": "$INCIDENT",
    "fleet cure": "$INCIDENT --budget 1000000",
    "fleet approve": "$INCIDENT < ../yes",
    "fleet rollback": "$INCIDENT",
    "report": "$INCIDENT --no-model",
    "fleet close": "$INCIDENT",
    "model": "--try",
    "model use": "$HOLDWIRE_MODEL_URL $HOLDWIRE_MODEL",
    "model off": "",
    "copilot": "'Hold refunds over 500'",
    "policy lint": "../new.yaml",
    "policy test": "../new.cases.yaml",
    "policy graph": "../new.yaml",
    "policy schema": "",
    "policy rules": "",
    "policy learn": "../transcript.jsonl",
    "policy coverage": "../new.yaml",
    "policy backtest": "../new.yaml",
    "policy diff": "../new.yaml",
    "policy apply": "../new.yaml",
    "policy versions": "",
    "policy rollback": "2",
    "policy hold-mode": "on",
    "allow": "pypi:reqests",
    "init": "",
    "policy trust": "",
    "install": "claude-code",
    "run": "-- true",
    "doctor": "",
    "selftest": "",
    "uninstall": "",
    "mcp": "--url $UPSTREAM --port 0 --json &",
    "mcp serve": "",
    "mcp login": "$HOSTED",
    "mcp logout": "$HOSTED",
    "tools": "../tools.json",
    "mcp scan": "../tools.json",
    "mcp diff": "",
    "mcp approve": "records",
    "mcp wrap": "../servers.json",
    "mcp unwrap": "../servers.json",
    "proxy": "--upstream $UPSTREAM --port 0 --json &",
    "repo detect": "",
    "repo init": "",
    "repo run": "pre-commit",
    "repo format": "sarif < ../lint.sarif",
    "repo freeze": "",
    "repo lock": "",
    "repo status": "",
    "repo unlock": "",
    "repo unfreeze": "",
    "repo write": "build.txt --expect absent < ../build.log",
    "repo attest": "",
    "repo verify": "",
    "token create": "--role viewer --name reader",
    "token list": "",
    "token revoke": "reader",
    "integrations ocsf": "",
    "integrations guild": "--url https://holdwire.example.com",
    "integrations test": "",
    "serve": "--port 0 --json &",
    "console": "",
    "integrations status": "",
    "enrol": "$SERVE",
    "stop": "",
    "repair": "",
    "move-in": "",
}
_VARIABLES = {
    "enrol": "HOLDWIRE_HOME=../edge HOLDWIRE_TOKEN=$AGENT_TOKEN",
    "integrations test": "HOLDWIRE_OCSF_URL=$HOLDWIRE_MODEL_URL/models",
    "move-in": f"HOLDWIRE_DATABASE_URL=$DATABASE HOLDWIRE_KEY='{cluster.KEY}'",
}


def _run(name: str, project: Path, running: contextlib.ExitStack) -> float:
    """Milliseconds until the command has ended, or answers."""
    line = f"{_VARIABLES.get(name, '')} exec {HOLDWIRE} {name} {LINES[name].removesuffix('&')}"
    start, pipe = time.perf_counter(), subprocess.PIPE
    if LINES[name].endswith("&"):
        process = running.enter_context(subprocess.Popen(line, shell=True, cwd=project, stdout=pipe))
        running.callback(process.terminate)
        os.environ[name.upper()] = url = json.loads(process.stdout.readline())["url"]
        with contextlib.closing(http.client.HTTPConnection(url.split("/")[2], timeout=60)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse()
    else:
        done = subprocess.run(line, shell=True, cwd=project, input=b"", capture_output=True, check=False)
        assert not done.returncode, f"{name}: {(done.stdout[-1000:] + done.stderr).decode()}"
    return (time.perf_counter() - start) * 1000


def _round(size: worlds.Size, services: dict[str, str], postgres: cluster.Cluster) -> dict[str, float]:
    with scratch_home() as state, home.scratch() as folder, contextlib.ExitStack() as running:
        # Nothing of this machine's user may be reached, and Python runs as it does for them.
        variables = {"HOME": str(folder), "HOLDWIRE_HOME": str(state), "LANG": "C.UTF-8"}
        variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        os.environ.clear()
        os.environ.update(variables)
        project = worlds.build(state, folder.resolve(), size)
        os.environ.update(services, DATABASE=postgres.url(postgres.new_schema()))
        running.callback(subprocess.run, [HOLDWIRE, "stop"], capture_output=True)
        return {name: _run(name, project, running) for name in LINES}


def measure(corpus: Path | None) -> Iterator[Row]:
    untimed = {name for name, _ in cli.tree()} ^ LINES.keys()
    assert not untimed, f"the commands and the table differ in {untimed}"
    with (
        scripted.running() as endpoint,
        hosting() as (hosted, _),
        contextlib.closing(cluster.Cluster(fsync=True)) as postgres,
    ):
        rule = {"id": "refund", "verdict": "hold", "tool": "refund", "when": "args.amount > 500"}
        endpoint.answers = lambda asked: (
            {"rules": [rule]} if "Hold refunds" in str(asked) else scripted.opinion("uncertain")
        )
        services = scripted.variables(endpoint)
        services |= {"UPSTREAM": endpoint.address, "HOSTED": hosted, "BROWSER": BROWSER}
        small = [_round(worlds.SMALL, services, postgres) for _ in range(SMALL_ROUNDS)]
        large = _round(worlds.LARGE, services, postgres)
    sizes = (
        f"{a:,} / {b:,} {noun}"
        for noun, a, b in zip(worlds.Size._fields, worlds.SMALL, worlds.LARGE, strict=True)
    )
    yield Row(f"each as a process, small (median of {SMALL_ROUNDS}) / large (once)", ", ".join(sizes))
    for name, _ in cli.tree():
        what = f"`{name}`, until it answers" if LINES[name].endswith("&") else f"`{name}`"
        yield Row(what, f"{median(each[name] for each in small):,.0f} / {large[name]:,.0f} ms")
