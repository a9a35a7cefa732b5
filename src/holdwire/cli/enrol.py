"""`holdwire enrol`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from holdwire.cli import output
from holdwire.cli.options import Json
from holdwire.doors.hooks import launch
from holdwire.edge.client import CONNECT_SECONDS, Client, address
from holdwire.edge.link import Link
from holdwire.errors import HoldwireError
from holdwire.state import Control, enrolment
from holdwire.state.caller import require_person
from holdwire.state.tokens import Token


def enrol(
    url: Annotated[str | None, typer.Argument(help="The server. With none, try the present one.")] = None,
    trust: Annotated[
        Path | None, typer.Option(metavar="PEM", help="A certificate to trust instead of the system's.")
    ] = None,
    leave: Annotated[bool, typer.Option("--leave", help="Stop following the server.")] = False,
    json: Json = False,
) -> None:
    """Make every guard on this machine follow a server: hooks, gateways, proxies and the library.

    The agent token is read from HOLDWIRE_TOKEN, or else from standard input. The whole ledger is shipped,
    with the records from before.
    """
    if (leave and url) or (trust and not url):
        raise HoldwireError("give a server's URL, with `--trust` if need be, or else `--leave` alone")
    with Control() as control:
        if leave:
            control.act("enrol.leave", require_person(control))
            enrolment.remove(control.home)
        elif url:
            _join(control, url, trust.read_text("utf-8-sig") if trust else "")
        present = enrolment.load(control.home)
        problem = _problem(control, present) if present else None
    if leave or url:
        launch.stop(control.home)  # the next hook starts it again
    text = f"follows {present.url}, and takes its policy from there" if present else "follows no server"
    state = {"server": present and present.url, "problem": problem.message if problem else ""}
    output.report(json, state, f"This machine {text}.")
    if problem and not json:
        output.warn(f"Its last policy and containment stay in force, and records wait here: {problem}")
    if (leave or url) and not json:
        output.say("Restart any gateway, proxy or program that is running.")


def _problem(control: Control, present: enrolment.Enrolment) -> HoldwireError | None:
    """Why the server does not get this machine's records now."""
    try:
        Client(present.url, present.token, present.authority, CONNECT_SECONDS).get("/v1/whoami", object)
        (link := Link(control, present)).catch_up()
        link.send_rest()
    except HoldwireError as error:
        return error
    return None


def _join(control: Control, url: str, authority: str) -> None:
    person = require_person(control)
    chosen = enrolment.Enrolment(address(url), _token(), authority)
    role = Client(chosen.url, chosen.token, authority).get("/v1/whoami", Token).role
    if role != "agent":
        raise HoldwireError(
            f"the token has the role `{role}`, and an enrolled machine keeps only an agent token",
            help="on the server, run `holdwire token create --role agent --name NAME`",
        )
    Link(control, chosen).catch_up()
    control.act("enrol", person, chosen.url)
    enrolment.save(control.home, chosen)


def _token() -> str:
    if given := os.environ.get("HOLDWIRE_TOKEN"):
        return given.strip()
    if sys.stdin.isatty():
        return str(typer.prompt("Agent token", hide_input=True, err=True)).strip()
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip()
