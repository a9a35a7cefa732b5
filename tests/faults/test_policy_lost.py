"""The home's policy is cut or removed, which must be told from an edit where that can be done."""

import shutil

import pytest

from holdwire import Guard
from holdwire.errors import PolicyError
from holdwire.model import Acted
from holdwire.policy import PolicyFiles
from holdwire.policy.kept import BLOCK
from holdwire.state import Control
from tests.faults.doors import command
from tests.support import KEY, records

FIRST = "version: 1\nhosts:\n  deny:\n  - one.example.net\n"
BOTH = FIRST + "  - two.example.net\n"


def rule(guard):
    guard.refresh()
    return guard.session().check("fetch", {"url": "https://two.example.net/"}).rule


def test_a_policy_that_is_cut_inside_a_line_or_at_a_block_is_refused(home):
    text = "#" * (BLOCK - len(FIRST) - 1) + "\n" + BOTH
    with Control() as control:
        control.versions.apply(text, "lee")
        for size in (0, BLOCK, *range(BLOCK + 1, len(text) - 1)):
            (home / "policy.yaml").write_text(text[:size])
            with pytest.raises(PolicyError):
                PolicyFiles(home)
            assert PolicyFiles(home, lasting=True).base.text == text
        assert control.versions.text() == text
        assert "policy: refused" in command("status")[1]


def test_going_back_by_hand_to_the_version_before_is_no_loss(guard, home):
    guard.control.versions.apply(BOTH, "lee")
    assert rule(guard) == "hosts.deny"
    (home / "policy.yaml").rename(home / "policy.yaml~")  # as an editor or git does
    assert rule(guard) == "hosts.deny" and "is missing" in guard.control.versions.source()
    (home / "policy.yaml").write_text(FIRST)
    assert rule(guard) == "default" and not guard.policies.errors


def test_both_ways_out_work(guard, home):
    guard.control.versions.apply(BOTH, "lee")
    path = home / "policy.yaml"
    path.unlink()
    assert rule(guard) == "hosts.deny"
    shutil.copy(home / "policy.last-good.yaml", path)
    assert rule(guard) == "hosts.deny" and not guard.policies.errors
    guard.control.versions.apply(BOTH, "lee")
    path.write_text(BOTH[:-3])
    assert rule(guard) == "hosts.deny" and "holdwire policy apply" in guard.policies.errors[0].help
    assert not command("policy", "apply", path)[0]
    assert rule(guard) == "default"


def test_a_person_may_delete_the_last_lines_of_their_file_and_it_is_recorded_once(home):
    (home / "policy.yaml").write_text(BOTH)
    with Guard() as guard, Guard() as other:
        was = guard.policies.base.version
        (home / "policy.yaml").write_text(BOTH[:-3])
        assert rule(guard) == "hosts.deny"
        (home / "policy.yaml").write_text(FIRST)
        assert rule(guard) == rule(other) == "default"
    (change,) = records(home, Acted)
    assert (change.action, change.detail) == (
        "policy.change",
        {"policy": guard.policies.base.version, "was": was},
    )


def test_a_change_made_while_no_guard_ran_is_recorded(home, tmp_path):
    for text in (BOTH, FIRST):
        (path := tmp_path / "mine.yaml").write_text(text)
        Guard(path).close()
    assert [(record.action, record.subject) for record in records(home, Acted)] == [
        ("policy.change", str(path))
    ]


def test_a_refused_file_is_not_in_force_and_its_secret_is_not_shown(guard, home):
    versions = guard.control.versions
    versions.apply(FIRST, "lee")
    (home / "policy.yaml").write_text(f"{BOTH}# {KEY}\n")
    assert versions.in_force() == FIRST
    assert versions.text().startswith(BOTH) and KEY not in versions.text()
