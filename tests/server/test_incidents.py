import json

from holdwire import Guard
from holdwire.demo import story
from holdwire.edge import link
from holdwire.fleet.engine import StoreError
from holdwire.server import detection
from tests.fleet.attacks import Agent, standings
from tests.server.rig import eventually, serving


def test_the_server_detects_traces_and_drafts_and_a_person_approves(home, cli, monkeypatch):
    with serving(home) as rig:
        guard = rig.server.guard
        told = story.Story(guard)
        for stage in told.stages:
            list(stage.play())
        (listed,) = rig.read("/v1/incidents", only="open")
        path = f"/v1/incidents/{listed['id']}"
        assert set(listed["agents"]) == set(story.AGENTS)
        assert guard.control.containment().hold_mode

        # A reader that comes after the trace is found too.
        late = Agent(guard, "late")
        outbreak = rig.read(path)["outbreak"]
        late.call("read_file", outbreak["zero"]["excerpt"], path=outbreak["exposed"][-1]["through"])
        eventually(lambda: standings(guard).get("late") == "heightened")

        assert rig.operator.post(f"{path}/approve", json={"proof": "other"}).status_code == 409
        assert rig.viewer.get("/v1/incidents/none").status_code == 404
        proof = rig.act(f"{path}/cure", budget=0)["cure"]["proof"]
        monkeypatch.setenv("HOLDWIRE_TOKEN", rig.secrets["operator"])
        done = cli("fleet", "approve", listed["id"], "--proof", proof, "--server", rig.url, "--json")
        assert json.loads(done.stdout)["cure"]["by"] == "the-operator", done.stderr
        assert not standings(guard)
        rules = [beat.decision.rule for beat in told.aftermath.play() if beat.decision]
        assert rules[2] == told.incident.cure.rule["id"]

        story.reset(guard.control)
        assert guard.control.versions.text() == "version: 1\n"
        assert (standings(guard), rig.read("/v1/bans"), rig.read("/v1/incidents", only="open")) == (
            {},
            {},
            [],
        )
        again = story.Story(guard)
        for stage in again.stages:
            list(stage.play())
        assert again.approve("ana").state == "cured"


def test_detection_needs_no_store_and_takes_up_what_it_missed(home, monkeypatch):
    def missing():
        raise StoreError("fleet history needs the `fleet` extra")

    monkeypatch.setattr(detection, "require_extra", missing)
    with serving(home) as rig, Guard() as guard:
        rig.act("/v1/hold-mode", on=False)
        Agent(guard, "first").read_ticket().leak()
        (first,) = eventually(lambda: rig.read("/v1/incidents"))
        assert rig.check("read_file", agent="first")["rule"] == "containment.quarantined"
        rig.act(f"/v1/incidents/{first['id']}/close")
    with Guard() as guard:
        Agent(guard, "second").read_ticket().leak()
        with serving(home) as rig:
            eventually(lambda: standings(guard))
            assert standings(guard) == {"second": "quarantined"}
            assert [each["state"] for each in rig.read("/v1/incidents")] == ["open", "closed"]


def test_an_edge_guard_ships_an_attack_without_waiting_its_turn(home, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "SHIP_SECONDS", 600)
    with serving(home) as rig:
        rig.act("/v1/hold-mode", on=False)
        with Guard(home=tmp_path, server=rig.url, token=rig.secrets["agent"]) as edge:
            Agent(edge).read_ticket().leak()
            assert eventually(lambda: edge.containment().standings) == {"bot": "quarantined"}
