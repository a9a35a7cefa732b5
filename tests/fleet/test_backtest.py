import json
import random
import time
from collections import Counter

import pytest

from holdwire import Guard, ledger, policy
from holdwire.fleet import schema, synthetic
from holdwire.fleet.backtest import backtest, candidates, judge
from holdwire.fleet.rows import StoredCall
from holdwire.model import STRICTNESS, Answered, Decided, Facts, Progress, Ruling, State
from holdwire.policy.compile import read_built_in, shipped
from holdwire.state import Control
from tests.assist.scripted import opinion
from tests.assist.test_review import misled, refund
from tests.fleet import chance


def one_by_one(candidate, records):
    """Each call's ruling, from deciding every record again with no short cut."""
    progress, held, rulings = {}, {}, {}
    for record in records:
        if isinstance(record, Answered):
            if record.verdict == "allow" and (call := held.get(record.id)):
                key = record.agent, record.session
                state = State(call.standing, progress=progress.get(key, Progress()))
                if policy.decide(candidate, state, call.facts).verdict != "deny":
                    progress[key] = policy.advance(candidate, state.progress, call.facts)
            continue
        facts, before = record.facts, record.would or record.verdict
        key = facts.agent, record.session
        banned = frozenset(["example.net"] if record.rule == "containment.banned" else [])
        state = State(record.standing, record.killed, banned, progress.get(key, Progress()))
        ruling = rulings[record.id] = policy.decide(candidate, state, facts)
        verdict = record.verdict
        if ruling.verdict != before:
            verdict = ruling.verdict
        elif verdict == "hold":
            held[record.id] = record
        if verdict == "allow":
            progress[key] = policy.advance(candidate, state.progress, facts)
    return rulings


def changes(text, records, in_force):
    now = one_by_one(policy.parse(text), records)
    was = one_by_one(policy.parse(in_force), records) if in_force else {}
    changed = {}
    for call in (record for record in records if isinstance(record, Decided)):
        old, new = was.get(call.id) or Ruling(call.would or call.verdict, call.rule), now[call.id]
        if old.verdict != new.verdict:
            rule = max(old, new, key=lambda ruling: STRICTNESS[ruling.verdict]).rule
            changed[call.id] = rule, old.verdict, new.verdict, call.facts.agent, call.facts.tool
    return changed


def assert_equal(fleet, text, records, in_force=None):
    expected = changes(text, records, in_force)
    result = fleet.run(backtest, text, "in-force" if in_force else "recorded")
    found = {(c.rule, c.before, c.after, c.agent, c.tool): c.calls for c in result.changes}
    assert found == dict(Counter(expected.values())), text
    assert (result.changed, result.unjudged) == (len(expected), 0)
    for e in result.examples:
        assert expected[e.id] == (e.rule, e.before, e.after, e.agent, e.tool), text
    assert bool(result.examples) == bool(expected)
    return result


