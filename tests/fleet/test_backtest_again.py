from holdwire import Guard, learn
from holdwire.fleet.backtest import backtest, judge
from tests.bindings import library

BOUND = """version: 1
bindings:
  library:
    records: {loan: {from: list_loans, where: {loan: $args.loan}}}
    tools:
      waive_fine: {args: {amount: {max: $loan.fine}}}
      send_mail: {args: {to: $context.mail}}
"""


def record(mode, seeds):
    with Guard(mode=mode) as guard:
        return [decision for seed in seeds for decision in library.run(guard, library.session(seed))]


def test_sessions_of_observe_mode_are_judged_whole(home, fleet):
    record("observe", range(20))
    result = fleet.run(backtest, learn.learn(learn.by_agent(learn.from_ledger(home))))
    assert (result.stricter, result.unjudged) == (0, 0)
    result = fleet.run(backtest, BOUND)
    assert (result.stricter, result.unjudged) == (0, 0)
    result = fleet.run(backtest, BOUND + "      assess: {args: {loan: $context.member}}")
    assert (result.stricter, result.by_rule["binding.argument"], result.unjudged) == (20, 20, 0)


def test_without_results_only_bindings_that_need_them_are_unjudged(fleet):
    waivers = sum(decision.tool == "waive_fine" for decision in record("enforce", range(1, 9)))
    assert fleet.run(backtest, BOUND).unjudged_why == {judge.OUTDATED: waivers}


def test_a_policy_that_declares_tools_is_judged(guard, fleet):
    for number in range(5):
        session = guard.session()
        session.prompt("Settle the bill with acct-7.")
        session.observe(session.check("peruse", {"id": number}), {"due": 5})
        session.observe(session.check("square_up", {"whom": "acct-7", "sum": 100 * number}), "done")
    text = """version: 1
tools: {peruse: {effect: read, private: true}, square_up: {effect: pay, targets: {whom: account}}}
rules: [{id: large, effect: pay, when: "args.sum > 250", verdict: hold}]
"""
    result = fleet.run(backtest, text)
    assert (result.by_rule, result.unjudged, result.estimated) == ({"large": 2}, 0, 3)


def test_a_condition_on_the_context_tells_calls_apart(guard, fleet):
    for plan in ("free", "paid", "paid"):
        guard.session(context={"plan": plan}).check("list_things", {})
    text = (
        "version: 1\nrules: [{id: paid, when: \"context.plan == 'paid'\", tool: list_things, verdict: deny}]"
    )
    assert fleet.run(backtest, text).by_rule == {"paid": 2}
