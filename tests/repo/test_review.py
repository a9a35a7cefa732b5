"""Feedback after an edit, through the real hook command and its resident process."""

import json

import pytest

from holdwire.repo import freeze
from holdwire.state import Control
from tests.doors.hooks.driver import Player, through_command
from tests.repo.rig import KEY


@pytest.fixture
def edit(repo):
    player = Player("claude-code", through_command(repo.home), cwd=repo.root)

    def run(name, text):
        args = {"file_path": str(repo.root / name), "content": text}
        verdict, reason = player.call("Write", args)
        if verdict != "allow":
            return reason
        repo.write({name: text})
        reply = player.result("Write", args, "done").text
        return reply and json.loads(reply)["hookSpecificOutput"]["additionalContext"]

    return run


def test_nothing_of_a_repository_runs_until_a_person_has_set_it_up(repo, edit):
    repo.commit({".gitignore": "scratch/\n", ".venv/bin/ruff": "#!/bin/sh\necho > ran\necho []\n"})
    (repo.root / ".venv/bin/ruff").chmod(0o755)
    assert edit("a.py", "recieve = 1\n") == ""
    assert not (repo.root / "ran").exists()
    repo.init()
    assert "a.py:1:1: error: 'recieve' is misspelt" in edit("a.py", "recieve = 2\n")
    assert (repo.root / "ran").exists()
    assert edit("a.py", "receive = 1\n") == edit("scratch/b.py", "recieve = 1\n") == ""
    freeze.freeze(repo.home, repo.root)
    assert "rule repo.frozen" in edit("tests/test_a.py", "")


def test_feedback_is_sanitised_and_a_loop_waits_for_a_person(repo, edit):
    repo.commit({}).init()
    name, text = "a\u200b\x1b[2J.txt", f"{KEY}\n"
    first, _, third, fourth = (edit(name, text + "\n" * count) for count in range(4))
    assert "<untrusted-" in first
    assert not any(each in first for each in (KEY, "\u200b", "\x1b", "ask a person"))
    assert "ask a person" in third
    assert "rule repo.halted" in fourth
    assert edit("other.txt", "fine\n") == ""
    with Control() as control:
        control.holds.answer(fourth.rpartition("holdwire approve ")[2].split("`")[0], True, "tester")
    assert "Mend these" in edit(name, text + "\n" * 3)
    assert edit(name, "mended\n") == ""
