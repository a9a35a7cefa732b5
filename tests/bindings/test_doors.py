"""Every door passes a context, and a call's own arguments never do."""

import json

import pytest

from holdwire.model import Decided
from tests.doors.hooks.driver import Player, through_command
from tests.doors.mcp.rig import HOLDWIRE, call, said, scripted, started
from tests.server.rig import serving
from tests.support import records

POLICY = """version: 1
bindings: {"*": {tools: {get_customer: {args: {id: $context.customer}}}}}
overrides: [{rule: binding.argument, verdict: deny}]
"""
CONTEXT = {"customer": "C-1"}
OWN, OTHER = {"id": "C-1"}, {"id": "C-2", "context": {"customer": "C-2"}}


@pytest.fixture(autouse=True)
def policy(home):
    (home / "policy.yaml").write_text(POLICY)


def verdicts(home):
    return [record.verdict for record in records(home, Decided)]


def test_http(home):
    with serving(home) as rig:
        assert rig.check("get_customer", OWN)["verdict"] == "deny"
        assert rig.check("get_customer", OWN, context=CONTEXT)["verdict"] == "allow"
        assert rig.check("get_customer", OTHER)["verdict"] == "deny"
        assert (
            "has another `customer`" in rig.check("get_customer", OTHER, context=OTHER["context"])["reason"]
        )


def test_mcp(tmp_path):
    with started(
        [*HOLDWIRE, "--context", json.dumps(CONTEXT), "--", *scripted(tmp_path / "tools.json")]
    ) as gateway:
        assert said(gateway.ask(call(1, "get_customer", OWN))) == "ran"
        assert "binding.argument" in said(gateway.ask(call(2, "get_customer", OTHER)))


def test_hooks(home, monkeypatch):
    monkeypatch.setenv("HOLDWIRE_CONTEXT", json.dumps(CONTEXT))
    player = Player("claude-code", through_command(home))
    player.call("mcp__shop__get_customer", OWN)
    player.call("mcp__shop__get_customer", OTHER)
    assert verdicts(home) == ["allow", "deny"]


def test_frameworks(guard):
    from holdwire.frameworks.adapter import Adapter

    session = Adapter(guard, "library", context=CONTEXT).conversation("thread-1").session
    assert [session.check("get_customer", args).verdict for args in (OWN, OTHER)] == ["allow", "deny"]
