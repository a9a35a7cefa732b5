"""A model's help: its state and cost, the judge's reviews, incident reports and the policy copilot."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from holdwire.assist import alerts, copilot, investigator
from holdwire.assist.report import Report, markdown
from holdwire.assist.status import ModelStatus
from holdwire.assist.status import status as status_of
from holdwire.fleet.incidents import Incidents
from holdwire.review import settings
from holdwire.review.models import Models
from holdwire.review.reviews import Review, Reviews
from holdwire.server import judging
from holdwire.server.access import ACT, READ
from holdwire.server.history import history
from holdwire.server.refusals import Refusal
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state.tokens import Token
from holdwire.state.versions import Version
from holdwire.wire.asgi import while_connected


class AskCopilot(Struct, frozen=True):
    request: Annotated[str, Meta(min_length=1, max_length=copilot.MAX_REQUEST)]


class ApplyDraft(Struct, frozen=True):
    rules: copilot.Rules
    base: Annotated[str, Meta(max_length=64, description="Of the draft that was reviewed.")]


def _models(server: Server) -> Models:
    """The judge's own where there is one, so that the server has one limit on requests at once."""
    judge = server.guard.judge
    if judge and isinstance(judge.models, Models):
        return judge.models
    return server.services.get(Models) or server.services.offer(
        Models(settings.load(settings.variables(server.control.home)), server.control)
    )


@contextlib.asynccontextmanager
async def service(server: Server) -> AsyncIterator[None]:
    try:
        async with judging.watching(server):
            yield
    finally:
        if models := server.services.get(Models):
            models.close()


async def status(server: Server) -> ModelStatus:
    return await asyncio.to_thread(status_of, server.control)


async def read_report(server: Server, id: str) -> Report:
    return await investigator.read(server.control, history(server).run, id)


async def draft_policy(server: Server, request: Request, words: str) -> copilot.Draft:
    """The model is no longer waited for once the client has left."""
    drafts: list[copilot.Draft] = []

    async def work() -> None:
        drafts.append(await copilot.draft(server.control, history(server).run, _models(server), words))

    await while_connected(request.receive, work())
    if not drafts:
        raise Refusal(400, "the request was cancelled")
    return drafts[0]


@get("/v1/model", roles=READ)
async def model_status(server: Server) -> ModelStatus:
    """The configured models, and the day's tokens and cost."""
    return await status(server)


@get("/v1/reviews/{id}", roles=READ)
async def review(server: Server, id: str) -> Review:
    """What the judge said about a held call or an alert."""
    if found := await asyncio.to_thread(Reviews(server.control).get, id):
        return found
    raise Refusal(404, "the judge has reviewed nothing with that id")


@get("/v1/incidents/{id}/reviews", roles=READ)
async def incident_reviews(server: Server, id: str) -> list[Review]:
    """What the judge said about an incident and its held calls."""
    incident = await asyncio.to_thread(Incidents(server.control).get, id)
    return await asyncio.to_thread(alerts.reviews_of, server.control, incident)


@get("/v1/incidents/{id}/report", roles=READ)
async def report(server: Server, id: str) -> Report:
    """Its report, with the prose that a model last wrote or else the template's. No model is asked."""
    return await read_report(server, id)


@get("/v1/incidents/{id}/report.md", roles=READ, media_type="text/markdown")
async def report_as_markdown(server: Server, id: str) -> Response:
    """The same report as Markdown."""
    return Response(markdown(await read_report(server, id)), media_type="text/markdown")


@post("/v1/incidents/{id}/report", roles=ACT)
async def investigate(server: Server, token: Token, id: str) -> Report:
    """Write its report anew, with the model if there is one."""
    models = _models(server) if settings.is_configured(server.control.home) else None
    return await investigator.write(server.control, history(server).run, id, models, token.name)


@post("/v1/copilot", roles=ACT)
async def ask_copilot(server: Server, request: Request, data: AskCopilot) -> copilot.Draft:
    """Turn plain words into rules that only tighten, with a diff and a backtest. Nothing is applied."""
    return await draft_policy(server, request, data.request)


@post("/v1/copilot/apply", roles=ACT)
async def apply_draft(server: Server, token: Token, data: ApplyDraft) -> Version:
    """Put a reviewed draft in force, as a new policy version."""
    return await asyncio.to_thread(copilot.apply, server.control, data.rules, data.base, token.name)
