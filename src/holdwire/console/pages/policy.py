"""Policy: the editor with its lint, diff and backtest, the copilot, and the versions."""

import asyncio

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from holdwire import learn, ledger
from holdwire.assist.copilot import MAX_REQUEST
from holdwire.console import rendering
from holdwire.console.paging import paged
from holdwire.console.view import Names, View
from holdwire.fleet.backtest import backtest as replay_history
from holdwire.policy import Policy, lint, parse, usage
from holdwire.policy.compile import EMPTY
from holdwire.policy.coverage import coverage as covered_by
from holdwire.policy.reader import Problem
from holdwire.server.access import ACT
from holdwire.server.history import history
from holdwire.server.refusals import Refusal
from holdwire.server.routes import assist
from holdwire.server.routes.policy import Text
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state.versions import REFUSED, Version, base_of, diff

MAX_PROBLEMS = 100


class Edited(Struct, frozen=True):
    text: Text  # the policy in the editor


def in_force(server: Server) -> Policy:
    server.guard.refresh()
    return server.guard.policies.base


def _readable(view: View) -> None:
    if view.masked:  # `always` and cures write targets into it
        raise Refusal(403, "the policy's text is hidden in a shared view")


async def editor(view: View) -> Names:
    _readable(view)
    policy, text = in_force(view.server), view.server.control.versions.text()
    errors = [error.message for error in view.server.guard.policies.errors]
    return {
        "text": text or EMPTY,
        "base": base_of(text),
        "policy": policy,
        "errors": errors,
        "is_empty": text in ("", EMPTY),
    }


async def versions(view: View) -> Names:
    history = view.server.control.versions
    found = history.all()[::-1]

    def words(each: Version) -> str:
        return f"version {each.number} {each.by}" + ("" if view.masked else f" {each.note} {each.text}")

    return {
        "page": paged(view, "versions", found, words, 6),
        "latest": found[:1],
        "base": base_of(history.text()),
    }


async def version(view: View) -> Names:
    _readable(view)
    history = view.server.control.versions
    chosen = history.get(view.number("number"))
    earlier = [each.text for each in history.all()[: chosen.number - 1] if each.note != REFUSED]
    before, file, text = earlier[-1] if earlier else "", history.text(), history.in_force()
    made, back = await asyncio.to_thread(lambda: (diff(before, chosen.text), diff(text, chosen.text)))
    is_usable = chosen.note != REFUSED and bool(back or file != text)
    return {"chosen": chosen, "made": made, "back": back, "is_usable": is_usable, "base": base_of(file)}


async def coverage(view: View) -> Names:
    _readable(view)
    records = (entry.record for entry in ledger.recent(view.server.control.home))
    covered = await asyncio.to_thread(covered_by, in_force(view.server), records, {})
    return {"page": paged(view, "coverage", covered, lambda c: f"{c.agent} {c.tool} {c.argument} {c.status}")}


async def copilot(view: View) -> Names:
    return {"status": await assist.status(view.server), "longest": MAX_REQUEST}


@post("/console/copilot", roles=ACT)
async def ask_copilot(server: Server, request: Request, data: assist.AskCopilot) -> Response:
    draft = await assist.draft_policy(server, request, data.request)
    return rendering.html(
        rendering.render("policy/draft", draft=draft, rules=msgspec.to_builtins(draft.rules))
    )


@post("/console/lint", roles=ACT)
async def problems(server: Server, data: Edited) -> list[Problem]:
    current = in_force(server).document

    def find() -> list[Problem]:
        used = usage.of(entry.record for entry in ledger.recent(server.control.home))
        found = lint(data.text, usage=used)
        if all(each.severity != "error" for each in found):
            found += usage.off_graph(data.text, parse(data.text).document, current, used)
        return found

    return (await asyncio.to_thread(find))[:MAX_PROBLEMS]


@post("/console/learn", roles=ACT)
async def learnt(server: Server, data: Edited) -> str:
    """The draft, with what the sessions of observe mode support."""
    home = server.control.home
    return await asyncio.to_thread(lambda: learn.learn(learn.by_agent(learn.from_ledger(home)), data.text))


@post("/console/review", roles=ACT)
async def review(server: Server, data: Edited) -> Response:
    change = await asyncio.to_thread(diff, server.control.versions.in_force(), data.text)
    return rendering.html(rendering.render("policy/review", diff=change))


@post("/console/backtest", roles=ACT)
async def backtest(server: Server, data: Edited) -> Response:
    report = await history(server).run(replay_history, data.text)
    return rendering.html(rendering.render("policy/backtest", report=report))


REGIONS = {f"policy/{each.__name__}": each for each in (editor, versions, version, coverage, copilot)}
