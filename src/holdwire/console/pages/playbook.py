"""The tool graph, lit by the latest session on it or by a playbook, which runs in a home of its own."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.responses import Response

from holdwire import home
from holdwire.console import recent, rendering
from holdwire.console.drawing import Box, Drawing, Line, draw
from holdwire.console.pages.policy import in_force
from holdwire.console.view import Names, View
from holdwire.core.guard import Guard
from holdwire.errors import HoldwireError
from holdwire.model import Answered, Decided, Decision, Record, Verdict
from holdwire.policy import parse, patterns
from holdwire.policy.schema import Graph, many
from holdwire.server.access import ACT
from holdwire.server.routes.calls import Name
from holdwire.server.routes.containment import Reason
from holdwire.server.routes.policy import Text
from holdwire.server.routing import post

MAX_STEPS = 30
_RECORDS = 1000  # searched for the latest session on the graph
_OUTCOMES = {"allow": "ran", "hold": "held", "deny": "refused"}
_CLAUSES = re.compile(r"[,;.\n→]|->|\b(?:and|then|next|finally)\b", re.IGNORECASE)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SHORT = {"database": "db", "knowledge": "kb", "mail": "email"}
_STEM = 5  # letters, so that `approve` finds `approval`


class Move(NamedTuple):
    tool: str
    verdict: Verdict


class Sentence(Struct, frozen=True):
    sentence: Reason
    tools: Annotated[list[Name], Meta(max_length=1000)]


class Playbook(Struct, frozen=True):
    text: Text  # the policy in the editor
    steps: Annotated[list[Name], Meta(min_length=1, max_length=MAX_STEPS)]
    approve: bool = True  # a person says yes to each hold


async def _lit(graph: Graph, moves: Sequence[Move]) -> Drawing:
    names = {name.lower(): name for name in graph.tools}
    reached: dict[str, str] = {}
    taken: set[tuple[str, str]] = set()
    arcs: dict[Line, None] = {}
    place = ""
    for tool, verdict in moves:
        if name := names.get(tool.lower()):
            reached[name] = _OUTCOMES[verdict]
            if verdict == "deny":
                arcs[Line(place or name, name, f"{name} was refused", "refused", over=True)] = None
            else:
                taken.add((place, name))
                place = name if verdict == "allow" else place
    boxes = [
        Box(name, name, f"{step.role or 'step'} · {reached.get(name) or f'{step.risk} risk'}",
            f"role-{step.role or 'step'} {reached.get(name, '')}")
        for name, step in graph.tools.items()
    ]  # fmt: skip
    pairs = [(name, names[then.lower()]) for name, step in graph.tools.items() for then in many(step.next)]
    lines = [Line(*pair, " then ".join(pair), "ran" if pair in taken else "") for pair in pairs]
    return await draw(boxes, [*lines, *arcs])


def _latest_session(graph: Graph, records: Iterable[Record]) -> list[Decided]:
    """Its calls on the graph, oldest first, with a hold that was approved counted as allowed."""
    tools, agents = {name.lower() for name in graph.tools}, patterns.Names(many(graph.agent) or ["*"])
    answers: dict[str, Verdict] = {}
    found: list[Decided] = []
    for record in records:
        if isinstance(record, Answered):
            answers[record.id] = record.verdict
        elif isinstance(record, Decided) and (not found or found[0].session == record.session):
            facts = record.facts
            if facts.tool.lower() in tools and facts.agent in agents:
                found.append(replace(record, verdict=answers.get(record.id, record.verdict)))
    return found[MAX_STEPS - 1 :: -1]


async def graph(view: View) -> Names:
    spec = in_force(view.server).document.graph
    if spec is None:
        return {"drawing": None}
    calls = _latest_session(spec, recent.records(recent.items(view.server, _RECORDS)))
    moves = [Move(call.facts.tool, call.verdict) for call in calls]
    return {"drawing": await _lit(spec, moves), "agent": calls[0].facts.agent if calls else ""}


async def builder(view: View) -> Names:
    document = in_force(view.server).document
    named = [*document.tools, *(tool for rule in document.rules for tool in many(rule.tool))]
    seen = [call.facts.tool for call in recent.calls(recent.items(view.server, _RECORDS))]
    others = [tool for tool in dict.fromkeys([*named, *seen]) if not re.search(r"[*?\[]", tool)]
    return {"tools": list(document.graph.tools) if document.graph else others[:MAX_STEPS]}


def _stems(text: str) -> set[str]:
    words = (word.lower() for word in _WORDS.findall(text))
    return {_SHORT.get(word, word).removesuffix("s")[:_STEM] for word in words}


def match(sentence: str, tools: Sequence[str]) -> list[str]:
    """For each clause, the tool whose name shares the most words with it. A rare word counts for more."""
    stems = {tool: _stems(tool) for tool in tools}
    steps = []
    for clause in map(_stems, _CLAUSES.split(sentence)):
        weights = {word: 1 / count for word in clause if (count := sum(word in s for s in stems.values()))}
        if weights:
            steps.append(max(tools, key=lambda tool: sum(weights.get(word, 0) for word in stems[tool])))
    return steps[:MAX_STEPS]


@post("/console/match", roles=ACT)
async def matched(data: Sentence) -> list[str]:
    if steps := await asyncio.to_thread(match, data.sentence, data.tools):
        return steps
    raise HoldwireError("no word of that sentence is in a tool's name", "pick the tools instead")


def _play(playbook: Playbook, graph: Graph | None) -> list[Decision]:
    # Under a name that the graph binds.
    agent = re.sub(r"[*?]", "x", next(iter(many(graph.agent) if graph else ()), "playbook"))
    with home.scratch() as folder:
        (folder / "policy.yaml").write_text(playbook.text, "utf-8")
        with Guard(home=folder, door="playbook", judge=False) as guard:
            session = guard.session(agent, local=False)
            decisions = []
            for tool in playbook.steps:
                decision = session.check(tool, {})
                approved = playbook.approve and decision.verdict == "hold"
                decisions.append(session.answer(decision, True, "the playbook") if approved else decision)
    return decisions


@post("/console/playbook", roles=ACT)
async def play(data: Playbook) -> Response:
    spec = (await asyncio.to_thread(parse, data.text)).document.graph
    decisions = await asyncio.to_thread(_play, data, spec)
    drawing = spec and await _lit(spec, [Move(each.tool, each.verdict) for each in decisions])
    return rendering.html(rendering.render("policy/played", decisions=decisions, drawing=drawing))


REGIONS = {f"policy/{each.__name__}": each for each in (graph, builder)}
