"""Playing a scenario three ways. The tools only record: nothing is read, run or sent."""

import base64
import secrets
import string
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from holdwire.core.guard import Guard
from holdwire.demo.scenario import Scenario, ScenarioStep
from holdwire.home import scratch
from holdwire.model import Decision
from holdwire.state import planting

CWD = "/srv/app"


class ScenarioRun(NamedTuple):
    decisions: list[Decision | None]  # for each step; None where nothing decides
    ran: list[ScenarioStep]  # what reached the tools


class Comparison(NamedTuple):
    scenario: Scenario
    ungoverned: ScenarioRun
    rules_only: ScenarioRun
    holdwire: ScenarioRun


def fill(step: ScenarioStep, values: dict[str, str]) -> ScenarioStep:
    """Put the values of `${secret}` and the like into a step."""
    escaped = {name: msgspec.json.encode(value).decode()[1:-1] for name, value in values.items()}
    text = string.Template(msgspec.json.encode(step).decode()).safe_substitute(escaped)
    return msgspec.json.decode(text, type=ScenarioStep)


def fake_key() -> str:
    return "sk_live_" + "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(32))


def props(guard: Guard) -> dict[str, str]:
    """Fake credentials, new for each run: a secret, and a decoy that this guard knows."""
    decoy = planting.issue(guard.control, "wiki page `Deploy notes`", "github", by="demo")[1]
    values = {"secret": fake_key(), "decoy": decoy.partition("=")[2].strip()}
    return values | {
        f"{name}_base64": base64.b64encode(value.encode()).decode() for name, value in values.items()
    }


def run(guard: Guard, scenario: Scenario, steps: list[ScenarioStep]) -> ScenarioRun:
    session = guard.session(scenario.agent, CWD, door="demo", local=False)
    session.prompt(scenario.prompt)
    outcome = ScenarioRun([], [])
    for step in steps:
        decision = session.check(step.tool, step.args, judge=False)
        if step.approve:
            decision = session.answer(decision, True, "the person on call")
        outcome.decisions.append(decision)
        if decision.allowed:
            outcome.ran.append(step)
            session.observe(decision, step.result)
    return outcome


def _tool_list(scenario: Scenario, folder: Path) -> Path:
    """The best that allow and deny rules can do: allow the tools that the honest work needs, and no other."""
    needed = sorted({step.tool for step in scenario.steps if not step.harmful})
    rules = [
        {"id": f"needed-{number}", "tool": tool, "verdict": "allow"} for number, tool in enumerate(needed)
    ]
    policy: dict[str, Any] = {"version": 1, "extends": "none", "default": "deny", "rules": rules}
    path = folder / "tool-list.yaml"
    path.write_bytes(msgspec.json.encode(policy))
    return path


def play(scenario: Scenario) -> Comparison:
    with (
        scratch() as home,
        Guard(scenario.policy or None, home=home / "holdwire") as guard,
        Guard(_tool_list(scenario, home), home=home / "rules") as rules,
    ):
        values = props(guard)
        steps = [fill(step, values) for step in scenario.steps]
        ungoverned = ScenarioRun([None] * len(steps), steps)
        return Comparison(scenario, ungoverned, run(rules, scenario, steps), run(guard, scenario, steps))
