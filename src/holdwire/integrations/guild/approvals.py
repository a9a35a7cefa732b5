"""Asking in Guild about each waiting hold and proven cure, and acting on a person's answer.

Each round compares what waits with the questions that are stored, so a restart asks nothing twice.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import secrets
from holdwire.core import rulings
from holdwire.fleet import cure
from holdwire.fleet.incidents import Incidents, WrongState
from holdwire.integrations.destinations import Guild
from holdwire.integrations.guild import conversation
from holdwire.integrations.guild.conversation import GuildAnswer, GuildEvent, Wording
from holdwire.integrations.sending import DeliveryCounts, Sender, Undelivered
from holdwire.state import Control
from holdwire.state.holds import AlreadyAnswered
from holdwire.text import shorten
from holdwire.wire.asgi import JSON

T = TypeVar("T")

ROUND_SECONDS = 3.0
MAX_OPEN = 20  # questions of each kind: every one is a session that Guild charges for
PAGE = 100


class GuildQuestion(Struct, frozen=True):
    session: str
    reference: str  # random, so that the question's own event can be told from any other
    whole: bool
    seen: bool = False  # the question has appeared in the session
    cursor: str = ""
    answered: bool = False


class _Approval(Struct, frozen=True):
    word: Callable[[str], Wording]
    settle: Callable[[GuildAnswer], object]


class _Started(Struct):
    id: str


class _Page(Struct):
    items: list[GuildEvent]


class Channel:
    def __init__(self, control: Control, guild: Guild) -> None:
        self.sender = Sender(guild.api)
        self.tally = DeliveryCounts()
        self.waiting = 0
        self._control = control
        self._guild = guild
        self._questions = control.table("guild-questions", GuildQuestion)
        self._failures: dict[str, tuple[int, float]] = {}  # by approval: how many in a row, and the next try

    async def round(self) -> None:
        approvals, questions = await asyncio.to_thread(self._survey)
        self._failures = {key: failure for key, failure in self._failures.items() if key in approvals}
        self.waiting = len(approvals)
        await asyncio.gather(*(self._tend(key, each, questions.get(key)) for key, each in approvals.items()))
        if not self._failures:
            self.tally.problem = ""

    def _survey(self) -> tuple[dict[str, _Approval], dict[str, GuildQuestion]]:
        """What waits for an answer, and what has been asked. Questions that are over are forgotten."""
        control, incidents, questions = self._control, Incidents(self._control), self._questions.all()
        holds = {
            f"hold {hold.id}": _Approval(
                partial(conversation.about_hold, hold), partial(self._settle_hold, hold.id)
            )
            for hold in control.holds.pending(MAX_OPEN)
        }
        cures = {}
        for brief in reversed(incidents.open()):
            incident = incidents.get(brief.id) if brief.response != "alert" else None
            if incident and (draft := incident.cure) and draft.state == "proven":
                cures[f"cure {brief.id} {draft.proof}"] = _Approval(
                    partial(conversation.about_cure, incident, draft),
                    partial(self._settle_cure, brief.id, draft.proof),
                )
        for key in questions.keys() - holds.keys() - cures.keys():
            self._questions.delete(key)
        answered = {key for key, question in questions.items() if question.answered}
        return holds | dict([item for item in cures.items() if item[0] not in answered][:MAX_OPEN]), questions

    async def _tend(self, key: str, approval: _Approval, question: GuildQuestion | None) -> None:
        failures, next_try = self._failures.get(key, (0, 0.0))
        if time.monotonic() < next_try:
            return
        try:
            after = await (self._read(question, approval) if question else self._ask(approval))
            if after != question:
                await asyncio.to_thread(self._questions.put, key, after)
        except Exception as error:  # a full disk must pause too, or each round would start another session
            failure = error if isinstance(error, Undelivered) else Undelivered(rulings.explain(error)[0])
            self._failures[key] = failures + 1, time.monotonic() + failure.pause(failures + 1)
            self.tally.failed += not failures
            self.tally.complain("guild-approvals", failure.message)
        else:
            self._failures.pop(key, None)

    async def _request(self, kind: type[T], path: str, body: dict[str, Any] | None = None) -> T:
        if body:
            reply = await self.sender.request("POST", JSON, msgspec.json.encode(body), path)
        else:
            reply = await self.sender.request("GET", path=path)
        try:
            return msgspec.json.decode(reply, type=kind)
        except (ValueError, RecursionError) as error:
            raise Undelivered(f"cannot read the reply of `{self.sender.host}`: {error}") from None

    async def _ask(self, approval: _Approval) -> GuildQuestion:
        guild, reference = self._guild, os.urandom(8).hex()
        wording = await asyncio.to_thread(approval.word, reference)
        body: dict[str, Any] = (
            {"session_type": "chat", "agent_id": guild.agent, "initial_prompt": wording.text}
            if guild.agent
            else {"session_type": "api_trigger", "agent_input": {"text": wording.text}}
        )
        started = await self._request(_Started, f"/workspaces/{guild.workspace}/sessions", body)
        self.tally.succeed()
        return GuildQuestion(started.id, reference, wording.whole)

    async def _read(self, question: GuildQuestion, approval: _Approval) -> GuildQuestion:
        """Go through one page of new messages, oldest first. The next round takes the next page."""
        query = {"sort_by": "id", "limit": PAGE, "types": "trigger_message,user_message"}
        query |= {"from_id": question.cursor} if question.cursor else {}
        path = f"/sessions/{quote(question.session, '')}/events?{urlencode(query)}"
        page = await self._request(_Page, path)
        for event in sorted(page.items, key=lambda event: event.id):
            answer = conversation.answer_in(event, self._guild) if question.seen else None
            if answer and (question.whole or not answer.approved):
                with contextlib.suppress(AlreadyAnswered, WrongState):  # someone else was first
                    noted = replace(answer, note=shorten(secrets.redact(answer.note), 500))
                    await asyncio.to_thread(approval.settle, noted)
                return replace(question, answered=True)
            if question.seen or conversation.is_question(event, question.reference):
                question = replace(question, seen=True, cursor=event.id)
        return question

    def _settle_hold(self, id: str, answer: GuildAnswer) -> None:
        self._control.holds.answer(id, answer.approved, answer.by, answer.note)

    def _settle_cure(self, id: str, proof: str, answer: GuildAnswer) -> None:
        if answer.approved:
            cure.approve(self._control, id, proof, answer.by)
            return
        incidents = Incidents(self._control)
        with self._control.database.transaction():
            incident = incidents.get(id)
            cure.approvable(incident, proof)
            says = "the cure was rejected" + (f": {answer.note}" if answer.note else "")
            incidents.save(incident, "cure.reject", answer.by, says)
