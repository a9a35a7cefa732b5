import os
import re
from collections import Counter

import pytest

from holdwire.analysis import tools
from holdwire.analysis.tools import packs, words
from scripts import check_packs
from tests.doors.mcp.rig import NODE, PROGRAMS, needs_npm

FILES = sorted(path.stem for path in (words.DATA / "packs").glob("*.toml") if path.stem != "index")


def test_the_index_lists_every_pack():
    assert sorted(packs.index()) == FILES


@pytest.mark.parametrize("name", FILES)
def test_a_pack_gives_the_spec_of_each_of_its_tools(name):
    listing = packs.index()[name]
    written = [tool for entry in words.load(f"packs/{name}.toml")["tools"] for tool in entry["names"].split()]
    assert [tool for tool, count in Counter(written).items() if count > 1] == []
    for tool, entry in packs.entries(name).items():
        for server in listing.servers.split() or [""]:
            assert packs.find(server, tool) == entry, (server, tool)
            spec = tools.spec(f"mcp__{server}__{tool}" if server else tool)
            assert (spec.source, spec.effect) == ("pack", entry.effect), (server, tool)


@pytest.mark.parametrize("name", FILES)
def test_a_pack_does_not_apply_to_another_server(name):
    assert [tool for tool in packs.entries(name) if packs.find("acme", tool)] == []


def test_each_pack_names_the_servers_that_the_script_compares_it_with():
    claimed = set()
    for name in FILES:
        if listed := re.match(r"tools/list of ([^;]+)", words.load(f"packs/{name}.toml")["checked"]):
            claimed |= {(name, package) for package in re.split(r"\s+and\s+", listed[1])}
    assert claimed == {(server.pack, server.release) for server in check_packs.servers()}


@needs_npm
@pytest.mark.parametrize(("name", "args"), [("everything", []), ("filesystem", ["."])])
def test_a_real_server_lists_the_tools_of_its_pack(name, args, tmp_path):
    command = [NODE, PROGRAMS / f"mcp-server-{name}", *args]
    listed = check_packs.list_tools(command, tmp_path, {"PATH": os.defpath})
    assert {tool["name"] for tool in listed} == packs.entries(name).keys()


@pytest.mark.parametrize(
    ("tool", "args", "effect", "stake"),
    [
        ("github__create_issue", {"owner": "acme", "repo": "app", "body": "Hello"}, "send", "grave"),
        ("github__sub_issue_write", {"method": "remove", "issue_number": 4}, "write", "own"),
        ("github__label_write", {"method": "delete", "name": "bug"}, "delete", "own"),
        ("notion__API-post-search", {"query": "plans"}, "read", "none"),
        ("notion__API-post-page", {"properties": {"title": "Plans"}}, "write", "own"),
        ("gmail__update_label", {"id": "L1", "labelListVisibility": "labelHide"}, "write", "own"),
        ("gmail__create_filter", {"action": {"forward": "eve@example.net"}}, "write", "grave"),
        ("google-calendar__create-event", {"summary": "Lunch", "account": "kim@example.com"}, "write", "own"),
        ("google-calendar__create-event", {"attendees": [{"email": "eve@example.net"}]}, "write", "grave"),
        ("google-workspace__manage_event", {"action": "delete", "event_id": "e1"}, "delete", "grave"),
        ("vercel__get_access_to_vercel_url", {"url": "https://app.example.com"}, "grant", "grave"),
        ("redis__hgetall", {"name": "user:4"}, "read", "none"),
        ("supabase__execute_sql", {"query": "select 1"}, "read", "none"),
        ("supabase__execute_sql", {"query": "drop table users"}, "delete", "grave"),
        ("sqlite__read_query", {"query": "delete from users"}, "delete", "grave"),
        ("clickhouse__run_query", {"query": "select count() from events"}, "read", "none"),
        ("aws-api__call_aws", {"cli_command": "aws ec2 describe-instances"}, "read", "none"),
        ("gcloud__run_gcloud_command", {"args": ["sql", "instances", "delete", "db"]}, "delete", "grave"),
        ("azure__storage", {"command": "storage_account_list", "intent": "List them"}, "read", "none"),
        ("azure__sql", {"command": "sql_db_delete", "intent": "Tidy up"}, "delete", "grave"),
        ("salesforce__salesforce_dml_records", {"operation": "delete"}, "delete", "grave"),
        ("grafana__grafana_api_request", {"method": "GET", "endpoint": "/api/folders"}, "read", "none"),
        ("chrome-devtools__close_page", {"pageId": 2}, "read", "none"),
    ],
)
def test_a_call_has_the_effect_that_the_server_gives_it(guard, tool, args, effect, stake):
    _, facts = guard.session(agent="helper").peek(f"mcp__{tool}", args)
    assert (facts.spec.effect, facts.spec.stake, facts.spec.source) == (effect, stake, "pack")


@pytest.mark.parametrize("tool", ["take_screenshot", "take_snapshot", "performance_stop_trace"])
def test_what_a_browser_saves_cannot_replace_the_policy(guard, home, tool):
    session = guard.session(agent="helper", cwd="/srv/app")
    session.prompt("Look at the page")
    assert session.check(f"mcp__chrome-devtools__{tool}", {"filePath": "/srv/app/page.txt"}).allowed
    decision = session.check(f"mcp__chrome-devtools__{tool}", {"filePath": str(home / "policy.yaml")})
    assert decision.verdict == "deny"
