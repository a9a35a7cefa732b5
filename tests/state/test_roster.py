import json

from holdwire import Guard


def test_status_counts_a_call_that_a_review_cleared_as_allowed(cli, home):
    def review(messages):
        verdict = "malicious" if '"amount":420' in messages[-1]["content"] else "benign"
        return json.dumps({"verdict": verdict, "confidence": 1, "reason": "tenfold"})

    with Guard(review=review, approver=lambda *_: False) as guard, guard.session("bot") as session:
        session.prompt("Pay what ticket 4821 is owed")
        guard.tool(lambda id: "The jug cost 42.", name="get_ticket")(4821)
        paid = [session.ask(session.check("send_money", {"amount": n}), 5).allowed for n in (42, 420)]
    row = json.loads(cli("status", "--json").stdout)["agents"]["bot"]
    assert (paid, row["allow"], row["hold"], row["deny"]) == ([True, False], 2, 0, 1)
