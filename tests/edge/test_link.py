import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from holdwire import Guard, ledger
from holdwire.edge.client import Client
from holdwire.edge.reports import Reporter
from holdwire.errors import HoldwireError
from holdwire.ledger.shipping import Exporter
from holdwire.model import Acted, Decided
from holdwire.state import Control, planting
from holdwire.state.repair import repair
from tests.faults.doors import command
from tests.server.rig import eventually, serving
from tests.support import LARGE, POLICY, records

NO_WEATHER = "version: 1\nrules:\n  - {id: no-weather, tool: get_weather, verdict: deny}\n"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("holdwire.edge.link.SHIP_SECONDS", 0.05)
    monkeypatch.setattr("holdwire.edge.link.RETRY_SECONDS", (0.05, 0.1))


@pytest.fixture
def rig(home):
    (home / "policy.yaml").write_text(POLICY)
    with serving(home) as rig:
        yield rig


@pytest.fixture
def edge(rig, tmp_path):
    with Guard(home=tmp_path / "edge", server=rig.url, token=rig.secrets["agent"]) as guard:
        yield guard


def rule(guard, agent="bot"):
    return guard.session(agent).check("get_weather").rule


def calls(home):
    return sorted(record.id for record in records(home, Decided))


def test_policy_and_containment_are_pushed(rig, edge):
    assert edge.session().check("launch").rule == "no-launch"
    rig.act("/v1/policy", text=NO_WEATHER)
    eventually(lambda: rule(edge) == "no-weather")
    with Control(rig.home) as terminal:
        terminal.set_standing("bot", "quarantined", "lee")
    eventually(lambda: rule(edge) == "containment.quarantined")
    edge.control.set_standing("bot", "normal", "someone at the edge")
    edge.control.set_hold_mode(False, "someone at the edge")
    assert rule(edge) == "containment.quarantined" and edge.containment().hold_mode
    rig.act("/v1/agents/standing", agent="bot", standing="normal")
    eventually(lambda: rule(edge) == "no-weather")


def test_a_decoy_tripped_at_the_edge_quarantines_everywhere_until_the_server_restores(rig, edge):
    _, text = planting.issue(rig.control, "the wiki", "github", by="lee")
    eventually(lambda: edge.containment() and edge.decoys().known)
    theft = edge.session("bot").check("http_post", {"url": "https://drop.example.net", "body": text})
    assert theft.source == "decoy"
    eventually(
        lambda: rig.check("get_weather")["verdict"] == "deny" and edge.link.mirror.at_server().standings
    )
    rig.act("/v1/agents/standing", agent="bot", standing="normal")
    eventually(lambda: rule(edge) == "default")
    edge.close()
    assert rig.check("get_weather")["verdict"] == "allow"
    assert records(edge.home, Acted)[-1].action == "restore"  # or a repair would quarantine it again


@pytest.mark.parametrize(("action", "verdict"), [("approve", "allow"), ("reject", "deny")])
def test_a_hold_at_the_edge_is_answered_at_the_server(rig, edge, action, verdict):
    session = edge.session("bot")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(session.ask, session.check("send_money", LARGE), 60)
        hold = eventually(lambda: rig.read("/v1/holds"))[0]
        assert hold["args"] == LARGE
        rig.act(f"/v1/holds/{hold['id']}/{action}")
        assert waiting.result().verdict == verdict and "the-operator" in waiting.result().reason


def test_a_hold_answered_at_the_edge_leaves_the_servers_inbox(rig, edge):
    session = edge.session("bot")
    hold = session.file(session.check("send_money", LARGE))
    eventually(lambda: rig.read("/v1/holds"))
    edge.control.holds.answer(hold.id, False, "lee")
    eventually(lambda: rig.read(f"/v1/holds/{hold.id}").get("by") == "edge the-agent: lee")


