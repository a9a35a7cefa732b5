"""Pages say what became of a call, and find it wherever it is kept."""

import html
import re
import sys
import time

import pytest

from holdwire import Guard, ledger
from holdwire.console import recent, redline
from holdwire.console.pages.fleet import HEAT
from holdwire.doors.mcp.pins import Pins
from holdwire.fleet.incidents import AttackStep, Incident, Incidents
from holdwire.server.passes import Passes
from holdwire.state.holds import LIFETIME
from tests.console.test_access import signed_in
from tests.server.rig import eventually, serving
from tests.support import LARGE, POLICY

COMMAND = """git commit -m "fix the \\"odd\\" total in 'März'" """


def markup(client, region, **query):
    return client.get(f"/console/{region}", params=query).raise_for_status().text


def said(client, region, **query):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup(client, region, **query))).split())


def rows(client, **query):
    """The badge of each listed call, by its id."""
    found = re.findall(
        r'<li data-key="(\w+)".*?</svg>(.*?)</span>', markup(client, "live/calls", **query), re.S
    )
    return dict(found)


def hold(rig, amount=5000, **who):
    return rig.check("send_money", {"amount": amount}, **who)["hold"]


def answer(rig, ids, approved):
    return rig.act("/console/answers", ids=ids, approved=approved)["says"]


def test_live_and_the_fleet_go_by_what_became_of_a_call(rig):
    first, rejected, waiting = (hold(rig, amount) for amount in (5000, 6000, 7000))
    answer(rig, [first], True), answer(rig, [rejected], False)
    retry = rig.check("send_money", {"amount": 5000})["id"]
    with Guard(mode="observe") as guard:
        observed = guard.session("watcher").check("launch", {}).id
    assert rows(rig.viewer, outcome="ran") == {retry: "Approved"}
    assert rows(rig.viewer, outcome="waiting") == {waiting: "Held"}
    assert rows(rig.viewer, outcome="stopped") == {first: "Retry allowed", rejected: "Rejected"}
    assert rows(rig.viewer, outcome="would have been stopped") == {observed: "Would deny"}
    counts = ["1 ran · 1 waiting · 2 stopped", "0 ran · 1 would have been stopped"]
    assert all(each in said(rig.viewer, f"live/{name}") for each in counts for name in ("agents", "sessions"))

    risks = said(rig.viewer, "fleet/risks")
    assert "2 stopped · 1 waiting · 1 held, then ran" in risks
    assert "watcher launch no-launch · 1 would have been stopped" in risks
    heatmap = markup(rig.viewer, "fleet/heatmap")
    assert '0 ran, 0 waiting, 0 stopped, 1 would have been stopped; risk 3">!<' in heatmap
    legend = {name: int(low) for name, low in re.findall(r'<i class="(heat-\d)"></i>(\d+)', heatmap)}
    assert list(legend.values()) == [0, *HEAT]
    for colour, risk in re.findall(r'<button class="(heat-\d)".*?risk (\d+)"', heatmap):
        assert legend[colour] == max(low for low in legend.values() if low <= int(risk))


def test_a_call_that_is_repeated_while_it_waits_counts_as_waiting_once(rig):
    first, *repeats = (rig.check("send_money", LARGE)["id"] for _ in range(3))
    assert rows(rig.viewer, outcome="waiting") == {first: "Held"}
    assert f"/holds?waiting={first}" in markup(rig.viewer, "live/call", id=repeats[0])
    answer(rig, [first], False)
    assert rows(rig.viewer) == {first: "Rejected", **dict.fromkeys(repeats, "Repeated")}
    assert "0 ran · 3 stopped" in said(rig.viewer, "live/agents")


def test_an_address_that_begins_a_sentence_keeps_its_spelling(rig):
    rig.act("/v1/bans", destination="drop.example.net")
    call = rig.check("http_post", {"url": "https://drop.example.net/in"})["id"]
    assert "https://drop.example.net/in is on" in said(rig.viewer, "live/call", id=call)


