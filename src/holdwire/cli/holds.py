"""`holdwire holds`, `approve` and `reject`."""

import time
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
import typer

from holdwire.cli import choices, homes, output
from holdwire.cli.options import Json, Note, Server
from holdwire.state.holds import MAX_PENDING, Hold
from holdwire.text import visible

Id = Annotated[str, typer.Argument(help="The hold's id, or its start.", autocompletion=choices.holds)]


def _show(hold: Hold) -> None:
    minutes = max(1, round((hold.expires - time.time()) / 60))
    output.say(visible(f"{hold.id}  agent {hold.agent}, {minutes} min left"))
    output.print_decision(hold.decision)
    output.say(visible(f"  arguments: {msgspec.json.encode(hold.args).decode()}"))
    if hold.cwd:
        output.say(visible(f"  folder: {hold.cwd}"))


def holds(
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this session's.")] = None,
    server: Server = None,
    json: Json = False,
) -> None:
    """List the calls that wait for a person, with exactly what would run."""
    which: dict[str, Any] = {"limit": MAX_PENDING, "agent": agent, "session": session}
    waiting = homes.read(server, "/v1/holds", list[Hold], lambda own: own.holds.pending(**which), **which)
    if json:
        return output.print_json(waiting)
    for hold in waiting:
        _show(hold)
        output.say()
    return output.say(
        "Answer with `holdwire approve ID` or `holdwire reject ID`." if waiting else "No call waits."
    )


def approve(
    id: Id,
    for_good: Annotated[
        bool, typer.Option("--always", help="Also change the policy to allow this very call.")
    ] = False,
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Let a held call run, once. If the agent has stopped waiting, the approval covers its retry."""
    diff = allows = ""
    if server:
        client = homes.operator(server)
        if for_good:
            proposal = client.get(_route(id, "always"), dict[str, str])
            diff, allows = proposal["diff"], proposal.get("allows", "")
        hold = client.post(_route(id, "approve"), {"note": note, "always": for_good}, Hold)
    else:
        with homes.acting() as (control, person):
            hold = control.holds.get(id)
            if for_good:
                from holdwire.state import always  # late, as it brings the policy compiler

                change = always.approve(control, hold.id, person, note)
                diff, allows = change.diff(), change.allows
                hold = control.holds.get(hold.id)
            else:
                hold = control.holds.answer(hold.id, True, person, note)
    _report(hold, "Approved", json, diff, allows)


def reject(id: Id, note: Note = "", server: Server = None, json: Json = False) -> None:
    """Refuse a held call. The agent is told your note, and goes on with the rest of its task."""
    hold = homes.act(
        server,
        _route(id, "reject"),
        {"note": note},
        Hold,
        lambda own, by: own.holds.answer(id, False, by, note),
    )
    _report(hold, "Rejected", json)


def _report(hold: Hold, outcome: str, json: bool, diff: str = "", allows: str = "") -> None:
    line = visible(f"{outcome} {hold.id}: {hold.decision.tool} by {hold.agent}.")
    text = "\n".join(filter(None, (diff, visible(allows), line)))
    output.report(json, msgspec.to_builtins(hold) | {"diff": diff, "allows": allows}, text)


def _route(id: str, action: str) -> str:
    return f"/v1/holds/{quote(id, safe='', errors='replace')}/{action}"
