"""The tool graph, lit by the latest session on it or by a playbook, which runs in a home of its own."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from starlette.responses import Response

from holdwire import home
from holdwire.console import recent, rendering
from holdwire.console.drawing import Box, Drawing, Line, draw
from holdwire.console.pages.policy import Edited, in_force
from holdwire.console.view import Names, View
from holdwire.core.guard import Guard
from holdwire.errors import HoldwireError
from holdwire.model import Decided, Decision, Record
from holdwire.policy import parse, patterns, usage
from holdwire.policy.schema import Document, Graph, many
from holdwire.server.access import ACT
from holdwire.server.routes.calls import Name
from holdwire.server.routes.containment import Reason
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state.outcomes import FATES, SIGNS, Replies
from holdwire.text import shorten, visible

MAX_STEPS = 30
MAX_OTHERS = 8  # agents that a playbook also runs as
_RECORDS = 1000  # searched for the latest session on the graph, and for tools' and agents' names
_LOOKS = {"ran": "ran", "waiting": "held", "stopped": "refused", "would have been stopped": "refused"}
_CLAUSES = re.compile(r"[,;\n→]|\.(?!\w)|->|\b(?:and|then|next|finally|before)\b", re.IGNORECASE)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SHORT = {"database": "db", "knowledge": "kb", "mail": "email"}
_STEM = 5  # letters, so that `approve` finds `approval`


class Move(NamedTuple):
    tool: str
    fate: str


class _Choices(NamedTuple):
    graph: Graph | None
    named: list[str]  # an agent for each glob of the policy: a real one, if one fits
    agents: list[str]  # these two have the names of recent calls too
    tools: list[str]


class Sentence(Edited, frozen=True):
    sentence: Reason


class Matched(Struct, frozen=True):
    steps: list[tuple[str, str]]  # each tool, and its name with hidden characters spelt out
    left_out: list[str]


class Playbook(Edited, frozen=True):
    agent: Name
    steps: Annotated[list[Name], Meta(min_length=1, max_length=MAX_STEPS)]
    approve: bool = True  # a person says yes to each hold


async def _lit(graph: Graph, moves: Sequence[Move]) -> Drawing:
    names = {name.lower(): name for name in graph.tools}
    reached: dict[str, str] = {}
    taken: set[tuple[str, str]] = set()
    refusals: dict[Line, None] = {}
    place = ""
    for tool, fate in moves:
        name, look = names.get(tool.lower(), tool), _LOOKS[FATES[fate]]
        if name in graph.tools or look != "ran":
            reached[name] = fate
        if look != "refused":
            taken.add((place, name))
        elif place or name in graph.tools:
            refusals[Line(place or name, name, f"{name}: {fate}", look, over=name in graph.tools)] = None
        if name in graph.tools and fate in ("allowed", "approved", "would be held", "ran unapproved"):
            place = name
    boxes = []
    for name in dict.fromkeys([*graph.tools, *reached]):
        step, fate = graph.tools.get(name), reached.get(name, "")
        role = (step.role or "step") if step else "off graph"
        state = f"{step.risk} risk" if step and not fate else fate
        boxes.append(Box(name, name, f"{role} · {state}", f"role-{role} {fate and _LOOKS[FATES[fate]]}"))
    pairs = [(name, names[then.lower()]) for name, step in graph.tools.items() for then in many(step.next)]
    lines = [Line(*pair, " then ".join(pair), "ran" if pair in taken else "") for pair in pairs]
    return await draw(boxes, [*lines, *refusals])


def _latest_session(graph: Graph, records: Iterable[Record]) -> list[Decided]:
    """The calls, oldest first, of the session that last took a step on the graph or was stopped."""
    tools, agents = {name.lower() for name in graph.tools}, patterns.Names(many(graph.agent) or ["*"])
    calls = [each for each in records if isinstance(each, Decided) and each.facts.agent in agents]
    shown = (c for c in calls if c.facts.tool.lower() in tools or (c.would or c.verdict) != "allow")
    latest = next(((call.facts.agent, call.session) for call in shown), None)
    return [call for call in reversed(calls) if (call.facts.agent, call.session) == latest]


async def graph(view: View) -> Names:
    spec = in_force(view.server).document.graph
    if spec is None:
        return {"drawing": None}
    records = list(recent.records(recent.items(view.server, _RECORDS)))
    calls, replies = _latest_session(spec, records), Replies(records)
    moves = [Move(call.facts.tool, replies.fate(call)) for call in calls]
    return {"drawing": await _lit(spec, moves), "latest": calls[-1] if calls else None}


def _named(document: Document, what: str) -> list[str]:
    """The globs on agents or on tools that a policy has, the graph's first."""
    mentions = sorted(usage.mentions(document), key=lambda mention: mention.key[0] != "graph")
    return [name for mention in mentions if mention.what == what for name in mention.names if name != "*"]


