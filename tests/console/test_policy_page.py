"""The Policy page, in a browser and through its routes. Only the copilot's model is scripted."""

import html
import re
import threading

import pytest
from playwright.sync_api import expect

from holdwire import policy
from holdwire.assist import copilot
from holdwire.console.pages.playbook import match
from tests.assist import scripted
from tests.console.visitor import link
from tests.ledger.support import eventually
from tests.server.rig import serving
from tests.support import POLICY

pytestmark = pytest.mark.timeout(900)

BROKEN = POLICY + "  - {id: half, verdict: denny}\n"
GRAPH = "graph: {start: plan, tools: {plan: {next: deploy}, deploy: {approval: true}}}\n"
FOR_ONE = "  - {id: not-interns, agent: intern-*, tool: deploy, verdict: deny}\n"
DRAFT = {"rules": [{"id": "refunds", "verdict": "hold", "tool": ["refund"]}]}


@pytest.fixture
def fresh(home):
    """A server with no policy file."""
    with serving(home) as rig:
        yield rig


@pytest.fixture
def model(monkeypatch):
    with scripted.running() as endpoint:
        for name, value in scripted.variables(endpoint).items():
            monkeypatch.setenv(name, value)
        yield endpoint


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.raise_for_status().text)).split())


def asked(rig, route, **body):
    return words(rig.operator.post(f"/console/{route}", json=body))


def notes(rig):
    return re.findall(r'class="note">([^<]*)', rig.viewer.get("/console/policy/graph").text)


def on_the_page(rig, visit):
    me = visit(link(rig))
    me.go("/policy")
    me.page.wait_for_selector("#lint-state:not(:empty)")
    return me


def test_a_broken_file_is_never_shown_as_in_force(rig):
    (rig.home / "policy.yaml").write_text(BROKEN)
    assert "The file is not in force" in words(rig.viewer.get("/console/policy/editor"))
    assert "Nothing is changed" in asked(rig, "review", text=POLICY)
    assert "+ - {id: half" in asked(rig, "review", text=BROKEN)
    assert re.search("Version 1 .* In force", words(rig.viewer.get("/console/policy/versions")))
    first = words(rig.operator.get("/console/policy/version?number=1"))
    assert "This is the text in force" in first and "Roll back to version 1" in first
    rig.act("/v1/policy/rollback", number=1)
    assert "Roll back" not in words(rig.operator.get("/console/policy/version?number=2"))
    assert "denny" not in words(rig.operator.get("/console/policy/version?number=3"))


def test_the_backtest_lists_every_rule_of_an_edit_and_nothing_else(rig):
    for number in range(14):
        for _ in "ab":
            rig.check("lookup", agent=f"agent-{number}", session=f"s{number}")
    rig.check("rare")
    rig.act("/v1/policy", text=(text := POLICY + "  - {id: earlier, tool: lookup, verdict: hold}\n"))
    assert "Would change 0 " in asked(rig, "backtest", text=text + "# a comment")
    assert rig.act("/v1/policy/backtest", text=text)["changed"] == 0
    assert rig.act("/v1/policy/backtest", text=text, against="recorded")["changed"] == 28
    added = "  - {id: one, tool: rare, verdict: hold}\n  - {id: many, tool: lookup, verdict: deny}\n"
    table, examples = asked(rig, "backtest", text=text + added).split("Examples")
    assert "one · 1 call by bot, to rare Allowed → Held" in table
    assert re.search("many · 28 calls by .* and 11 more, to lookup Held → Denied", table)
    assert re.search("rare bot one · [^→]* Allowed → Held", examples)


def test_coverage_is_paged_and_searched(rig):
    for number in range(12):
        rig.check("send_email", agent=f"agent-{number}")
    assert "1–10 of 12" in words(rig.viewer.get("/console/policy/coverage"))
    assert words(rig.viewer.get("/console/policy/coverage?coverage=agent-7")).count("send_email") == 1


def test_the_graph_shows_one_agents_session_with_its_refusals(rig):
    rig.act("/v1/policy", text=POLICY + GRAPH)
    rig.check("plan", agent="one", session="shared")
    rig.check("wander", agent="other", session="shared")
    eventually(lambda: notes(rig) == ["step · low risk", "step · low risk", "off graph · denied"])
    hold = rig.check("deploy", agent="one", session="shared")["hold"]
    eventually(lambda: notes(rig) == ["step · allowed", "step · held"])
    rig.act(f"/v1/holds/{hold}/reject")
    eventually(lambda: notes(rig) == ["step · allowed", "step · rejected"])


