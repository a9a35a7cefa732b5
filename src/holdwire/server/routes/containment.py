"""Agents and sessions, and what contains them. Names go in bodies, as they may hold any character."""

from typing import Annotated

from msgspec import Meta, Struct

from holdwire.model import Standing
from holdwire.server.access import ACT, ASK, READ, require_agent
from holdwire.server.routes.calls import Name, Noted
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state import Mark
from holdwire.state import bans as denylist
from holdwire.state.roster import MAX_SESSIONS, AgentRow, SessionRow, Status
from holdwire.state.tokens import Token

Reason = Annotated[str, Meta(max_length=2000)]


class SetStanding(Struct, frozen=True):
    agent: Name
    standing: Standing
    reason: Reason = ""


class EndSession(Struct, frozen=True):
    agent: Name
    session: Name


class KillSession(Struct, frozen=True):
    session: Name
    agent: Annotated[Name | None, Meta(description="Needed if several agents have a session of that id.")] = (
        None
    )
    reason: Reason = ""


class RestoreSession(Struct, frozen=True):
    agent: Name
    session: Name
    reason: Reason = ""


class SetBan(Struct, frozen=True):
    destination: Name
    banned: bool = True
    reason: Reason = ""


class HoldMode(Struct, frozen=True):
    on: bool


@get("/v1/status", roles=READ)
async def status(server: Server) -> Status:
    """The agents, the number of waiting holds and the hold mode."""
    await server.feed.catch_up()
    return server.roster.status()


@get("/v1/agents", roles=READ)
async def agents(server: Server) -> dict[str, AgentRow]:
    """Recent and contained agents, by name."""
    await server.feed.catch_up()
    return server.roster.agents()


@post("/v1/agents/standing", roles=ACT)
async def set_standing(server: Server, token: Token, data: SetStanding) -> Noted:
    """Quarantine an agent, put it on heightened watch, or restore it to normal."""
    server.control.set_standing(data.agent, data.standing, token.name, data.reason)
    await server.watch()
    return Noted(True)


@get("/v1/sessions", roles=READ)
async def sessions(
    server: Server,
    agent: str = "",
    limit: Annotated[int, Meta(ge=1, le=MAX_SESSIONS)] = 200,
) -> list[SessionRow]:
    """Recent sessions of every door, latest first."""
    await server.feed.catch_up()
    return server.roster.sessions(agent or None, limit)


@post("/v1/sessions/end", roles=ASK)
async def end_session(server: Server, token: Token, data: EndSession) -> Noted:
    """Free a session's memory. If it calls again, it still has its taint."""
    require_agent(token, data.agent)
    server.control.act("session.end", token.name, data.session, agent=data.agent)
    server.guard.release(data.agent, data.session)
    server.limits.end_session(data.agent, data.session)
    return Noted(True)


@post("/v1/sessions/kill", roles=ACT)
async def kill_session(server: Server, token: Token, data: KillSession) -> Noted:
    """Deny every further call of a session."""
    await server.feed.catch_up()
    agent = data.agent or server.roster.agent_of(data.session)
    server.control.kill(data.session, token.name, data.reason, agent=agent)
    await server.watch()
    return Noted(True)


@post("/v1/sessions/restore", roles=ACT)
async def restore_session(server: Server, token: Token, data: RestoreSession) -> Noted:
    """Undo a kill. The session goes on with all that it had read."""
    server.control.require_killed(data.agent, data.session)
    server.control.restore_session(data.agent, data.session, token.name, data.reason)
    await server.watch()
    return Noted(True)


@get("/v1/bans", roles=READ)
async def bans(server: Server) -> dict[str, Mark]:
    """The hosts, addresses and accounts that no agent may reach."""
    return server.control.banned.all()


@post("/v1/bans", roles=ACT)
async def set_ban(server: Server, token: Token, data: SetBan) -> Noted:
    """Ban a host, address or account, or lift its ban."""
    denylist.set_ban(server.control, data.destination, data.banned, token.name, data.reason)
    await server.watch()
    return Noted(True)


@post("/v1/hold-mode", roles=ACT)
async def set_hold_mode(server: Server, token: Token, data: HoldMode) -> HoldMode:
    """Off records holds and lets them run. Denials stand, as do holds from containment, errors or limits."""
    server.control.set_hold_mode(data.on, token.name)
    return data
