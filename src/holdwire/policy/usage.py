"""Names in a policy that nearly match one that calls have used, and so are probably misspelt."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from holdwire.model import Decided, Record
from holdwire.policy import checks
from holdwire.policy.conditions import Condition
from holdwire.policy.patterns import Names, is_glob, spellings
from holdwire.policy.reader import Key, Source, quoted
from holdwire.policy.schema import Document, many

MAX_RECORDS = 10_000
_ALIKE = 0.82


class Usage(NamedTuple):
    agents: set[str]
    tools: dict[str, set[str]]  # with the arguments that each was given


def of(records: Iterable[Record]) -> Usage:
    """What the first of these records show."""
    usage = Usage(set(), {})
    for record in islice(records, MAX_RECORDS):
        if isinstance(record, Decided):
            usage.agents.add(record.facts.agent)
            usage.tools.setdefault(record.facts.tool, set()).update(record.facts.args)
    return usage


def near_misses(source: Source, document: Document, usage: Usage) -> None:
    """A name that is like none in the history may be of a tool that has not been called yet."""
    tools = {*usage.tools, *(name for tool in usage.tools for name in spellings(tool))}

    def warn(key: Key, what: str, name: str, known: Collection[str], on_key: bool = False) -> None:
        if close := _closest(name, known):
            message = f"no recorded call has the {what} {quoted(name)}"
            source.report(
                key, message, f"did you mean {quoted(close)}?", on_key=on_key, warning=True, word=name
            )

    def named(key: Key, what: str, patterns: Iterable[str], on_key: bool = False) -> None:
        known = tools if what == "tool" else usage.agents
        for number, pattern in enumerate(patterns):
            if not any(map(Names([pattern]).__contains__, known)):
                warn((*key, number), what, pattern, known, on_key)

    def taken(key: Key, arguments: Iterable[str], by: Iterable[str]) -> None:
        names = Names(by)
        known = {each for tool, given in usage.tools.items() if names.has_tool(tool, True) for each in given}
        for argument in arguments:
            if argument not in known:
                warn(key, "argument", argument, known)

    for key, entry in checks.entries(document):
        named((*key, "agent"), "agent", many(entry.agent))
        for field in ("tool", "after"):
            named((*key, field), "tool", many(getattr(entry, field, ())))
        for field in ("when", "sum"):
            if text := getattr(entry, field, ""):
                taken((*key, field), Condition(text).arguments, many(entry.tool) or ["*"])
    for name in document.agents:
        named(("agents", name), "agent", [name], on_key=True)
    for name, said in document.tools.items():
        named(("tools", name), "tool", [name], on_key=True)
        taken(("tools", name), filter(None, [said.command, *(said.targets or ())]), [name])
    if graph := document.graph:
        named(("graph", "agent"), "agent", many(graph.agent))
        for name in graph.tools:
            named(("graph", "tools", name), "tool", [name], on_key=True)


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
