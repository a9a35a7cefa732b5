"""`holdwire quarantine`, `restore`, `kill` and `ban`."""

from collections.abc import Callable, Collection
from typing import Annotated

import typer

from holdwire.cli import choices, homes, output, remote
from holdwire.cli.options import Json, Note, Server
from holdwire.errors import HoldwireError
from holdwire.model import Standing
from holdwire.state import Containment, Control, Mark, enrolment
from holdwire.state.remarks import alias
from holdwire.state.roster import MAX_SESSIONS, AgentRow, SessionRow
from holdwire.text import did_you_mean

_AGENT = "The agent's name, as `holdwire status` shows it."


def _named(name: str) -> str:
    """A variable that is not set must not pass for an agent or a session."""
    if not name.strip():
        raise HoldwireError("the name is empty", help="`holdwire status` lists the agents and sessions")
    return name


def _set_standing(server: str | None, agent: str, standing: Standing, note: str) -> None:
    def here(control: Control, person: str) -> None:
        control.set_standing(agent, standing, person, note)

    homes.act(
        server, "/v1/agents/standing", {"agent": agent, "standing": standing, "reason": note}, object, here
    )


def _sessions(server: str | None) -> list[SessionRow]:
    return homes.read(
        server, "/v1/sessions", list[SessionRow], lambda own: homes.roster(own).sessions(), limit=MAX_SESSIONS
    )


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


def _require_own(control: Control, what: str, is_contained: Callable[[Containment], bool]) -> None:
    if enrolled := enrolment.load(control.home):
        from holdwire.edge.mirror import Mirror

        if is_contained(Mirror(control, enrolled.url).at_server()):
            raise HoldwireError(
                f"the server has contained `{what}`, and only its operators can restore it",
                help=f"add --server {enrolled.url}, with an operator's token in HOLDWIRE_TOKEN",
            )


def _contained(server: str | None, agent: str) -> Collection[str]:
    if server:
        rows = remote.reader(server).get("/v1/agents", dict[str, AgentRow])
        return [name for name, row in rows.items() if row.standing != "normal"]
    with Control() as control:
        _require_own(control, agent, lambda theirs: agent in theirs.standings)
        return control.agents.all()


def _restore_session(server: str | None, agent: str, session: str, note: str) -> None:
    def here(control: Control, person: str) -> None:
        _require_own(control, alias(session), lambda theirs: theirs.kills(alias(agent), alias(session)))
        control.require_killed(agent, session)
        control.restore_session(agent, session, person, note)

    homes.act(
        server, "/v1/sessions/restore", {"agent": agent, "session": session, "reason": note}, object, here
    )


def restore(
    agent: Annotated[str, typer.Argument(help=_AGENT, autocompletion=choices.contained)],
    session: Annotated[
        str | None, typer.Option(help="Undo the kill of this session.", autocompletion=choices.sessions)
    ] = None,
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Return a quarantined or heightened agent to normal, or undo the kill of one of its sessions."""
    if session is not None:
        _restore_session(server, _named(agent), _named(session), note)
        shown = alias(session)
        text = f"Session `{shown}` of `{agent}` is restored."
        output.report(json, {"agent": agent, "session": shown, "killed": False}, text)
        return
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
    agent: Annotated[
        str | None,
        typer.Option(help="Whose session, if several agents have that id.", autocompletion=choices.agents),
    ] = None,
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Deny every further call of one session. `holdwire restore AGENT --session ID` undoes it."""
    session, agent = _named(session), None if agent is None else _named(agent)
    shown = alias(session)
    known = {row.session for row in _sessions(server) if agent in (None, row.agent)}

    def here(control: Control, person: str) -> None:
        control.kill(session, person, note, agent=agent or homes.roster(control).agent_of(session))

    homes.act(server, "/v1/sessions/kill", {"agent": agent, "session": session, "reason": note}, object, here)
    output.report(json, {"session": shown, "killed": True}, f"Session `{shown}` is killed.")
    _doubt(shown, known)


def ban(
    destination: Annotated[
        str | None, typer.Argument(help="A host, a mail address or an account. Without it, lists the bans.")
    ] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Take it off the denylist.")] = False,
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Deny every agent's calls to a destination. A host's ban covers its subdomains."""
    from holdwire.state import bans  # late, as the other commands need no policy compiler

    listed = homes.read(server, "/v1/bans", dict[str, Mark], lambda own: own.banned.all())
    if destination is None and not lift:
        rows = ((name, m.by, output.clock(int(m.time * 1e6)), m.reason) for name, m in listed.items())
        return output.listing(json, listed, ("banned", "by", "since", "note"), rows, "Nothing is banned.")
    given = destination or ""
    name = bans.spelling(given)
    if lift and {name, given.lower()}.isdisjoint(map(str.lower, listed)):
        help = did_you_mean(name, listed) or "`holdwire ban` lists the bans"
        raise HoldwireError(f"`{name}` is not banned", help=help)

    def here(control: Control, person: str) -> None:
        bans.set_ban(control, given, not lift, person, note)

    homes.act(server, "/v1/bans", {"destination": given, "banned": not lift, "reason": note}, object, here)
    text = f"`{name}` is {'no longer ' if lift else ''}banned."
    return output.report(json, {"destination": name, "banned": not lift}, text)
