"""`holdwire report` and `copilot`."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from holdwire.assist import copilot as drafting
from holdwire.assist import investigator
from holdwire.assist.report import Report, markdown
from holdwire.cli import backtest, homes, output, remote
from holdwire.cli.options import IncidentId, Json, Server
from holdwire.errors import HoldwireError
from holdwire.review import settings
from holdwire.review.usage import described
from holdwire.state import Control
from holdwire.state.caller import require_person
from holdwire.state.versions import Version

_REMOTE_SECONDS = 600  # a server asks its model several times before it answers


@contextlib.contextmanager
def _store() -> Iterator[Any]:
    """Runs jobs on the store, which opens for the first one. Each job reports it if that fails."""
    with contextlib.ExitStack() as stack:
        fleet = None

        async def run(job: Any, *args: Any) -> Any:
            nonlocal fleet
            fleet = fleet or stack.enter_context(homes.store())
            return fleet.run(job, *args)

        yield run


def report(
    id: IncidentId,
    use_model: Annotated[
        bool, typer.Option("--model/--no-model", help="Let a configured model write.")
    ] = True,
    out: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the Markdown to this file.")
    ] = None,
    json: Json = False,
    server: Server = None,
) -> None:
    """Write an incident's report, as Markdown. With no model it is built from a template."""
    path = f"/v1/incidents/{quote(id, safe='')}/report"
    if server and use_model:
        written = homes.operator(server, _REMOTE_SECONDS).post(path, {}, Report)
    elif server:
        written = remote.reader(server, _REMOTE_SECONDS).get(path, Report)
    else:
        with Control() as control, _store() as run:
            if use_model and settings.is_configured(control.home):
                with homes.models() as models:
                    person = require_person(control)
                    written = asyncio.run(investigator.write(control, run, id, models, person))
            else:
                written = asyncio.run(investigator.from_template(control, run, id))
    if out:
        out.write_text(markdown(written), "utf-8")
    output.report(json, written, f"Wrote {out}, by {written.author}." if out else markdown(written).rstrip())


def copilot(
    request: Annotated[str, typer.Argument(help="What to hold or deny, in plain words.")],
    apply: Annotated[bool, typer.Option("--apply", help="Ask whether to put the draft in force.")] = False,
    json: Json = False,
    server: Server = None,
) -> None:
    """Draft rules that only tighten the policy, and show their diff and backtest."""
    if apply and json:
        raise HoldwireError("`--apply` shows the draft to a person", "leave out `--json`")
    with homes.acting() as (control, person):
        client = homes.operator(server, _REMOTE_SECONDS) if server else None
        if client:
            draft = client.post("/v1/copilot", {"request": request}, drafting.Draft)
            client.close()  # the connection would go stale while the person reads
        else:
            with homes.models() as models, _store() as run:
                draft = asyncio.run(drafting.draft(control, run, models, request))
        if json:
            return output.print_json(draft)
        _show(draft)
        if not apply:
            return output.say("Nothing was applied. With `--apply`, you are asked.")
        typer.confirm("Put this in force?", abort=True, err=True)
        if client:
            version = client.post("/v1/copilot/apply", {"rules": draft.rules, "base": draft.base}, Version)
        else:
            version = drafting.apply(control, draft.rules, draft.base, person)
    return output.say(f"Policy version {version.number} is in force.")


def _show(draft: drafting.Draft) -> None:
    output.say(f"Drafted by {draft.author} ({described(draft.uses)}), and proven only to tighten.\n")
    output.say(f"{draft.diff}\n")
    if draft.backtest:
        backtest.show(draft.backtest)
    else:
        output.say(draft.note)
