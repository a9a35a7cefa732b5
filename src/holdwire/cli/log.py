"""`holdwire log` and `holdwire why`."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec
import typer

from holdwire import ledger
from holdwire.cli import choices, output, remote
from holdwire.cli.options import Follow, Json, Limit, OnlyAgent, Server
from holdwire.home import locate
from holdwire.ledger import searching
from holdwire.ledger.searching import Origins
from holdwire.model import Record
from holdwire.text import visible

Shown = tuple[Record, str]  # and the edge that it came from, if any


def _local(follow: bool, limit: int, agent: str | None, stops: bool) -> Iterator[Shown]:
    home = locate(only_reading=True)
    start, origins = ledger.end(home), Origins(home)
    earlier = (e for e in searching.latest(home, agent, stops) if e.seq <= start.get(e.chain, 0))
    yield from ((entry.record, origins[entry.chain]) for entry in reversed(list(islice(earlier, limit))))
    follower = ledger.Follower(home, start)
    while follow:
        entries = follower.poll(1000)
        yield from ((entry.record, origins[entry.chain]) for entry in entries)
        time.sleep(0 if entries else 0.05)


def _remote(server: str, follow: bool, limit: int, agent: str | None, stops: bool) -> Iterator[Shown]:
    from holdwire.edge.protocol import RecordEvent

    client = remote.reader(server)
    start = client.get("/v1/records", list[RecordEvent], limit=1) if follow else []
    events = client.get("/v1/records", list[RecordEvent], agent=agent, stops=stops, limit=limit)
    yield from ((event.record, event.origin) for event in reversed(events))
    shown = {event.id for event in events}
    for event in remote.follow(server, start[0].id if start else "") if follow else ():
        if event.id not in shown:
            yield event.record, event.origin


def log(
    follow: Follow = False,
    limit: Limit = 20,
    stops: Annotated[bool, typer.Option("--stops", help="Leave out allowed calls.")] = False,
    agent: OnlyAgent = None,
    server: Server = None,
    json: Json = False,
) -> None:
    """Show recent decisions, answers and actions."""
    records = _remote(server, follow, limit, agent, stops) if server else _local(follow, limit, agent, stops)
    empty = True
    for record, origin in records:
        if searching.wanted(record, agent, stops):
            empty = False
            if json:
                output.print_json(msgspec.to_builtins(record) | {"origin": origin} if origin else record)
            else:
                output.print_record(record, origin)
    if empty and not json:
        output.say("No record matches." if agent or stops or not limit else "Nothing is recorded yet.")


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
    record, answer = found.decision, found.answer
    if record is None:
        if id:
            raise searching.not_found(id, found.pruned)
        since = " since the records that were pruned" if found.pruned else ""
        return output.report(json, None, f"No call has been stopped{since}.")
    if json:
        return output.print_json(record)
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
        "answer": f"{answer.verdict}, by {answer.by}" if answer else "",
    }
    for name, value in details.items():
        if value:
            output.say(f"  {name}: {visible(value)}")
    return None
