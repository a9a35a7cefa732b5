"""The wall clock jumps, while the clock that only counts on does not."""

import os
import time

import pytest

from holdwire import Guard, ledger
from holdwire.model import Decided
from holdwire.state.journal import Journals
from tests.faults.doors import command
from tests.faults.test_damage import COMMANDS, fill, lifted
from tests.support import LARGE, records

YEAR = 365 * 24 * 3600


@pytest.fixture(params=[-YEAR, YEAR], ids=["back", "forward"])
def jump(request, monkeypatch):
    def move(real=time.time_ns):
        monkeypatch.setattr(time, "time_ns", lambda: real() + request.param * 10**9)
        monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)

    return move


def test_no_stop_is_lifted_and_no_record_lost(home, tmp_path, jump):
    fill(home, tmp_path)
    before = {record.id for record in records(home, Decided)}
    jump()
    with Guard() as guard:
        guard.control.database.journals.sweep()
        assert guard.session().check("get_weather").allowed
    assert not list(lifted(home))
    assert before < {record.id for record in records(home, Decided)}
    assert ledger.verify(home).ok
    assert not any(command(*words.split())[0] for words in COMMANDS)


def test_a_session_that_has_expired_is_not_taken_for_a_new_one(home, tmp_path):
    fill(home, tmp_path)
    for path in (home / "sessions").iterdir():
        os.utime(path, (time.time() - YEAR,) * 2)
    (home / "sessions.swept").touch()
    os.utime(home / "sessions.swept", (time.time() - 2 * 24 * 3600,) * 2)
    Journals(home / "sessions").sweep()
    assert not list((home / "sessions").iterdir())
    assert not list(lifted(home))


def test_an_approval_does_not_outlast_a_jump(strict, jump):
    session = strict.session()
    hold = session.file(session.check("send_money", LARGE))
    strict.control.holds.answer(hold.id, True, "lee")
    jump()
    assert session.check("send_money", LARGE).verdict == "hold"
