"""Incidents: reading them, tracing them, and curing or closing them."""

import asyncio
from typing import Annotated, Literal

from msgspec import Meta, Struct

from holdwire.fleet import cure, respond
from holdwire.fleet.incidents import Incident, Incidents, IncidentSummary
from holdwire.server import detection
from holdwire.server.access import ACT, READ
from holdwire.server.routes.containment import Reason
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state.tokens import Token


class DraftCure(Struct, frozen=True):
    budget: Annotated[int, Meta(ge=0, le=10**9, description="Past calls that it may newly stop.")] = (
        cure.BUDGET
    )


class ApproveCure(Struct, frozen=True):
    proof: Annotated[str, Meta(max_length=64, description="Of the cure that was reviewed.")]


class CloseIncident(Struct, frozen=True):
    note: Reason = ""
    unban: bool = False


@get("/v1/incidents", roles=READ)
async def incidents(
    server: Server, only: Literal["open", "cured", "closed"] | None = None
) -> list[IncidentSummary]:
    """Newest first."""
    every = await asyncio.to_thread(Incidents(server.control).all)
    return [each for each in every if only in (None, each.state)]


@get("/v1/incidents/{id}", roles=READ)
async def incident(server: Server, id: str) -> Incident:
    """Its attack chain, timeline, outbreak and cure."""
    return await asyncio.to_thread(Incidents(server.control).get, id)


@post("/v1/incidents/{id}/trace", roles=ACT)
async def trace_incident(server: Server, token: Token, id: str) -> Incident:
    """Find patient zero, put exposed agents on heightened watch, and ban the attacker's destinations."""
    return await detection.trace_incident(server, id, token.name)


@post("/v1/incidents/{id}/cure", roles=ACT)
async def draft_cure(server: Server, token: Token, id: str, data: DraftCure) -> Incident:
    """Trace it, draft a guardrail and put that through the four gates. The policy does not change."""
    return await detection.draft_cure(server, id, token.name, data.budget)


@post("/v1/incidents/{id}/approve", roles=ACT)
async def approve_cure(server: Server, token: Token, id: str, data: ApproveCure) -> Incident:
    """Apply a proven cure as a new policy version, and restore the agents."""
    return await asyncio.to_thread(cure.approve, server.control, id, data.proof, token.name)


@post("/v1/incidents/{id}/rollback", roles=ACT)
async def roll_back_cure(server: Server, token: Token, id: str) -> Incident:
    """Take a cure's guardrail out of force, and open the incident again."""
    return await asyncio.to_thread(cure.roll_back, server.control, id, token.name)


@post("/v1/incidents/{id}/close", roles=ACT)
async def close_incident(server: Server, token: Token, id: str, data: CloseIncident) -> Incident:
    """End an incident without a cure, and restore its agents. `unban` also lifts its bans."""
    return await asyncio.to_thread(respond.close, server.control, id, token.name, data.note, unban=data.unban)