def test_the_sample_graph_leaves_other_tools_alone_and_a_stricter_one_says_so(rig):
    rig.check("lookup")
    shown = rig.viewer.get("/console/policy/graph").text
    sample = POLICY + html.unescape(re.search(r'class="sample">(.*)</pre>', shown, re.S)[1])
    assert rig.act("/console/lint", text=sample) == []
    (warning,) = rig.act("/console/lint", text=POLICY + GRAPH)
    assert warning["message"].endswith("is denied to every agent, such as `lookup`") and warning["line"] == 5
    rig.act("/v1/policy", text=sample)
    assert [rig.check(tool)["verdict"] for tool in ("lookup", "deploy", "plan")] == ["allow", "deny", "allow"]


def test_a_playbook_names_its_agent_and_those_for_whom_it_goes_otherwise(rig):
    rig.check("lookup", agent="intern-7")
    play = {"text": POLICY + FOR_ONE, "steps": ["deploy"]}
    assert "As the agent intern-7 . Denied deploy" in asked(rig, "playbook", **play, agent="intern-7")
    assert "Allowed deploy As intern-7: denied not-interns" in asked(rig, "playbook", **play, agent="ops")


@pytest.mark.parametrize(
    ("sentence", "steps", "left_out"),
    [
        ("read the db, make coffee, then deploy.", ["read_db", "deploy"], ["“make coffee” names no tool"]),
        (
            "deploy after you read the db",
            ["deploy"],
            ["“deploy after you read the db” may also mean read_db"],
        ),
        ("git.push deploy git.push", ["git.push", "deploy", "git.push"], []),
        ("deploy, " * 40, ["deploy"] * 40, []),
    ],
)
def test_no_part_of_a_sentence_is_dropped_in_silence(sentence, steps, left_out):
    found = match(sentence, ["read_db", "deploy", "git.push"])
    assert ([tool for tool, _ in found.steps], found.left_out) == (steps, left_out)


@pytest.mark.parametrize(
    ("path", "body", "error"),
    [
        ("/console/copilot", {"request": ""}, "`request` is empty"),
        ("/console/copilot", {"request": "a" * 2001}, "`request` is longer than 2000 characters"),
        (
            "/console/playbook",
            {"text": "", "agent": "a", "steps": ["a"] * 31},
            "`steps` has more than 30 items",
        ),
        ("/console/playbook", {"text": "", "agent": "a", "steps": [1]}, "`steps[0]` must be text"),
        ("/v1/policy", {}, "the request lacks `text`"),
        ("/v1/policy", [], "the request must be a JSON object"),
        ("/v1/policy/rollback", {"number": 0}, "`number` must be 1 or more"),
        ("/v1/policy/backtest", {"text": "", "against": "me"}, "`against` cannot be `me`"),
        ("/v1/policy", b"{", "the request is not valid JSON: it is truncated"),
        ("/v1/policy", b'{"text": x}', "the request is not valid JSON: invalid character (byte 9)"),
    ],
)
def test_a_bad_request_is_refused_in_plain_words(rig, path, body, error):
    answer = rig.operator.post(path, **{"content" if isinstance(body, bytes) else "json": body})
    assert (answer.status_code, answer.json()["error"]) == (400, error)


@pytest.mark.parametrize(
    ("rules", "advice"),
    [
        ("  - id: a\n     tool: b\n", "indent"),
        ("  - id: a\n   tool: b\n", "indent"),
        ("  - id: a\n  tool: b\n", "indent"),
        ("  - {id: a}\n - {id: b}\n", "indent"),
        ("  - {id: a}\n    - {id: b}\n", "indent"),
        ("  - id: 'a'\n      tool: b\n", "indent"),
        ("  - id: a\n    reason: no: never\n", "in quotes"),
        ("  - id: a\n    tool: @b\n", "in quotes"),
        ("  - {id: a\n  - {id: b}\n", "close the `{` of line 3"),
        ("  - id: 'a\n", "close the quote of line 3"),
        ("  - id: a\n    tool b\n    verdict: deny\n", "line 4 needs `: `"),
    ],
)
def test_advice_fits_the_mistake(rules, advice):
    (problem,) = policy.lint(f"version: 1\nrules:\n{rules}")
    assert advice in problem.help


