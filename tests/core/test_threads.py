"""Background work goes on after idleness, after a failure and in a forked child."""

import asyncio
import contextlib
import multiprocessing
import subprocess
import sys
import threading
import time

import pytest

from holdwire import Guard, ledger
from holdwire.edge import link
from holdwire.ledger import files, upkeep, writing
from holdwire.model import Decided
from holdwire.state import Control, journal
from tests.ledger.support import crash, spawn
from tests.server.rig import eventually, serving
from tests.support import LARGE, POLICY, records

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def running(name):
    return {thread for thread in threading.enumerate() if thread.name == name}


def signed(home):
    eventually(lambda: not ledger.verify(home).unsigned, 10)


def in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


@contextlib.contextmanager
def held_by_another_thread(lock):
    taken, done = threading.Event(), threading.Event()

    def hold():
        with lock:
            taken.set()
            done.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    taken.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(writing, "SIGN_AFTER", 0.01)
    monkeypatch.setattr(writing, "RELEASE_AFTER", 0.05)


def sign_between_idle_spells(guard):
    others = running("holdwire-ledger")
    for _ in range(4):
        guard.session().check("get_time")
        signed(guard.home)
        eventually(lambda: running("holdwire-ledger") <= others)


def test_a_guard_signs_after_each_idle_spell(hasty, guard):
    sign_between_idle_spells(guard)


def test_a_fork_signs_after_each_idle_spell(hasty, guard):
    guard.session().check("get_time")
    in_a_fork(lambda: sign_between_idle_spells(guard))
    sign_between_idle_spells(guard)


def test_a_server_signs_after_each_idle_spell(hasty, home):
    others = running("holdwire-ledger")
    with serving(home) as rig:
        for _ in range(3):
            eventually(lambda: running("holdwire-ledger") <= others)
            rig.check("get_time")
            signed(home)


def test_a_guard_signs_after_another_on_its_home_has_closed(guard, home):
    for _ in range(3):
        with Guard() as other:
            other.session().check("get_time")
        guard.session().check("get_time")
        signed(home)


def test_signing_outlives_an_unforeseen_failure(guard, home, monkeypatch, caplog):
    with monkeypatch.context() as patched:
        patched.setattr(upkeep, "sign_abandoned", lambda *_: 1 / 0)
        guard.session().check("get_time")
        eventually(lambda: "ZeroDivisionError" in caplog.text, 10)
    guard.session().check("get_time")
    signed(home)


def test_a_busy_writer_signs_what_a_killed_one_left(guard, home, monkeypatch):
    monkeypatch.setattr(writing, "SWEEP_EVERY", 0.0, raising=False)
    guard.session().check("get_time")
    signed(home)
    crash("a", "b")
    guard.session().check("get_time")
    signed(home)


def check_once():
    writing.SIGN_AFTER = 99
    Guard().session().check("get_time")


def test_a_pool_s_worker_that_is_terminated_leaves_nothing_unsigned(home):
    context = multiprocessing.get_context("fork")
    done = context.Event()
    worker = context.Process(target=lambda: (check_once(), done.set(), time.sleep(60)), daemon=True)
    worker.start()
    assert done.wait(20)
    worker.terminate()
    worker.join()
    report = ledger.verify(home)
    assert (report.ok, report.records, report.unsigned) == (True, 1, 0)


def test_a_fork_keeps_no_lock_of_a_parent_that_died(home):
    code = """
from holdwire.ledger import files
add("a")
ledger.checkpoint()
files.lock(ledger.home / "ledger-heads", wait=True)
if not os.fork():
    print(flush=True)
    sys.stdin.read()
os._exit(0)
"""
    with spawn(code) as parent:
        parent.stdout.readline()
        parent.wait()
        with files.locked(home / "ledger-heads", wait=False):
            assert ledger.verify(home).ok


@pytest.mark.parametrize(
    "lock",
    [
        lambda guard: guard._lock,
        lambda guard: guard.pending._lock,
        lambda guard: guard.policies._lock,
    ],
    ids=["sessions", "pending", "policies"],
)
def test_a_fork_does_not_wait_for_a_thread_that_it_lacks(guard, home, lock):
    def work():
        (home / "policy.yaml").write_text(POLICY.replace("1000", "1234"))
        guard.refresh()
        assert guard.session(id="s").check("send_money", LARGE).rule == "large-payment"

    with held_by_another_thread(lock(guard)):
        in_a_fork(work)


def test_the_model_thread_answers_in_a_fork(home):
    from holdwire.review.models import Models
    from holdwire.review.settings import ModelSettings

    def work():
        assert models.submit(asyncio.sleep(0, "done")).result(10) == "done"

    with Control() as control, Models(ModelSettings(()), control) as models:
        work()
        with held_by_another_thread(models._lock):
            in_a_fork(work)
        work()


def test_journals_are_swept_after_idleness_and_in_a_fork(guard, home, monkeypatch):
    stamp, now = home / "sessions.swept", time.monotonic

    def sweeps_after(hours):
        stamp.unlink(missing_ok=True)
        monkeypatch.setattr(journal.time, "monotonic", lambda: now() + hours * 3600)
        guard.session(id=str(hours))
        eventually(stamp.exists)

    sweeps_after(0)
    sweeps_after(2)
    in_a_fork(lambda: sweeps_after(4))


def test_a_link_ships_and_listens_after_idleness(hasty, home, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "SHIP_SECONDS", 0.02)
    monkeypatch.setattr("holdwire.edge.client.IDLE_SECONDS", 0.01)
    others = running("holdwire-ledger")
    with serving(home) as rig, Guard(home=tmp_path, server=rig.url, token=rig.secrets["agent"]) as guard:
        for count in 1, 2, 3:
            guard.session("bot").check("get_time")
            eventually(lambda count=count: len(records(home, Decided)) == count, 10)
            eventually(lambda: running("holdwire-ledger") <= others)
        rig.act("/v1/agents/standing", agent="bot", standing="quarantined")
        eventually(lambda: not guard.session("bot").check("get_time").allowed)


DAEMON = """
import os, sys
from holdwire import Guard

guard = Guard(home=sys.argv[1], server=sys.argv[2], token=sys.argv[3])
if os.fork():
    os._exit(0)
input()
print(guard.session("bot").check("get_time").rule, flush=True)
"""


def test_a_daemon_knows_at_its_first_call_what_was_ordered_since_its_parent_left(home, tmp_path):
    with serving(home) as rig:
        command = [sys.executable, "-c", DAEMON, tmp_path, rig.url, rig.secrets["agent"]]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
            parent.wait()
            rig.act("/v1/agents/standing", agent="bot", standing="quarantined")
            assert parent.communicate("\n")[0] == "containment.quarantined\n"
        assert len(records(home, Decided)) == 1
