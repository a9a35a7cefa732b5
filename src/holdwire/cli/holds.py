"""`holdwire holds`, `approve` and `reject`."""

import time
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
import typer

from holdwire import plain
from holdwire.cli import choices, homes, output
from holdwire.cli.options import Json, Note, OnlyAgent, Server
from holdwire.state import Control
from holdwire.state.holds import MAX_PENDING, Hold, Show
from holdwire.state.remarks import on_behalf
from holdwire.text import visible

Id = Annotated[str, typer.Argument(help="The hold's id, or its start.", autocompletion=choices.holds)]


By = Annotated[str, typer.Option(metavar="NAME", help="The person for whom you answer, for the ledger.")]


def _show(hold: Hold) -> None:
    state = f"{hold.state} by {hold.by}" if hold.by and hold.state != "expired" else hold.state
    if hold.state == "used":
        state = f"approved by {hold.by}, and used"
    elif hold.state == "pending":
        minutes = max(1, round((hold.expires - time.time()) / 60))
        state = f"{minutes} min left" if minutes < 120 else f"{minutes // 60} hours left"
    output.say(visible(f"{hold.id}  agent {hold.agent}, {state}"))
    output.print_decision(hold.decision)
    output.say(visible(f"  arguments: {msgspec.json.encode(hold.args).decode()}"))
    if hold.context:
        output.say(visible(f"  context: {msgspec.json.encode(hold.context).decode()}"))
    if hold.cwd:
        output.say(visible(f"  folder: {hold.cwd}"))


def holds(
    agent: OnlyAgent = None,
    session: Annotated[str | None, typer.Option(help="Only this session's.")] = None,
    context: Annotated[
        str, typer.Option(metavar="JSON", help="Only of sessions whose context has these values.")
    ] = "",
    show: Annotated[Show, typer.Option(help="Those that wait, those that no longer do, or all.")] = "pending",
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=MAX_PENDING, help="How many to a page.")
    ] = MAX_PENDING,
    after: Annotated[str, typer.Option(metavar="ID", help="The last hold of the page before.")] = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """List the calls that wait for a person, with exactly what would run."""
    which: dict[str, Any] = {"show": show, "limit": limit, "after": after, "agent": agent, "session": session}

    def here(own: Control) -> list[Hold]:
        return own.holds.page(**which, context=plain.context(context))

    found = homes.read(server, "/v1/holds", list[Hold], here, **which, context=context)
    if json:
        return output.print_json(found)
    for hold in found:
        _show(hold)
        output.say()
    if len(found) == limit:
        output.say(f"For the next page, add `--after {found[-1].id}`.")
    if any(hold.state == "pending" for hold in found):
        return output.say("Answer with `holdwire approve ID` or `holdwire reject ID`.")
    return None if found else output.say("No call waits." if show == "pending" else "No hold fits.")


def approve(
    id: Id,
    for_good: Annotated[
        bool, typer.Option("--always", help="Also change the policy to allow this very call.")
    ] = False,
    note: Note = "",
    by: By = "",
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
        hold = client.post(_route(id, "approve"), {"note": note, "by": by, "always": for_good}, Hold)
    else:
        with homes.acting() as (control, person):
            hold, person = control.holds.get(id), on_behalf(by, person)
            if for_good:
                from holdwire.state import always  # late, as it brings the policy compiler

                change = always.approve(control, hold.id, person, note)
                diff, allows = change.diff(), change.allows
                hold = control.holds.get(hold.id)
            else:
                hold = control.holds.answer(hold.id, True, person, note)
    _report(hold, "Approved", json, diff, allows)


def reject(id: Id, note: Note = "", by: By = "", server: Server = None, json: Json = False) -> None:
    """Refuse a held call. The agent is told your note, and goes on with the rest of its task."""
    hold = homes.act(
        server,
        _route(id, "reject"),
        {"note": note, "by": by},
        Hold,
        lambda own, person: own.holds.answer(id, False, on_behalf(by, person), note),
    )
    _report(hold, "Rejected", json)


def _report(hold: Hold, outcome: str, json: bool, diff: str = "", allows: str = "") -> None:
    line = visible(f"{outcome} {hold.id}: {hold.decision.tool} by {hold.agent}.")
    text = "\n".join(filter(None, (diff, visible(allows), line)))
    output.report(json, msgspec.to_builtins(hold) | {"diff": diff, "allows": allows}, text)


def _route(id: str, action: str) -> str:
    return f"/v1/holds/{quote(id, safe='', errors='replace')}/{action}"
