import os
import sqlite3
import subprocess
import sys

import pytest

from holdwire import HoldwireError, PolicyError
from holdwire.model import Acted
from holdwire.state import Control, caller
from tests.support import POLICY, records


@pytest.fixture
def control():
    with Control() as control:
        yield control


def test_containment_reaches_a_running_guard_at_its_next_call(guard, control, home):
    session, other = guard.session(agent="bot"), guard.session(agent="bot")
    control.set_standing("bot", "quarantined", "lee")
    assert session.check("get_time").source == "containment"
    assert guard.session(agent="else").check("get_time").allowed
    control.set_standing("bot", "normal", "kim")
    control.kill(session.id, "kim")
    assert [each.check("get_time").verdict for each in (session, other)] == ["deny", "allow"]
    actions = [(act.action, act.by) for act in records(home, Acted)]
    assert actions == [("quarantine", "lee"), ("restore", "kim"), ("kill", "kim")]


def test_an_action_that_cannot_be_recorded_does_not_happen(control, monkeypatch):
    control.set_standing("bot", "quarantined", "lee")
    monkeypatch.setattr(control.ledger, "append", lambda _: os.write(-1, b""))
    with pytest.raises(OSError):
        control.set_standing("bot", "normal", "lee")
    assert control.containment().standings == {"bot": "quarantined"}


def test_policy_versions_apply_at_once_and_roll_back(guard, control):
    session = guard.session()
    assert control.versions.apply(POLICY, "lee").number == 2
    assert session.check("launch").verdict == "deny"
    with pytest.raises(PolicyError):
        control.versions.apply("version: 1\nrulez: []", "lee")
    assert control.versions.text() == POLICY
    control.versions.roll_back(1, "lee")
    assert session.check("launch").verdict == "allow"


def test_an_edit_made_by_hand_is_kept_in_the_history(control):
    control.versions.apply(POLICY, "lee")
    control.versions.path.write_text("version: 1\n# mine\n")
    control.versions.apply(POLICY, "lee")
    assert control.versions.get(3).text == "version: 1\n# mine\n"


@pytest.mark.on_files
def test_a_newer_or_damaged_database_is_refused(home):
    connection = sqlite3.connect(home / "control.db")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(HoldwireError, match="newer than this Holdwire"):
        Control()
    for path in home.glob("control.db*"):
        path.unlink()
    (home / "control.db").write_bytes(b"not a database" * 99)
    with pytest.raises(HoldwireError, match="cannot use the control database"):
        Control()


def test_racing_processes_lose_no_update(home):
    code = (
        "from holdwire.state import Control\ntable = Control().table('n', int)\n"
        "for _ in range(25): table.update('n', lambda n: (n or 0) + 1)"
    )
    racers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [racer.wait() for racer in racers] == [0] * 4
    with Control() as control:
        assert control.table("n", int).get("n") == 100


def test_only_a_process_named_as_the_client_is_marked(control, cli):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as hook:
        assert caller.register(control, hook.pid, ["codex"]) is None
        assert cli("quarantine", "bot").returncode == 0
        assert caller.register(control, hook.pid, ["python", "pytest"]) == os.getpid()
    refused = cli("restore", "bot")
    assert refused.returncode == 2
    assert "only a person may run it" in refused.stderr
    assert control.containment().standings == {"bot": "quarantined"}
