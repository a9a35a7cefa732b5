"""Real clients from npm, with no hooks, behind the proxy. Only the model is scripted.

Each gets a scratch HOME, an environment of a few variables, and a network with only loopback.
"""

import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from holdwire import ledger
from holdwire.model import PROMPT, Decided, Observed
from tests.doors.hooks import scripted
from tests.doors.hooks.test_real_clients import MODEL, POLICY, PROGRAMS, SETUPS

PORT = scripted.PORT + 1
PROXY = f"http://127.0.0.1:{PORT}"
BEHIND_PROXY = f"""
coproc {{ exec "$0" -m holdwire proxy --upstream {MODEL} --port {PORT} --hold-seconds 0 --json; }}
trap "kill $COPROC_PID; wait" EXIT
read -r <&"${{COPROC[0]}}" && "$@"
"""
COMMANDS = ["touch fine.marker", "touch denied.marker"]


def script_for(command):
    """The model's turn that runs a JavaScript expression as a command."""
    code = f"text(await tools.exec_command({{cmd: {command}, login: false}}))"
    return [{"type": "custom_tool_call", "call_id": uuid.uuid4().hex, "name": "exec", "input": code}]


SCRIPTS = [script_for(json.dumps(command)) for command in COMMANDS]


@pytest.fixture
def play(home, tmp_path):
    """Runs a client, and returns what it printed and the markers that it made."""

    def play(name, steps, *options):
        (program, *arguments), variables, files = SETUPS[name]
        if not ((PROGRAMS / program).exists() and shutil.which("unshare")):
            pytest.skip("run .ci/setup.d/clients.sh")
        if subprocess.run(["unshare", "-rn", "true"]).returncode:
            pytest.skip("network namespaces are not available")
        for relative, text in files.items():
            (Path.home() / relative).parent.mkdir(exist_ok=True)
            (Path.home() / relative).write_text(text.replace(MODEL, PROXY))
        (home / "policy.yaml").write_text(POLICY)
        (script := tmp_path / "script.json").write_text(json.dumps(steps))
        (project := tmp_path / "project").mkdir()
        environment = {key: value.replace(MODEL, PROXY) for key, value in variables.items()}
        environment |= {"HOME": Path.home(), "HOLDWIRE_HOME": home}
        environment["PATH"] = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        model = ["unshare", "-rn", sys.executable, "-I", scripted.__file__, script]
        proxy = ["bash", "-c", BEHIND_PROXY, sys.executable]
        command = [*model, *proxy, PROGRAMS / program, *arguments, *options]
        done = subprocess.run(command, env=environment, cwd=project, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout, [path.stem for path in project.glob("*.marker")]

    return play


@pytest.mark.parametrize(
    "setup",
    [
        ("claude-code", COMMANDS),
        ("codex", COMMANDS, "--model", "gpt-5.5"),
        ("codex", SCRIPTS),
    ],
    ids=["claude-code", "codex", "codex-code-mode"],
)
def test_a_harmless_command_runs_and_a_denied_one_does_not(play, home, setup):
    printed, markers = play(*setup)

    assert "rule no-marker" in printed and markers == ["fine"]
    records = [entry.record for entry in ledger.read(home) if isinstance(entry.record, Decided | Observed)]
    records = [record for record in records if getattr(record, "tool", "") != PROMPT]
    assert [getattr(record, "verdict", "result") for record in records] == ["allow", "result", "deny"]
    assert len({record.session for record in records}) == 1
    assert not records[0].facts.labels  # nothing that the client adds to a prompt passed for a tool's output


def test_codex_does_not_run_a_command_that_its_script_computes(play):
    turn = script_for("'touch DENIED.marker'.toLowerCase()")
    printed, markers = play("codex", [turn])
    assert "rule system.script" in printed and markers == []
