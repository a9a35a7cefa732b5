"""Folders that Holdwire did not make, and homes that are another user's."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from holdwire import Guard, ledger
from holdwire.errors import HoldwireError

OWNER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


def allows(home):
    with Guard(home=home) as guard:
        return guard.session(id="s").check("get_time").allowed and ledger.verify(guard.home).ok


def everything(folder):
    return {path: (path.stat().st_uid, path.stat().st_mtime_ns) for path in folder.rglob("*")}


@pytest.fixture
def folder(home):
    """One that every user can reach."""
    assert allows(home)  # imports all that is needed, while it can be read
    with tempfile.TemporaryDirectory() as made:
        os.chmod(made, 0o755)
        yield Path(made)


@contextlib.contextmanager
def acting_as_owner():
    os.setegid(OWNER)
    os.seteuid(OWNER)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@pytest.mark.parametrize("mode", [0o1777, 0o777, 0o2775, 0o755])
def test_an_existing_folder_keeps_its_mode_and_all_that_is_put_in_it_is_private(tmp_path, mode):
    tmp_path.chmod(mode)
    assert allows(tmp_path)
    assert tmp_path.stat().st_mode & 0o7777 == mode
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []


def test_where_anyone_can_write_commands_find_the_same_private_home(home, cli):
    home.chmod(0o1777)
    assert allows(home)
    assert [path.name for path in home.iterdir()] == [f"holdwire-{os.geteuid()}"]
    assert "get_time" in cli("log").stdout


def test_a_policy_where_anyone_can_write_is_neither_obeyed_nor_passed_over(home):
    home.chmod(0o1777)
    (home / "policy.yaml").write_text("version: 1\nextends: none\n")
    with pytest.raises(HoldwireError, match="every user can write there"):
        Guard()


def test_a_rebuild_deletes_no_folder_that_holdwire_did_not_make(home, cli):
    pytest.importorskip("chdb")
    (home / "fleet/data").mkdir(parents=True)
    (home / "fleet/data/vans.csv").write_text("plate\n")
    for _ in range(2):
        assert "was not made by Holdwire" in cli("fleet", "rebuild").stderr
    assert (home / "fleet/data/vans.csv").exists()


@as_root
def test_a_private_part_that_another_user_made_is_refused(home):
    home.chmod(0o1777)
    (home / "holdwire-0").mkdir()
    os.chown(home / "holdwire-0", OWNER, OWNER)
    with pytest.raises(HoldwireError, match="belongs to"):
        Guard()


@as_root
@pytest.mark.parametrize("used", [True, False])
def test_root_leaves_nothing_in_a_user_s_home(folder, cli, monkeypatch, used):
    os.chown(folder, OWNER, OWNER)
    if used:
        with acting_as_owner():
            assert allows(folder)
    before = everything(folder)
    monkeypatch.setenv("HOLDWIRE_HOME", str(folder))
    for words in ["quarantine", "bot"], ["status"], ["ledger", "key"], ["ledger", "receipt", "1"]:
        assert "sudo -u" in cli(*words).stderr
    for words in ["log"], ["why"], ["ledger", "verify"], ["ledger", "show"]:
        assert cli(*words).returncode == 0
    assert everything(folder) == before
    with acting_as_owner():
        assert allows(folder)


@as_root
def test_sudo_does_not_make_the_user_s_home(folder, monkeypatch):
    os.chown(folder, OWNER, OWNER)
    monkeypatch.setenv("SUDO_UID", str(OWNER))
    with pytest.raises(HoldwireError, match="sudo -u"):
        Guard(home=folder / ".local/share/holdwire")
    assert everything(folder) == {}


@as_root
@pytest.mark.parametrize("left", ["ledger-heads/heads.json", "control.db", "ledger/*/*", "sessions/*"])
def test_a_file_that_root_left_is_named_with_the_way_out(folder, left):
    os.chown(folder, OWNER, OWNER)
    with acting_as_owner():
        assert allows(folder)
    os.chown(next(folder.glob(left)), 0, 0)
    with acting_as_owner():
        try:
            with Guard(home=folder) as guard:
                said = guard.session(id="s").check("get_time").remedy
        except HoldwireError as error:
            said = error.help
    assert f"sudo chown -R {OWNER} {folder}" in said


@as_root
def test_a_volume_that_its_group_may_write_is_a_home(folder):
    os.chown(folder, 0, OWNER)
    folder.chmod(0o2775)
    with acting_as_owner():
        assert allows(folder)
    with pytest.raises(HoldwireError, match="sudo -u"):
        Guard(home=folder)
