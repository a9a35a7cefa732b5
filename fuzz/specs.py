"""Program specs and bindings that load also work: no call fails on them."""

import contextlib

from holdwire import Guard, policy
from holdwire.errors import PolicyError
from tests.table import CWD

SAMPLES = (
    '{"programs": {"ship": {"valued": "c cell", "place": {"cell": "--cell $CELL .env ^send =a.* = . f#(a)"},'
    ' "acts": {"change": "^send", "loss.resource": ["^cell ... drop $ & !--dry", "--mode a|b"]},'
    ' "production": "@cell=eu-.*", "local": "@cell:local|none", "disposable": "^test"}}}',
    '{"programs": {"ship": {"like": "rm", "implies": "-r", "options": {"folder": "-c"}, "runs": "a(.*)"}}}',
    '{"programs": {"ship": {"reader": "wrapper"}, "zap": {"like": "<platform>", "reader": "sql"}}}',
    '{"programs": {"ship": {"like": "kubectl",'
    ' "sets": {"context": "^use"}, "makes": {"cell": ["^send", ""]}}}}',
    '{"bindings": {"*": {"closed": true, "records": {"bill": {"from": "get_bill", "where": {"id": "$args.id",'
    ' "args.id": [7, "$user"]}}}, "tools": {"get_bill": {"args": {"id": "$any"}}, "pay": {"needs": "bill",'
    ' "waived": {"bill": {"amount": 0}}, "args": {"id": "$context.id", "to": ["$bill.to", "*@example.com"],'
    ' "amount": {"min": 0.5, "max": "$bill.total"}, "note": {"links": ["example.com"]},'
    ' "query": {"tables": ["a"]}}}}}}, "caps": [{"id": "c", "tool": "pay", "sum": "args.amount",'
    ' "max": "$bill.total"}]}',
)
COMMANDS = "ship -c eu-1 send a; ship cell drop --mode b; ship use a; zap 'drop table a' -- b"
PAYMENT = {"id": 7, "to": "a@example.net", "amount": 5, "note": "https://example.com", "query": "select 1"}


def seeds():
    return [b'{"version": 1, ' + sample[1:].encode() for sample in SAMPLES]


@contextlib.contextmanager
def harness(home):
    path = home.parent / "tried.yaml"

    def check(data):
        try:
            policy.parse(text := data.decode(errors="replace"))
        except PolicyError:
            return
        path.write_text(text)
        with Guard(path, home=home) as guard:
            session = guard.session(cwd=CWD, local=False, context={"id": 7})
            session.prompt("Pay bill 7")
            for tool, args in ("get_bill", {"id": 7}), ("pay", PAYMENT), ("shell", {"command": COMMANDS}):
                decision = session.check(tool, args)
                assert decision.source != "error", decision.reason
                session.observe(decision, {"id": 7, "to": "a@example.net", "total": "9.00"})

    yield check
