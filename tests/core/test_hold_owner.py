"""What every door gets from the one owner of holds."""

import pytest

from holdwire import Finding, Guard, Target

POLICY = "version: 1\nrules:\n  - {id: pay, tool: send_money, verdict: hold}\n"
ARGS = {"amount": 5}


@pytest.fixture
def session(guard):
    guard.control.versions.apply(POLICY, "lee")
    return guard.session()


def test_an_approval_given_elsewhere_closes_the_copy_in_the_inbox(session):
    held = session.ask(session.check("send_money", ARGS), 0)
    assert session.answer(held, True, "lee").allowed
    assert session.guard.control.holds.get(held.id).state == "used"
    assert session.check("send_money", ARGS).verdict == "hold"


def test_a_caller_that_has_gone_leaves_the_approval_for_its_retry(session):
    inbox = session.guard.control.holds

    def approve(hold):
        inbox.answer(hold.id, True, "lee")

    assert session.ask(session.check("send_money", ARGS), 60, lambda: False, approve).verdict == "hold"
    assert session.check("send_money", ARGS).allowed


def test_a_failure_while_a_person_is_told_denies(session):
    assert session.ask(session.check("send_money", ARGS), 60, filed=lambda _: 1 / 0).rule == "guard.error"


def test_a_finding_gets_the_origin_of_a_target_that_it_names_by_a_copy(home):
    def analyser(call):
        return [Finding("acme.mail", target=Target("address", call.args["to"]))]

    with Guard(analysers=[analyser]) as guard:
        session = guard.session()
        session.prompt("Write to lee@example.com")
        facts = session.peek("send_email", {"to": "lee@example.com"})[1]
    assert [each.target.origin for each in facts.findings if each.kind == "acme.mail"] == ["user"]