async def _choices(server: Server, text: str) -> _Choices:
    document = (await asyncio.to_thread(parse, text)).document
    seen = [call.facts for call in recent.calls(recent.items(server, _RECORDS))]
    agents = dict.fromkeys(facts.agent for facts in seen)
    named = dict.fromkeys(
        next(filter(patterns.Names([glob]).__contains__, agents), re.sub(r"[*?]", "x", glob))
        for glob in _named(document, "agent")
    )
    tools = dict.fromkeys([*_named(document, "tool"), *(facts.tool for facts in seen)])
    return _Choices(
        document.graph, [*named], [*named | agents], [t for t in tools if not patterns.is_glob(t)]
    )


@post("/console/builder", roles=ACT)
async def builder(server: Server, data: Edited) -> Response:
    return rendering.html(rendering.render("policy/builder", choices=await _choices(server, data.text)))


def _stems(text: str) -> set[str]:
    words = (word.lower() for word in _WORDS.findall(text))
    return {_SHORT.get(word, word).removesuffix("s")[:_STEM] for word in words}


def match(sentence: str, tools: Sequence[str]) -> Matched:
    """For each clause, the tool whose name shares the most words with it. A rare word counts for more."""
    stems = {tool: _stems(tool) for tool in tools}
    found = Matched([], [])
    for clause in filter(None, map(str.strip, _CLAUSES.split(sentence))):
        having = {word: among for word in _stems(clause) if (among := [t for t in tools if word in stems[t]])}
        exact, quoted = [word for word in clause.split() if word in stems], f"“{shorten(clause, 60)}”"
        if not (having or exact):
            found.left_out.append(f"{quoted} names no tool")
            continue
        weights = {tool: sum(1 / len(having[w]) for w in stems[tool] & having.keys()) for tool in tools}
        steps = exact or [max(tools, key=weights.__getitem__)]
        found.steps.extend((tool, visible(tool)) for tool in steps)
        if others := {among[0] for among in having.values() if set(among).isdisjoint(steps)}:
            found.left_out.append(f"{quoted} may also mean {visible(', '.join(sorted(others)))}")
    return found


@post("/console/match", roles=ACT)
async def matched(server: Server, data: Sentence) -> Matched:
    found = await asyncio.to_thread(match, data.sentence, (await _choices(server, data.text)).tools)
    if not found.steps:
        raise HoldwireError("no word of that sentence is in a tool's name", "pick the tools instead")
    return found


def _play(playbook: Playbook, agent: str) -> list[tuple[Decision, str]]:
    """Each step's decision and fate."""
    with home.scratch() as folder:
        (folder / "policy.yaml").write_text(playbook.text, "utf-8")
        with Guard(home=folder, door="playbook", judge=False) as guard:
            session, played = guard.session(agent, local=False), []
            for tool in playbook.steps:
                decision = session.check(tool, {})
                fate = SIGNS[f"{decision.verdict}/"]
                if playbook.approve and fate == "held":
                    decision = session.answer(decision, True, "the playbook")
                    fate = "approved" if decision.verdict == "allow" else "denied"
                played.append((decision, fate))
    return played


@post("/console/playbook", roles=ACT)
async def play(server: Server, data: Playbook) -> Response:
    spec, named, *_ = await _choices(server, data.text)
    others = [agent for agent in named if agent != data.agent]
    played, *rest = [await asyncio.to_thread(_play, data, a) for a in (data.agent, *others[:MAX_OTHERS])]
    is_bound = spec and data.agent in patterns.Names(many(spec.agent) or ["*"])
    drawing = spec and is_bound and await _lit(spec, [Move(said.tool, fate) for said, fate in played])
    names = {"agent": data.agent, "played": played, "drawing": drawing, "unbound": spec and not is_bound}
    tried = dict(zip(others, rest, strict=False))
    return rendering.html(
        rendering.render("policy/played", **names, others=tried, untried=others[MAX_OTHERS:])
    )


REGIONS = {"policy/graph": graph}
