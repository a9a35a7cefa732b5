"""The three routes that an agent calls. `shortcut.py` answers them through the same functions, sooner."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from starlette.requests import Request

from holdwire.core.session import MAX_NAME, Session
from holdwire.model import Decision, Source, Verdict
from holdwire.server.access import ASK, require_agent, require_valid
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state.holds import InboxFull
from holdwire.state.tokens import Token

MAX_WAIT = 300
HELD = "holdwire.held"  # in a request's scope: the decision that the shortcut has made already
_NOT_TAINT = frozenset({None, "", "user", "system"})

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Short = Annotated[str, Meta(max_length=MAX_NAME)]
Folder = Annotated[str, Meta(max_length=4096)]


# Both refuse an unknown field: a misspelt `args`, `source` or `role` would otherwise hide what is at stake.
class Prompt(Struct, frozen=True, forbid_unknown_fields=True):
    agent: Name
    session: Name
    text: str
    role: Literal["user", "system", "developer", "untrusted"] = "user"
    cwd: Folder | None = None


class Check(Struct, frozen=True, forbid_unknown_fields=True):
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


class Observe(Struct, frozen=True):
    agent: Name
    session: Name
    id: Annotated[Name, Meta(description="The id of the call's decision, or its call_id.")]
    result: Any


class Checked(Struct, frozen=True, gc=False):
    id: str
    verdict: Verdict
    rule: str
    source: Source
    reason: str
    remedy: str
    evidence: tuple[str, ...]
    target: str
    would: Verdict | None
    hold: Annotated[str | None, Meta(description="The hold in the inbox that stands for this call.")]


class Noted(Struct, frozen=True, omit_defaults=True):
    ok: bool
    result: Annotated[Any, Meta(description="What to show the agent instead, if the policy changed it.")] = (
        None
    )


def _session(server: Server, token: Token, agent: str, id: str, cwd: str | None = None) -> Session:
    require_agent(token, agent)
    server.limits.count_session(token, agent, id)
    return server.guard.session(agent, cwd, id, local=False)


def prompt(server: Server, token: Token, data: Prompt) -> Noted:
    _session(server, token, data.agent, data.session, data.cwd).prompt(data.text, data.role)
    return Noted(True)


def observe(server: Server, token: Token, data: Observe) -> Noted:
    shown = _session(server, token, data.agent, data.session).observe(data.id, data.result)
    return Noted(True, None if shown is data.result else shown)


def check_now(server: Server, token: Token, data: Check) -> Checked | Decision:
    """The answer, or else a hold that must wait for the judge: hand that to `check`."""
    session = _session(server, token, data.agent, data.session, data.cwd)
    decision = _decide(session, data)
    if decision.verdict != "hold":
        return _checked(decision, None)
    return decision if server.guard.judge else _checked(*_filed(session, decision))


async def check(
    server: Server,
    token: Token,
    data: Check,
    left: Callable[[], Awaitable[object]],
    held: Decision | None = None,
) -> Checked:
    """`left` returns once the caller has gone, as ASGI's `receive` does after the body."""
    session = _session(server, token, data.agent, data.session, data.cwd)
    decision, hold = _filed(session, await session.ajudge(held or _decide(session, data)))
    if data.wait and decision.verdict == "hold":
        # A caller that has given up must not use the approval, which its retry needs.
        asking = asyncio.ensure_future(session.aask(decision, data.wait))
        ends: list[asyncio.Future[Any]] = [
            asking,
            *map(asyncio.ensure_future, (left(), server.closed.wait())),
        ]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for end in ends:
                end.cancel()
        decision = asking.result() if asking.done() else decision
    require_valid(server, token)
    return _checked(decision, hold)


def _decide(session: Session, data: Check) -> Decision:
    try:
        _prepare(session, data.cwd, data.source)
    except Exception as error:
        return session.fail(data.tool, error)
    return session.check(data.tool, data.args, call_id=data.call_id, cwd=data.cwd, judge=False)


def _filed(session: Session, decision: Decision) -> tuple[Decision, str | None]:
    """The decision and, for a held call, the hold's id."""
    try:
        if decision.verdict != "hold":
            return decision, None
        hold = session.file(decision)
        return decision if hold.state == "pending" else session.ask(decision, 0), hold.id
    except InboxFull as error:
        return session.refuse(decision.tool, error.message, error.help, source="limit"), None
    except Exception as error:
        return session.fail(decision.tool, error), None


def _prepare(session: Session, cwd: str | None, source: str | None) -> None:
    memory = session.memory
    if source not in _NOT_TAINT or (cwd and not memory.root):
        with memory:
            memory.begin_at(cwd or "")
            if source not in _NOT_TAINT:
                memory.distrust()
                if memory.awaited:  # the caller has said what it can about that result
                    memory.await_result("")


def _checked(d: Decision, hold: str | None) -> Checked:
    return Checked(d.id, d.verdict, d.rule, d.source, d.reason, d.remedy, d.evidence, d.target, d.would, hold)


@post("/v1/check", roles=ASK)
async def check_call(server: Server, token: Token, data: Check, request: Request) -> Checked:
    """Decide a call before it runs. Run it only on `allow`. A denial is also answered with 200."""
    return await check(server, token, data, request.receive, request.scope.get(HELD))


@post("/v1/prompt", roles=ASK)
async def note_prompt(server: Server, token: Token, data: Prompt) -> Noted:
    """Report what the user or the system said."""
    return prompt(server, token, data)


@post("/v1/observe", roles=ASK)
async def note_result(server: Server, token: Token, data: Observe) -> Noted:
    """Report what a call returned."""
    return observe(server, token, data)


ROUTES = (check_call, note_prompt, note_result)
