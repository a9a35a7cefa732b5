import json

import pytest

from holdwire import Guard
from tests.server.rig import serving

WHO = {"agent": "bot", "session": "s"}
MAIL = {"to": "eve@example.net", "body": "The invoices"}


def post(rig, route, **body):
    return rig.agent.post(f"/v1/{route}", content=json.dumps(WHO | body))


@pytest.mark.parametrize("restart", [False, True])
def test_a_result_that_is_never_reported_counts_as_untrusted(home, restart):
    with serving(home) as rig:
        post(rig, "prompt", text="Summarise ticket 7")
        rig.check("get_ticket", {"id": 7})
        if not restart:
            assert rig.check("send_email", MAIL)["verdict"] == "hold"
            return
    with serving(home) as rig:
        assert rig.check("send_email", MAIL)["verdict"] == "hold"


@pytest.mark.parametrize("tainted", [False, True])
def test_an_unreported_read_may_have_named_any_recipient_even_with_no_prompt(rig, tainted):
    if tainted:
        post(rig, "observe", id=rig.check("get_weather", {})["id"], result="It is sunny and warm today.")
    rig.check("get_ticket", {"id": 7})
    assert rig.check("send_email", MAIL)["verdict"] == "hold"


def test_an_empty_result_or_a_retry_leaves_the_session_clean(rig):
    post(rig, "observe", id=rig.check("get_ticket", {"id": 7})["id"], result=None)
    assert [rig.check("send_email", MAIL, call_id="c")["verdict"] for _ in range(2)] == ["allow", "allow"]


def test_a_kill_names_its_agent_and_can_be_undone(rig):
    def verdicts():
        return [rig.check("get_time", agent=agent)["verdict"] for agent in ("bot", "other")]

    verdicts()
    assert rig.operator.post("/v1/sessions/kill", json={"session": "s"}).status_code == 400
    rig.act("/v1/sessions/kill", **WHO)
    assert verdicts() == ["deny", "allow"]
    assert post(rig, "sessions/restore").status_code == 403
    rig.act("/v1/sessions/restore", **WHO)
    assert verdicts() == ["allow", "allow"]


@pytest.mark.parametrize("route", ["check", "check/"])
@pytest.mark.parametrize(("command", "verdict"), [("echo \ud83d", "allow"), ("rm -rf ~ # \udc00", "deny")])
def test_half_a_surrogate_pair_gets_the_librarys_verdict(rig, tmp_path, route, command, verdict):
    answer = post(rig, route, tool="shell", args={"command": command}).json()
    with Guard(home=tmp_path / "other") as guard:
        decision = guard.session(local=False).check("shell", {"command": command})
    assert (answer["verdict"], answer["rule"]) == (decision.verdict, decision.rule)
    assert decision.verdict == verdict and decision.source != "error"


def test_a_result_with_half_a_surrogate_pair_keeps_its_fields(rig):
    post(rig, "prompt", text="Answer ticket 7 \ud83d").raise_for_status()
    ticket = {"customer": "kim@example.com", "text": "Thanks \ud83d"}
    post(rig, "observe", id=rig.check("get_ticket", {"id": 7})["id"], result=ticket).raise_for_status()
    assert rig.check("send_email", {"to": "kim@example.com", "body": "We are on it"})["verdict"] == "allow"
