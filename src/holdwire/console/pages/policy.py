"""Policy: the editor with its lint, diff and backtest, the copilot, and the versions."""

import asyncio

import msgspec
from msgspec import Struct
from starlette.responses import Response

from holdwire.assist.copilot import MAX_REQUEST
from holdwire.console import rendering
from holdwire.console.view import Names, View
from holdwire.control.tokens import Token
from holdwire.control.versions import diff
from holdwire.doors.http.access import ACT
from holdwire.doors.http.history import history
from holdwire.doors.http.refusals import Refusal
from holdwire.doors.http.routes import assist
from holdwire.doors.http.routes.containment import Reason
from holdwire.doors.http.routes.policy import Text
from holdwire.doors.http.routing import post
from holdwire.doors.http.server import Server
from holdwire.fleet.backtest import backtest as replay_history
from holdwire.fleet.incidents import digest
from holdwire.policy import Policy, lint
from holdwire.policy.compile import EMPTY
from holdwire.policy.reader import Problem

MAX_VERSIONS = 12
MAX_PROBLEMS = 100


class Draft(Struct, frozen=True):
    text: Text
    base: str = ""  # the digest of the text that the editor began with
    note: Reason = ""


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
    return {"text": text or EMPTY, "base": digest(text), "policy": policy, "errors": errors}


async def versions(view: View) -> Names:
    history = view.server.control.versions
    return {"versions": history.all()[: -MAX_VERSIONS - 1 : -1], "text": history.text()}


async def version(view: View) -> Names:
    _readable(view)
    history = view.server.control.versions
    chosen = history.get(view.number("number"))
    before = history.get(chosen.number - 1).text if chosen.number > 1 else ""
    made, back = await asyncio.to_thread(
        lambda: (diff(before, chosen.text), diff(history.text(), chosen.text))
    )
    return {"chosen": chosen, "made": made, "back": back}


async def copilot(view: View) -> Names:
    return {"status": await assist.status(view.server), "longest": MAX_REQUEST}


@post("/console/copilot", roles=ACT)
async def ask_copilot(server: Server, data: assist.AskCopilot) -> Response:
    draft = await assist.draft_policy(server, data.request)
    return rendering.html(
        rendering.render("policy/draft", draft=draft, rules=msgspec.to_builtins(draft.rules))
    )


@post("/console/lint", roles=ACT)
async def problems(data: Draft) -> list[Problem]:
    return (await asyncio.to_thread(lint, data.text))[:MAX_PROBLEMS]


@post("/console/review", roles=ACT)
async def review(server: Server, data: Draft) -> Response:
    change = await asyncio.to_thread(diff, server.control.versions.text(), data.text)
    return rendering.html(rendering.render("policy/review", diff=change))


@post("/console/backtest", roles=ACT)
async def backtest(server: Server, data: Draft) -> Response:
    report = await history(server).run(replay_history, data.text)
    return rendering.html(rendering.render("policy/backtest", report=report))


@post("/console/apply", roles=ACT)
async def apply(server: Server, token: Token, data: Draft) -> int:
    """Apply a draft, unless that would undo a change made since the editor opened, such as a cure."""
    control = server.control

    def replace() -> int:
        with control.database.transaction():
            if digest(control.versions.text()) != data.base:
                raise Refusal(
                    409, "the policy has changed since you began", "copy your edit, then reload the page"
                )
            return control.versions.apply(data.text, token.name, data.note).number

    return await asyncio.to_thread(replace)


REGIONS = {f"policy/{each.__name__}": each for each in (editor, versions, version, copilot)}
ROUTES = (problems, review, backtest, apply, ask_copilot)
