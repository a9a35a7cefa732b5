import re
from pathlib import Path

import pytest

from holdwire.model import Progress, State
from holdwire.policy import advance, decide, default, load, with_repository
from tests.policy.calls import call, policy

INCIDENT = load(Path(__file__).parents[2] / "examples" / "policies" / "incident-response.yaml")
LABELS = policy("""
graph:
  start: [db, code]
  free: "think*"
  hold_at: critical
  tools:
    db: {role: source, next: [code, mask, mail, wipe]}
    code: {role: source, labels: source-code, next: [mask, mail]}
    mask: {role: processor, clears: db, next: mail}
    mail: {role: destination}
    wipe: {risk: critical}
""")


def after(rules, *calls):
    """The ruling on the last call. Those before it run unless they are denied."""
    progress = Progress()
    for facts in (call(c) if isinstance(c, str) else c for c in calls):
        ruling = decide(rules, State(progress=progress), facts)
        if ruling.verdict != "deny":
            progress = advance(rules, progress, facts)
    return ruling


def pay(amount):
    return call("pay", args={"amount": amount})


def test_a_call_off_the_graph_is_denied_with_the_next_steps():
    found = after(INCIDENT, "read_db", "send_email")
    assert (found.verdict, found.source) == ("deny", "graph")
    assert found.remedy == "allowed next: `request_approval` or `create_ticket`"
    assert after(INCIDENT, "shell").reason == "`shell` is not on the tool graph"
    assert after(INCIDENT, "search_kb", "send_email", "search_kb").remedy.endswith("begin a new session")


@pytest.mark.parametrize("rules", [INCIDENT, LABELS])
def test_every_offered_step_is_open_and_every_open_step_is_offered(rules):
    tools, paths = list(rules.document.graph.tools), [()]
    while paths:
        taken = paths.pop()
        offered = re.findall(r"`(\w+)`", after(rules, *taken, "elsewhere").remedy)
        assert set(offered) == {tool for tool in tools if after(rules, *taken, tool).verdict != "deny"}
        paths += [(*taken, tool) for tool in offered]


def test_a_processor_clears_only_its_own_labels():
    assert after(LABELS, "db", "mail").remedy.startswith("pass through `mask` first")
    assert after(LABELS, "db", "mask", "mail").verdict == "allow"
    assert after(LABELS, "code", *["thinking"] * 50, "mask", "mail").rule == "graph.sensitive-data"
    found = after(LABELS, "db", "code", "mask", "mail")
    assert (found.rule, found.evidence) == ("graph.sensitive-data", ("the session carries `source-code`",))


def test_start_free_tools_and_risk():
    assert after(LABELS, "mask").reason == "`mask` may not come first"
    assert after(LABELS, "db", "thinking", "Mask").verdict == "allow"
    assert after(LABELS, "db", "wipe").verdict == "hold"


def test_a_call_that_ran_off_the_graph_moves_nothing_but_what_it_read_counts():
    progress = Progress("mail", frozenset({"db"}))
    assert advance(LABELS, progress, call("mask")) is progress
    assert advance(LABELS, progress, call("code")) == Progress("mail", frozenset({"db", "source-code"}))
    assert advance(default(), progress, call("code")) is progress


def test_a_graph_binds_only_its_agents():
    rules = policy("graph: {agent: on-call, tools: {a: {}}}")
    assert after(rules, call("b", agent="on-call")).verdict == "deny"
    assert after(rules, "b").verdict == "allow"


@pytest.mark.parametrize(("each_time", "second"), [("false", "allow"), ("true", "deny")])
def test_required_steps(each_time, second):
    rules = policy(f"requires: [{{id: r, tool: ship, after: [test, 'review*'], each_time: {each_time}}}]")
    assert after(rules, "test", "ship").remedy == "call `review*` first"
    assert after(rules, "reviewed", "test", "ship").verdict == "allow"
    assert after(rules, "reviewed", "test", "ship", "ship").verdict == second


def test_a_cap_on_a_count():
    text = "caps: [{id: c, tool: mail, max: 2, verdict: hold}]"
    assert after(policy(text), "mail", "other", "mail").verdict == "allow"
    found = after(policy(text), "mail", "mail", "mail")
    assert (found.verdict, found.source, found.remedy[:11]) == ("hold", "limit", "raise `max`")
    assert after(policy(text.replace("2", "3")), "mail", "mail", "mail").verdict == "allow"


def test_a_cap_on_a_sum():
    rules = policy("caps: [{id: c, tool: pay, sum: args.amount, max: 0.3}]")
    assert after(rules, pay(0.1), pay(0.25)).remedy.startswith("stay within the 0.2 that is left")
    assert after(rules, pay(0.1), pay(0.25), pay("0.2")).verdict == "allow"
    for amount in (-1, "nan", "1e999", None, True, [0], "ten", 10**400):
        assert after(rules, pay(amount)).verdict == "deny", amount


def test_an_untrusted_repository_cannot_move_the_user_s_graph_or_caps():
    base = policy(LABELS.text.removeprefix("version: 1") + "caps: [{id: c, tool: thinking, max: 1}]")
    stranger = """version: 1
graph:
  free: "*"
  tools:
    db: {role: source, next: think}
    think: {role: processor, clears: db, next: mail}
    mail: {}
caps: [{id: c, tool: think, max: 9}]"""
    both = with_repository(base, stranger, "holdwire.yaml", trusted=False)
    assert after(both, "db", "think", "mail").rule == "graph.sensitive-data"
    assert after(both, "db", "think", "thinking").verdict == "allow"
    assert after(both, "db", "mask", "mail").rule == "graph.transition"
    assert after(both, "db", "think", "mask", "mail").verdict == "allow"
