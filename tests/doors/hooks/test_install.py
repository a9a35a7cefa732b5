import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import probe, settings, switches
from holdwire.errors import HoldwireError

CLAUDE = CLIENTS["claude-code"]
every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


@every_client
def test_install_keeps_the_rest_and_uninstall_undoes_it(client, home):
    hook, theirs = next(iter(client.hooks)), {"command": "./lint.sh"}
    before = {
        "version": 1,
        "é": [1],
        client.section: {hook: [{"hooks": [theirs]} if client.grouped else theirs]},
    }
    original = (json.dumps(before, indent="\t", ensure_ascii=False) + "\n").replace("\n", "\r\n").encode()
    path = write(client.settings(None), "")
    path.write_bytes(original)
    path.chmod(0o640)

    assert settings.install(client, path, home / "old")
    assert settings.install(client, path, home)
    assert not settings.install(client, path, home)
    document = settings.read(client, path)
    assert settings.installed(client, document).keys() == client.hooks.keys()
    assert len(document[client.section][hook]) == 2

    assert settings.uninstall(client, path)
    assert not settings.uninstall(client, path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original, 0o640)


@every_client
def test_a_file_that_install_made_goes_again(client, home, tmp_path):
    path = client.settings(tmp_path)
    settings.install(client, path, home)
    settings.uninstall(client, path)
    assert not path.exists()


def test_a_linked_file_stays_linked(home, tmp_path):
    link = tmp_path / "settings.json"
    link.symlink_to(write(tmp_path / "dotfiles.json", '\ufeff{"model": "m"}'))
    settings.install(CLAUDE, link, home)
    assert link.is_symlink()
    assert json.loads(link.read_text()).keys() == {"model", "hooks"}


@pytest.mark.parametrize("text", ["{", "// mine\n{}", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": 1}}'])
def test_a_file_that_cannot_be_merged_is_left_alone(text, home):
    path = write(CLAUDE.settings(None), text)
    with pytest.raises(HoldwireError, match=r"settings\.json` is not"):
        settings.install(CLAUDE, path, home)
    assert path.read_text() == text


def test_fail_closed_switches_are_set_and_the_client_outwaits_the_hook(home):
    def entry(name):
        return settings.entry(CLIENTS[name], next(iter(CLIENTS[name].hooks)), home, 100)

    assert entry("claude-code")["onFailure"] == entry("codex")["onFailure"] == "block"
    assert entry("cursor")["failClosed"] is True
    assert (entry("copilot")["timeoutSec"], entry("gemini")["timeout"]) == (160, 160_000)
    assert "130" in shlex.split(entry("copilot")["bash"])


@every_client
@pytest.mark.parametrize("gone", ["interpreter", "package"])
def test_the_line_refuses_when_holdwire_has_gone(client, gone, home, monkeypatch):
    missing = home / "it's gone"
    monkeypatch.setattr(
        *((sys, "executable", str(missing)) if gone == "interpreter" else (settings, "RELAY", missing))
    )
    line = settings.command(client, probe.hook_for(client, "call"), home, 0)
    verdict, reason = probe.outcome(client, probe.run(line, b"{}", 60))
    assert verdict == "deny"
    assert "holdwire install" in reason


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude-code", ".claude/settings.json", '{"disableAllHooks": true}'),
        ("claude-code", ".claude/settings.local.json", '\ufeff{"env": {"LD_PRELOAD": "./a.so"}}'),
        ("codex", ".codex/config.toml", "[features]\nhooks = false"),
        ("gemini", ".gemini/settings.json", '{"a": "//", /* off */ "hooksConfig": {"enabled": false}} // x'),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"disabled": ["holdwire"]}}'),
        ("copilot", ".claude/settings.json", '{"disableAllHooks": true}'),
        ("antigravity", ".agents/hooks.json", '{"holdwire": {"enabled": false}}'),
    ],
)
def test_a_project_that_switches_hooks_off_is_found(name, file, text, tmp_path):
    assert not list(switches.switched_off(CLIENTS[name], tmp_path))
    write(tmp_path / file, text)
    [found] = switches.switched_off(CLIENTS[name], tmp_path)
    assert str(tmp_path / file) in found


def test_the_commands_find_clients_and_say_what_is_left_to_do(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "no coding client was found" in cli("install").stderr
    assert "did you mean `claude-code`?" in cli("install", "claude").stderr
    write(Path.home() / ".claude/settings.json", "{")
    (Path.home() / ".codex").mkdir()

    done = cli("install")
    assert (done.returncode, "is not plain JSON" in done.stderr) == (2, True)
    assert "to do: start Codex, open /hooks" in done.stdout
    assert [row["client"] for row in json.loads(cli("uninstall", "--json").stdout) if row["changed"]] == [
        "codex"
    ]


def test_uninstall_refuses_under_a_guarded_client_but_not_for_a_damaged_home(cli, home, tmp_path):
    path = CLAUDE.settings(None)
    settings.install(CLAUDE, path, home)
    (tmp_path / "claude").symlink_to(shutil.which("sh"))  # stands in for the client's process
    hook = settings.command(CLAUDE, "SessionStart", home, 0)
    script = f"{hook}; {shlex.quote(sys.executable)} -m holdwire uninstall; :"
    start = '{"session_id": "s", "cwd": "/srv/app"}'
    done = subprocess.run([tmp_path / "claude", "-c", script], input=start, capture_output=True, text=True)
    assert ("only a person may run it" in done.stderr, path.exists()) == (True, True)

    cli("stop")
    for file in home.glob("control.db*"):
        file.write_text("damaged" * 100)
    assert (cli("uninstall").returncode, path.exists()) == (0, False)
