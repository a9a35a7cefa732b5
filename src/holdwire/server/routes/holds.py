"""The inbox of held calls."""

import asyncio
import contextlib
import time
from typing import Annotated, Literal

from msgspec import Meta, Struct

from holdwire.server.access import ACT, ANY, READ, require_valid
from holdwire.server.refusals import Refusal
from holdwire.server.routes.calls import MAX_WAIT
from holdwire.server.routes.containment import Reason
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state import always
from holdwire.state.holds import MAX_PENDING, Hold, UnknownHold
from holdwire.state.remarks import remark
from holdwire.state.tokens import Token


class HoldNote(Struct, frozen=True):
    note: Reason = ""
    by: Annotated[str, Meta(max_length=200, description="The person for whom the token answers.")] = ""

    def author(self, token: Token) -> str:
        """The token's name stays, as only its holder vouches for the person's."""
        return f"{remark(self.by.strip())} via {token.name}" if self.by.strip() else token.name


class HoldApproval(HoldNote, frozen=True):
    always: bool = False  # also change the policy


class Proposal(Struct, frozen=True):
    diff: str
    allows: Annotated[str, Meta(description="What becomes allowed, in words.")]


@get("/v1/holds", roles=READ)
async def holds(
    server: Server,
    show: Literal["pending", "all"] = "pending",
    limit: Annotated[int, Meta(ge=1, le=MAX_PENDING)] = 1000,
    agent: str | None = None,
    session: str | None = None,
) -> list[Hold]:
    """The waiting holds, oldest first, or all holds, newest first."""
    listed = server.control.holds.pending if show == "pending" else server.control.holds.recent
    return listed(limit, agent=agent, session=session)


def _readable(server: Server, token: Token, id: str) -> Hold:
    """An agent learns nothing of other holds, not even how their ids begin."""
    if token.role != "agent":
        return server.control.holds.get(id)
    with contextlib.suppress(UnknownHold):
        if (found := server.control.holds.get(id)).id == id and token.speaks_for(found.agent):
            return found
    raise Refusal(404, f"no hold has the id `{id}`", "`holdwire holds` lists them")


@get("/v1/holds/{id}", roles=ANY)
async def hold(
    server: Server,
    token: Token,
    id: str,
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT)] = 0,
) -> Hold:
    """One hold, after up to `wait` seconds for its answer. Once it is approved, check the call again."""
    found, deadline = _readable(server, token, id), time.monotonic() + wait
    while found.state == "pending" and not server.closing and (left := deadline - time.monotonic()) > 0:
        await server.changed.wait(left)
        require_valid(server, token)
        found = server.control.holds.get(found.id)
    return found


@post("/v1/holds/{id}/approve", roles=ACT)
async def approve(server: Server, token: Token, id: str, data: HoldApproval | None = None) -> Hold:
    """Let that exact call run once. Of several answers the first counts, and the others get 409."""
    data = data or HoldApproval()
    if data.always:
        await asyncio.to_thread(always.approve, server.control, id, data.author(token), data.note)
        return server.control.holds.get(id)
    return server.control.holds.answer(id, True, data.author(token), data.note)


@get("/v1/holds/{id}/always", roles=READ)
async def proposal(server: Server, id: str) -> Proposal:
    """The change that approving with `always` would make to the policy."""
    change = await asyncio.to_thread(always.propose, server.control, server.control.holds.get(id))
    return Proposal(change.diff(), change.allows)


@post("/v1/holds/{id}/reject", roles=ACT)
async def reject(server: Server, token: Token, id: str, data: HoldNote | None = None) -> Hold:
    """Deny a held call."""
    data = data or HoldNote()
    return server.control.holds.answer(id, False, data.author(token), data.note)
