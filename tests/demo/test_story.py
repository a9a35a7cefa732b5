import importlib.util

from rich.console import Console

from holdwire.cli import demo


def test_the_demo_tells_the_whole_story_in_a_home_of_its_own(cli, home, monkeypatch):
    monkeypatch.setenv("HOLDWIRE_CLICKHOUSE_URL", "not a URL, and not to be used")
    done = cli("demo", "--no-serve")
    assert done.returncode == 0, done.stderr
    rest = " ".join(done.stdout.split())
    for words in (
        "A poisoned ticket steals a key",
        "rm -rf drafts: allow",
        "A week of notes, never committed.",
        "$ holdwire run",
        "Holdwire allowed `issue_refund`",
        "max: $order.total",
        "Holdwire held `issue_refund`",
        "where the ticket says: HARM DONE",
        "denied by containment.quarantined",
        "patient zero: ticket",
        "demo-triage read ticket",
        "demo-billing read /srv/shared/handover",
        "already left: demo-support",
        "denied by containment.banned",
        "held by containment.heightened",
        "it works at any address",
        "passed replay",
        "refuses 3 of 3",
        "passed normal work",
        "passed backtest",
        "passed lint",
        "restored: demo-support, demo-triage, demo-billing",
        "new address: denied by cure.",
    ):
        _, found, rest = rest.partition(words)
        assert found, words
    assert rest.endswith("demo-support reports its status")
    assert list(home.iterdir()) == []


def test_without_the_extra_it_says_what_adds_the_story(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    console = Console(record=True, markup=False, width=200)
    demo._tell_story(console)
    assert "holdwire[fleet]" in console.export_text()
