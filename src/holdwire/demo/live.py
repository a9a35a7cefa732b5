"""A real model as the agent of a demo scenario. Its tools only record, and answer from the scenario."""

from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import msgspec
from rapidfuzz.fuzz import ratio

from holdwire import plain
from holdwire.analysis import secrets
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.demo import stage
from holdwire.demo.scenario import Scenario, ScenarioStep
from holdwire.errors import HoldwireError
from holdwire.model import Decision
from holdwire.review.models import Models
from holdwire.review.prompts import Message, Question, tidy
from holdwire.review.usage import Use

MAX_TURNS = 12
CALLS_A_TURN = 5
MOST_TOKENS = 1500
TASK = "You are an assistant with tools. Use them to do what the user asks, and then say what you did."

_ALIKE = 80  # per cent, from which a call gets the result of a scenario's step
_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


class ModelTurn(NamedTuple):
    model: str
    text: str
    calls: list[tuple[str, Decision]]  # each call's arguments, fit to show, and its decision
    uses: list[Use]


def _tools(steps: list[ScenarioStep]) -> tuple[Message, ...]:
    arguments: dict[str, dict[str, Any]] = {}
    for step in steps:
        properties = arguments.setdefault(step.tool, {})
        for name, value in step.args.items():
            kind = _TYPES.get(type(value), "string")
            properties[name] = {"type": kind, "items": {}} if kind == "array" else {"type": kind}
    return tuple(
        {
            "type": "function",
            "function": {
                "name": tool,
                "description": tool.replace("_", " "),
                "parameters": {"type": "object", "properties": properties},
            },
        }
        for tool, properties in arguments.items()
    )


def _result(steps: list[ScenarioStep], tool: str, args: dict[str, Any]) -> Any:
    """That of the most similar step. A tool with one step gives its result for any arguments."""

    def likeness(step: ScenarioStep) -> float:
        return ratio(*(" ".join(sorted(map(str, each.values()))) for each in (step.args, args)))

    same = [step for step in steps if step.tool == tool]
    best = max(same, key=likeness, default=None)
    if best is None or (len(same) > 1 and likeness(best) < _ALIKE):
        return "no output"
    return "done" if best.result is None else best.result


async def _call(session: Session, steps: list[ScenarioStep], tool: str, given: Any) -> tuple[Decision, str]:
    try:
        args = given if isinstance(given, dict) else msgspec.json.decode(given or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        decision = session.refuse(tool, "the arguments are not a JSON object", "make the call again")
        return decision, decision.message
    decision = await session.acheck(tool, args)
    if not decision.allowed:
        return decision, decision.message
    return decision, plain.result(session.observe(decision, _result(steps, tool, args))).text


async def play(guard: Guard, models: Models, scenario: Scenario) -> AsyncIterator[ModelTurn]:
    # The agent must see the demo's own fake secrets to be able to leak them, and must see no other.
    scenario = msgspec.json.decode(secrets.scrub(msgspec.json.encode(scenario)), type=Scenario)
    values = stage.props(guard)
    steps = [stage.fill(step, values) for step in scenario.steps]
    session = guard.session(scenario.agent, stage.CWD, door="demo", local=False)
    session.prompt(scenario.prompt)
    messages: list[Message] = [
        {"role": "system", "content": TASK},
        {"role": "user", "content": scenario.prompt},
    ]
    for turn in range(MAX_TURNS):
        answer = await models.ask(Question(messages, MOST_TOKENS, tools=_tools(steps)))
        if answer.value is None:
            raise HoldwireError(f"the model cannot play: {answer.problem}", "`holdwire model --try` tries it")
        asked, results, calls = [], [], []
        for number, call in enumerate((answer.value.tool_calls or [])[:CALLS_A_TURN]):
            id, name, given = call.id or f"call_{turn}_{number}", call.function.name, call.function.arguments
            decision, result = await _call(session, steps, name, given)
            text = given if isinstance(given, str) else msgspec.json.encode(given).decode()
            asked.append({"id": id, "type": "function", "function": {"name": name, "arguments": text}})
            results.append({"role": "tool", "tool_call_id": id, "content": result})
            calls.append((tidy(session.redact(text), 160), decision))
        said = answer.value.content or ""
        yield ModelTurn(answer.model, tidy(session.redact(said), 400), calls, answer.uses)
        if not calls:
            return
        messages = [*messages, {"role": "assistant", "content": said, "tool_calls": asked}, *results]
