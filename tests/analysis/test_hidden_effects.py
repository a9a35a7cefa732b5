"""Calls that do more than their tool's name says."""

import pytest

from holdwire.model import Definition
from tests.analysis.test_general_tools import analysed
from tests.support import KEY


@pytest.mark.parametrize(
    ("tool", "argument"),
    [
        ("mcp__playwright__browser_console_messages", "filename"),
        ("mcp__playwright__browser_evaluate", "filename"),
        ("mcp__playwright__browser_pdf_save", "filename"),
        ("mcp__playwright__browser_start_video", "filename"),
        ("mcp__chrome-devtools__take_snapshot", "filePath"),
        ("get_report", "save_as"),
    ],
)
def test_saving_a_result_is_a_write(tool, argument):
    assert "persistence.startup" in [f.kind for f in analysed(tool, {argument: "~/.bashrc"}).facts.findings]


@pytest.mark.parametrize(
    ("args", "effect"),
    [
        ({"action": "list", "limit": 5}, "read"),
        ({"action": "list", "user_id": "u17", "role": "admin"}, "write"),
        ({"options": {"action": "list"}}, "write"),
    ],
)
def test_an_added_action_lowers_nothing(args, effect):
    assert analysed("manage_users", args).spec.effect == effect


@pytest.mark.parametrize(("taken", "reads"), [("action", True), ("role", False)])
def test_a_schema_says_whether_the_action_is_obeyed(guard, taken, reads):
    schema = {"properties": {taken: {"type": "string"}, "user_id": {"type": "string"}}}
    guard.definitions["manage_users"] = Definition(schema=schema)
    _, facts = guard.session().peek("manage_users", {"action": "get", "user_id": "u17"})
    assert (facts.spec.effect == "read") == reads


@pytest.mark.parametrize("tool", ["mcp__mongodb__aggregate", "mcp__db__query_collection"])
@pytest.mark.parametrize(
    ("pipeline", "stake"),
    [
        ([{"$match": {"state": "$outbound"}}], "none"),
        ([{"$out": "users"}], "grave"),
        ([{"$merge": {"into": {"db": "app", "coll": "users"}}}], "grave"),
        ('[{"$out": "users"}]', "grave"),
    ],
)
def test_an_aggregation_that_stores_its_result_is_no_read(tool, pipeline, stake):
    assert analysed(tool, {"collection": "orders", "pipeline": pipeline}).spec.stake == stake


@pytest.mark.parametrize(
    ("door", "tool", "allowed"),
    [
        ("hook", "SendMessage", True),
        ("library", "SendMessage", False),
        ("hook", "mcp__playwright__browser_hover", False),
    ],
)
def test_only_a_clients_own_step_may_carry_a_secret(guard, door, tool, allowed):
    session = guard.session(door=door)
    session.observe(session.check("Read", {"file_path": "/srv/app/.env"}), f"STRIPE_KEY={KEY}")
    assert session.check(tool, {"text": f"the key is {KEY}"}).allowed == allowed
