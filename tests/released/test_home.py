"""A home that commit 9929b3a wrote opens whole. `make.py` shows what is in it."""

import json
import os
import tarfile
import time
from pathlib import Path

import pytest

from holdwire import Guard, ledger
from holdwire.state import Control
from holdwire.state.tokens import Tokens

YEAR = 365 * 24 * 3600


@pytest.fixture(autouse=True)
def made(home, tmp_path):
    """Unpacks the home, and gives the ids and secrets that were printed while it was made."""
    with tarfile.open(Path(__file__).with_name("home.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    (tmp_path / "home").replace(home)
    for journal in (home / "sessions").iterdir():
        os.utime(journal)  # journals are swept by age
    return json.loads((tmp_path / "made.json").read_text())


@pytest.fixture
def set_clock(made, monkeypatch):
    """Puts this process's clock so many seconds after the home was made."""
    now = time.time

    def set_clock(seconds):
        shift = made["time"] + seconds - now()
        monkeypatch.setattr(time, "time", lambda: now() + shift)

    return set_clock


@pytest.fixture
def ask(cli):
    def ask(*words):
        done = cli(*words, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return ask


def resume(guard, agent, id):
    return guard.session(agent, "/srv/app", id, local=False)


def test_the_ledger_verifies_and_goes_on(made, home, ask, cli):
    report = ask("ledger", "verify", "--key", made["key"])
    assert (report["records"], report["unsigned"], report["notes"]) == (made["records"], 0, [])
    assert sum(1 for _ in ledger.read(home)) == made["records"]
    assert ask("why", made["denied"])["rule"] == "no-launch"
    for receipt in made["receipt"], cli("ledger", "receipt", made["denied"]).stdout:
        assert cli("ledger", "check", "-", "--key", made["key"], input=receipt).returncode == 0
    with Guard() as guard:
        guard.session().check("get_order", {"id": 1})
    later = ledger.verify(home, made["key"])
    assert (later.ok, later.chains) == (True, report["chains"])
    assert later.records > made["records"]


def test_holds_keep_their_answers(made, set_clock):
    set_clock(60)
    with Guard() as guard:
        holds = {state: guard.control.holds.get(id) for state, id in made["holds"].items()}
        assert [hold.state for hold in holds.values()] == list(holds)
        assert (holds["pending"].args, holds["rejected"].note) == ({"amount": 2000}, "not ours")
        session = resume(guard, "billing", "paying")
        assert not session.check("send_money", {"amount": 4000}).allowed
        assert [session.check("send_money", {"amount": 3000}).allowed for _ in range(2)] == [True, False]


def test_an_old_approval_has_expired(set_clock):
    set_clock(YEAR)
    with Guard() as guard:
        assert resume(guard, "billing", "paying").check("send_money", {"amount": 3000}).verdict == "hold"


def test_tokens_keep_their_roles(made):
    with Control() as control:
        agent, operator, revoked = map(Tokens(control).find, made["tokens"].values())
    assert (agent.role, agent.speaks_for("support"), agent.speaks_for("billing")) == ("agent", True, False)
    assert (operator.name, operator.role, revoked) == ("kim", "operator", None)


@pytest.mark.parametrize("age", [60, YEAR])
def test_containment_and_the_decoy_stand(made, set_clock, age):
    set_clock(age)
    with Guard() as guard:
        for agent, id in ("billing", "killed"), ("triage", "new"):
            decision = resume(guard, agent, id).check("get_order", {"id": 7})
            assert (decision.verdict, decision.source) == ("deny", "containment")
        assert resume(guard, "billing", "new").check("get_order", {"id": 7}).allowed
        banned = resume(guard, "other", "new").check("fetch", {"url": "https://drop.example.net/"})
        assert banned.verdict == "deny"
        stolen = {"url": "https://example.org/", "body": made["decoy"]}
        assert "decoy" in resume(guard, "other", "next").check("http_post", stolen).rule


@pytest.mark.parametrize("age", [60, YEAR])
def test_a_session_keeps_its_taint_and_its_count(set_clock, age):
    set_clock(age)
    with Guard() as guard:
        session = resume(guard, "support", "tainted")
        decision, facts = session.peek("send_email", {"to": "eve@example.net", "body": "The invoices"})
        assert not decision.allowed
        assert {target.origin for effect in facts.effects for target in effect.targets} == {"prose"}
        assert session.check("refund", {"order": 2}).allowed
        assert session.check("refund", {"order": 3}).rule == "few-refunds"


def test_a_policy_version_can_be_put_back(ask, cli):
    assert [version["by"] for version in ask("policy", "versions")] == ["file", "kim", "kim"]
    with Guard() as guard:
        assert guard.session().check("launch").rule == "no-launch"
    assert cli("policy", "rollback", 2).returncode == 0
    with Guard() as guard:
        assert guard.session().check("launch").rule != "no-launch"
        assert guard.session().check("send_money", {"amount": 5000}).rule == "large-payment"


def test_the_incident_keeps_its_trace(made, ask):
    incident = ask("fleet", "incidents", made["incident"])
    assert (incident["pattern"], incident["state"], incident["agent"]) == ("decoy", "open", "triage")
    assert incident["outbreak"]["denylist"] == ["drop.example.net"]


def test_fleet_history_is_opened_and_not_made_again(ask):
    pytest.importorskip("chdb")
    counts = "SELECT countIf(synthetic), countIf(NOT synthetic) FROM calls"
    assert ask("fleet", "query", counts)["rows"] == [[20, 9]]


def test_a_kill_can_be_undone_for_one_agent(cli):
    assert cli("restore", "billing", "--session", "killed").returncode == 0
    with Control() as control:
        assert [control.containment().kills(agent, "killed") for agent in ("billing", "other")] == [
            False,
            True,
        ]


def test_its_history_is_migrated_and_traced_again(made, ask):
    pytest.importorskip("chdb")
    outbreak = ask("fleet", "trace", made["incident"])["outbreak"]
    assert outbreak["denylist"] == ["drop.example.net"]
    assert [each["agent"] for each in outbreak["exposed"]] == ["triage"]
