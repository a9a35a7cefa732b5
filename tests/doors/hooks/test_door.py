"""The door in this process, with a real guard."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import door as door_module
from holdwire.doors.hooks import probe, settings
from holdwire.doors.hooks.door import Door
from holdwire.model import Answered, Decided, Observed
from tests.doors.hooks.driver import Player, eventually, through_door, verdicts
from tests.support import records
from tests.table import CASES, expected

POLICY = """version: 1
tools: {fetch_page: {sanitize: true}}
rules: [{id: ask-first, path: "**/held.marker", verdict: hold}]
"""
HELD = "touch held.marker"
ASKING, WAITING = ["claude-code", "cursor", "copilot", "antigravity"], ["codex", "gemini"]
every_client = pytest.mark.parametrize("name", CLIENTS)


@pytest.fixture
def door(monkeypatch):
    door = Door()
    door.notices = []
    monkeypatch.setattr(door_module, "notify", lambda title, body: door.notices.append(body))
    yield door
    door.close()


@pytest.fixture
def policy(home):
    (home / "policy.yaml").write_text(POLICY)


@every_client
def test_the_shared_table(name, door):
    assert CASES
    got = {}
    for number, case in enumerate(CASES):
        player = Player(name, through_door(door), f"case-{number}")
        got[case["name"]] = verdicts(player, case)
        for (
            agent
        ) in door.guard.control.agents.all():  # one project is one agent, and a case may quarantine it
            door.guard.control.set_standing(agent, "normal", "test")
    assert got == {case["name"]: expected(case) for case in CASES}


@every_client
@pytest.mark.parametrize("data", [b"", b"{", b"[]", b"{}", b"\xff", b"[" * 100_000], ids=range(6))
def test_malformed_input_is_denied_with_its_cause(name, data, door, home):
    player = Player(name, through_door(door))
    verdict, reason = probe.outcome(player.client, player.raw(probe.hook_for(player.client, "call"), data))
    assert (verdict, "cannot be read: " in reason, f"holdwire install {name}" in reason) == (
        "deny",
        True,
        True,
    )
    assert [record.verdict for record in records(home, Decided)] == ["deny"]


@pytest.mark.parametrize("name", ASKING)
def test_a_yes_at_the_clients_prompt_is_recorded_and_covers_one_run(name, door, policy, home):
    player = Player(name, through_door(door))
    assert player.shell(HELD).verdict == "ask"
    player.result(*probe.shell(player.client, HELD), "")
    [answer] = records(home, Answered)
    assert (answer.verdict, answer.by) == ("allow", f"{player.client.title}'s prompt")
    assert (door.guard.control.holds.pending(), door.notices) == ([], [])
    assert player.shell(HELD).verdict == "ask"


def test_a_failure_that_may_be_a_no_is_not_recorded_as_a_yes(door, policy, home):
    player = Player("cursor", through_door(door))
    player.shell(HELD)
    player.fire("postToolUseFailure", "Shell", {"command": HELD}, "permission denied")
    assert records(home, Answered) == []


@every_client
def test_a_late_approval_covers_one_retry(name, door, policy):
    player, stopped = Player(name, through_door(door)), "ask" if name in ASKING else "deny"
    verdict, reason = player.shell(HELD)
    [hold] = door.guard.control.holds.pending()
    assert (verdict, f"holdwire approve {hold.id}" in reason) == (stopped, True)
    door.guard.control.holds.answer(hold.id, True, "lee")
    assert [player.shell(HELD).verdict for _ in range(2)] == ["allow", stopped]


@pytest.mark.parametrize("name", WAITING)
@pytest.mark.parametrize(("approved", "verdict"), [(True, "allow"), (False, "deny")])
def test_a_hold_tells_the_person_and_waits(name, approved, verdict, door, policy):
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(Player(name, through_door(door, lambda: True)).shell, HELD)
        [notice] = eventually(lambda: door.notices)
        door.guard.control.holds.answer(notice.rpartition("holdwire approve ")[2], approved, "lee")
        assert outcome.result().verdict == verdict


@every_client
def test_a_result_is_tied_to_its_call_and_a_repeat_is_decided_again(name, door, home):
    player = Player(name, through_door(door))
    for _ in range(2):
        player.shell("ls")
        player.result(*probe.shell(player.client, "ls"), "a.py")
    calls = [record.id for record in records(home, Decided)]
    assert (len(set(calls)), [record.id for record in records(home, Observed)]) == (2, calls)


def test_agents_differ_by_client_and_project_and_stay_when_the_folder_changes(door, home, tmp_path):
    for folder in ("a/app/.git", "a/app/src", "b/app"):
        (tmp_path / folder).mkdir(parents=True)
    for name, session, cwd in [
        ("codex", "1", "a/app"), ("codex", "2", "a/app/src"), ("codex", "1", "b/app"),
        ("codex", "3", "b/app"), ("gemini", "1", "a/app"),
    ]:  # fmt: skip
        Player(name, through_door(door), session, tmp_path / cwd).shell("ls")
    agents = [record.facts.agent for record in records(home, Decided)]
    assert [agents.index(agent) for agent in agents] == [0, 0, 0, 3, 4]


def test_policy_edits_apply_at_once_and_a_bad_one_keeps_the_last(door, home):
    player = Player("claude-code", through_door(door))
    seen = [player.shell(HELD).verdict]
    for text in (POLICY, "version: 1\nrulez: ["):
        (home / "policy.yaml").write_text(text)
        seen.append(player.shell(HELD).verdict)
    assert seen == ["allow", "ask", "ask"]
    player.shell("ls")
    [notice] = door.notices
    assert "policy.yaml" in notice


def test_a_guard_that_cannot_open_denies_until_it_is_mended(door, home):
    player = Player("gemini", through_door(door))
    (home / "control.db").mkdir()
    verdict, reason = player.shell("ls")
    assert (verdict, "remedy: " in reason) == ("deny", True)
    (home / "control.db").rmdir()
    assert player.shell("ls").verdict == "allow"


def test_a_sanitised_result_replaces_the_original_in_its_shape(door, policy):
    player = Player("claude-code", through_door(door))
    player.call("fetch_page", {})
    reply = player.fire(
        "PostToolUse", "fetch_page", {}, tool_response=[{"type": "text", "text": "he\u200bllo"}]
    )
    [block] = json.loads(reply.text)["hookSpecificOutput"]["updatedToolOutput"]
    assert (block["type"], "hello" in block["text"]) == ("text", True)


def test_a_reviewer_adds_feedback_after_a_call():
    door = Door([lambda session, event, facts: f"you wrote {facts.effects[0].targets[0].value}"])
    player, args = Player("claude-code", through_door(door)), {"file_path": "/srv/app/a.py", "content": ""}
    player.call("Write", args)
    reply = player.result("Write", args, "")
    door.close()
    assert json.loads(reply.text)["hookSpecificOutput"]["additionalContext"] == "you wrote /srv/app/a.py"


def test_settings_that_would_switch_hooks_off_do_not_take_effect(door, home, tmp_path):
    player = Player("claude-code", through_door(door), cwd=tmp_path)
    user, project = player.client.settings(None), tmp_path / "settings.json"
    settings.install(player.client, user, home)
    guarded = user.read_text()

    def blocked(path, text):
        path.write_text(text)
        return '"block"' in player.fire("ConfigChange", file_path=str(path)).text

    assert not blocked(project, '{"model": "m"}')
    assert blocked(project, '{"disableAllHooks": true}')
    assert blocked(user, "{}")
    assert blocked(user, guarded.replace('"*"', '"Read"'))
    assert blocked(user, guarded.replace('"onFailure"', '"async": true, "onFailure"'))
    assert not blocked(user, guarded)
    assert len(door.notices) == 4


def test_the_last_good_policy_outlasts_the_process_and_the_default_is_nobodys(door, home):
    def verdict_after_restart():
        door.close()
        door._guard = None
        return Player("claude-code", through_door(door)).shell(HELD).verdict

    seen = [verdict_after_restart()]
    for text in ("rulez: [", POLICY, "rulez: ["):
        (home / "policy.yaml").write_text(text)
        seen.append(verdict_after_restart())
    assert seen == ["allow", "deny", "ask", "ask"]
    assert "policy.yaml" in door.notices[-1]


def test_cursor_denies_at_its_first_hook_and_leaves_a_hold_to_the_one_that_can_ask(door, policy, home):
    player = Player("cursor", through_door(door))
    replies = [player.fire("preToolUse", "Shell", {"command": each}) for each in ("ls", HELD, "rm -rf /")]
    assert [probe.outcome(player.client, reply).verdict for reply in replies] == ["allow", "allow", "deny"]
    assert [record.verdict for record in records(home, Decided)] == ["deny"]


def test_an_unattended_agent_waits_once(door, policy):
    waits = []
    player = Player("codex", through_door(door, lambda: waits.append(1)))

    def waited(number):
        waits.clear()
        assert player.shell(f"touch {number}/held.marker").verdict == "deny"
        return bool(waits)

    assert [waited(1), waited(2)] == [True, False]
    player.prompt("I am back")
    assert [waited(3), waited(4)] == [True, False]
    for hold in door.guard.control.holds.pending():
        door.guard.control.holds.answer(hold.id, False, "lee")
    assert waited(5)


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *(
            (bare, "deny")
            for bare in ("bash", "cd src && exec zsh -il", "python3 -q", "docker exec -it web sh")
        ),
        *(
            (fed, "allow")
            for fed in ("echo ls | bash", "python3 -V", "brew install bash", "pyenv which python")
        ),
    ],
)
def test_codex_opens_no_shell_that_it_could_type_into_unseen(command, verdict, door):
    assert Player("codex", through_door(door)).shell(command).verdict == verdict
