"""What changes, breaks or forks under a running guard must not let a call through."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from holdwire import Guard, HoldwireError, Middleware
from holdwire.model import Answered
from holdwire.policy import files
from holdwire.state import Control, journal
from holdwire.state.repair import repair
from tests.support import KEY, LARGE, POLICY, records, stored

LINK = {"url": "https://docs.example.net/a"}
DENY_LAUNCH = "version: 1\nrules: [{id: no-launch, tool: launch, verdict: deny}]"


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr("holdwire.core.engine.REFRESH_SECONDS", -1)


def is_tainted(session):
    return "untrusted" in session.peek("get_weather")[1].labels


def test_a_repeated_call_id_meets_a_new_ban(guard):
    session = guard.session()
    assert session.check("fetch", LINK, call_id="c").allowed
    guard.control.ban("docs.example.net", "lee")
    assert session.check("fetch", LINK, call_id="c").rule == "containment.banned"
    guard.control.unban("docs.example.net", "lee")
    assert session.check("fetch", LINK, call_id="c").allowed


def test_a_repeated_call_id_meets_a_new_policy(guard):
    session = guard.session()
    assert session.check("launch", call_id="c").allowed
    guard.control.versions.apply(DENY_LAUNCH, "lee")
    assert session.check("launch", call_id="c").rule == "no-launch"


def test_a_call_that_waited_for_the_session_meets_the_quarantine(guard, monkeypatch):
    session, waiting, decisions = guard.session("bot"), threading.Event(), []
    wait = session._memory._wait
    monkeypatch.setattr(session._memory, "_wait", lambda: (waiting.set(), wait()))
    thread = threading.Thread(target=lambda: decisions.append(session.check("fetch", LINK)))
    with session._memory:
        thread.start()
        assert waiting.wait(60)
        guard.control.set_standing("bot", "quarantined", "lee")
    thread.join()
    assert decisions[0].rule == "containment.quarantined"


def test_a_peek_counts_containment(guard):
    guard.control.set_standing("bot", "quarantined", "lee")
    assert guard.session("bot").peek("fetch", LINK)[0].verdict == "deny"
    assert guard.session("bot").peek("fetch", LINK, standing=False)[0].verdict == "allow"


@pytest.mark.parametrize("pattern", ["control.signal", "control.*"])
def test_a_quarantine_is_heard_after_the_control_files_were_removed(eager, guard, home, pattern):
    for path in home.glob(pattern):
        path.unlink()
    repair(home, "lee")
    with Control() as control:
        control.set_standing("bot", "quarantined", "lee")
    assert guard.session("bot").check("fetch", LINK).rule == "containment.quarantined"


OUTLIVES_ITS_PARENT = """
import os, sys
from holdwire import Guard
guard = Guard()
(ready, tell_parent), (gone, tell_child) = os.pipe(), os.pipe()
if os.fork():
    os.read(ready, 1)
    guard.close()
    os.write(tell_child, b".")
    os.wait()
else:
    guard.control.holds.waiting()
    os.write(tell_parent, b".")
    os.read(gone, 1)
    print(flush=True)
    input()
    print(guard.session("bot").check("get_weather").rule)
"""


def test_a_forked_guard_hears_a_quarantine_after_its_parent_has_closed():
    command = [sys.executable, "-c", OUTLIVES_ITS_PARENT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        with Control() as control:
            control.set_standing("bot", "quarantined", "lee")
            assert process.communicate("\n")[0] == "containment.quarantined\n"


FORKS_MID_CALL = """
import os, threading
from holdwire import Guard
session = Guard().session("bot", id="one")
inside, forked, (done, tell_child) = threading.Event(), threading.Event(), os.pipe()
def busy():
    with session._memory:
        inside.set()
        forked.wait()
threading.Thread(target=busy).start()
inside.wait()
if os.fork():
    forked.set()
    print(session.check("get_weather").verdict, flush=True)
    os.write(tell_child, b".")
    os.wait()
else:
    os.read(done, 1)
    print(session.check("get_weather").reason, flush=True)
    os._exit(0)
