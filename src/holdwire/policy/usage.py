"""A policy beside the names that calls have used: those that it misspells, or leaves off its graph."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from holdwire.model import Decided, Record
from holdwire.policy import checks
from holdwire.policy.conditions import Condition
from holdwire.policy.patterns import Names, is_glob, spellings
from holdwire.policy.reader import Key, Problem, YamlFile, quoted
from holdwire.policy.schema import Document, many

MAX_RECORDS = 10_000
_ALIKE = 0.82


class UsedNames(NamedTuple):
    agents: set[str]
    tools: dict[str, set[str]]  # with the arguments that each was given


def of(records: Iterable[Record]) -> UsedNames:
    """What the first of these records show."""
    usage = UsedNames(set(), {})
    for record in islice(records, MAX_RECORDS):
        if isinstance(record, Decided):
            usage.agents.add(record.facts.agent)
            usage.tools.setdefault(record.facts.tool, set()).update(record.facts.args)
    return usage


class Mention(NamedTuple):
    """Globs on agents or tools, or else arguments of the tools `of`, and where a policy has them."""

    key: Key
    what: str  # `agent`, `tool` or `argument`
    names: Iterable[str]
    of: tuple[str, ...] = ()
    on_key: bool = False


def mentions(document: Document) -> Iterator[Mention]:
    for key, entry in checks.entries(document):
        for field, what in ("agent", "agent"), ("tool", "tool"), ("after", "tool"):
            yield Mention((*key, field), what, many(getattr(entry, field, ())))
        for field in ("when", "sum"):
            if text := getattr(entry, field, ""):
                yield Mention((*key, field), "argument", Condition(text).arguments, many(entry.tool or "*"))
    yield from (Mention(("agents", name), "agent", [name], on_key=True) for name in document.agents)
    for name, said in document.tools.items():
        yield Mention(("tools", name), "tool", [name], on_key=True)
        yield Mention(("tools", name, "command"), "argument", filter(None, [said.command]), (name,))
        for argument in said.targets or ():
            yield Mention(("tools", name, "targets", argument), "argument", [argument], (name,), on_key=True)
    for agent, bound in document.bindings.items():
        at: Key = ("bindings", agent)
        yield Mention(at, "agent", [agent], on_key=True)
        yield from (Mention((*at, "records", n, "from"), "tool", [r.tool]) for n, r in bound.records.items())
        for name, tool in bound.tools.items():
            yield Mention((*at, "tools", name), "tool", [name], on_key=True)
            for path in tool.args:
                key = (*at, "tools", name, "args", path)
                yield Mention(key, "argument", [path.partition(".")[0]], (name,), on_key=True)
    if graph := document.graph:
        yield Mention(("graph", "agent"), "agent", many(graph.agent))
        yield from (Mention(("graph", "tools", name), "tool", [name], on_key=True) for name in graph.tools)


def near_misses(source: YamlFile, document: Document, usage: UsedNames) -> None:
    """A name that is like none in the history may be of a tool that has not been called yet."""
    tools = {*usage.tools, *(name for tool in usage.tools for name in spellings(tool))}
    for key, what, names, of, on_key in mentions(document):
        known = usage.agents if what == "agent" else tools
        if of:
            meant = (given for tool, given in usage.tools.items() if Names(of).has_tool(tool, broad=True))
            known = set().union(*meant)
        for number, name in enumerate(names):
            is_known = name in known if of else any(map(Names([name]).__contains__, known))
            if not is_known and (close := _closest(name, known)):
                message = f"no recorded call has the {what} {quoted(name)}"
                help = f"did you mean {quoted(close)}?"
                source.report((*key, number), message, help, on_key=on_key, warning=True, word=name)


def off_graph(text: str, document: Document, in_force: Document, usage: UsedNames) -> list[Problem]:
    """A warning that a new or changed graph denies the tools that are not on it."""
    source, graph = YamlFile(text, "policy"), document.graph
    if graph and graph != in_force.graph:
        permitted = Names([*graph.tools, *many(graph.free)])
        others = sorted(tool for tool in usage.tools if tool not in permitted)
        if others or not graph.free:
            whom = ", ".join(map(quoted, many(graph.agent))) or "every agent"
            such = f", such as {', '.join(map(quoted, others[:5]))}" if others else ""
            message = f"every tool that is not on the graph is denied to {whom}{such}"
            help = "list those that may run at any point under `free`, or write `free: '*'`"
            source.report(("graph",), message, help, on_key=True, warning=True)
    return source.problems


def _closest(name: str, known: Collection[str]) -> str:
    """Case and separators are set aside. A glob is compared with as much of each name as it spells out."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text[:200].lower())

    wanted = letters(name)
    length = len(wanted) if is_glob(name) else None
    by_letters = {letters(each)[:length]: each for each in sorted(known)}
    if close := get_close_matches(wanted, by_letters, 1, _ALIKE):
        return by_letters[close[0]]
    swapped = (wanted[:at] + wanted[at : at + 2][::-1] + wanted[at + 2 :] for at in range(len(wanted)))
    return next((by_letters[each] for each in swapped if each in by_letters), "")
