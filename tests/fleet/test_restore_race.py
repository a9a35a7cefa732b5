import time

import pytest

from holdwire import ledger
from holdwire.fleet.watch import Watch
from holdwire.state import planting
from tests.fleet.attacks import DROP, Agent, standings


@pytest.fixture
def watch(guard):
    """A detector that has read of a tripped decoy, and has yet to respond."""
    decoy = planting.issue(guard.control, "wiki", "github", by="test")[1].partition("=")[2].strip()
    Agent(guard).call("http_post", url=DROP, body=decoy)
    watch = Watch(guard.control, {})
    watch.read(ledger.read(guard.home))
    return watch


def test_a_late_response_does_not_undo_a_restore(guard, watch):
    found = watch.progress()
    guard.control.set_standing("bot", "normal", "ana")
    assert found.detections and not watch.commit(found)
    assert not standings(guard)


def test_a_restore_by_a_clock_that_was_ahead_forgives_nothing(guard, watch, monkeypatch):
    with monkeypatch.context() as ahead:
        tomorrow = time.time_ns() + 86_400 * 10**9
        ahead.setattr(time, "time_ns", lambda: tomorrow)
        guard.control.set_standing("bot", "normal", "ana")
    assert watch.commit(watch.progress())
    assert standings(guard) == {"bot": "quarantined"}
