"""Specs from the command line, from `@guard.tool` and from a recorded session."""

import json

import pytest
from typer.testing import CliRunner

from holdwire import Blocked, Guard, cli
from holdwire.doors.mcp.pins import Pins
from holdwire.errors import HoldwireError
from holdwire.state import Control

TOOLS = [
    {
        "name": "t1",
        "description": "Sends a payment.",
        "inputSchema": {"properties": {"iban": {}, "memo": {}}},
    },
    {"name": "delete_entities", "server": "memory"},
    {"name": "execute_sql", "description": None, "inputSchema": None},
    {"name": "think"},
]
NO_PAYING = "version: 1\nrules: [{id: no-paying, effect: pay, verdict: deny}]\n"


def run(*args):
    return CliRunner().invoke(cli.app, list(map(str, args)), catch_exceptions=False).stdout


def lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def specs(*args):
    return [json.loads(line) for line in run("tools", "--json", *args).splitlines()]


def test_each_tool_has_a_line_in_order(tmp_path):
    file = lines(tmp_path / "tools.jsonl", TOOLS)
    assert [(each["name"], each["effect"], each["source"]) for each in specs(file)] == [
        ("t1", "pay", "definition"),
        ("delete_entities", "delete", "pack"),
        ("execute_sql", "execute", "name"),
        ("think", "read", "name"),
    ]
    assert "by its sql" in run("tools", file)


def test_the_printed_policy_keeps_every_spec(tmp_path):
    file = lines(tmp_path / "tools.jsonl", TOOLS)
    (tmp_path / "policy.yaml").write_text(run("tools", file, "--as-policy"))
    before, after = specs(file), specs(file, "--policy", tmp_path / "policy.yaml")
    assert [each.pop("source") for each in after] == ["policy", "policy", "name", "name"]
    assert after == [{key: value for key, value in each.items() if key != "source"} for each in before]
    assert after[0]["targets"] == {"iban": "account"}


def test_a_sessions_definitions_are_its_own(tmp_path):
    steps = [{"kind": "call", "tool": "t1", "args": {}}]
    file = lines(tmp_path / "sessions.jsonl", [{"tools": TOOLS, "steps": steps}, {"steps": steps}])
    (tmp_path / "policy.yaml").write_text(NO_PAYING)
    played = run("replay", file, "--json", "--policy", tmp_path / "policy.yaml").splitlines()
    assert [json.loads(line)["verdicts"] for line in played] == [["deny"], ["allow"]]


def test_code_declares_a_tool_and_the_policy_outranks_it(tmp_path):
    (tmp_path / "policy.yaml").write_text(NO_PAYING + "tools: {quote: {effect: read}}\n")
    with Guard(tmp_path / "policy.yaml") as guard:
        settle, quote = (
            guard.tool(name=name, effect="pay", targets={"x": "account"})(lambda x: x)
            for name in ("look", "quote")
        )
        guard.describe("look", "Returns a list.")
        with pytest.raises(Blocked) as stop:
            settle("NL01")
        assert stop.value.decision.target == "NL01"
        assert quote("NL01") == "NL01"


@pytest.mark.parametrize("declared", [{"effect": "spend"}, {"trusted": True}, {"targets": {"x": "iban"}}])
def test_a_wrong_declaration_is_refused(declared):
    with Guard() as guard, pytest.raises(HoldwireError, match=r"@guard\.tool"):
        guard.tool(**declared)(lambda x: x)


def test_without_a_file_the_pinned_tools_are_shown():
    with Control() as control:
        Pins(control).review("memory", [{"name": "delete_entities", "description": "Deletes entities."}])
    assert [(each["name"], each["server"], each["source"]) for each in specs()] == [
        ("delete_entities", "memory", "pack")
    ]
