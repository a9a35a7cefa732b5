import os
import time

import pytest

from holdwire import Guard
from holdwire.state import Control
from holdwire.state.versions import REFUSED

A, B, C = (f"version: 1\nrules: [{{id: {name}, tool: {name}, verdict: deny}}]\n" for name in "abc")
BROKEN = "version: 1\nrules: [{id: x, verdict: denny}]\n"


@pytest.fixture
def file(home):
    return home / "policy.yaml"


def test_each_edit_that_a_guard_enforced_is_one_version(home, file):
    file.write_text(A)
    with Guard() as one, Guard() as other:
        for text in B, BROKEN, C, A:
            file.write_text(text)
            one.refresh()
            other.refresh()
        one.control.versions.apply(B, "ana")
        found = one.control.versions.all()
    assert [(v.number, v.text, v.by) for v in found] == [
        (1, A, "file"), (2, B, "file"), (3, C, "file"), (4, A, "file"), (5, B, "ana"),
    ]  # fmt: skip


def test_an_edit_has_the_date_of_the_file_and_not_of_the_next_apply(home, file):
    file.write_text(A)
    os.utime(file, (then := time.time() - 86400, then))
    with Control() as control:
        control.versions.apply(B, "ana")
        first, applied = control.versions.all()
        assert first.time == pytest.approx(then, abs=1)
        file.write_text(C)
        os.utime(file, (then, then))  # as `cp -p` leaves it
        assert applied.time <= control.versions.all()[2].time <= time.time()


def test_a_broken_file_is_not_in_force_and_is_kept_when_it_is_replaced(home, file, cli, tmp_path):
    file.write_text(A)
    Guard().close()
    file.write_text(BROKEN)
    (tmp_path / "same.yaml").write_text(A)
    assert "no difference" in cli("policy", "diff", "same.yaml").stdout
    with Control() as control:
        assert [v.text for v in control.versions.all()] == [A]
        control.versions.apply(B, "ana")
        assert [(v.text, v.note) for v in control.versions.all()] == [(A, ""), (BROKEN, REFUSED), (B, "")]


def test_other_line_ends_and_another_guards_file_add_no_version(home, tmp_path):
    (tmp_path / "mine.yaml").write_text(C)
    with Guard(tmp_path / "mine.yaml") as guard:
        assert guard.control.versions.all() == []
        guard.control.versions.apply("\ufeff" + A.replace("\n", "\r\n"), "ana")
        Guard().close()
        assert len(guard.control.versions.all()) == 2