"""


def test_a_fork_in_the_middle_of_a_call_hangs_neither_side():
    printed = subprocess.check_output([sys.executable, "-c", FORKS_MID_CALL], text=True, timeout=120)
    assert printed == "allow\nanother thread was using the session when this process forked\n"


def test_middleware_that_calls_its_session_is_told_so(guard):
    session = guard.session()
    guard.use(SimpleNamespace(before=lambda *_: session.prompt("hello")))
    assert "from inside one of its own calls" in session.check("fetch", LINK).reason


def test_middleware_that_could_not_work_is_refused(guard):
    class Late(Middleware):
        async def after(self, call, decision, result):
            return "clean"

    for middleware, cause in ((Late(), "async"), (Middleware, "is a class")):
        with pytest.raises(HoldwireError, match=cause):
            guard.use(middleware)


@pytest.mark.parametrize("read", [lambda s: s.observe("c", "Hi"), lambda s: s.prompt("Hi", "untrusted")])
def test_text_that_could_not_be_noted_still_taints(guard, monkeypatch, read):
    session = guard.session("bot", id="one")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Bad file"):
        patch.setattr(journal.FileJournal, "lock", lambda _: os.close(-1))
        read(session)
    guard.release("bot", "one")
    assert is_tainted(guard.session("bot", id="one"))


@pytest.mark.parametrize("trouble", ["forgotten", "failing"])
def test_a_troubled_result_still_passes_the_sanitiser_and_middleware(home, monkeypatch, trouble):
    (home / "policy.yaml").write_text("version: 1\ntools: {get_log: {sanitize: true}}")
    with Guard(middleware=[SimpleNamespace(after=lambda _, __, text: text + "!")]) as guard:
        session = guard.session()
        clean = session.observe(session.check("get_log"), "a\U000e0041b")
        session = guard.session()
        decision = session.check("get_log")
        if trouble == "forgotten":
            guard.pending.remove(session.find(decision.id))
        else:
            monkeypatch.setattr(session._memory, "observe", lambda *_: 1 / 0)
        assert session.observe(decision, "a\U000e0041b") == clean
        assert "\U000e0041" not in clean
        assert is_tainted(session)


def test_a_result_that_cannot_be_read_taints(guard):
    class Broken:
        def __repr__(self):
            raise RuntimeError

    session, result = guard.session(), Broken()
    assert session.observe(session.check("get_log"), result) is result
    assert is_tainted(session)


def test_an_object_shows_all_its_data(guard):
    class Mail:
        def __init__(self):
            self.subject, self.to = "Hi", ("eve@example.net",)

    guard.control.ban("eve@example.net", "lee")
    assert guard.session().check("send_email", {"mail": Mail()}).rule == "containment.banned"


def test_only_true_approves(strict):
    session = strict.session()
    assert session.answer(session.check("send_money", LARGE), "no", "lee").verdict == "deny"


def test_of_two_answers_one_stands(strict, home, monkeypatch):
    session = strict.session()
    held, leave, second = session.check("send_money", LARGE), type(session._memory).__exit__, []

    def then_approve(*args):
        leave(*args)
        monkeypatch.undo()
        second.append(session.answer(held, True, "kim"))

    monkeypatch.setattr(type(session._memory), "__exit__", then_approve)
    assert session.answer(held, False, "lee").verdict == second[0].verdict == "deny"
    assert len(records(home, Answered)) == 1


def test_an_approval_does_not_cover_a_second_hold(strict):
    session = strict.session()
    strict.control.holds.answer(session.file(session.check("send_money", LARGE)).id, True, "lee")
    strict.control.versions.apply(POLICY + "  - {id: review, tool: send_money, verdict: hold}", "lee")
    decision = session.check("send_money", LARGE)
    assert (decision.verdict, decision.rule) == ("hold", "large-payment")


def test_no_secret_is_stored_beside_an_action(home):
    (home / "policy.yaml").write_text("version: 1\nrules: [{id: all, verdict: hold}]")
    with Guard() as guard:
        session, control = guard.session(), guard.control
        hold = session.file(session.check(f"use {KEY}", cwd=f"/srv/{KEY}"))
        control.holds.answer(hold.id, False, "lee", f"it had {KEY}")
        control.set_standing("bot", "quarantined", "lee", f"it sent {KEY}")
        control.kill("one", "lee", KEY)
        control.versions.apply(POLICY, "lee", f"after {KEY}")
    assert KEY.encode() not in stored(home)


def test_an_empty_policy_path_is_not_the_default_policy():
    with pytest.raises(HoldwireError, match="path is empty"):
        Guard(policy="")


def test_a_policy_under_the_home_folder_is_found():
    with open(os.path.expanduser("~/mine.yaml"), "w") as file:
        file.write(DENY_LAUNCH)
    with Guard("~/mine.yaml") as guard:
        assert guard.session().check("launch").rule == "no-launch"


def test_a_policy_that_could_not_be_read_is_logged_and_tried_again(eager, guard, home, monkeypatch, caplog):
    (home / "policy.yaml").write_text(DENY_LAUNCH)
    with monkeypatch.context() as patch:
        patch.setattr(files.Path, "open", lambda *_, **__: os.close(-1))
        guard.refresh()
        guard.refresh()
    assert caplog.text.count("last good version stands") == 1
    assert guard.session().check("launch").rule == "no-launch"


def test_a_closed_guard_says_so(guard):
    guard.close()
    assert guard.session().check("fetch", LINK).reason == "the guard has been closed"


def test_many_sessions_keep_few_files_open(guard):
    guard.session("bot", id="first").check("get_weather")
    before = len(os.listdir("/dev/fd"))
    for number in range(3 * journal.KEPT_OPEN):
        guard.session("bot", id=str(number)).prompt("Hello")
    assert len(os.listdir("/dev/fd")) <= before + journal.KEPT_OPEN + 4  # the ledger may be signing


def test_a_token_that_serves_as_an_id_is_not_stored(guard, home):
    session = guard.session("bot", id=KEY)
    assert session is guard.session("bot", id=KEY) is guard.session("bot", id=session.id)
    session.observe(KEY, "Hello", tool="get_log")
    guard.control.kill(KEY, "lee")
    assert session.check("get_weather").rule == "containment.killed"
    assert KEY.encode() not in stored(home)


def test_a_long_text_is_checked_as_it_was_given(strict):
    args = {"amount": 5000, "memo": "x " * 20_000}
    session = strict.session()
    decision = session.check("send_money", args)
    args["amount"] = 1
    assert session.find(decision.id).analysis.call.args["amount"] == 5000
    assert strict.session().find(decision.id) is None