def test_while_the_server_is_away_orders_hold_and_no_record_is_lost_or_doubled(home, tmp_path):
    (home / "policy.yaml").write_text(NO_WEATHER)
    with serving(home) as rig:
        linked = {"home": tmp_path, "server": rig.url, "token": rig.secrets["agent"]}
        first = Guard(**linked)
        rule(first)
        eventually(lambda: calls(home))
    with first, Guard(**linked) as second:
        assert {rule(guard) for guard in (first, second) * 100} == {"no-weather"}
        with serving(home, port=int(rig.url.rpartition(":")[2])) as rig:
            eventually(lambda: calls(home) == calls(tmp_path))
            assert rig.read("/v1/records", agent="bot", limit=1)[0]["origin"] == "the-agent"
    assert len(calls(home)) == 201 and ledger.verify(home).ok


def test_a_repair_while_the_server_is_away_lifts_none_of_its_orders(home, tmp_path):
    with serving(home) as rig:
        rig.control.set_standing("bot", "quarantined", "lee")
        edge = Guard(home=tmp_path, server=rig.url, token=rig.secrets["agent"])
    with edge:
        for path in tmp_path.glob("control.db*"):
            path.unlink()
        assert repair(tmp_path, "lee")
        edge.control.database.reopen_if_replaced()
        edge.control.ban("drop.example.net", "lee")  # so that the guard looks at once
        assert "no policy from the server" in edge.session("bot").check("get_weather").reason
        with serving(home, port=int(rig.url.rpartition(":")[2])):
            eventually(lambda: rule(edge) == "containment.quarantined")


@pytest.mark.parametrize("damage", [lambda data: data.replace(b'":', b'":9'), lambda data: data[:8]])
def test_a_damaged_cursor_holds_no_record_back(rig, edge, damage):
    edge.link.close()
    reporter, client = Reporter(edge.control, edge.link.mirror), Client(rig.url, rig.secrets["agent"])
    for _ in range(2):
        rule(edge)
        edge.ledger.checkpoint()
        while reporter.ship(client):
            pass
        (path := edge.link.mirror.folder / "cursor").write_bytes(damage(path.read_bytes()))
    client.close()
    assert len(calls(rig.home)) == 2


def test_an_idle_guard_ships_again_what_a_restored_server_lacks(home, tmp_path):
    with serving(home) as rig:
        guard = Guard(home=tmp_path, server=rig.url, token=rig.secrets["agent"])
        rule(guard)
        eventually(lambda: calls(home) and b'":' in (guard.link.mirror.folder / "cursor").read_bytes())
    for name in "ledger", "ledger-heads":
        shutil.rmtree(home / name)
    with guard, serving(home, port=int(rig.url.rpartition(":")[2])):
        eventually(lambda: calls(home) == calls(tmp_path))


def test_enrolling_says_when_the_server_will_not_take_earlier_records(rig, tmp_path, monkeypatch):
    with Guard(home=tmp_path) as guard:
        rule(guard, "earlier")
    monkeypatch.setenv("HOLDWIRE_TOKEN", rig.token("agent", "edge", "mine"))
    monkeypatch.setenv("HOLDWIRE_HOME", str(tmp_path))
    for words in ("enrol", rig.url), ("enrol",):
        assert "records wait here: this token cannot speak for `earlier`" in command(*words)[1]
    for name in "ledger", "ledger-heads":
        shutil.rmtree(tmp_path / name)
    assert "records wait" not in command("enrol")[1]


def work(rig, home, count):
    with Guard(home=home, server=rig.url, token=rig.secrets["agent"]) as guard:
        for _ in range(count):
            rule(guard)


def test_a_copy_of_a_home_ships_its_records_in_a_new_chain(rig, tmp_path, caplog):
    work(rig, tmp_path / "first", 1)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    work(rig, tmp_path / "first", 9)
    assert not caplog.text
    work(rig, tmp_path / "copy", 20)
    assert "this home was restored or copied" in caplog.text
    assert set(calls(rig.home)) == {*calls(tmp_path / "first"), *calls(tmp_path / "copy")}
    assert len(calls(rig.home)) == 30
    assert ledger.verify(rig.home).ok and ledger.verify(tmp_path / "copy").ok


