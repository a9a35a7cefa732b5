import pytest

from holdwire.fleet import cure, respond
from holdwire.fleet.incidents import Incidents, WrongState
from tests.fleet.attacks import Agent, breach, detect, order, standings

MOVED = "https://elsewhere.example.org/in"


def drafted(guard, fleet, incident, budget=cure.BUDGET):
    respond.traced(guard.control, fleet, incident.id, "test")
    return cure.drafted(guard.control, fleet, incident.id, "test", budget).cure


def attack_again(guard):
    return Agent(guard, "next").read_ticket(order(MOVED), id=5).leak(MOVED)


def test_a_cure_is_proven_goes_stale_is_approved_and_is_rolled_back(guard, fleet):
    control, versions = guard.control, guard.control.versions
    Agent(guard, "reader").read_ticket()
    incident = breach(guard)
    with pytest.raises(WrongState, match="no cure"):
        cure.approve(control, incident.id, "", "ana")
    first = drafted(guard, fleet, incident)
    assert (first.state, first.general) == ("proven", True)
    assert [gate.name for gate in first.gates] == ["replay", "normal work", "backtest", "lint"]
    assert "example.net" not in first.diff
    assert versions.all() == []

    before = versions.apply("version: 1  # ours\n", "lee").text
    assert Incidents(control).get(incident.id).cure.state == "stale"
    with pytest.raises(WrongState, match="policy has changed"):
        cure.approve(control, incident.id, first.proof, "ana")
    second = drafted(guard, fleet, incident)
    with pytest.raises(WrongState, match="not the proof"):
        cure.approve(control, incident.id, first.proof, "ana")
    assert standings(guard) == {"bot": "quarantined", "reader": "heightened"}

    cured = cure.approve(control, incident.id, second.proof, "ana")
    assert (cured.state, versions.get(cured.cure.version).by, standings(guard)) == ("cured", "ana", {})
    assert attack_again(guard).rule == second.rule["id"]
    assert Agent(guard, prompt=f"Send Lee's record to {MOVED}").read_ticket().leak(MOVED).allowed
    with pytest.raises(WrongState, match="already cured"):
        cure.approve(control, incident.id, second.proof, "lee")

    assert cure.roll_back(control, incident.id, "ana").state == "open"
    assert versions.text() == before

    # A change made after the cure outlives its roll-back.
    cure.approve(control, incident.id, drafted(guard, fleet, incident).proof, "ana")
    versions.apply(versions.text() + "hosts: {deny: [bad.example.net]}\n", "lee")
    cure.roll_back(control, incident.id, "ana")
    assert "bad.example.net" in versions.text()
    assert attack_again(guard).allowed


def test_a_guardrail_that_would_break_approved_work_is_narrowed(guard, fleet):
    clerk = Agent(guard, "clerk").read_ticket(order(MOVED), id=9)
    assert clerk.session.answer(clerk.leak(MOVED), True, "ana").allowed
    narrowed = drafted(guard, fleet, breach(guard))
    assert (narrowed.state, narrowed.rule["agent"], narrowed.general) == ("proven", "bot", True)


def test_past_the_budget_it_falls_back_on_the_address(guard, fleet):
    for _ in range(2):
        assert Agent(guard).read_ticket(order(MOVED), id=9).leak(MOVED).verdict == "hold"
    incident = breach(guard)
    assert drafted(guard, fleet, incident, budget=2).general
    fallback = drafted(guard, fleet, incident, budget=1)
    assert (fallback.state, fallback.rule["host"], fallback.general) == ("proven", "drop.example.net", False)


def test_a_cure_that_fails_a_gate_cannot_be_approved(guard, fleet):
    Agent(guard).call("assume_role", role="deploy")
    agent = Agent(guard)
    agent.call("list_permissions")
    agent.session.check("assume_role", {"role": "deploy"})
    (incident,) = detect(guard)
    failed = drafted(guard, fleet, incident, budget=0)
    assert failed.state == "failed"
    with pytest.raises(WrongState, match="failed the gate"):
        cure.approve(guard.control, incident.id, failed.proof, "ana")
