"""`holdwire integrations`."""

import time
from datetime import datetime
from typing import Annotated

import msgspec
import typer

from holdwire import ledger
from holdwire.cli import group, output, remote
from holdwire.cli.options import AlwaysJson, Follow, Json, Server
from holdwire.errors import HoldwireError
from holdwire.home import locate
from holdwire.ledger.searching import Origins

app = group()


@app.command()
def status(server: Server = None, json: Json = False) -> None:
    """Show which integrations a server has on, and how their deliveries go. It needs HOLDWIRE_TOKEN."""
    from holdwire.integrations.states import IntegrationState
    from holdwire.server import process

    if not server:
        if not (running := process.running(locate())):
            raise HoldwireError("no server runs on this home", "start `holdwire serve`, or give --server")
        server = running.url
    states = remote.reader(server).get("/v1/integrations", list[IntegrationState])
    rows = (
        (s.name, s.destination, s.sent, s.waiting, s.failed + s.dropped, s.problem)
        if s.on
        else (s.name, "off", "", "", "", s.how)
        for s in states
    )
    output.listing(json, states, ("integration", "where", "sent", "waiting", "lost", "note"), rows)


@app.command()
def test(json: Json = False) -> None:
    """Send one test message to each destination that this shell's variables name. Guild is left out."""
    import asyncio

    from holdwire.integrations.destinations import from_environment
    from holdwire.integrations.formats import try_all

    problems = asyncio.run(try_all(from_environment()))
    if not problems:
        help = "set HOLDWIRE_OTLP_URL, HOLDWIRE_OCSF_URL, HOLDWIRE_WEBHOOK_URL or HOLDWIRE_SLACK_URL"
        raise HoldwireError("no destination is set", help)
    results = {name: {"ok": not problem, "problem": problem} for name, problem in problems.items()}
    rows = ((name, problem or "delivered") for name, problem in problems.items())
    output.listing(json, results, ("integration", "result"), rows)
    raise typer.Exit(any(problems.values()))


@app.command()
def ocsf(
    since: Annotated[
        str, typer.Option(metavar="TIME", help="Leave out what is older, such as 2027-01-31T08:00Z.")
    ] = "",
    allowed: Annotated[bool, typer.Option("--allowed", help="Include allowed calls.")] = False,
    follow: Follow = False,
    json: AlwaysJson = True,
) -> None:
    """Print this home's ledger as OCSF Detection Findings, one JSON object a line."""
    from holdwire.integrations.ocsf import finding

    try:
        start = datetime.fromisoformat(since.strip().upper()).timestamp() * 1e6 if since else 0
    except ValueError:
        raise HoldwireError(
            f"`{since}` is not a time", "write it as 2027-01-31 or 2027-01-31T08:00Z"
        ) from None
    follower, origins = ledger.Follower(locate()), Origins(locate())
    while (entries := follower.poll()) or follow:
        for entry in entries:
            if entry.record.time >= start and (line := finding(entry, origins[entry.chain], allowed=allowed)):
                output.print_json(msgspec.Raw(line))
        if not entries:
            time.sleep(0.2)


@app.command()
def guild(
    url: Annotated[str, typer.Option(help="The public https address of `holdwire serve --guild-port`.")],
    json: Json = False,
) -> None:
    """Print the OpenAPI 3.0 file that Guild imports."""
    import yaml

    from holdwire.integrations.guild.contract import openapi

    document = openapi(url.strip())
    output.report(json, document, yaml.safe_dump(document, sort_keys=False).rstrip())
