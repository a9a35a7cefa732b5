"""Finding calls: among the records that the server keeps in memory, and beyond those in all of history."""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from holdwire import ledger
from holdwire.console import masking, paging
from holdwire.console.view import View
from holdwire.fleet import views
from holdwire.fleet.engine import URL
from holdwire.fleet.rows import LATEST
from holdwire.ledger import heads, searching
from holdwire.ledger.reading import entries_of
from holdwire.model import Decided, Record
from holdwire.server import feed
from holdwire.server.backlog import MAX_RECORDS, Item
from holdwire.server.history import history
from holdwire.server.refusals import Refusal
from holdwire.server.server import Server
from holdwire.state.outcomes import FATES, Replies, Reply
from holdwire.text import shorten

PAGE = 60
MAX_SCANNED = 200_000  # records of the ledger, which is searched when there is no store
STOPS = "stops"  # in place of an outcome: every call that the policy held or denied
_ID = re.compile(rb'"id":("[^"]*")')  # the first in a line is its record's own


class Told(NamedTuple):
    """A call, and what became of it."""

    call: Decided
    fate: str
    reply: Reply | None = None


class Found(NamedTuple):
    calls: list[Told]  # newest first
    more: bool
    short: str = ""  # why older history was not searched


def items(server: Server, count: int = MAX_RECORDS) -> list[Item]:
    """A copy of the latest lines, newest first, which a thread may read."""
    backlog = server.backlog
    return (backlog.take(backlog.last(count), count) or [])[::-1]


def records(lines: Iterable[Item]) -> Iterator[Record]:
    return (entry.record for entry in entries_of("", (line for _, _, line in lines)))


def calls(lines: Iterable[Item]) -> Iterator[Decided]:
    return (record for record in records(lines) if isinstance(record, Decided))


def _shown(view: View, call: Decided, fate: str, reply: Reply | None) -> Told:
    return Told(masking.call(call), fate) if view.masked else Told(call, fate, reply)


def _told(view: View, call: Decided, replies: Replies) -> Told:
    return _shown(view, call, replies.fate(call), replies.to(call))


async def stored(view: View, which: views.CallFilter) -> tuple[list[Told], views.CallPage]:
    page = await history(view.server).run(views.calls, which)
    return [_shown(view, each.call, each.fate, each.reply) for each in page.calls], page


def wanted(view: View, found: Iterable[Record], replies: Replies | None = None) -> Iterator[Told]:
    """The calls that fit the address. They are masked first, so that a search reveals nothing hidden."""
    agent, session, words = view.get("agent"), view.get("session"), view.words("q")
    outcome, until = view.get("outcome"), view.number("until")
    for record in found:
        if not isinstance(record, Decided) or (until and record.time >= until):
            continue
        call, fate, _ = told = _told(view, record, replies or view.server.roster.replies)
        if (
            agent in ("", call.facts.agent)
            and session in ("", call.session)
            and (fate != "allowed" if outcome == STOPS else outcome in ("", FATES[fate]))
            and (not words or paging.fits(words, _text(call)))
        ):
            yield told


def _text(call: Decided) -> str:
    facts = call.facts
    names = call.id, facts.agent, call.session, facts.tool, call.rule, call.source, call.reason
    return " ".join([*names, *facts.labels, msgspec.json.encode(facts.args).decode()])


def _likely(view: View, lines: Iterable[Item]) -> Iterable[Item]:
    """Most lines can be ruled out without being decoded."""
    words = [*view.words("q")[:3], *view.words("agent"), *view.words("session")]
    if needles := [word.encode() for word in words if word.isascii() and word.isprintable()]:
        lines = (item for item in lines if all(map(item[2].lower().__contains__, needles)))
    if view.get("outcome") not in ("", "ran"):
        lines = (item for item in lines if b'"hold"' in item[2] or b'"deny"' in item[2])
    return lines


def _remembers_all(server: Server) -> bool:
    is_whole = server.backlog.end < feed.RECALLED and server.backlog.last(MAX_RECORDS) == 0
    return is_whole and not (os.environ.get(URL) or heads.is_pruned(server.home))


def _filter(view: View) -> views.CallFilter:
    outcome = view.get("outcome")
    return views.CallFilter(
        agent=view.get("agent") or None,
        session=view.get("session") or None,
        stops=outcome == STOPS,
        became=next((each for each in FATES.values() if each == outcome), None),
        words=view.words("q"),
        names_only=view.masked,
        synthetic=False,
        until=view.number("until") or LATEST,
        limit=PAGE + 1,
    )


def _scan(view: View, cause: str) -> Found:
    replies, entries = Replies(), ledger.recent(view.server.home)
    others = (entry.record for entry in islice(entries, MAX_SCANNED) if not replies.add(entry.record))
    found = list(islice(wanted(view, others, replies), PAGE + 1))
    short = f"only the latest {MAX_SCANNED:,} records were searched: {cause}"
    return Found(found[:PAGE], len(found) > PAGE, short if len(found) <= PAGE and next(entries, None) else "")


async def page(view: View) -> Found:
    """The newest calls that fit, in all of history."""
    likely = records(_likely(view, items(view.server)))
    found = await asyncio.to_thread(lambda: list(islice(wanted(view, likely), PAGE + 1)))
    if len(found) <= PAGE and not _remembers_all(view.server):
        try:
            older, _ = await stored(view, _filter(view))
        except Refusal as refusal:
            return await asyncio.to_thread(_scan, view, refusal.message)
        found = sorted({each.call.id: each for each in older + found}.values(), key=lambda t: -t.call.time)
    return Found(found[:PAGE], len(found) > PAGE)


def in_memory(server: Server, ids: Iterable[str]) -> dict[str, Decided]:
    """Those of the calls that the server still remembers."""
    encoded = {msgspec.json.encode(id) for id in ids}
    lines = (item for item in items(server) if (found := _ID.search(item[2])) and found[1] in encoded)
    return {call.id: call for call in islice(calls(lines), len(encoded))}


async def find(view: View, id: str, at: int) -> Told:
    """One call, from the quickest place that has it. `at` is its time, if known."""
    server = view.server
    if call := in_memory(server, [id]).get(id):
        return _told(view, call, server.roster.replies)
    if at or not _remembers_all(server):
        with contextlib.suppress(Refusal):  # without a store, the ledger still has it
            which = views.CallFilter(id=id, since=at, until=at + 1 if at else LATEST, limit=1)
            for told in (await stored(view, which))[0]:
                return told
    found = await asyncio.to_thread(searching.explain, server.home, id, None)
    if not (id and found.decision):
        raise searching.not_found(shorten(id, 40), found.pruned)
    return _told(view, found.decision, Replies(found.later))
