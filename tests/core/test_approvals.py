import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdwire.model import Answered
from holdwire.state import Control, holds
from tests.support import KEY, LARGE, records, stored


async def agrees(call, decision):
    return call.args == LARGE and decision.rule == "large-payment"


def fails(call, decision):
    raise ConnectionError("the chat is down")


@pytest.mark.parametrize(
    ("approver", "verdict"),
    [
        (None, "hold"),
        (lambda call, decision: True, "allow"),
        (agrees, "allow"),
        (lambda call, decision: False, "deny"),
        (lambda call, decision: "no", "deny"),
        (fails, "hold"),
    ],
)
def test_an_approver_answers_holds_and_never_denials(strict, approver, verdict):
    strict.approver = approver
    session = strict.session()
    assert session.check("send_money", LARGE).verdict == verdict
    assert asyncio.run(session.acheck("send_money", LARGE)).verdict == verdict
    assert session.check("launch").verdict == "deny"


def test_an_answer_is_recorded_with_its_author(strict, home):
    session = strict.session()
    decision = session.answer(session.check("send_money", LARGE), True, "lee")
    assert (decision.verdict, decision.source, decision.reason) == ("allow", "human", "approved by lee")
    assert [(record.id, record.by) for record in records(home, Answered)] == [(decision.id, "lee")]
    assert session.answer(session.check("launch"), True, "lee").verdict == "deny"


def when_filed(action):
    def wait():
        with Control() as control:
            while not (waiting := control.holds.pending()):
                time.sleep(0.005)
            action(control, waiting[0].id)

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    return thread


@pytest.mark.parametrize(("approved", "verdict"), [(True, "allow"), (False, "deny")])
def test_a_waiting_call_gets_its_answer(strict, approved, verdict):
    session = strict.session()
    person = when_filed(lambda control, id: control.holds.answer(id[:6], approved, "lee"))
    assert session.ask(session.check("send_money", LARGE), 60).verdict == verdict
    person.join()
    assert session.check("send_money", LARGE).verdict == ("hold" if approved else "deny")


def test_a_quarantine_while_waiting_outranks_the_approval(strict):
    def contain_then_approve(control, id):
        control.set_standing("bot", "quarantined", "kim")
        control.holds.answer(id, True, "lee")

    session = strict.session(agent="bot")
    person = when_filed(contain_then_approve)
    decision = asyncio.run(session.aask(session.check("send_money", LARGE), 60))
    person.join()
    assert (decision.verdict, decision.source) == ("deny", "containment")


def test_a_late_approval_covers_that_exact_call_once(strict):
    session = strict.session()
    held = session.ask(session.check("send_money", LARGE), 0)
    assert held.verdict == "hold"
    assert f"holdwire approve {held.id}" in held.remedy
    strict.control.holds.answer(held.id, True, "lee")
    assert session.check("send_money", {"amount": 5001}).verdict == "hold"
    assert strict.session().check("send_money", LARGE).verdict == "hold"
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda _: session.check("send_money", LARGE).verdict, range(4))
    assert sorted(verdicts) == ["allow", "hold", "hold", "hold"]


def test_a_repeated_call_waits_as_one_hold(strict):
    session = strict.session()
    assert len({session.file(session.check("send_money", LARGE)).id for _ in range(3)}) == 1


def test_of_two_answers_one_counts(strict):
    session = strict.session()
    hold = session.file(session.check("send_money", LARGE))
    strict.control.holds.answer(hold.id, False, "lee")
    with pytest.raises(holds.AlreadyAnswered, match="already rejected"):
        strict.control.holds.answer(hold.id, True, "kim")


def test_a_hold_that_nobody_answers_expires_to_deny(strict):
    strict.hold_lifetime = 0.02
    session = strict.session()
    decision = session.ask(session.check("send_money", LARGE), 60)
    assert decision.verdict == "deny"
    with pytest.raises(holds.AlreadyAnswered, match="already expired"):
        strict.control.holds.answer(decision.id, True, "lee")


def test_the_inbox_holds_no_secret(strict, home):
    (home / "policy.yaml").write_text("version: 1\noverrides: [{rule: flow.secret-posted, verdict: hold}]")
    strict.refresh()
    session = strict.session()
    hold = session.file(session.check("compute", {"input": KEY}))
    assert "redacted" in hold.args["input"]
    assert KEY.encode() not in stored(home)
