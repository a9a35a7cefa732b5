import json

from holdwire import Guard
from holdwire.model import Acted
from tests.server.rig import eventually
from tests.support import KEY, LARGE, POLICY, records, stored


def test_an_approver_sees_and_answers_only_its_agents_holds(rig):
    theirs, first, second = (
        rig.check("send_money", LARGE, agent=a)["hold"] for a in ("bot", "desk-1", "desk-2")
    )
    desk = rig.client(rig.token("approver", "desk", "desk-*"))

    def listed(**query):
        return [hold["id"] for hold in desk.get("/v1/holds", params=query).raise_for_status().json()]

    assert (listed(), listed(after=first), listed(agent="bot")) == ([first, second], [second], [])
    for path in f"/{theirs}", f"/{theirs[:4]}", f"?after={theirs}":
        assert desk.get(f"/v1/holds{path}").status_code == 404
    for action in "approve", "reject":
        assert desk.post(f"/v1/holds/{theirs}/{action}").status_code == 404
    assert desk.post(f"/v1/holds/{first}/approve", json={"always": True}).status_code == 403
    desk.post(f"/v1/holds/{first}/approve", json={"by": "Ana"}).raise_for_status()
    desk.post(f"/v1/holds/{second}/reject").raise_for_status()
    rig.act(f"/v1/holds/{theirs}/reject")
    assert listed(show="closed") == listed(show="all") == [second, first]
    answers = [each.by for each in records(rig.home, Acted) if each.action.startswith("hold.")]
    assert answers == ["Ana via desk", "desk", "the-operator"]


def test_an_approver_has_no_console(rig):
    assert rig.nobody.post("/sign-in", json={"secret": rig.secrets["approver"]}).status_code == 403
    for path in "/holds", "/live", "/console/holds/inbox", "/console/stream", "/v1/events", "/metrics":
        assert rig.approver.get(path).status_code == 403


def test_holds_are_filtered_by_context_and_paged(rig, cli, monkeypatch):
    ids = [
        rig.check("send_money", LARGE, session=f"s{n}", context={"tenant": n % 2})["hold"] for n in range(6)
    ]
    page = rig.read("/v1/holds", context='{"tenant": 1}', limit=1, after=ids[1])
    assert [(each["id"], each["context"]) for each in page] == [(ids[3], {"tenant": 1})]
    assert rig.viewer.get("/v1/holds?context=tenant").status_code == 400
    monkeypatch.setenv("HOLDWIRE_SERVER", rig.url)
    monkeypatch.setenv("HOLDWIRE_TOKEN", rig.secrets["approver"])
    listed = cli("holds", "--context", '{"tenant": 0}', "--after", ids[0], "--json").stdout
    assert [each["id"] for each in json.loads(listed)] == [ids[2], ids[4]]
    assert json.loads(cli("approve", ids[0], "--by", "Ana", "--json").stdout)["by"] == "Ana via the-approver"


def test_only_the_claimant_of_an_approved_call_gets_its_arguments(rig):
    more = "overrides: [{rule: flow.secret-*, verdict: hold}]\napprovals: {bot: {remedy: 'quote {id}'}}"
    rig.act("/v1/policy", text=POLICY + more)
    rig.server.guard.refresh()
    asked = rig.check("send_money", args := LARGE | {"memo": KEY}, context={"key": KEY})
    assert asked["remedy"] == f"quote {asked['hold']}"
    path = f"/v1/holds/{asked['hold']}"

    def claim():
        answer = rig.agent.post(f"{path}/claim").raise_for_status().json()
        return answer["verdict"], answer["args"]

    assert claim() == ("hold", None)
    assert KEY not in rig.approver.post(f"{path}/approve").raise_for_status().text
    assert rig.client(rig.token("agent", "other", "other")).post(f"{path}/claim").status_code == 404
    assert [claim(), claim()] == [("allow", args), ("deny", None)]
    assert KEY.encode() not in stored(rig.home)


def test_a_call_that_was_not_asked_over_http_is_not_handed_out(rig):
    with Guard() as guard:
        session = guard.session("bot", id="s")
        id = session.file(session.check("send_money", LARGE)).id
        rig.act(f"/v1/holds/{id}/approve")
        assert rig.agent.post(f"/v1/holds/{id}/claim").status_code == 403
        assert guard.claim(id).args == LARGE


def test_an_edge_s_hold_keeps_its_expiry_and_context_and_is_claimed_there(rig, tmp_path):
    rig.act("/v1/policy", text=POLICY + "approvals: {bot: {expire: 3d}}")
    with Guard(home=tmp_path, server=rig.url, token=rig.secrets["agent"]) as edge:
        session = edge.session("bot", id="s", context={"tenant": "a"})
        id = session.file(session.check("send_money", LARGE)).id
        (copy,) = eventually(lambda: rig.read("/v1/holds", context='{"tenant": "a"}'))
        assert round(copy["expires"] - copy["created"]) == 3 * 24 * 3600
        rig.approver.post(f"/v1/holds/{id}/approve").raise_for_status()
        assert "not kept here" in rig.agent.post(f"/v1/holds/{id}/claim").json()["error"]
        eventually(lambda: edge.control.holds.get(id).state == "approved")
        assert edge.claim(id).args == LARGE