def check_random_history(home, fleet, seed, tries):
    rng = random.Random(seed)
    texts = [chance.edited(rng, times=rng.randrange(1, 4))]
    for _ in range(seed % 3):
        texts.append(chance.edited(rng, texts[-1], 2))
    began = time.time_ns() // 1000 - 3 * schema.DAY
    records = list(chance.history(rng, [policy.parse(text) for text in texts], 700, began))
    with Control(home) as control:
        for text in texts[seed % 3 == 2 :]:  # of three policies, the first one's text is lost
            control.versions.apply(text, "test")
        for number, record in enumerate(records):
            control.ledger.append(record)
            if number == 300:
                fleet.ingest.catch_up()
    changing = 0
    for _ in range(tries):
        result = assert_equal(fleet, chance.edited(rng, rng.choice(texts), rng.choice([1, 1, 2, 4])), records)
        assert result.events == 700
        changing += result.changed > 0
    assert changing > tries / 3
    for later in 0, 2:  # the policy of the latest calls, and then one that no call was decided by
        in_force = chance.edited(rng, texts[-1], later) if later else texts[-1]
        with Control(home) as control:
            control.versions.apply(in_force, "test")
        assert fleet.run(backtest, f"{in_force}\n# a comment").changed == 0
        for _ in range(tries // 3):
            assert_equal(fleet, chance.edited(rng, in_force, rng.choice([1, 1, 2, 4])), records, in_force)


@pytest.mark.parametrize("seed", range(3))
def test_the_backtest_equals_replaying_every_event(home, fleet, seed, monkeypatch):
    if seed == 1:
        monkeypatch.setattr(candidates, "CHUNK_CASES", 120)
        monkeypatch.setattr(candidates, "CHUNK_STEPS", 200)
    check_random_history(home, fleet, seed, 15)


def test_synthetic_history_equals_replaying_it_too(fleet):
    fleet.run(synthetic.load, synthetic.Plan(4000, 1, time.time_ns() // 1000), 0)
    stored = fleet.store.select(StoredCall, f"SELECT {schema.CALL} FROM calls ORDER BY time")
    records = [call.decided() for call in stored]
    assert assert_equal(fleet, "version: 1", records).changed == 0
    many = [f"site-{n}.example.org" for n in range(60)]
    for rest in (
        "rules: [{id: a, host: example.net, verdict: deny}]",
        f"hosts: {{deny: {many}}}",
        "rules: [{id: a, tool: send_money, when: 'args.amount > 10', verdict: hold}]",
        "caps: [{id: a, tool: send_email, max: 2}]",
    ):
        result = assert_equal(fleet, f"version: 1\n{rest}", records)
        assert result.changed == result.changed_synthetic > 0
        assert result.events == result.synthetic == 4000


def test_a_host_or_tool_rule_is_answered_from_roll_ups(guard, fleet):
    for number in range(30):
        guard.session().check("http_get", {"url": f"https://example.com/{number}"})
    for matcher in "host: example.com", "tool: http_get":
        result = fleet.run(backtest, f"version: 1\nrules: [{{id: no, {matcher}, verdict: deny}}]")
        assert result.by_rule == {"no": 30}
        assert not any("FROM calls" in receipt.sql for receipt in result.receipts)


def test_history_from_before_an_upgrade_is_compared_with_the_rules_of_its_time(home, fleet):
    earlier = read_built_in(["version: 1\nrules: [{id: old, tool: launch, verdict: hold}]"])
    (home / "fleet" / "built-in" / f"{earlier.digest}.json").write_text(json.dumps(earlier.texts))
    (home / "fleet" / "built-in" / "damaged.json").write_text("[")
    assert (home / "fleet" / "built-in" / f"{shipped().digest}.json").exists()
    version = earlier.version(policy.default().text)
    with Control(home) as control:
        for rule in "old", "a-middleware":
            facts = Facts("bot", "launch", {}, [], [], [], "", "")
            control.ledger.append(Decided(1, rule, "s", facts, "hold", rule, version, "library", 1))
    assert fleet.run(backtest, "version: 1", "recorded").by_rule == {"old": 1}
    assert fleet.run(backtest, "version: 1").changed == 0


def test_what_was_not_stored_is_counted_and_not_guessed(guard, fleet):
    session = guard.session()
    session.check("save_note", {"text": "a" * 20_000 + "end"})
    session.check("save_note", {"text": "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8bC0dF2hJ4"})
    session.check("save_note", {"text": "the end"})
    session.check("frobnicate", {"what": "x"})
    session.refuse("save_note", "the request could not be read")
    rule = "{id: no, tool: save_note, when: \"args.text.endsWith('end')\", verdict: deny}"
    result = fleet.run(backtest, f"version: 1\nrules: [{rule}]\ntools: {{frobnicate: {{effect: pay}}}}")
    assert result.unjudged_why == {judge.CUT: 1, judge.REDACTED: 1, judge.UNREAD: 1}
    assert (result.events, result.changed) == (5, 1)
    result = fleet.run(backtest, "version: 1\nrules: [{id: no, tool: save_note, verdict: deny}]")
    assert (result.changed, result.unjudged) == (3, 1)


def test_a_stop_by_middleware_is_not_the_policys_to_lift(home, fleet):
    class Wary:
        def before(self, call, facts, ruling):
            return "hold"

    with Guard(middleware=[Wary()]) as guard:
        guard.session().check("launch", {})
    rules = "version: 1\nrules: [{{id: a, tool: launch, verdict: {}}}]".format
    assert fleet.run(backtest, rules("allow")).changed == 0
    assert fleet.run(backtest, rules("deny")).stricter == 1


def test_real_sessions_do_not_change_under_their_own_policy(home, fleet):
    text = "version: 1\ncaps: [{id: budget, tool: send_money, sum: args.amount, max: 100, verdict: hold}]"
    (home / "mine.yaml").write_text(text)
    with Guard(home / "mine.yaml") as guard:
        session = guard.session()
        for amount in 60, 60, 10:
            session.answer(session.check("send_money", {"amount": amount}), amount == 60, "lee")
    assert [e.record.verdict for e in ledger.read(home)] == ["allow", "hold", "allow", "hold", "deny"]
    assert fleet.run(backtest, text, "recorded").changed == 0
    assert fleet.run(backtest, text + "\n# its text is unknown", "recorded").changed == 0
    assert fleet.run(backtest, text.replace("100", "125"), "recorded").looser == 1
    assert fleet.run(backtest, "version: 1", "recorded").looser == 2


def test_a_rule_on_a_commands_words_is_backtested(home, fleet):
    with Guard(home=home) as guard:
        for command in ("git status", "git tag a", "git log", "git -C b tag c", "export A=1"):
            guard.session().check("shell", {"command": command})
    fleet.ingest.catch_up()
    for via, changed in (("git tag", 2), ("export", 1)):
        text = f"version: 1\nrules: [{{id: a, via: {via}, verdict: deny}}]\n"
        assert fleet.run(backtest, text).changed == changed


def test_a_reviewed_call_counts_as_the_policy_had_it_and_needs_no_model(home, fleet):
    with Guard(review=lambda _: json.dumps(opinion("benign"))) as guard:
        session = misled(guard.session())
        assert [refund(session, amount=amount).source for amount in (1, 2)] == ["model"] * 2
    assert (
        fleet.run(backtest, "version: 1\nrules: [{id: r, tool: create_refund, verdict: allow}]").changed == 0
    )
    for added, calls in [
        ("rules: [{id: r, tool: create_refund, verdict: hold}]", 2),
        ("caps: [{id: r, tool: create_refund, max: 1, verdict: hold}]", 1),
    ]:
        (change,) = fleet.run(backtest, f"version: 1\n{added}").changes
        assert (change.before, change.after, change.calls) == ("allow", "hold", calls)
