"""`holdwire console`."""

from typing import Annotated

import typer

from holdwire.cli import homes, output
from holdwire.cli.options import Json
from holdwire.errors import HoldwireError
from holdwire.server import process
from holdwire.server.passes import SECONDS, Passes, address


def link_text(link: str, again: str = "holdwire console") -> str:
    once = f"The link works once, within {SECONDS['link'] // 60} minutes. `{again}` prints another."
    return f"Open the console: {link}\n{once}"


def console(
    share: Annotated[
        bool, typer.Option("--share", help="Print a read-only link that hides arguments.")
    ] = False,
    sign_out: Annotated[bool, typer.Option("--sign-out", help="End every session and every link.")] = False,
    json: Json = False,
) -> None:
    """Print a one-time link that signs a browser in to this home's server."""
    with homes.acting() as (control, person):
        passes = Passes(control)
        if sign_out:
            ended = passes.revoke(person, "link", "session", "share")
            return output.report(json, {"ended": ended}, "Everyone is signed out.")
        server = process.running(control.home)
        if server is None:
            raise HoldwireError("no server runs on this home", help="start one with `holdwire serve`")
        link = address(server.url, passes.share(person) if share else passes.link(person))
    return output.report(json, {"link": link}, link if share else link_text(link))
