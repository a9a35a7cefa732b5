"""`holdwire log` and `holdwire why`."""

import contextlib
import heapq
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import typer

from holdwire import ledger
from holdwire.cli import choices, output, remote
from holdwire.cli.options import Follow, Json, OnlyAgent, Server, seconds
from holdwire.errors import HoldwireError
from holdwire.home import locate
from holdwire.ledger import searching
from holdwire.ledger.reading import Entry
from holdwire.ledger.searching import Origins
from holdwire.model import Acted, Answered, Decided, Record
from holdwire.state.outcomes import FATES, Replies
from holdwire.text import visible

Shown = tuple[Record, str, str]  # with the edge that it came from, and a call's fate
_ALL = 10**9
_NO_MATCH = "No record matches."


class _Filter(NamedTuple):
    agent: str | None
    stops: bool
    since: int  # in microseconds
    session: str | None

    def fits(self, record: Record) -> bool:
        session = record.session if isinstance(record, Decided | Answered) else ""
        chosen = record.time >= self.since and session.startswith(self.session or "")
        return chosen and searching.wanted(record, self.agent, self.stops)


def _micros(since: str) -> int:
    with contextlib.suppress(ValueError, OverflowError):
        return int(datetime.fromisoformat(since).timestamp() * 1e6)
    return int((time.time() - seconds(since)) * 1e6)


def _fate(record: Record, replies: Replies) -> str:
    """Read newest first, a call comes after the replies to it."""
    replies.add(record)
    return replies.fate(record) if isinstance(record, Decided) else ""


def _newest(home: Path, only: _Filter) -> Iterator[tuple[Entry, str]]:
    entries: Iterable[Entry] = ledger.recent(home, only.session or only.agent or "", stops=only.stops)
    if only.session:  # the actions on its holds do not name it
        actions = (e for e in ledger.recent(home, "hold", stops=True) if isinstance(e.record, Acted))
        entries = heapq.merge(entries, actions, key=lambda e: e.record.time, reverse=True)
    replies = Replies()
    for entry in takewhile(lambda e: e.record.time >= only.since, entries):
        fate = _fate(entry.record, replies)
        if only.fits(entry.record):
            yield entry, fate


def _local(follow: bool, limit: int, only: _Filter) -> Iterator[Shown]:
    home = locate(only_reading=True)
    start, origins = ledger.end(home), Origins(home)
    earlier = ((e, fate) for e, fate in _newest(home, only) if e.seq <= start.get(e.chain, 0))
    yield from ((e.record, origins[e.chain], fate) for e, fate in reversed(list(islice(earlier, limit))))
    follower, replies = ledger.Follower(home, start), Replies()
    while follow:
        entries = follower.poll(1000)
        yield from ((e.record, origins[e.chain], _fate(e.record, replies)) for e in entries)
        time.sleep(0 if entries else 0.05)


def _remote(server: str, follow: bool, limit: int, agent: str | None, stops: bool) -> Iterator[Shown]:
    from holdwire.edge.protocol import RecordEvent

    client, replies = remote.reader(server), Replies()
    start = client.get("/v1/records", list[RecordEvent], limit=1) if follow else []
    events = client.get("/v1/records", list[RecordEvent], agent=agent, stops=stops, limit=limit)
    yield from reversed([(event.record, event.origin, _fate(event.record, replies)) for event in events])
    shown = {event.id for event in events}
    for event in remote.follow(server, start[0].id if start else "") if follow else ():
        if event.id not in shown:
            yield event.record, event.origin, _fate(event.record, replies)


def _summarise(records: Iterable[tuple[Entry, str]], json: bool) -> None:
    """Calls by fate and rule. Records are counted as they come, so a long period costs no memory."""
    counts = Counter(
        (fate, "" if fate == "allowed" else entry.record.rule)
        for entry, fate in records
        if isinstance(entry.record, Decided)
    )
    rows = [
        {"calls": count, "outcome": outcome, "rule": rule} for (outcome, rule), count in counts.most_common()
    ]
    output.listing(json, rows, ("calls", "outcome", "rule"), (list(row.values()) for row in rows), _NO_MATCH)


def log(
    follow: Follow = False,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            min=0,
            max=_ALL,
            help="How many of the latest. Default: 20, or all that are asked for.",
        ),
    ] = None,
    stops: Annotated[bool, typer.Option("--stops", help="Leave out allowed calls.")] = False,
    agent: OnlyAgent = None,
    since: Annotated[str | None, typer.Option(help="A time ago or a date: `2h`, `7d`, `2026-03-01`.")] = None,
    session: Annotated[str | None, typer.Option(help="A session's id, or its start.")] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Count calls by outcome and rule.")] = False,
    server: Server = None,
    json: Json = False,
) -> None:
    """Show recent decisions, answers and actions."""
    only = _Filter(agent, stops, 0 if since is None else _micros(since), session)
    searches = bool(since or session or summary)
    if searches and server:
        help = "use `holdwire fleet query` for a server's history"
        raise HoldwireError("--since, --session and --summary read this machine's ledger", help=help)
    if summary and follow:
        raise HoldwireError("a summary cannot be followed", help="leave out --follow")
    if limit is None:
        limit = _ALL if searches else 20
    if summary:
        return _summarise(islice(_newest(locate(only_reading=True), only), limit), json)
    records = _remote(server, follow, limit, agent, stops) if server else _local(follow, limit, only)
    empty = True
    for record, origin, fate in records:
        if only.fits(record):
            empty = False
            if json:
                more = {"origin": origin, "outcome": FATES.get(fate)}
                output.print_json(msgspec.to_builtins(record) | {k: v for k, v in more.items() if v})
            else:
                output.print_record(record, origin, fate)
    if empty and not json:
        output.say(_NO_MATCH if any(only) or not limit else "Nothing is recorded yet.")
    return None


def why(
    id: Annotated[
        str | None,
        typer.Argument(
            help="A call's id, or its start. Default: the last stop.", autocompletion=choices.calls
        ),
    ] = None,
    agent: OnlyAgent = None,
    server: Server = None,
    json: Json = False,
) -> None:
    """Explain a decision in full."""
    if server:
        found = remote.reader(server).get("/v1/why", searching.Explained, id=id, agent=agent)
    else:
        found = searching.explain(locate(only_reading=True), id, agent)
    record = found.decision
    if record is None:
        if id:
            raise searching.not_found(id, found.pruned)
        since = " since the records that were pruned" if found.pruned else ""
        return output.report(json, None, f"No call has been stopped{since}.")
    if json:
        return output.print_json(record)
    replies = Replies(found.later)
    fate, reply = replies.fate(record), replies.to(record)
    output.print_decision(record)
    output.print_effects(record.facts)
    details = {
        "arguments, shortened" if record.cut else "arguments": msgspec.json.encode(
            record.facts.args
        ).decode(),
        "call": f"{record.id} at {output.clock(record.time)}, through the {record.door} door",
        "agent": f"{record.facts.agent}, session {record.session}",
        "folder": record.cwd,
        "caller": record.caller,
        "policy": record.policy,
        "outcome": FATES[fate] + (f" ({fate}, by {reply.by})" if reply and fate != "held" else ""),
    }
    for name, value in details.items():
        if value:
            output.say(f"  {name}: {visible(value)}")
    return None