def test_an_empty_editor_an_edit_on_disk_and_old_versions(home, fresh, visit):
    me = on_the_page(fresh, visit)
    page = me.page
    assert me.violations() == []
    me.press("Start from this sample")
    expect(page.locator("#text")).to_have_value(re.compile("large-payment"))
    expect(page.locator("#apply")).to_be_enabled()
    expect(page.locator("#lint-state")).to_have_text("No problems")
    me.press("Diff")
    expect(page.locator("#outcome")).to_contain_text("large-payment")

    (home / "policy.yaml").write_text(POLICY)
    expect(page.locator("#policy-versions li")).to_contain_text(
        [re.compile(r"Version 1\s+file.*In force", re.S)]
    )
    expect(page.locator("#outcome")).to_be_empty()
    expect(page.locator("#outdated")).to_be_visible()

    page.fill("#text", "version: 1\n")
    for number in range(24):
        fresh.control.versions.apply(f"version: 1\n# edit {number}\n", "ana", f"note-{number}")
    me.go("/policy")
    for shown in "7–12 of 25", "13–18 of 25":
        me.press("Next", "#policy-versions")
        expect(page.locator("#policy-versions .pager")).to_contain_text(shown)
    me.write("#policy-versions input", "no-launch")
    expect(page.locator("#policy-versions li")).to_have_count(1)
    me.press("Version 1")
    me.press("Roll back to version 1")
    expect(page.locator("#text")).to_have_value(POLICY)


def test_a_playbook_follows_the_editor_and_no_result_outlives_its_input(rig, visit):
    me = on_the_page(rig, visit)
    page = me.page
    me.write("#text", FOR_ONE)
    expect(page.locator("#agent")).to_have_value("intern-x")
    me.write("#sentence input", "make coffee, then deploy")
    page.keyboard.press("Enter")
    expect(page.locator("#left-out")).to_have_text("Left out: “make coffee” names no tool.")
    for change in (
        lambda: me.press("+ deploy"),
        lambda: page.fill("#agent", "intern-2"),
        lambda: page.uncheck("#approve-holds"),
        lambda: me.write("#text", "# a comment\n"),
    ):
        page.click("#run")
        expect(page.locator("#played .badge").first).to_have_text("Denied")
        change()
        expect(page.locator("#played")).to_be_empty()

    typed_at_once = """() => {
      document.querySelector('[data-do=review]').click();
      const shown = document.querySelector('#outcome').textContent;
      document.querySelector('#text').dispatchEvent(new Event('input', {bubbles: true}));
      return shown;
    }"""
    assert "Comparing" in page.evaluate(typed_at_once)
    expect(page.locator("[data-do=review]")).to_be_enabled()  # the request has ended
    expect(page.locator("#outcome")).to_be_empty()


def test_a_hanging_copilot_shows_that_it_waits_and_can_be_cancelled(home, model, rig, visit, monkeypatch):
    ended, draft = threading.Event(), copilot.draft

    async def watched(*args):
        try:
            return await draft(*args)
        finally:
            ended.set()

    monkeypatch.setattr(copilot, "draft", watched)
    model.answers = [scripted.HANG, DRAFT]
    me = on_the_page(rig, visit)
    outcome = me.page.locator("#outcome")
    me.write("#request", "hold refunds")
    me.press("Draft rules")
    expect(outcome).to_contain_text(re.compile(r"Waiting for the model…\s*\d+ s"))
    eventually(lambda: model.requests)
    me.press("Cancel", "#outcome")
    expect(outcome).to_be_empty()
    eventually(ended.is_set)
    me.press("Draft rules")
    expect(outcome).to_contain_text("copilot.refunds")
    me.write("#request", " over 200")
    expect(outcome).to_be_empty()

    (home / "policy.yaml").write_text(BROKEN)
    refusal = rig.operator.post("/v1/copilot", json={"request": "hold refunds"}).json()
    assert "has an error" in refusal["error"] and len(model.requests) == 2