def test_a_holds_explanation_follows_its_answer(rig, monkeypatch):
    rejected, always, expired = (hold(rig, amount) for amount in (5000, 6000, 7000))
    assert "Answer it" in said(rig.viewer, "live/call", id=rejected)
    rig.act(f"/v1/holds/{rejected}/reject", note="not ours")
    rig.act(f"/v1/holds/{always}/approve", always=True)
    later = time.time() + LIFETIME + 60
    monkeypatch.setattr(time, "time", lambda: later)
    told = {id: said(rig.viewer, "live/call", id=id) for id in (rejected, always, expired)}
    assert re.search("then rejected. It did not run. By the-operator.*not ours", told[rejected])
    assert "The policy was changed to allow it" in told[always]
    assert "nobody answered in time" in told[expired]
    assert not any(words in each for each in told.values() for words in ("Answer it", "Remedy", "Held"))
    listed = said(rig.viewer, "holds/answered")
    assert re.findall(r"Expired|Approved always|Rejected", listed) == [
        "Expired",
        "Approved always",
        "Rejected",
    ]
    assert all(each in listed for each in (rejected, always, expired, '{"amount": 6000}'))


@pytest.mark.parametrize(
    ("path", "body", "why"),
    [
        ("/v1/agents/standing", {"agent": "bot", "standing": "quarantined"}, "this agent is quarantined"),
        ("/v1/agents/standing", {"agent": "bot", "standing": "heightened"}, "will be held again"),
        ("/v1/sessions/kill", {"agent": "bot", "session": "s"}, "will be denied"),
        ("/v1/bans", {"destination": "example.org"}, "denylist"),
    ],
)
def test_an_approval_that_is_not_enough_says_so(rig, path, body, why):
    args = LARGE | {"to": "eve@example.org"}
    held = rig.check("send_money", args)["hold"]
    assert "not enough" not in said(rig.operator, "holds/inbox")
    rig.act(path, **body)
    assert why in said(rig.operator, "holds/inbox") and why in said(rig.operator, "holds/always", id=held)
    assert re.fullmatch(f"Approved, but .*{why}.*", answer(rig, [held], True))
    assert rig.check("send_money", args)["verdict"] != "allow"


def test_a_hold_for_being_heightened_is_simply_approved(rig):
    rig.act("/v1/agents/standing", agent="bot", standing="heightened")
    assert answer(rig, [hold(rig)], True) == "Approved, once."
    assert rig.check("send_money", {"amount": 5000})["verdict"] == "allow"


def test_answered_begins_with_the_last_answer_however_many_wait(rig):
    ids = [hold(rig, 2000 + number) for number in range(105)]
    for id in ids[50], ids[0]:
        answer(rig, [id], False)
    assert re.findall(r'<li data-key="(\w+)"', markup(rig.viewer, "holds/answered")) == [ids[0], ids[50]]
    assert answer(rig, ids[:3], True) == "Approved 2 holds, once. 1 had been answered, or had expired."
    assert rig.viewer.post("/console/answers", json={"ids": ids[9:10], "approved": True}).status_code == 403
    drawn = rig.control.holds.get(ids[-2]).created
    assert rig.act("/console/reject-all", words="", until=drawn)["says"] == "Rejected 100 holds."
    assert [each.id for each in rig.control.holds.pending()] == ids[-1:]


def test_large_holds_are_spread_over_pages_and_none_is_skipped(rig):
    ids = [rig.check("send_money", LARGE | {"memo": f"{n} " * 60_000})["hold"] for n in range(5)]
    seen = []
    while len(seen) < len(ids):
        page = markup(rig.viewer, "holds/inbox", waiting_from=len(seen))
        seen += re.findall(r'class="card hold" data-key="(\w+)"', page)
        assert f"–{len(seen)} of 5" in page
    assert seen == ids


