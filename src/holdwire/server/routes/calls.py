"""The three routes that an agent calls."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple
from starlette.requests import Request

from holdwire.core.session import MAX_NAME, Session
from holdwire.model import Decision
from holdwire.server.access import ASK, require_agent, require_valid
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state.holds import Hold
from holdwire.state.tokens import Token

MAX_WAIT = 300
_NOT_TAINT = frozenset({None, "", "user", "system"})

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Short = Annotated[str, Meta(max_length=MAX_NAME)]
Context = Annotated[
    dict[str, Any] | None, Meta(description="What the application vouches for, such as the user and tenant.")
]
Folder = Annotated[str, Meta(max_length=4096)]


# Both refuse an unknown field: a misspelt `args`, `source` or `role` would otherwise hide what is at stake.
class PromptRequest(Struct, frozen=True, forbid_unknown_fields=True):
    agent: Name
    session: Name
    text: str
    role: Annotated[
        Literal["user", "system", "developer", "untrusted"],
        Meta(description="`untrusted` for a ticket or a mail. The others vouch for every address in `text`."),
    ] = "user"
    cwd: Folder | None = None
    context: Context = None


class CheckRequest(Struct, frozen=True, forbid_unknown_fields=True):
    agent: Name
    session: Name
    tool: Name
    args: dict[str, Any] | None = None
    cwd: Folder | None = None
    call_id: Annotated[Short | None, Meta(description="Makes a retry give the same answer.")] = None
    source: Annotated[
        Short | None, Meta(description="What the agent has read but cannot report. It only adds taint.")
    ] = None
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT, description="Seconds to wait for a hold's answer.")] = 0
    context: Context = None


class ObserveRequest(Struct, frozen=True):
    agent: Name
    session: Name
    id: Annotated[Name, Meta(description="The id of the call's decision, or its call_id.")]
    result: Any


class CheckResponse(Decision, frozen=True):
    """A decision, and where its hold waits."""

    hold: Annotated[str | None, Meta(description="The hold in the inbox that stands for this call.")] = None


class Noted(Struct, frozen=True, omit_defaults=True):
    ok: bool
    result: Annotated[Any, Meta(description="What to show the agent instead, if the policy changed it.")] = (
        None
    )


def session_of(server: Server, token: Token, agent: str, id: str, cwd: str | None = None) -> Session:
    require_agent(token, agent)
    server.limits.count_session(token, agent, id)
    return server.guard.session(agent, cwd, id, local=False)


async def check(
    server: Server, token: Token, data: CheckRequest, left: Callable[[], Awaitable[object]]
) -> CheckResponse:
    """`left` returns once the caller has gone, as ASGI's `receive` does after the body."""
    session = session_of(server, token, data.agent, data.session, data.cwd)
    decision = _decide(session, data)
    filed: list[Hold] = []
    if decision.verdict == "hold":
        gone = asyncio.ensure_future(left())
        try:
            decision = await session.aask(
                decision, data.wait or None, lambda: not (gone.done() or server.closed.is_set()), filed.append
            )
        finally:
            gone.cancel()
        require_valid(server, token)
    fields: tuple[Any, ...] = (*astuple(decision), filed[0].id if filed else None)
    return CheckResponse(*fields)


def _decide(session: Session, data: CheckRequest) -> Decision:
    try:
        if data.cwd:
            session.begin_at(data.cwd)
        if data.context:
            session.vouch(data.context)
        if data.source not in _NOT_TAINT:
            session.note_unreported()
    except Exception as error:
        return session.fail(data.tool, error)
    return session.check(data.tool, data.args, call_id=data.call_id, cwd=data.cwd, judge=False)


@post("/v1/check", roles=ASK)
async def check_call(server: Server, token: Token, data: CheckRequest, request: Request) -> CheckResponse:
    """Decide a call before it runs. Run it only on `allow`. A denial is also answered with 200."""
    return await check(server, token, data, request.receive)


@post("/v1/prompt", roles=ASK)
async def note_prompt(server: Server, token: Token, data: PromptRequest) -> Noted:
    """Report what the user or the system said."""
    session = session_of(server, token, data.agent, data.session, data.cwd)
    if data.context:
        session.vouch(data.context)
    session.prompt(data.text, data.role)
    return Noted(True)


@post("/v1/observe", roles=ASK)
async def note_result(server: Server, token: Token, data: ObserveRequest) -> Noted:
    """Report what a call returned."""
    shown = session_of(server, token, data.agent, data.session).observe(data.id, data.result)
    return Noted(True, None if shown is data.result else shown)
