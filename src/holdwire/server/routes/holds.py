"""The inbox of held calls."""

import asyncio
import time
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from holdwire import plain
from holdwire.core import stored
from holdwire.server.access import ANSWER, ANY, ASK, READ, require_valid
from holdwire.server.refusals import Refusal
from holdwire.server.routes.calls import MAX_WAIT, CheckResponse, session_of
from holdwire.server.routes.containment import Reason
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state import always
from holdwire.state.holds import MAX_PENDING, Hold, Show
from holdwire.state.remarks import on_behalf
from holdwire.state.tokens import Token


class HoldNote(Struct, frozen=True):
    note: Reason = ""
    by: Annotated[str, Meta(max_length=200, description="The person for whom the token answers.")] = ""


class HoldApproval(HoldNote, frozen=True):
    always: bool = False  # also change the policy


class Proposal(Struct, frozen=True):
    diff: str
    allows: Annotated[str, Meta(description="What becomes allowed, in words.")]


class ClaimResponse(CheckResponse, frozen=True):
    """A decision on a stored call."""

    args: Annotated[dict[str, Any] | None, Meta(description="The real arguments, on `allow`.")] = None


@get("/v1/holds", roles=(*READ, "approver"))
async def holds(
    server: Server,
    token: Token,
    show: Show = "pending",
    limit: Annotated[int, Meta(ge=1, le=MAX_PENDING)] = 1000,
    after: Annotated[str, Meta(description="The id of the last hold on the page before.")] = "",
    agent: str | None = None,
    session: str | None = None,
    context: Annotated[str, Meta(description="A JSON object of values that the session's context has.")] = "",
) -> list[Hold]:
    """The waiting holds, oldest first; the closed ones, last closed first; or all, newest first."""
    return server.control.holds.page(
        show,
        limit,
        after and _readable(server, token, after).id,
        agent=agent,
        session=session,
        context=plain.context(context),
        visible=token.speaks_for if token.agents else None,
    )


def _readable(server: Server, token: Token, id: str) -> Hold:
    """An agent or an approver learns nothing of other holds, not even how their ids begin."""
    if token.role in READ:
        return server.control.holds.get(id)
    if (found := server.control.holds.find(id)) and token.speaks_for(found.agent):
        return found
    raise Refusal(404, f"no hold has the id `{id}`", "give the whole id")


@get("/v1/holds/{id}", roles=ANY)
async def hold(
    server: Server,
    token: Token,
    id: str,
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT)] = 0,
) -> Hold:
    """One hold, after up to `wait` seconds for its answer. Once it is approved, claim it or check again."""
    found, deadline = _readable(server, token, id), time.monotonic() + wait
    while found.state == "pending" and not server.closing and (left := deadline - time.monotonic()) > 0:
        await server.changed.wait(left)
        require_valid(server, token)
        found = server.control.holds.get(found.id)
    return found


@post("/v1/holds/{id}/approve", roles=ANSWER)
async def approve(server: Server, token: Token, id: str, data: HoldApproval | None = None) -> Hold:
    """Let that exact call run once. Of several answers the first counts, and the others get 409."""
    data = data or HoldApproval()
    id, by = _readable(server, token, id).id, on_behalf(data.by, token.name)
    if data.always:
        if token.role != "operator":
            raise Refusal(403, "only an operator may change the policy", "approve the call once instead")
        await asyncio.to_thread(always.approve, server.control, id, by, data.note)
        return server.control.holds.get(id)
    return server.control.holds.answer(id, True, by, data.note)


@get("/v1/holds/{id}/always", roles=READ)
async def proposal(server: Server, id: str) -> Proposal:
    """The change that approving with `always` would make to the policy."""
    change = await asyncio.to_thread(always.propose, server.control, server.control.holds.get(id))
    return Proposal(change.diff(), change.allows)


@post("/v1/holds/{id}/reject", roles=ANSWER)
async def reject(server: Server, token: Token, id: str, data: HoldNote | None = None) -> Hold:
    """Deny a held call."""
    data = data or HoldNote()
    id, by = _readable(server, token, id).id, on_behalf(data.by, token.name)
    return server.control.holds.answer(id, False, by, data.note)


@post("/v1/holds/{id}/claim", roles=ASK)
async def claim(server: Server, token: Token, id: str) -> ClaimResponse:
    """Take an approved hold's call. One claimant gets `allow`, runs it with `args` and observes it."""
    found = _readable(server, token, id)
    call = stored.load(server.guard, found)
    if call.door != "http":  # its arguments never left the process that holds them
        raise Refusal(403, f"hold `{found.id}` was not asked over HTTP", "claim it with `guard.claim`")
    decision = session_of(server, token, found.agent, found.session).claim(found, call)
    waiting = decision.id if decision.verdict == "hold" else None
    return ClaimResponse(**asdict(decision), hold=waiting, args=call.args if decision.allowed else None)
