import json

from holdwire import Guard
from holdwire.fleet import engine, readonly
from holdwire.fleet.access import open_fleet
from holdwire.fleet.backtest import backtest, judge
from holdwire.model import Decided, Facts
from holdwire.policy import default
from holdwire.state import Control
from tests.fleet.front import front

EARLIER = "version: 1\nrules:\n  - {id: earlier, tool: lookup, verdict: hold}\n"


def put_in_force(text):
    with Control() as control:
        control.versions.apply(text, "ana")


def test_an_edit_shows_only_its_own_changes(guard, home, cli, tmp_path):
    for tool in ["lookup"] * 5 + ["launch"]:
        guard.session().check(tool, {})
    put_in_force(EARLIER)

    def run(added, *options):
        (tmp_path / "edit.yaml").write_text(EARLIER + added)
        return json.loads(cli("policy", "backtest", "edit.yaml", "--json", *options).stdout)

    rule = "  - {id: new, tool: launch, verdict: deny}\n"
    result = run(rule)
    assert (result["against"], result["by_rule"]) == ("in-force", {"new": 1})
    assert [(each["before"], each["after"]) for each in result["examples"]] == [("allow", "deny")]
    assert run(rule, "--against", "recorded")["by_rule"] == {"earlier": 5, "new": 1}


def test_removing_a_rule_that_no_call_has_met_yet_is_a_change(guard, fleet):
    guard.session().check("lookup", {})
    put_in_force(EARLIER)
    ((change,),) = fleet.run(backtest, "version: 1").moves.values()
    assert (change.rule, change.before, change.after) == ("earlier", "hold", "allow")


def test_each_backtest_counts_the_calls_made_since_the_last(guard, fleet):
    for calls in 1, 2:
        guard.session().check("lookup", {})
        result = fleet.run(backtest, EARLIER)
        assert result.events == result.changed == calls


def test_an_earlier_declaration_counts_for_both_policies(guard, fleet):
    guard.session().check("frobnicate", {"what": "x"})
    put_in_force(declared := "version: 1\ntools: {frobnicate: {effect: pay}}\n")
    comment = fleet.run(backtest, declared + "# a comment")
    assert (comment.changed, comment.unjudged) == (0, 0)
    assert fleet.run(backtest, declared + "rules: [{id: a, effect: pay, verdict: deny}]").by_rule == {"a": 1}


def test_a_cap_across_sessions_is_not_guessed(home, fleet):
    capped = "version: 1\ncaps: [{id: daily, tool: lookup, max: 1, within: 24h}]\n"
    put_in_force(capped)
    with Guard() as guard:
        assert [guard.session().check("lookup", {}).verdict for _ in "ab"] == ["allow", "deny"]
    put_in_force(capped + "# a comment\n")
    assert fleet.run(backtest, "version: 1").looser == 1
    put_in_force(capped + "rules: [{id: a, tool: launch, verdict: deny}]\n")
    assert fleet.run(backtest, "version: 1").unjudged_why == {judge.OUTDATED: 2}


def test_a_server_takes_lists_of_any_length(home, tmp_path, monkeypatch):
    odd = ["it's", "back\\slash'", "{agents:Array(String)}", "100%s", "-- ;\n", "é\0", "$a$"]
    agents = [*odd, *(f"the-agent-of-customer-{number:08}" for number in range(6000))]
    with Control() as control:
        for number, agent in enumerate(agents * 2):
            facts = Facts(agent, "pay", {"amount": 5})
            call = Decided(number, str(number), "s", facts, "allow", "default", default().version, "http", 1)
            control.ledger.append(call, lambda body: body)
    with front(tmp_path / "server") as server:
        monkeypatch.setenv(engine.URL, server.url)
        with open_fleet(home) as fleet:
            for added, each in [
                ("rules: [{id: a, tool: pay, when: args.amount > 1, verdict: hold}]", 2),
                ("caps: [{id: a, tool: pay, max: 1}]", 1),
            ]:
                assert fleet.run(backtest, f"version: 1\n{added}").by_agent == dict.fromkeys(agents, each)
            sql = "SELECT uniqExact(agent), '{a:String}' FROM calls WHERE agent IN {a:Array(String)}"
            assert fleet.run(readonly.query, sql, 1, {"a": agents}).rows == [[len(agents), "{a:String}"]]
            long = "'\\é" * 100_000
            assert fleet.store.query("SELECT {a:String}, {b:UInt8} % 2", a=long, b=3) == [[long, 1]]
