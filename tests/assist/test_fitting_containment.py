"""An attempt that was stopped contains its session, and everything that reports it says so."""

import json

import pytest

from holdwire import Guard, ledger
from holdwire.assist import alerts
from holdwire.fleet import respond
from holdwire.fleet.detect import Detection
from holdwire.fleet.incidents import AttackStep
from holdwire.integrations import ocsf
from holdwire.review.reviews import Review
from tests.assist.scripted import opinion
from tests.server.rig import eventually, serving
from tests.support import LARGE, POLICY


def test_a_condemned_call_kills_one_customer_s_session_until_its_incident_ends(model, home, cli):
    model.answers = [opinion("malicious")]
    (home / "policy.yaml").write_text(POLICY)
    with serving(home) as rig:
        assert rig.check("send_money", LARGE, session="eve")["verdict"] == "deny"
        (incident,) = eventually(lambda: rig.read("/v1/incidents"))
        assert incident["response"] == "kill"
        assert [rig.check("ping", session=each)["verdict"] for each in ("eve", "ana")] == ["deny", "allow"]
        assert [(each["agent"], each["session"]) for each in rig.read("/v1/status")["killed"]] == [
            ("bot", "eve")
        ]
        assert "killed: session `eve` of `bot`: malicious" in cli("status").stdout
        assert "1 session killed" in cli("status", "--line").stdout
        findings = [json.loads(line) for line in filter(None, map(ocsf.finding, ledger.read(home)))]
        assert {f["disposition"] for f in findings if f["finding_info"]["uid"] == incident["id"]} == {
            "Blocked"
        }
        rig.act(f"/v1/incidents/{incident['id']}/close")
        assert rig.check("ping", session="eve")["verdict"] == "allow" and not rig.read("/v1/status")["killed"]


def test_a_condemned_call_of_a_coding_client_quarantines_it(model, home):
    model.answers = [opinion("malicious")]
    (home / "policy.yaml").write_text(POLICY)
    with Guard(door="hook") as guard:
        assert guard.session("coder", id="s").check("send_money", LARGE).verdict == "deny"
        assert guard.session("coder", id="t").check("ping").rule == "containment.quarantined"


@pytest.mark.parametrize(
    ("outcome", "door", "response"),
    [("denied", "http", "kill"), ("ran", "http", "quarantine"), ("denied", "hook", "quarantine")],
)
def test_a_malicious_alert_quarantines_for_what_got_through_or_a_coding_client(
    guard, outcome, door, response
):
    step = AttackStep(1, "call", "bot", "eve", "send_email", "it sent", outcome, decisive=True, door=door)
    alert = respond.respond(guard.control, Detection("new-destination", "alert", [step]))
    incident = alerts.note(guard.control, Review(alert.id, "bot", "malicious", 1, outcome="quarantined"))
    allowed = [guard.session("bot", id=each).check("ping").allowed for each in ("eve", "ana")]
    assert (incident.response, allowed) == (response, [False, response == "kill"])
    respond.close(guard.control, alert.id, "lee")
    assert guard.session("bot", id="eve").check("ping").allowed