@pytest.mark.parametrize("has_store", [True, False])
def test_one_search_reaches_all_history(home, monkeypatch, has_store):
    monkeypatch.setattr("holdwire.server.feed.RECALLED", 100)
    if not has_store:
        monkeypatch.setitem(sys.modules, "clickhouse_connect", None)
    (home / "policy.yaml").write_text(POLICY)
    with Guard(approver=lambda *_: True) as guard:
        session = guard.session("bot")
        old, paid = session.check("shell", {"command": COMMAND}).id, session.check("send_money", LARGE).id
        lately = [session.check("lately", {}).id for _ in range(100)]
    with serving(home) as rig:
        for pasted in COMMAND, COMMAND.upper(), old, '"the \\"odd\\" total"':
            assert rows(rig.viewer, q=pasted) == {old: "Allowed"}
        assert rows(rig.viewer, q="send_money", outcome="ran") == {paid: "Approved"}
        assert "By approver" in said(rig.viewer, "live/call", id=paid)
        assert "All of history was searched" in said(rig.viewer, "live/calls", q="nowhere")
        last = re.findall(r'data-time="(\d+)"', markup(rig.viewer, "live/calls"))[-1]
        assert [*rows(rig.viewer), *rows(rig.viewer, until=last)] == [old, paid, *lately][::-1]

        guest, _ = signed_in(rig, Passes(rig.control).share("ana"))
        assert (rows(guest, q="odd"), list(rows(guest, q="shell"))) == ({}, [old])
        if not has_store:
            monkeypatch.setattr(recent, "MAX_SCANNED", 50)
            assert "Only the latest 50 records were searched" in said(rig.viewer, "live/calls", q="odd")


def test_a_share_link_finds_nothing_by_what_it_may_not_see(rig):
    held = rig.check("send_money", LARGE | {"to": "eve@example.org"})["hold"]
    rig.act("/v1/bans", destination="eve.example.net")
    guest, _ = signed_in(rig, Passes(rig.control).share("ana"))
    for region, name, found in (
        ("holds/inbox", "waiting", held),
        ("live/sessions", "sessions", "send_money"),
        ("fleet/bans", "bans", "example.net"),
    ):
        assert [found in said(each, region, **{name: "eve"}) for each in (rig.viewer, guest)] == [True, False]


def test_a_broken_ledger_shows_no_counts(home):
    with Guard() as guard:
        for number in range(20):
            guard.session("bot").check(f"tool_{number}", {})
    (entry,) = (e for e in ledger.read(home) if b"tool_7" in e.line)
    for path in (home / "ledger" / entry.chain).glob("*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b"tool_7", b"tool_8"))
    with serving(home) as rig:
        told = eventually(lambda: "Verifying" not in (text := said(rig.viewer, "evidence/ledger")) and text)
    assert "Not whole Records — not known" in told and "Not yet signed —" in told


def test_a_changed_tool_shows_the_changed_words(rig):
    filler = "It is quick, and it keeps no copy of anything. " * 20
    for word, required in ("one", []), ("every", ["key"]):
        schema = {"type": "object", "required": required}
        tool = {"name": "find", "description": f"{filler}Reads {word} order.", "inputSchema": schema}
        Pins(rig.control).review("shop", [tool])
    shown = html.unescape(markup(rig.viewer, "fleet/mcp"))
    assert "<del>one</del><ins>every</ins>" in shown and shown.count("It is quick") < 3
    assert re.search(r'inputSchema\.required.*\[</span><ins>"key"</ins>', shown) and "object" not in shown


@pytest.mark.parametrize("new", ["1", 1.0, True, None, [], {}, {"b": ""}, "x " * redline.MAX_PIECES])
@pytest.mark.parametrize("old", [{}, {"a": 1}, {"a": ""}, {"a": {"b": 1}}])
def test_every_difference_of_a_definition_gets_a_mark(old, new):
    marks = [tag for _, pieces in redline.changes(old, {"a": new}) for tag, _ in pieces]
    assert {"ins", "del"} & set(marks) and redline.changes(old, old) == []


def open_incident(rig, number, response="alert"):
    now, agent = time.time_ns() // 1000, f"agent-{number:02}"
    step = AttackStep(now, f"c{number}", agent, "s", "http_post", "it posted", "denied", decisive=True)
    incident = Incident(
        f"{number:08}", now, agent, "s", "secret", f"case {number}", response, "open", [agent], chain=[step]
    )
    return Incidents(rig.control).save(incident, "incident.open", "test", "opened")


def test_the_advice_is_not_folded_away(rig):
    open_incident(rig, 1)
    advice = markup(rig.viewer, "incident/report").partition("What to do")[2].partition("</div>")[0]
    assert "<li>" in advice and "<details" not in advice
