"""`holdwire quarantine`, `restore` and `kill`."""

from collections.abc import Collection
from typing import Annotated

import typer

from holdwire.cli import choices, output, remote, status
from holdwire.cli.options import Json, Note, Server
from holdwire.control import Control, enrolment
from holdwire.control.caller import require_person
from holdwire.control.remarks import alias
from holdwire.control.roster import MAX_SESSIONS, AgentRow, SessionRow
from holdwire.errors import HoldwireError
from holdwire.model import Standing
from holdwire.text import did_you_mean

_AGENT = "The agent's name, as `holdwire status` shows it."


def _named(name: str) -> str:
    """A variable that is not set must not pass for an agent or a session."""
    if not name.strip():
        raise HoldwireError("the name is empty", help="`holdwire status` lists the agents and sessions")
    return name


def _set_standing(server: str | None, agent: str, standing: Standing, note: str) -> None:
    if server:
        body = {"agent": agent, "standing": standing, "reason": note}
        remote.operator(server).post("/v1/agents/standing", body, object)
    else:
        with Control() as control:
            control.set_standing(agent, standing, require_person(control), note)


def _sessions(server: str | None) -> list[SessionRow]:
    if server:
        return remote.reader(server).get("/v1/sessions", list[SessionRow], limit=MAX_SESSIONS)
    with Control() as control:
        return status.roster(control).sessions()


def _doubt(name: str, known: Collection[str]) -> None:
    """Containing what has yet to call is fine, but a misspelt name must not pass for a contained one."""
    if name not in known:
        help = did_you_mean(name, known) or "`holdwire status` lists those that made one"
        output.warn(f"warning: no recent call came from `{name}`\n  help: {help}")


def quarantine(
    agent: Annotated[str, typer.Argument(help=_AGENT, autocompletion=choices.agents)],
    heightened: Annotated[bool, typer.Option("--heightened", help="Only hold its outward sends.")] = False,
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Deny every call of an agent, in all its sessions, until it is restored."""
    standing: Standing = "heightened" if heightened else "quarantined"
    _set_standing(server, _named(agent), standing, note)
    text = f"`{agent}` is {'on heightened watch' if heightened else 'quarantined'}."
    output.report(json, {"agent": agent, "standing": standing}, text)
    _doubt(agent, {row.agent for row in _sessions(server)})


def _contained(server: str | None, agent: str) -> Collection[str]:
    if server:
        rows = remote.reader(server).get("/v1/agents", dict[str, AgentRow])
        return [name for name, row in rows.items() if row.standing != "normal"]
    with Control() as control:
        if enrolled := enrolment.load(control.home):
            from holdwire.edge.mirror import Mirror

            if agent in Mirror(control, enrolled.url).ordered().standings:
                raise HoldwireError(
                    f"the server has contained `{agent}`, and only its operators can restore it",
                    help=f"add --server {enrolled.url}, with an operator's token in HOLDWIRE_TOKEN",
                )
        return control.agents.all()


def restore(
    agent: Annotated[str, typer.Argument(help=_AGENT, autocompletion=choices.contained)],
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Return a quarantined or heightened agent to normal."""
    if agent not in (contained := _contained(server, agent)):
        raise HoldwireError(
            f"the agent `{agent}` is not contained",
            help=did_you_mean(agent, contained) or "`holdwire status` lists the agents",
        )
    _set_standing(server, agent, "normal", note)
    output.report(json, {"agent": agent, "standing": "normal"}, f"`{agent}` is restored.")


def kill(
    session: Annotated[
        str,
        typer.Argument(
            help="The session's id, as `holdwire status` shows it.", autocompletion=choices.sessions
        ),
    ],
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Deny every further call of one session. The agent's other sessions go on."""
    if server:
        remote.operator(server).post(
            "/v1/sessions/kill", {"session": _named(session), "reason": note}, object
        )
    else:
        with Control() as control:
            control.kill(_named(session), require_person(control), note)
    shown = alias(session)
    output.report(json, {"session": shown, "killed": True}, f"Session `{shown}` is killed.")
    _doubt(shown, {row.session for row in _sessions(server)})
