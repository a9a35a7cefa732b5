import sqlite3
import time

import msgspec
import pytest

from holdwire.model import Decision
from holdwire.state import Control
from holdwire.state.database import MIGRATIONS
from holdwire.state.holds import KEPT, Hold, UnknownHold


def made(number, lifetime=900, **more):
    id, now = f"h{number:03}", time.time()
    decision = Decision(id, "pay", "hold", "rule")
    context = {"tenant": f"t{number % 2}", "user": {"id": number % 5}}
    return Hold(
        id, f"agent-{number % 3}", f"s{number % 4}", {}, decision, f"d{id}", now, now + lifetime,
        **{"context": context} | more,
    )  # fmt: skip


@pytest.fixture
def control(tmp_path):
    with Control(tmp_path / "home") as control:
        yield control


def every_page(holds, show, **which):
    found = []
    while page := holds.page(show, 4, found[-1].id if found else "", **which):
        found += page
    assert holds.count(show, **which) == len(found)
    return [int(hold.id[1:]) for hold in found]


@pytest.mark.parametrize(
    ("which", "fits"),
    [
        ({}, lambda n: True),
        ({"agent": "agent-1"}, lambda n: n % 3 == 1),
        ({"session": "s2"}, lambda n: n % 4 == 2),
        ({"context": {"tenant": "t1"}}, lambda n: n % 2 == 1),
        ({"context": {"tenant": "t1", "user.id": "3"}}, lambda n: n % 10 == 3),
        ({"context": {"user": {"id": 3}}, "agent": "agent-0"}, lambda n: n % 15 == 3),
        ({"context": {"tenant": "t"}}, lambda n: False),
        ({"agent": ""}, lambda n: False),
        ({"visible": lambda agent: agent != "agent-0"}, lambda n: n % 3),
        ({"visible": lambda agent: agent != "agent-0", "agent": "agent-0"}, lambda n: False),
    ],
)
def test_pages_hold_each_hold_that_fits_once_and_in_order(control, which, fits):
    holds, answered = control.holds, [23, 3, 33, 10, 1, 18, 2, 13]
    for number in range(40):
        holds.file(made(number))
    for number in answered:
        holds.answer(f"h{number:03}", number % 2 == 0, "ana")
    assert every_page(holds, "pending", **which) == [n for n in range(40) if fits(n) and n not in answered]
    assert every_page(holds, "closed", **which) == [n for n in reversed(answered) if fits(n)]
    assert every_page(holds, "all", **which) == [n for n in reversed(range(40)) if fits(n)]


def test_answering_a_page_does_not_move_the_next(control):
    for number in range(6):
        control.holds.file(made(number))
    for hold in control.holds.page(limit=3):
        control.holds.answer(hold.id, True, "ana")
    assert [hold.id for hold in control.holds.page(after="h002")] == ["h003", "h004", "h005"]
    with pytest.raises(UnknownHold):
        control.holds.page(after="gone")


def test_an_overdue_hold_is_closed_and_an_old_one_goes_with_its_call(control):
    control.holds.file(made(1, -KEPT - 1), b"sealed")
    control.holds.file(made(2, -1))
    assert [(h.id, h.state) for h in control.holds.page("closed", 1)] == [("h002", "expired")]
    assert control.database.hold_call("h001") == b"sealed"
    control.holds.note_rejection(made(3), "ana", "")
    assert control.database.hold_call("h001") is None
    assert [hold.id for hold in control.holds.page("closed")] == ["h003", "h002"]


def test_a_hold_that_was_approved_for_good_stays_approved_but_its_approval_ends(control, monkeypatch):
    control.holds.file(made(1))
    control.holds.answer("h001", True, "ana", always=True)
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert (control.holds.get("h001").state, control.holds.claim("dh001")) == ("approved", None)


@pytest.mark.on_files
def test_holds_of_the_first_format_are_found_by_the_new_filters(tmp_path):
    (home := tmp_path / "home").mkdir(mode=0o700)
    old = [made(1, context={}), made(2, context={}, state="approved", by="ana")]
    with sqlite3.connect(home / "control.db") as database:
        for statement in (*MIGRATIONS[0], "PRAGMA user_version = 1"):
            database.execute(statement)
        for hold in old:
            row = hold.id, hold.digest, hold.state, hold.expires, msgspec.json.encode(hold)
            database.execute("INSERT INTO holds VALUES (?, ?, ?, ?, ?)", row)
    database.close()
    with Control(home) as control:
        assert control.holds.page(agent="agent-1", session="s1") == old[:1]
        assert control.holds.page("closed", agent="agent-2") == old[1:]
        assert control.holds.claim("dh002") == old[1]


def test_words_are_searched_and_a_page_can_be_chosen_by_its_number(control):
    for number in range(6):
        control.holds.file(made(number, note='say "Hi"' if number % 2 else "say"))
    assert every_page(control.holds, "pending", words=["SAY", '"hi"']) == [1, 3, 5]
    assert [hold.id for hold in control.holds.page(limit=2, skip=3)] == ["h003", "h004"]
