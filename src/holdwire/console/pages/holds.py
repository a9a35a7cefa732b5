"""Holds: the inbox, what was answered, and answering several at once."""

import asyncio
from itertools import accumulate
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from holdwire.console import masking, paging, recent
from holdwire.console.pages.live import passages
from holdwire.console.view import Names, View
from holdwire.model import Decided, Effect, Facts, State
from holdwire.policy.decide import stops
from holdwire.server.access import ACT
from holdwire.server.refusals import Refusal
from holdwire.server.routes import holds as routes
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state import always as for_good
from holdwire.state.holds import AlreadyAnswered, Hold, Show, Which
from holdwire.state.tokens import Token
from holdwire.text import counted

PAGE = 25
MAX_BYTES = 200_000  # of arguments, after which no further hold is drawn on a page


class Answers(Struct, frozen=True):
    ids: Annotated[list[str], Meta(min_length=1, max_length=PAGE)]
    approved: bool


class Sweep(Struct, frozen=True):
    """Every waiting hold that fits a search, but none that came after the page was drawn."""

    words: str
    until: float


async def _paged(view: View, name: str, show: Show, size: int) -> paging.Paged:
    # Words are looked for in arguments too, so a share link may only name an agent.
    which: Which = {"agent": view.get(name).strip() or None} if view.masked else {"words": view.words(name)}

    def read() -> paging.Paged:
        holds = view.server.control.holds
        page = paging.place(view, name, size, holds.count(show, **which))
        found = holds.page(show, size, skip=page.start, **which)
        return page._replace(items=[masking.hold(hold) for hold in found] if view.masked else found)

    return await asyncio.to_thread(read)


def _obstacle(server: Server, hold: Hold, call: Decided | None) -> str:
    """Why an approval is not enough for the call to run: containment may have changed since the hold."""
    now = server.guard.containment()
    state = State(now.standings.get(hold.agent, "normal"), now.kills(hold.agent, hold.session), now.banned)
    facts = call.facts if call else Facts(hold.agent, hold.decision.tool, effects=[Effect("send")])
    for stop in stops(server.guard.policies.base, state, facts):
        if stop.source == "containment" and stop.verdict == "deny":
            return f"the call will be denied: {stop.reason}"
        if stop.source == "containment" and stop.rule != hold.decision.rule:
            return "the agent is now on heightened watch, so a retry that sends anything will be held again"
    return ""


async def inbox(view: View) -> Names:
    page = await _paged(view, "waiting", "pending", PAGE)
    sizes = accumulate(len(msgspec.json.encode(hold.args)) for hold in page.items)
    holds = list(page.items[: 1 + sum(size < MAX_BYTES for size in sizes)])
    calls = recent.in_memory(view.server, (hold.id for hold in holds if not view.masked))
    return {
        "holds": page._replace(items=holds),
        "passages": {hold.id: passages(calls.get(hold.id)) for hold in holds},
        "obstacles": {hold.id: _obstacle(view.server, hold, calls.get(hold.id)) for hold in holds},
        "latest": max((hold.created for hold in view.server.control.holds.recent(1)), default=0),
    }


async def answered(view: View) -> Names:
    return {"holds": await _paged(view, "answered", "closed", 10)}


async def always(view: View) -> Names:
    if not view.acts:
        raise Refusal(403, "only an operator may approve")
    control = view.server.control
    hold = control.holds.get(view.get("id"))
    change = await asyncio.to_thread(for_good.propose, control, hold)
    obstacle = _obstacle(view.server, hold, recent.in_memory(view.server, [hold.id]).get(hold.id))
    return {"hold": hold, "diff": change.diff(), "allows": change.allows, "obstacle": obstacle}


async def _answer(server: Server, token: Token, ids: list[str], approved: bool) -> dict[str, str]:
    """Answer each as its own route would, and say what came of it."""
    done: list[Hold] = []
    for id in ids:
        try:
            done.append(await (routes.approve if approved else routes.reject).handler(server, token, id))
        except AlreadyAnswered:
            if len(ids) == 1:
                raise
        await asyncio.sleep(0)
    calls = recent.in_memory(server, ids if approved else [])
    obstacles = [why for hold in done if approved and (why := _obstacle(server, hold, calls.get(hold.id)))]
    says = "Approved" if approved else "Rejected"
    if len(ids) != 1:
        says += f" {counted(len(done), 'hold')}"
    if obstacles:
        says += f", but {f'for {len(obstacles)} of them ' if len(ids) > 1 else ''}{obstacles[0]}"
    elif approved:
        says += ", once"
    late = f" {len(ids) - len(done):,} had been answered, or had expired." if len(done) < len(ids) else ""
    return {"says": f"{says}.{late}"}


@post("/console/answers", roles=ACT)
async def answer(server: Server, token: Token, data: Answers) -> dict[str, str]:
    return await _answer(server, token, data.ids, data.approved)


@post("/console/reject-all", roles=ACT)
async def reject_all(server: Server, token: Token, data: Sweep) -> dict[str, str]:
    words = View(server, token, {"waiting": data.words}).words("waiting")
    found = await asyncio.to_thread(server.control.holds.pending, words=words)
    return await _answer(server, token, [hold.id for hold in found if hold.created <= data.until], False)


REGIONS = {f"holds/{each.__name__}": each for each in (inbox, answered, always)}
