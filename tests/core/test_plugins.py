import subprocess
import sys

import pytest

from holdwire import Effect, Finding, Guard, Middleware, Ruling, Target


class Says(Middleware):
    def __init__(self, answer):
        self.answer = answer

    def before(self, call, facts, ruling):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.mark.parametrize(
    ("answer", "tool", "outcome"),
    [
        (None, "get_time", ("allow", "default")),
        ("hold", "get_time", ("hold", "middleware.Says")),
        (Ruling("deny", "after-hours"), "get_time", ("deny", "after-hours")),
        ("allow", "launch", ("deny", "no-launch")),
        ("block", "get_time", ("deny", "guard.error")),
        (False, "get_time", ("deny", "guard.error")),
        (KeyError("x"), "get_time", ("deny", "guard.error")),
    ],
)
def test_middleware_can_only_tighten(strict, answer, tool, outcome):
    strict.use(Says(answer))
    decision = strict.session().check(tool)
    assert (decision.verdict, decision.rule) == outcome


def test_middleware_can_replace_a_result(guard):
    class Shout(Middleware):
        def after(self, call, decision, result):
            return f"{call.tool}: {result.upper()}"

    guard.use(Shout())
    assert guard.tool(lambda: "noon", name="get_time")() == "get_time: NOON"


def test_an_analyser_adds_facts_that_rules_can_match(home):
    (home / "policy.yaml").write_text(
        "version: 1\nrules:\n  - {id: no-pay, effect: pay, verdict: deny}\n"
        "  - {id: odd, finding: acme.odd, verdict: hold}\n"
    )
    found = {
        "frob": [Effect("pay", [Target("account", "42")])],
        "twiddle": [Finding("acme.odd", "it is odd")],
    }
    with Guard(analysers=[lambda call: found.get(call.tool)]) as guard:
        rules = [guard.session().check(tool).rule for tool in ("frob", "twiddle", "get_time")]
    assert rules == ["no-pay", "odd", "default"]


def test_installed_packages_add_middleware(tmp_path):
    (tmp_path / "acme.py").write_text("class Never:\n    def before(self, *_):\n        return 'deny'\n")
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[holdwire.middleware]\nnever = acme:Never\n")
    code = "import holdwire; print(holdwire.Guard().session().check('get_time').rule)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"middleware.Never\n"
