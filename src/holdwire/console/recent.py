"""Finding calls: among the records that the server keeps in memory, and beyond those in the fleet's store."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from holdwire.console import masking
from holdwire.console.view import View
from holdwire.fleet import views
from holdwire.ledger import searching
from holdwire.ledger.reading import entries_of
from holdwire.model import Answered, Decided, Record
from holdwire.server.backlog import MAX_RECORDS, Item
from holdwire.server.history import history
from holdwire.server.refusals import Refusal
from holdwire.server.server import Server

PAGE = 60
_VERDICTS = {"allow": {"allow"}, "hold": {"hold"}, "deny": {"deny"}, "stops": {"hold", "deny"}}


def items(server: Server, count: int = MAX_RECORDS) -> list[Item]:
    """A copy of the latest lines, newest first, which a thread may read."""
    backlog = server.backlog
    return (backlog.take(backlog.last(count), count) or [])[::-1]


def records(lines: Iterable[Item]) -> Iterator[Record]:
    return (entry.record for entry in entries_of("", (line for _, _, line in lines)))


def calls(lines: Iterable[Item]) -> Iterator[Decided]:
    return (record for record in records(lines) if isinstance(record, Decided))


def wanted(view: View, found: Iterable[Decided]) -> Iterator[Decided]:
    """The calls that fit the address. They are masked first, so that a search reveals nothing hidden."""
    agent, session, words = view.get("agent"), view.get("session"), view.get("q").casefold().split()
    verdicts, until = _VERDICTS.get(view.get("verdict")), view.number("until")
    for call in map(masking.call, found) if view.masked else found:
        if (
            agent in ("", call.facts.agent)
            and session in ("", call.session)
            and (not verdicts or (call.would or call.verdict) in verdicts)
            and (not until or call.time < until)
            and (not words or all(word in _text(call) for word in words))
        ):
            yield call


def _text(call: Decided) -> str:
    facts = call.facts
    names = [
        call.id,
        facts.agent,
        call.session,
        facts.tool,
        call.rule,
        call.source,
        call.reason,
        *facts.labels,
    ]
    return " ".join([*names, msgspec.json.encode(facts.args).decode()]).casefold()


async def page(view: View) -> tuple[list[Decided], int]:
    """The newest calls that fit, and the time before which to look for more, or 0.

    Only `older` in the address goes on from memory into the store.
    """
    lines = items(view.server)
    found = await asyncio.to_thread(lambda: list(islice(wanted(view, calls(lines)), PAGE)))
    times = [view.number("until"), *(record.time for record in records(lines[-1:]))]
    reached = min(filter(None, times), default=0)
    if view.get("older") and reached and len(found) < PAGE:
        older = views.CallFilter(
            agent=view.get("agent") or None,
            session=view.get("session") or None,
            stops=view.get("verdict") in ("hold", "deny", "stops"),
            synthetic=False,
            until=reached,
            limit=views.MAX_PAGE if view.get("q") or view.get("verdict") else PAGE,
        )
        stored = await history(view.server).run(views.calls, older)
        found += wanted(view, (each.call for each in stored.calls))
        reached = stored.calls[-1].call.time if stored.next else 0
    return found[:PAGE], found[PAGE - 1].time if len(found) >= PAGE else reached


def in_memory(lines: list[Item], id: str) -> searching.Explained:
    needle = id.encode(errors="replace")
    about = list(records(item for item in lines if needle in item[2]))
    return searching.Explained(
        next((each for each in about if isinstance(each, Decided) and each.id == id), None),
        next((each for each in about if isinstance(each, Answered) and each.id == id), None),
    )


async def find(server: Server, id: str, at: int) -> searching.Explained:
    """One call, from the quickest place that has it. `at` is its time, if known."""
    found = in_memory(items(server), id)
    if found.decision:
        return found
    with contextlib.suppress(Refusal):  # without a store, the ledger still has it
        stored = (
            (await history(server).run(views.calls, views.CallFilter(since=at, until=at + 1))).calls
            if at
            else []
        )
        for each in stored:
            if each.call.id == id:
                return searching.Explained(each.call)
    return await asyncio.to_thread(searching.explain, server.home, id, None)
