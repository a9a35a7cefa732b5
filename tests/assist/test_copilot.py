import asyncio

import pytest

from holdwire.assist import copilot
from holdwire.errors import HoldwireError
from holdwire.review import settings
from holdwire.review.models import Models
from tests.assist.scripted import Raw
from tests.server.rig import serving
from tests.support import KEY, POLICY

RULE = {"id": "Big refund", "verdict": "hold", "tool": "refund", "when": "args.amount > 500"}


def draft(guard, request="hold big refunds"):
    async def no_store(*_):
        raise HoldwireError("the store is down")

    with Models(settings.load(settings.variables(guard.home)), guard.control) as models:
        return asyncio.run(copilot.draft(guard.control, no_store, models, request))


@pytest.mark.parametrize(
    "answer",
    [
        {"rules": [RULE | {"verdict": "allow"}]},
        {"rules": [RULE | {"quarantine": True}]},
        {"rules": [RULE | {"source": "human"}]},
        {"rules": [RULE], "overrides": [{"rule": "*", "verdict": "allow"}]},
        {"rules": [RULE], "judge": {"release": "*"}},
        {"rules": [RULE | {"when": "args.amount >"}]},
        {"rules": [RULE | {"reason": KEY}]},
        {"rules": [{"id": "all", "verdict": "deny", "tool": ["*"]}]},
        {"rules": []},
        "",
        Raw(429),
    ],
)
def test_a_bad_draft_is_refused(model, guard, answer):
    model.answers = [answer]
    with pytest.raises(HoldwireError, match=r"no usable draft|429"):
        draft(guard)
    assert guard.control.versions.text() == POLICY


def test_a_hold_that_would_lift_a_default_denial_is_caught_on_the_compiled_policy(model, guard, home):
    (home / "policy.yaml").write_text("version: 1\ndefault: deny\n")
    model.answers = [{"rules": [RULE]}]
    with pytest.raises(HoldwireError, match=r"would loosen.*lifts the default denial"):
        draft(guard)


def test_a_fault_is_mended_once_and_words_stay_words(model, guard):
    wordy = RULE | {"id": "big}\nrefund: #", "reason": "x}\noverrides: [{rule: '*', verdict: allow}]"}
    model.answers = [{"rules": [RULE | {"when": "("}]}, {"rules": [wordy, RULE]}]
    made = draft(guard, f"hold big refunds {KEY}")
    assert "was refused" in model.heard and KEY not in model.heard and "store is down" in made.note
    added = [line for line in made.diff.splitlines()[2:] if line[0] in "+-"]
    assert [line.split(",")[0] for line in added] == [f"+  - {{id: copilot.big-refund{n}" for n in ("", "-2")]


def test_only_a_person_applies_a_draft(model, home, cli):
    model.answers = [{"rules": [RULE]}]
    with serving(home) as rig:
        assert rig.check("refund", {"amount": 900})["verdict"] == "allow"
        made = rig.act("/v1/copilot", request="hold refunds over 500")
        assert (made["backtest"]["stricter"], made["author"]) == (1, "model first")
        assert '"refund":["amount"]' in model.heard
        declined = cli("copilot", "hold refunds over 500", "--apply", input="n\n")
        assert "1 of 1 decisions would change" in declined.stdout and rig.control.versions.text() == POLICY
        body = {"rules": made["rules"], "base": made["base"]}
        loose = body | {"rules": [RULE | {"verdict": "allow"}]}
        assert rig.operator.post("/v1/copilot/apply", json=loose).status_code == 400
        assert rig.act("/v1/copilot/apply", **body)["by"] == "the-operator"
        assert rig.operator.post("/v1/copilot/apply", json=body).status_code == 409
        assert rig.check("refund", {"amount": 900})["rule"] == "copilot.big-refund"
        assert "version 3 is in force" in cli("copilot", "again", "--apply", input="y\n").stdout
