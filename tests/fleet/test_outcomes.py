"""One history, in which calls meet every fate, counted by each reader of it."""

import json
import time
from collections import Counter

import pytest

from holdwire.fleet import views
from holdwire.model import Acted, Answered, Decided, Facts
from holdwire.state import Control
from holdwire.state.holds import LIFETIME
from holdwire.state.outcomes import FATES, Replies

OLD = 2 * LIFETIME
# By call: its age, verdict and `would`, what followed it, and the fate that this amounts to.
CASES = {
    "plain": (0, "allow", None, [], "allowed"),
    "observed-hold": (0, "allow", "hold", [], "would be held"),
    "observed-denial": (0, "allow", "deny", [], "would be denied"),
    "denial": (0, "deny", None, [], "denied"),
    "fresh": (0, "hold", None, [], "held"),
    "forgotten": (OLD, "hold", None, [], "expired"),
    "extended": (OLD, "hold", None, [3600], "held"),
    "extended-and-over": (OLD, "hold", None, [-5], "expired"),
    "extended-and-rejected": (OLD, "hold", None, [3600, "hold.reject"], "rejected"),
    "waited": (OLD, "hold", None, ["hold.approve", ("allow", "human")], "approved"),
    "reviewed": (0, "hold", None, [("allow", "model")], "approved"),
    "polled": (0, "hold", None, ["hold.repeat"], "repeated"),
    "polled-and-approved-at-a-prompt": (0, "hold", None, ["hold.repeat", ("allow", "human")], "approved"),
    "left": (0, "hold", None, ["hold.approve"], "approved to retry"),
    "quarantined-meanwhile": (0, "hold", None, ["hold.approve", ("deny", "containment")], "denied"),
    "refused-at-a-prompt": (0, "hold", None, [("deny", "human")], "rejected"),
    "timed-out": (OLD, "hold", None, [("deny", "limit"), "hold.expire"], "expired"),
    "ignored": (0, "hold", None, ["alert.hold-ignored"], "ran unapproved"),
}
TRUTH = {id: case[-1] for id, case in CASES.items()}
COUNTS = Counter(FATES[fate] for fate in TRUTH.values())


def history():
    for id, (age, verdict, would, later, _) in CASES.items():
        at = int((time.time() - age) * 1e6)
        yield Decided(at, id, "s1", Facts("bot", "act"), verdict, "rule", "", "http", 1, would=would)
        for step in later:
            at += 1
            if isinstance(step, tuple):
                yield Answered(at, id, "bot", "s1", *step, "ana")
            elif isinstance(step, int):
                yield Acted(
                    at, "hold.extend", "holdwire", id, {"agent": "bot", "expires": time.time() + step}
                )
            elif step.startswith("alert."):
                yield Acted(at, step, "holdwire", "bot", {"call": id})
            else:
                yield Acted(at, step, "ana", id, {"agent": "bot"})
    yield Answered(at + 1, "fresh", "another-agent", "s1", "allow", "human", "ana")


@pytest.fixture
def records(home):
    records = sorted(history(), key=lambda record: record.time)
    with Control(home) as control:
        for record in records:
            control.ledger.append(record)
    return records


def test_the_order_of_reading_does_not_matter(records):
    assert set(TRUTH.values()) == set(FATES)
    for order in records, records[::-1]:
        replies = Replies(order)
        assert {each.id: replies.fate(each) for each in records if isinstance(each, Decided)} == TRUTH


def test_the_store_counts_and_filters_as_the_function_does(records, fleet):
    assert {each.call.id: each.fate for each in fleet.run(views.calls, views.CallFilter()).calls} == TRUTH
    for outcome in COUNTS:
        found = fleet.run(views.calls, views.CallFilter(became=outcome)).calls
        assert {each.call.id for each in found} == {
            id for id, fate in TRUTH.items() if FATES[fate] == outcome
        }
    expected = [COUNTS["waiting"], COUNTS["stopped"], COUNTS["would have been stopped"]]
    (band,), (risk,) = fleet.run(views.heatmap).agents, fleet.run(views.top_risks).risks
    assert [sum(each) for each in (band.holds, band.denials, band.would, band.calls)] == [
        *expected,
        len(CASES),
    ]
    assert [risk.holds, risk.denials, risk.would, risk.approved] == [*expected, COUNTS["ran"] - 1]


def test_log_why_and_status_agree(records, cli):
    for narrowed in (), ("--session", "s1"), ("--agent", "bot", "--since", "1d"):
        lines = map(json.loads, cli("log", "--json", "-n", "99", *narrowed).stdout.splitlines())
        shown = {each["id"]: each["outcome"] for each in lines if each["kind"] == "decided"}
        assert shown == {id: FATES[fate] for id, fate in TRUTH.items()}
    summary = json.loads(cli("log", "--summary", "--json").stdout)
    assert {row["outcome"]: row["calls"] for row in summary} == Counter(TRUTH.values())
    assert "approved waited bot act" in cli("log", "-n", "99").stdout
    assert "outcome: stopped (rejected, by ana)" in cli("why", "extended-and-rejected").stdout
    assert "outcome: ran (ran unapproved" in cli("why", "ignored").stdout
    row = json.loads(cli("status", "--json").stdout)["agents"]["bot"]
    assert [row[name] for name in ("allow", "hold", "deny", "would")] == [
        COUNTS[name] for name in ("ran", "waiting", "stopped", "would have been stopped")
    ]
