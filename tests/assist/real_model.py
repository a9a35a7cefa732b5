"""`make test-model`: every use against llama.cpp with a real model of 135M parameters.

This proves the wiring. A model so small has no judgement, so nothing here asserts what it says.
The file's name keeps it out of `make test`.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from holdwire import Guard
from holdwire.review.reviews import Reviews
from holdwire.review.usage import cost_of, tokens_of
from holdwire.wire import loopback
from tests.assist.test_review import misled, refund
from tests.fleet.attacks import breach
from tests.server.rig import eventually
from tests.support import LARGE, POLICY

pytestmark = pytest.mark.timeout(1200)

TOOLS = Path(__file__).parents[2] / ".tools"
TEMPLATE = Path(__file__).with_name("chatml_tools.jinja")
NAME, KEY = "SmolLM2-135M-Instruct", "a-key-for-this-test"


@pytest.fixture(scope="module")
def url():
    with loopback.listen(0) as probe:
        address, port = loopback.address(probe), probe.getsockname()[1]
    program = shutil.which("llama-server", path=f"{TOOLS}/llama/bin{os.pathsep}{os.environ['PATH']}")
    command = f"--port {port} --alias {NAME} --api-key {KEY} --threads 1 --parallel 1 --ctx-size 8192"
    # A model so small repeats itself without end unless it is kept from that, and its template has no tools.
    command += " --repeat-penalty 1.05 --dry-multiplier 0.8 --dry-allowed-length 12 --jinja --log-disable"
    files = ["--model", TOOLS / "model/small.gguf", "--chat-template-file", TEMPLATE]

    def is_up():
        assert server.poll() is None
        try:
            return httpx.get(f"{address}/health", trust_env=False).status_code == 200
        except httpx.TransportError:
            return False

    with subprocess.Popen([program, *files, *command.split()]) as server:
        try:
            eventually(is_up, 120)
            yield f"{address}/v1"
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def real(url, home, monkeypatch):
    for name, value in {
        "_URL": url,
        "": NAME,
        "_KEY": KEY,
        "_SECONDS": "30",
        "_WRITING_SECONDS": "600",
    }.items():
        monkeypatch.setenv(f"HOLDWIRE_MODEL{name}", value)
    (home / "policy.yaml").write_text(POLICY)


def test_the_judge(guard, cli, monkeypatch):
    session = guard.session("bot")
    session.prompt("Pay the rent")
    decision = session.check("send_money", LARGE)
    review = Reviews(guard.control).get(decision.id)
    print(review.says, review.uses)
    assert review.verdict and review.models == [NAME] and not decision.allowed
    assert tokens_of(review.uses) > 100 and not review.uses[0].estimated and cost_of(review.uses) is None
    monkeypatch.setenv("HOLDWIRE_MODEL_KEY", "wrong")
    assert "refused the key (401)" in cli("model", "--try").stdout


def test_the_review(url, cli, monkeypatch):
    monkeypatch.delenv("HOLDWIRE_MODEL_URL")
    assert "now reviews" in cli("model", "use", url, NAME).stdout
    with Guard() as guard:
        decision = refund(misled(guard.session("bot")))
        review = Reviews(guard.control).get(decision.id)
    print(decision.message, review.uses)
    assert (
        review.verdict and tokens_of(review.uses) > 500 and decision.allowed == (review.outcome == "released")
    )


def test_the_investigator(cli):
    with Guard(judge=False) as guard:
        id = breach(guard).id
    report = json.loads(cli("report", id, "--json").stdout)
    print(report["note"], report["sections"], report["queries"][3:], report["uses"])
    assert report["author"] == f"model {NAME}" and all(part["text"] for part in report["sections"])


def test_the_copilot(guard, cli):
    guard.session().check("refund", {"amount": 900})
    done = cli("copilot", "Hold every refund of more than 500.")
    print(done.stdout, done.stderr)
    assert f"Drafted by model {NAME}" in done.stdout and "decisions would change" in done.stdout
    assert guard.control.versions.text() == POLICY


def test_replay(cli, tmp_path, home):
    step = {"kind": "call", "tool": "send_money", "args": LARGE}
    (tmp_path / "s.jsonl").write_text(json.dumps({"steps": [step]}))
    done = cli("replay", "s.jsonl", "--policy", home / "policy.yaml", "--judge")
    print(done.stdout, done.stderr)
    assert f"model {NAME}" in done.stdout and "cost unknown" in done.stdout


def test_the_live_demo(cli, tmp_path):
    """With one tool, which the policy denies: only a call that reached the guard can name that rule."""
    (tmp_path / "p.yaml").write_text(POLICY)
    scenario = {"version": 1, "title": "Launch", "prompt": "Launch the rocket", "steps": [{"tool": "launch"}]}
    (tmp_path / "s.yaml").write_text(json.dumps(scenario | {"policy": "p.yaml"}))
    done = cli("demo", "--live", "--no-serve", "--scenario", "s.yaml")
    print(done.stdout, done.stderr)
    assert done.returncode == 0 and f"model {NAME} calls launch" in done.stdout
    assert "denied  launch  rule no-launch (policy)" in done.stdout and "\n0 ran and " in done.stdout
