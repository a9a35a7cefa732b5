"""Hooks that serve every user. They are written under a scratch root, which the users see as their `/etc`."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from holdwire.cli import install
from holdwire.clients.catalogue import CLIENTS
from holdwire.clients.events import HookOutput
from holdwire.doors.hooks import launch, managed, settings
from holdwire.errors import HoldwireError
from tests.doors.hooks.driver import Player
from tests.doors.sandbox.machine import _opened_up

CLAUDE = CLIENTS["claude-code"]
USERS = {"ann": 54331, "bob": 54332}


def test_install_is_readable_whatever_the_umask_and_uninstall_undoes_it(tmp_path, home, monkeypatch):
    monkeypatch.setattr(managed, "require_shared_installation", lambda: None)
    (theirs := managed.file(CLIENTS["gemini"], tmp_path)).parent.mkdir(parents=True)
    theirs.write_text('{\n  // ours\n  "model": "m"\n}\n')
    before, mask = theirs.read_text(), os.umask(0o077)
    try:
        install.install(for_all=True, root=tmp_path)
    finally:
        os.umask(mask)
    made = list(tmp_path.rglob("*"))
    assert sum(path.is_file() for path in made) == 5 and not list(home.iterdir())
    assert {path.stat().st_mode & 0o777 for path in made} == {0o755, 0o644}

    install.uninstall(for_all=True, root=tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == [before]


@pytest.mark.parametrize(("mode", "problem"), [(0o700, "closed to other"), (0o775, "can be changed by")])
def test_an_installation_that_is_not_fit_to_share_is_refused(monkeypatch, mode, problem):
    with tempfile.TemporaryDirectory() as folder:
        (python := Path(folder, "python")).touch(0o755)
        monkeypatch.setattr(sys, "executable", str(python))
        monkeypatch.setattr(settings, "RELAY", python)
        Path(folder).chmod(0o755)
        managed.require_shared_installation()
        Path(folder).chmod(mode)
        with pytest.raises(HoldwireError, match=problem):
            managed.require_shared_installation()


@pytest.mark.parametrize(
    ("words", "cause"),
    [("antigravity --managed", "no managed settings"), ("codex --managed --project", "different files"),
     ("codex", "is for managed settings")],
)  # fmt: skip
def test_options_that_do_not_fit(cli, tmp_path, words, cause):
    assert cause in cli("uninstall", *words.split(), "--root", tmp_path).stderr


class Users:
    """Ordinary users, each in a mount namespace whose `/etc` is the scratch root's."""

    def __init__(self, stack):
        self.root = Path(tempfile.mkdtemp(prefix="holdwire-"))
        stack.callback(shutil.rmtree, self.root)
        self.root.chmod(0o755)
        self._holder = _opened_up(stack)
        managed.install(CLAUDE, managed.file(CLAUDE, self.root), 0)
        for name, uid in USERS.items():
            (self.root / name).mkdir(mode=0o700)
            os.chown(self.root / name, uid, uid)
            stack.callback(launch.stop, self.home(name))
            with (self.root / "etc/passwd").open("a") as accounts:
                accounts.write(f"{name}:x:{uid}:{uid}::{self.root / name}:/bin/sh\n")

    def home(self, name):
        return self.root.joinpath(name, *managed.HOME.parts[1:])

    def run(self, name, *command, data="", **variables):
        uid = USERS.get(name, 54333)
        enter = ["nsenter", "--mount", f"--target={self._holder}", "unshare", "-m"]
        mount = ["sh", "-c", 'mount --bind "$0" /etc && exec "$@"', self.root / "etc"]
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        variables = {"HOME": str(self.root / name), "PATH": "/usr/bin:/bin"} | variables
        line = [*enter, *mount, *become, *command]
        return subprocess.run(line, input=data, env=variables, capture_output=True, text=True)

    def holdwire(self, name, *words, **variables):
        return self.run(name, sys.executable, "-m", "holdwire", *words, **variables)

    def shell(self, name, command, **variables):
        entries = settings.installed(CLAUDE, settings.read(CLAUDE, managed.file(CLAUDE, self.root)))

        def send(client, hook, data):
            done = self.run(name, "sh", "-c", entries[hook]["command"], data=data.decode(), **variables)
            return HookOutput(done.stderr if done.returncode else done.stdout, done.returncode)

        return Player(CLAUDE.name, send).shell(command)


def two_users():
    """Each has a home, a policy, a ledger and a resident process of their own."""
    if not shutil.which("bwrap"):
        pytest.skip("run .ci/setup.d/sandbox.sh")
    with contextlib.ExitStack() as stack:
        users = Users(stack)
        assert [users.shell(name, "rm -rf /").verdict for name in USERS] == ["deny", "deny"]
        rule = "{id: no-marker, path: '**/a.marker', verdict: deny}"
        users.run("ann", "tee", users.home("ann") / "policy.yaml", data=f"version: 1\nrules: [{rule}]\n")
        moved = dict.fromkeys(("HOME", "HOLDWIRE_HOME", "XDG_DATA_HOME"), str(users.root / "ann/elsewhere"))
        assert "no-marker" in users.shell("ann", "touch a.marker", **moved).reason
        assert users.shell("bob", "touch a.marker").verdict == "allow"
        for name, uid in USERS.items():
            assert {path.stat().st_uid for path in users.home(name).rglob("*")} == {uid}
            assert Path(f"/proc/{launch.running(users.home(name))}").stat().st_uid == uid
        assert "no-marker" not in users.holdwire("bob", "log").stdout
        assert "no-marker" in users.holdwire("ann", "log").stdout
        assert "has no account" in users.shell("nobody", "ls").reason

        [edit] = json.loads(users.holdwire("bob", "install", "claude-code", "--json").stdout)
        assert (edit["path"], edit["changed"]) == (CLAUDE.managed, False)
        assert (done := users.holdwire("bob", "doctor")).returncode == 0, done.stdout
        settings.install(CLAUDE, own := users.root / "bob/.claude/settings.json", users.home("bob"))
        for path in own, own.parent:
            os.chown(path, USERS["bob"], -1)
        told = users.holdwire("bob", "doctor", HOLDWIRE_HOME=str(users.root / "bob/other")).stdout
        assert "decided twice" in told and "the managed hooks use the home" in told


if os.geteuid() == 0:  # only root can become two users
    test_two_users = two_users
