import time

import msgspec
import pytest

from holdwire import Guard
from holdwire.state import Containment, Control, Mark, repair


def verdicts(guard):
    return [guard.session(agent, id="a1").check("get_time").verdict for agent in ("ann", "bob")]


def test_a_kill_is_of_one_agents_session_and_can_be_undone(guard, cli):
    guard.session("ann", id="a1").check("get_time")
    assert cli("kill", "a1").returncode == 0
    assert verdicts(guard) == ["deny", "allow"]
    assert "is not killed" in cli("restore", "bob", "--session", "a1").stderr
    assert cli("restore", "ann", "--session", "a1").returncode == 0
    assert verdicts(guard) == ["allow", "allow"]


def test_an_id_that_several_agents_use_needs_its_agent(guard, cli):
    verdicts(guard)
    assert "2 agents have a session `a1`: `ann`, `bob`" in cli("kill", "a1").stderr
    assert cli("kill", "a1", "--agent", "bob").returncode == 0
    assert verdicts(guard) == ["allow", "deny"]


def test_a_kill_stored_without_an_agent_stands_for_all_until_each_is_restored(guard):
    guard.control.table("killed", Mark, watched=True).put("a1", Mark("lee", "", time.time()))
    assert verdicts(guard) == ["deny", "deny"]
    guard.control.restore_session("ann", "a1", "lee")
    assert verdicts(guard) == ["allow", "deny"]


def test_an_edge_lifts_no_kill_of_its_servers(guard):
    ordered = msgspec.json.decode(b'{"killed": ["a1"]}', type=Containment)
    guard.control.kill("a1", "lee")
    guard.control.restore_session("ann", "a1", "lee")
    guard.control.kill("b2", "lee", agent="bob")
    both = ordered.with_kills_of(guard.control.containment())
    assert [both.kills(agent, id) for id in ("a1", "b2") for agent in ("ann", "bob")] == [
        True,
        True,
        False,
        True,
    ]


@pytest.mark.on_files
def test_a_repair_keeps_whose_session_was_killed(home):
    with Control() as control:
        for agent in ("ann", "bob"):
            control.kill("a1", "lee", agent=agent)
        control.restore_session("bob", "a1", "lee")
    (home / "control.db").write_bytes(b"")
    repair.repair(home, "lee")
    with Guard() as guard:
        assert verdicts(guard) == ["deny", "allow"]
