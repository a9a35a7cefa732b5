import json

import pytest

from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import checks, settings, trust
from tests.doors.hooks.driver import trust_in_codex

CLAUDE, CODEX = CLIENTS["claude-code"], CLIENTS["codex"]


@pytest.fixture(autouse=True)
def no_clients_found(monkeypatch):
    monkeypatch.setenv("PATH", "")


def failures(found):
    return [check.detail for check in found if check.status == "failed"]


def test_selftest_proves_every_client_without_one(cli):
    done = cli("selftest", "--json")
    rows = [(check["subject"], check["status"]) for check in json.loads(done.stdout)["checks"]]
    assert rows == [(subject, "ok") for subject in ("permissions", *CLIENTS, "policy", "ledger", "review")]
    assert done.returncode == 0


def test_doctor_passes_until_something_is_wrong(cli, home, tmp_path):
    assert failures(checks.installed_hooks(home, tmp_path)) == ["no client is guarded"]
    cli("install", "claude-code")
    done = cli("doctor")
    assert (done.returncode, "a bad call is blocked and a good one passes" in done.stdout) == (0, True)

    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    (home / "policy.yaml").write_text("version: 1\nrulez: []\n")
    ledger = next(home.glob("ledger/*/*.jsonl"))
    ledger.write_text(ledger.read_text().replace("echo hello", "echo HELLO"))
    home.chmod(0o755)
    done = cli("doctor", "--json")
    failed = [check["subject"] for check in json.loads(done.stdout)["checks"] if check["status"] == "failed"]
    assert (done.returncode, failed) == (1, ["permissions", "claude-code", "policy", "ledger"])


def edited(path, home, suffix):
    document = settings.with_hooks(CLAUDE, {}, home, 0)
    document["hooks"]["PreToolUse"][0]["hooks"][0]["command"] = f"{suffix} # {settings.RELAY}"
    path.parent.mkdir()
    path.write_text(json.dumps(document))


def test_a_hook_that_lets_everything_through_fails(home, tmp_path):
    edited(CLAUDE.settings(None), home, "true")
    assert "does not block `rm -rf /`" in failures(checks.installed_hooks(home, tmp_path))[1]


def test_a_moved_installation_is_one_failure(home, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", str(tmp_path / "gone/python"))
        settings.install(CLAUDE, CLAUDE.settings(None), home)
    [failure] = failures(checks.installed_hooks(home, tmp_path))
    assert "another installation" in failure


def test_a_projects_own_command_is_never_run(home, tmp_path):
    edited(CLAUDE.settings(tmp_path), home, f": > {tmp_path}/ran")
    [failure] = failures(checks.installed_hooks(home, tmp_path))
    assert "were edited" in failure
    assert not (tmp_path / "ran").exists()


def test_codex_hooks_fail_until_they_are_trusted(home, tmp_path):
    settings.install(CODEX, CODEX.settings(None), home)
    [failure] = failures(checks.installed_hooks(home, tmp_path))
    assert "not trusted yet" in failure
    trust_in_codex()
    assert not failures(checks.installed_hooks(home, tmp_path))
    settings.install(CODEX, CODEX.settings(None), home, wait=5)
    assert not trust.is_trusted(CODEX.settings(None))


@pytest.mark.parametrize("name", ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"])
def test_doctor_names_the_modes_that_skip_hooks(cli, home, tmp_path, monkeypatch, name):
    cli("install", "claude-code")
    monkeypatch.setenv(name, "0")
    found = list(checks.installed_hooks(home, tmp_path))
    assert not failures(found) and "claude --bare" in found[-1].detail
    monkeypatch.setenv(name, "1")
    path = CLAUDE.settings(None)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"env": {name: "true"}}))
    assert [name in detail for detail in failures(checks.installed_hooks(home, tmp_path))] == [True, True]
