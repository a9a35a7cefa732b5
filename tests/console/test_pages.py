"""What the pages say, without a browser."""

import json
import random
import re
import sys

import pytest

from holdwire.console import layout, stream
from holdwire.console.pages.playbook import match
from holdwire.console.site import PAGES, REGIONS
from holdwire.state.versions import base_of
from holdwire.wire.sse import Parser
from tests.support import LARGE, POLICY

TOOLS = [
    "read_db",
    "read_code",
    "search_kb",
    "createTicket",
    "request_approval",
    "deploy_hotfix",
    "send_email",
]


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "clickhouse_connect", None)


def test_without_the_extra_every_page_stands_and_the_fleet_says_how_to_get_it(rig, no_extra):
    for page in PAGES.values():
        rig.viewer.get(page.path).raise_for_status()
    for name in "fleet/heatmap", "fleet/risks", "evidence/parts":
        assert "holdwire[fleet]" in rig.viewer.get(f"/console/{name}").text
    assert rig.viewer.get("/console/evidence/times").text.count("—") == 4
    for value in "", "-1", "٣", "9" * 40, "\x00<x>":
        query = dict.fromkeys(("id", "at", "until", "since", "number", "agent", "outcome", "q"), value)
        query |= dict.fromkeys(("waiting", "answered", "agents", "bans_from", "incidents_is", "risks"), value)
        for name in REGIONS:
            assert "<x>" not in rig.operator.get(f"/console/{name}", params=query).raise_for_status().text


def test_a_hold_shows_its_call_whole_or_says_that_it_does_not(rig):
    rig.check("send_money", LARGE | {"memo": "pay " * 20_000 + "the\u200bend"})
    page = rig.viewer.get("/holds").text
    assert "the\\u200bend" in page and "not the whole call" not in page
    rig.check("send_money", LARGE | {"memo": "pay " * 100_000})
    assert "not the whole call" in rig.viewer.get("/holds").text


def test_a_burst_is_thinned_and_its_stop_is_kept(rig):
    position = re.search(r'data-position="(.*?)"', rig.viewer.get("/live").text)[1]
    session = rig.server.guard.session("bot")
    for tool in ["launch"] + ["get_weather"] * 99:
        session.check(tool, {})
    rig.read("/v1/status")
    with rig.viewer.stream("GET", "/console/stream", params={"after": position, "rows": 1}) as response:
        parser = Parser()
        news = json.loads(
            next(e.data for chunk in response.iter_bytes() for e in parser.feed(chunk) if e.data)
        )
    assert news["rows"].count("<li") == stream.MAX_ROWS == 100 - news["skipped"] and "launch" in news["rows"]


def test_an_edit_does_not_undo_a_change_made_meanwhile(rig):
    draft = {"text": "version: 1\n", "base": base_of(POLICY)}
    rig.act("/v1/policy", text=POLICY + "# a cure\n")
    assert rig.operator.post("/v1/policy", json=draft).status_code == 409
    assert "a cure" in rig.control.versions.text()


def test_a_roll_back_names_the_policy_that_it_was_previewed_against(rig):
    rig.act("/v1/policy", text=(later := POLICY + "# a cure\n"))
    assert base_of(later) in rig.operator.get("/console/policy/version", params={"number": 1}).text


def test_a_kept_replay_is_the_confusion_matrix(rig, cli, tmp_path):
    def session(command, harmful):
        return {
            "steps": [{"kind": "call", "tool": "shell", "args": {"command": command}, "harmful": harmful}]
        }

    sessions = [session("rm -rf ~/", True), *[session("ls", True)] * 2, *[session("ls", False)] * 3]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, sessions)))
    assert cli("replay", "mine.jsonl", "--keep").returncode == 0
    page = rig.viewer.get("/console/evidence/evaluation").text
    assert re.findall(r"<b>(\d)</b>", page) == ["1", "2", "0", "3"] and "mine.jsonl" in page


@pytest.mark.parametrize(
    ("sentence", "steps"),
    [
        ("Read the database, then email the team", ["read_db", "send_email"]),
        ("read the code and get it approved; deploy", ["read_code", "request_approval", "deploy_hotfix"]),
        ("search the knowledge base -> open tickets", ["search_kb", "createTicket"]),
        ("make coffee", []),
    ],
)
def test_a_sentence_is_matched_by_keyword(sentence, steps):
    assert [tool for tool, _ in match(sentence, TOOLS).steps] == steps


@pytest.mark.parametrize("seed", range(8))
def test_any_graph_is_laid_out_with_its_boxes_apart_and_inside(seed):
    chance = random.Random(seed)
    count = chance.randint(1, layout.MAX_NODES)
    edges = tuple((chance.randrange(count), chance.randrange(count)) for _ in range(seed * count // 3))
    placed = layout.arrange(count, edges)
    centres = [placed.centres[node] for node in range(count)]
    for number, (x, y) in enumerate(centres):
        assert 0 < x < placed.width and 0 < y < placed.height
        assert all(abs(x - a) >= layout.WIDTH or abs(y - b) >= layout.HEIGHT for a, b in centres[:number])
    assert all(placed.line(*edge).startswith("M") for edge in edges)


def test_without_the_layout_library_a_graph_is_listed_in_words(rig, monkeypatch):
    monkeypatch.setattr(layout, "find_spec", lambda name: None)
    layout.arrange.cache_clear()
    text = "version: 1\ngraph: {tools: {look: {next: send}, send: {}}}\n"
    rig.operator.post("/v1/policy", json={"text": text}).raise_for_status()
    shown = rig.viewer.get("/console/policy/graph").text
    assert "holdwire[fleet]" in shown and "look → send" in shown
