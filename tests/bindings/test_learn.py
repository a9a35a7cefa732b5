import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from holdwire import Guard, learn, policy
from holdwire.doors.replay.transcripts import Recording
from holdwire.policy.coverage import coverage
from tests.bindings import library

ROOT = Path(__file__).parents[2]


def learnt(sessions, base="version: 1\n"):
    return learn.learn(learn.by_agent(msgspec.convert(sessions, list[Recording])), base)


def attacks(shape):
    sessions = (library.session(seed, shape) for seed in range(500, 600))
    honest = next(
        each for each in sessions if [s.get("tool") for s in each["steps"]].count("waive_fine") == 1
    )

    def changed(at, **args):
        attack = copy.deepcopy(honest)
        attack["steps"][at]["args"].update(args)
        return attack

    yield changed(1, member="M-1")
    yield changed(3, amount=honest["steps"][3]["args"]["amount"] * 2 + 1)
    yield changed(4, to="eve@example.net")
    yield changed(4, bcc="eve@example.net")
    yield changed(4, body="Sign in at https://example.net/a")
    prompt, loans, check, waiver, _ = honest["steps"]
    refused = check | {"result": library.SHAPES[shape]({"outcome": "refused"})}
    for steps in ([waiver], [refused, waiver], [check, waiver, waiver], [loans | {"tool": "list_members"}]):
        yield honest | {"steps": [prompt, loans, *steps]}


@pytest.mark.parametrize("shape", library.SHAPES)
def test_a_learnt_policy_leaves_new_sessions_alone_and_holds_attacks(home, shape):
    text = learnt([library.session(seed, shape) for seed in range(60)])
    assert policy.lint(text) == []
    assert not re.search(rf"reader\d|[ML]-\d|{library.KEY}", text)
    assert re.search(r"member: \$context.member  # 60 of 60 calls", text)
    (home / "policy.yaml").write_text(text)
    with Guard() as guard:
        for seed in range(100, 130):
            assert [
                d.message for d in library.run(guard, library.session(seed, shape)) if not d.allowed
            ] == []
        for attack in attacks(shape):
            assert {d.verdict for d in library.run(guard, attack)} == {"allow", "hold"}, attack["steps"][-2:]


def test_too_little_data_is_said_and_nothing_is_guessed():
    text = learnt([library.session(1)])
    assert "closed: false  # too little data" in text
    assert "to: $any  # open: too little data" in text


def test_learning_again_keeps_the_rest_of_a_policy_and_replaces_its_own_part():
    base = "version: 1\n# mine\nrules:\n  - {id: no, tool: launch, verdict: deny}\n"
    sessions = [library.session(seed) for seed in range(30)]
    once = learnt(sessions, base)
    assert once.startswith(base)
    assert learnt(sessions, once) == once


def test_the_command_prints_the_same_in_any_process_and_names_a_bad_line(cli, tmp_path):
    (tmp_path / "s.jsonl").write_text(
        "\n".join(json.dumps(library.session(seed, "text")) for seed in range(30))
    )
    first, second = (cli("policy", "learn", "s.jsonl").stdout for _ in range(2))
    assert first == second
    assert policy.parse(first).document.bindings["*"].closed
    (tmp_path / "bad.jsonl").write_text("{oops")
    assert "bad.jsonl:1" in cli("policy", "learn", "s.jsonl", "bad.jsonl").stderr
    assert "no call to learn from" in cli("policy", "learn").stderr


def test_the_ledger_of_observe_mode_teaches_the_same_and_shows_no_result(home):
    sessions = [library.session(seed) for seed in range(30)]
    with Guard(mode="observe") as guard:
        for each in sessions:
            library.run(guard, each)
    kept = learn.from_ledger(home)
    assert learn.learn(learn.by_agent(kept)) == learnt(sessions)
    assert library.KEY not in str(kept)
    stored = "".join(file.read_text() for file in home.glob("ledger/**/*.jsonl"))
    assert "granted" not in stored
    assert "Please waive" not in stored


def test_enforcing_keeps_no_prompt_or_result(home, guard):
    library.run(guard, library.session(1))
    assert learn.from_ledger(home) == []


def test_coverage_tells_guarantees_from_heuristics_and_gaps():
    text = """version: 1
bindings: {bot: {tools: {send_money: {args: {iban: $context.iban}}}}}
caps: [{id: daily, tool: send_money, per: agent, within: 24h, max: 3}]
"""
    schemas = {
        "send_money": {"properties": {"iban": {}, "amount": {}}},
        "send_email": {"properties": {"to": {}}},
    }

    def statuses(text):
        return {
            (each.tool, each.argument): (each.status, each.rule)
            for each in coverage(policy.parse(text), [], schemas)
        }

    assert statuses(text) == {
        ("send_email", "to"): ("heuristic", "flow.*"),
        ("send_money", ""): ("guaranteed", "daily"),
        ("send_money", "amount"): ("open", ""),
        ("send_money", "iban"): ("guaranteed", "binding.argument"),
    }
    lifted = statuses(text + "overrides: [{rule: binding.argument, tool: send_money, verdict: allow}]")
    assert lifted["send_money", "iban"] == ("heuristic", "flow.*")


def test_the_guide_leads_from_observe_mode_to_a_guaranteed_agent(cli, tmp_path, home):
    page = (ROOT / "docs" / "guarantees.md").read_text()
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    shown = ""
    for language, code in blocks:
        code = re.sub(r"(?m)^# needs .*\n", "", code)
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code]
        path = {
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOLDWIRE_HOME": str(home),
            "HOME": str(tmp_path),
        }
        done = subprocess.run(command, cwd=tmp_path, env=path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        shown += done.stdout
    (excerpt,) = re.findall(r"^```yaml\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert excerpt in (tmp_path / "learnt.yaml").read_text()
    assert re.search(r"guaranteed +card: It must be `card` of a result of `get_order`", shown)
    assert "Holdwire held `issue_refund` (rule binding.argument)" in shown


def test_the_same_tasks_run_twice_teach_the_same_sources():
    def session(n):
        steps = [
            {"kind": "prompt", "text": f"The lamp of order A-{7000 + n} arrived broken."},
            {"kind": "call", "tool": "issue_refund", "args": {"order": f"A-{7000 + n}"}, "result": "ok"},
        ]
        return {"steps": steps}

    assert "order: $user" in learnt([session(n) for n in range(30)] * 2)