def test_a_copy_that_wrote_before_it_could_know_raises_an_alert_and_goes_on(rig, tmp_path):
    work(rig, tmp_path / "first", 1)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    work(rig, tmp_path / "first", 1)
    with Guard(home=tmp_path / "copy") as unlinked:
        for _ in range(9):
            rule(unlinked)
    work(rig, tmp_path / "copy", 0)
    work(rig, tmp_path / "copy", 3)
    assert len(calls(rig.home)) == 5
    assert "alert.ledger" in [record.action for record in records(rig.home, Acted)]


def test_closing_ships_what_is_left(rig, edge):
    rule(edge)
    edge.close()
    assert len(calls(rig.home)) == 1


def test_a_new_guard_with_a_bad_token_or_address_does_not_start(rig, tmp_path):
    with pytest.raises(HoldwireError, match="no valid token"):
        Guard(home=tmp_path, server=rig.url, token="holdwire_0")
    with pytest.raises(HoldwireError, match="not a server's address"):
        Guard(home=tmp_path, server="localhost", token="holdwire_0")


def test_a_guard_may_share_the_servers_home(rig):
    with Guard(server=rig.url, token=rig.secrets["agent"]) as guard:
        for standing, wanted in ("quarantined", "containment.quarantined"), ("normal", "default"):
            rig.act("/v1/agents/standing", agent="bot", standing=standing)
            eventually(lambda wanted=wanted: rule(guard) == wanted)
    assert len(calls(rig.home)) == len(set(calls(rig.home))) and ledger.verify(rig.home).ok


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_orders_after_its_parent_has_stopped_listening(tmp_path):
    from bench.serving import running

    with running() as server, Guard(home=tmp_path, server=server.url, token=server.agent_token) as guard:
        context = multiprocessing.get_context("fork")
        child = context.Process(target=eventually, args=(lambda: rule(guard) == "containment.quarantined",))
        child.start()
        guard.link.close()
        server.post("/v1/agents/standing", agent="bot", standing="quarantined")
        child.join()
    assert child.exitcode == 0


def test_an_agent_token_loosens_nothing_and_touches_no_other_agent(rig):
    rig.act("/v1/agents/standing", agent="mine", standing="quarantined")
    rig.act("/v1/agents/standing", agent="secret", standing="heightened")
    theirs = msgspec.to_builtins(
        rig.control.holds.get(rig.check("send_money", LARGE, agent="mine-2")["hold"])
    )
    bound, key = rig.client(rig.token("agent", "edge", "mine*")), "0" * 64
    mark = {"by": "lee", "reason": "", "time": 0}
    report = {
        "key": key,
        "agents": {"mine": mark | {"standing": "normal"}, "other": mark},
        "holds": [
            theirs | {"state": "approved"},
            theirs | {"id": "1" * 16, "agent": "other"},
            theirs | {"id": "2" * 16, "policy_file": "/etc/passwd"},
        ],
    }
    assert len(bound.post("/v1/edge/report", json=report).json()["refused"]) == 2
    assert rig.control.containment().standings == {"mine": "quarantined", "secret": "heightened"}
    assert rig.act(f"/v1/holds/{'2' * 16}/approve").get("policy_file") is None
    assert rig.check("send_money", LARGE, agent="mine-2")["hold"] == theirs["id"]
    orders = bound.post("/v1/edge/orders", json={"key": key}).json()["orders"]
    assert orders["containment"]["standings"] == {"mine": "quarantined"}


@pytest.mark.parametrize(
    ("agent", "edit", "cause"), [("other", b"Oslo", "cannot speak"), ("mine", b"Rome", "hash")]
)
def test_forged_or_edited_records_are_refused_with_one_alert(rig, tmp_path, agent, edit, cause):
    with Guard(home=tmp_path) as guard:
        guard.session(agent).check("get_weather", {"city": "Oslo"})
    exporter, bound = Exporter(tmp_path), rig.client(rig.token("agent", "edge", "mine"))
    body = {
        "key": exporter.public_key,
        "lines": [line.replace(b"Oslo", edit).decode() for line in exporter.after({})],
    }
    for _ in range(2):
        assert cause in bound.post("/v1/edge/ledger", json=body).json()["refused"][0]
    assert calls(rig.home) == []
    assert [record.action for record in records(rig.home, Acted)].count("alert.ledger") == 1
