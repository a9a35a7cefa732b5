"""The home's policy is cut or removed, which must be told from an edit where that can be done."""

import shutil

import pytest

from holdwire import Guard
from holdwire.control import Control
from holdwire.errors import PolicyError
from holdwire.model import Acted
from holdwire.policy import PolicyFiles
from tests.faults.doors import command
from tests.support import records

FIRST = "version: 1\nhosts:\n  deny:\n  - one.example.net\n"
BOTH = FIRST + "  - two.example.net\n"


def rule(guard):
    guard.refresh()
    return guard.session().check("fetch", {"url": "https://two.example.net/"}).rule


def test_a_policy_that_holdwire_wrote_is_refused_wherever_it_is_cut(home):
    with Control() as control:
        control.versions.apply(BOTH, "lee")
        for size in range(len(BOTH) - 1):
            (home / "policy.yaml").write_text(BOTH[:size])
            with pytest.raises(PolicyError):
                PolicyFiles(home)
            assert PolicyFiles(home, lasting=True).base.text == BOTH
        assert control.versions.text() == BOTH


def test_both_ways_out_work(guard, home):
    guard.control.versions.apply(BOTH, "lee")
    path = home / "policy.yaml"
    path.unlink()
    assert rule(guard) == "hosts.deny"
    shutil.copy(home / "policy.last-good.yaml", path)
    assert rule(guard) == "hosts.deny" and not guard.policies.errors
    guard.control.versions.apply(BOTH, "lee")
    path.write_text(FIRST)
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
