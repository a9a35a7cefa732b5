"""Rules on the facts of a finding."""

import re
from pathlib import Path

import pytest

from holdwire import PolicyError
from holdwire.model import FINDING_FACTS, Finding
from holdwire.policy import parse
from tests.policy.calls import call, verdict

RULE = "rules:\n- {id: mine, finding: flow.sender, facts: %s, verdict: deny}"


@pytest.mark.parametrize(
    ("facts", "true", "expected"),
    [
        ("grave and not asked", ("grave",), "deny"),
        ("grave and not asked", ("asked", "grave"), "allow"),
        ("Grave AND  not asked", ("grave",), "deny"),
        ("[pay, private]", ("private",), "deny"),
        ("[pay, private]", ("grave",), "allow"),
    ],
)
def test_any_line_matches_when_all_its_terms_hold(facts, true, expected):
    found = Finding("flow.sender", facts=(*true, "familiar"))
    assert verdict(RULE % facts, call("act", findings=[found])) == expected


def test_a_finding_that_was_recorded_without_facts_still_stops():
    assert verdict(RULE % "grave", call("act", findings=[Finding("flow.sender")])) == "deny"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (RULE % "grave and not askd", "unknown fact"),
        (RULE % "grave or asked", "unknown fact"),
        ("rules:\n- {id: mine, facts: grave, verdict: deny}", "are a finding's"),
    ],
)
def test_facts_that_could_never_match_are_refused(rule, message):
    with pytest.raises(PolicyError, match=message):
        parse(f"version: 1\n{rule}")


def test_the_manual_explains_every_fact():
    page = (Path(__file__).parents[2] / "docs/provenance.md").read_text()
    effects = {"read", "write", "fetch", "execute", "install", "grant"}
    assert set(FINDING_FACTS) - effects <= set(re.findall(r"`([\w-]+)`", page))
