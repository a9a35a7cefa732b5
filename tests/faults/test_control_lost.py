"""The control database is lost: calls are denied with the cause, until a backup or a repair ends that."""

import shutil

import pytest

from holdwire import Guard, HoldwireError
from holdwire.model import Acted
from holdwire.state import Containment, Control, planting
from holdwire.state.repair import repair
from tests.support import records

CONTAINED = Containment({"rogue": "quarantined"}, frozenset({"s"}), frozenset({"drop.example.org"}))


def contain(control):
    for agent, standing in (("rogue", "quarantined"), ("bot", "heightened"), ("bot", "normal")):
        control.set_standing(agent, standing, "lee")
    control.kill("s", "lee")
    control.ban("drop.example.org", "lee")
    control.ban("example.com", "lee")
    control.unban("example.com", "lee")
    planting.issue(control, "the wiki", by="lee")


def remove(home):
    for path in home.glob("control.*"):
        path.unlink()


@pytest.mark.parametrize("lose", [remove, lambda home: (home / "control.db").write_bytes(b"")])
def test_a_repair_contains_again_what_the_ledger_shows(home, lose):
    with Control() as control:
        contain(control)
    assert repair(home, "kim") == []
    lose(home)
    with pytest.raises(HoldwireError, match="holdwire repair"):
        Guard()
    assert "The decoy at the wiki is no longer recognised" in repair(home, "kim")[-1]
    with Guard() as guard:
        assert guard.containment() == CONTAINED
    assert [record.by for record in records(home, Acted) if record.action == "control.repair"] == ["kim"]


def test_a_running_guard_denies_until_a_backup_is_put_back(home, tmp_path, monkeypatch):
    monkeypatch.setattr("holdwire.core.engine.REFRESH_SECONDS", -1)
    with Guard() as guard:
        contain(guard.control)
        shutil.copy(home / "control.db", tmp_path)  # without its log, which must hold none of this
        remove(home)
        assert "control.db`: it is missing" in guard.session().check("get_weather").reason
        shutil.copy(tmp_path / "control.db", home)
        assert guard.session().check("get_weather").allowed
        assert guard.containment() == CONTAINED


@pytest.mark.parametrize("sql", ["DELETE FROM items", "UPDATE items SET key = 'other'"])
def test_a_row_that_went_or_changed_is_noticed(home, sql):
    with Control() as control:
        contain(control)
        control.database.query(f"{sql} WHERE collection = 'decoys'")
    with pytest.raises(HoldwireError, match="list of decoys is damaged"):
        Guard()
    assert repair(home, "kim")
