"""The released home moves in whole: its own tests pass on a new replica that has only the database."""

import json
import shutil

import pytest

from holdwire import Guard, HoldwireError, ledger
from holdwire.core import history
from holdwire.fleet.incidents import Incidents
from holdwire.state import Control
from holdwire.state.moving import move_in
from tests.released import test_home as released
from tests.released.test_home import ask, made, set_clock  # noqa: F401 (fixtures)


class TestOnANewReplica:
    @pytest.fixture(autouse=True)
    def moved(self, made, database, home):  # noqa: F811
        move_in(home)
        shutil.rmtree(home)

    test_holds = staticmethod(released.test_holds_keep_their_answers)
    test_tokens = staticmethod(released.test_tokens_keep_their_roles)
    test_containment = staticmethod(released.test_containment_and_the_decoy_stand)
    test_sessions = staticmethod(released.test_a_session_keeps_its_taint_and_its_count)

    def test_the_ledger_the_policy_and_the_incident(self, made, home):  # noqa: F811
        assert ((report := ledger.verify(home)).ok, report.records) == (True, made["records"])
        with Guard() as guard:
            assert guard.session().check("launch").rule == "no-launch"
            assert [each.by for each in guard.control.versions.all()] == ["file", "kim", "kim"]
            assert Incidents(guard.control).get(made["incident"]).outbreak.denylist == ["drop.example.net"]


def test_a_home_with_state_must_move_in_first_and_only_once(made, database, cli):  # noqa: F811
    with pytest.raises(HoldwireError, match="run `holdwire move-in`"):
        Control()
    moved = json.loads(cli("move-in", "--json").stdout)
    assert (moved["sessions"], moved["records"]) == (4, made["records"])
    assert "a replica's already" in cli("move-in").stderr
    with Guard() as guard:
        assert guard.session("triage").check("get_time").source == "containment"
        assert ledger.verify(guard.home, made["key"]).ok


def test_a_database_in_use_is_left_alone(replica, home):
    (guard := replica("a")).session("bot", id="one").prompt("Hello")
    with pytest.raises(HoldwireError, match="is in use"):
        move_in(home)
    assert guard.session("triage").check("get_time").allowed


def test_a_replica_that_was_idle_takes_up_the_home_and_its_lost_journals(replica, home):
    idle = replica("a")
    for number, path in enumerate(sorted((home / "sessions").iterdir())):
        path.write_bytes(path.read_bytes()[:-20]) if number % 2 else path.unlink()
    move_in(home)
    for agent, id in ("support", "tainted"), ("billing", "paying"):
        assert idle.session(agent, id=id).check("get_time").rule == "flow.memory-lost"


def test_text_that_observe_mode_kept_opens_on_another_replica(replica, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("HOLDWIRE_DATABASE_URL")
        with Guard(home=tmp_path / "old", mode="observe") as guard:
            (session := guard.session("bot")).observe(session.check("get_time"), "noon")
    move_in(tmp_path / "old")
    assert history.sessions(replica("a").home, lambda _: True)[0][0].results == ["noon"]
