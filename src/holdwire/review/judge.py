"""The judge: a model's opinion on a marked call, a held call or an alert. A guard with no model has none."""

import asyncio
import hashlib
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Literal

import msgspec
from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.home import MODEL_FILE
from holdwire.model import Decision
from holdwire.review import questions, settings
from holdwire.review.models import ModelReply, Models
from holdwire.review.prompts import Question, tidy
from holdwire.review.questions import Case, Opinion
from holdwire.review.reviews import Review, Reviews
from holdwire.review.settings import Model, Powers, Reviewer
from holdwire.runtime.recent import Recent
from holdwire.state import Control

_REMEMBERED = 4096
_LIKELY = 0.5  # the confidence that clears a call which the policy allows anyway

Keep = Callable[[Review], object]
# The question: whether a marked call that the policy allows is `clear`, whether to `release` one that the
# heuristics hold or only to `advise` on it, or who wanted any other call that is `held`.
Matter = Literal["clear", "release", "advise", "held"]


def open_judge(
    control: Control, models: Models | None = None, own: Model | Reviewer | None = None, release: bool = False
) -> "Judge | None":
    """Bad settings stop no guard. Each hold then says what is wrong with them.

    A scratch guard passes the `models` of the user's home, so that the day's caps bind it too. `own` is a
    reviewing model that the program has chosen, in the place of any that is configured.
    """
    keep = Reviews(control).keep
    home = models.home if models else control.home
    # Until the switches are read, any sign of review counts, so that a slip in them lets nothing pass.
    powers = Powers(review=(home / MODEL_FILE).exists() or f"{settings.PREFIX}_REVIEW" in os.environ)
    try:
        if own:
            powers = Powers(False, True, release)
            if not isinstance(own, Model):
                own = Model(getattr(own, "__name__", type(own).__name__), "", function=own)
            return Judge(Models(settings.load(os.environ, own), control), keep, powers)
        powers = settings.powers(env := settings.variables(home))
        if not (powers.review or (powers.judge and settings.is_configured(home))):
            return None
        return Judge(models or Models(settings.load(env), control), keep, powers)
    except HoldwireError as error:
        return Judge(error, keep, powers)


class Judge:
    def __init__(self, models: Models | HoldwireError, keep: Keep, powers: Powers) -> None:
        self.models = models
        self.powers = powers
        self._keep = keep
        # Calls that were put to a model and not released, with its advice if it gave any. A retry buys no
        # second opinion, and after a failure or a split quorum it buys no release.
        self._asked: Recent[str, Review | None] = Recent(_REMEMBERED)
        self._released: Recent[bytes, Review] = Recent(_REMEMBERED)  # by the call and all that was shown

    def review(
        self,
        id: str,
        agent: str,
        digest: str,
        matter: Matter,
        gather: Callable[[], Case],
        conclude: Callable[[Review, Keep], Decision],
    ) -> Future[Decision]:
        """Start a call's review, which goes on if its caller gives up.

        `conclude` gets the review with a proposed outcome, and keeps it with the outcome that it allows.
        """
        models = self.models
        if isinstance(models, HoldwireError):
            return _done(conclude(_failed(id, agent, models), lambda _: None))
        if earlier := self._asked.get(digest):
            return _done(conclude(earlier, lambda _: None))
        deadline = time.monotonic() + models.settings.seconds
        listed = [lent] if (lent := settings.LENT.get()) else models.settings.models

        def keep(review: Review) -> None:
            self._keep(review)
            if review.outcome == "advised":
                self._asked[digest] = review
            elif review.outcome == "released":
                self._asked.pop(digest, None)

        async def opinion(question: Question) -> Review:
            return await _opinion(models, listed, id, agent, question, deadline)

        async def ask() -> Decision:
            if first := digest not in self._asked:
                self._asked[digest] = None
            case, sure = gather(), models.settings.confidence
            if matter == "held":
                review = await opinion(questions.flagged(case.parts))
                return conclude(_proposing(review, sure, True, first and case.exact), keep)
            shown = hashlib.sha256(msgspec.json.encode((digest, case.parts))).digest()
            if cached := self._released.get(shown):
                return conclude(replace(cached, subject=id, ms=0, uses=[]), keep)
            # Planted text can address a reviewer too, so a release is first sought without any.
            review = await opinion(questions.marked(case.parts, prose=matter != "release"))
            is_unsure = review.verdict and (review.verdict == "uncertain" or review.confidence < sure)
            if matter == "release" and is_unsure:
                second = await opinion(questions.marked(case.parts))
                review = replace(second, ms=review.ms + second.ms, uses=review.uses + second.uses)
            if matter == "clear":
                review = _proposing(review, _LIKELY, False, case.whole)
            else:
                review = _proposing(review, sure, False, matter == "release" and first and case.exact)
            if review.outcome == "released":
                self._released[shown] = review
            return conclude(review, keep)

        return models.submit(ask())

    async def review_alert(self, id: str, agent: str, case: object, may_quarantine: bool) -> Review:
        """The caller keeps the review, and quarantines if the outcome says so."""
        if isinstance(models := self.models, HoldwireError):
            return _failed(id, agent, models)
        given, asked = models.settings, questions.flagged(case)
        work = _opinion(models, given.models, id, agent, asked, time.monotonic() + given.seconds)
        review = await asyncio.wrap_future(models.submit(work))
        return _proposing(review, given.confidence, may_quarantine, False)

    def close(self) -> None:
        if isinstance(self.models, Models):
            self.models.close()


def _done(decision: Decision) -> Future[Decision]:
    future = Future[Decision]()
    future.set_result(decision)
    return future


def _failed(subject: str, agent: str, error: HoldwireError) -> Review:
    problem = ": ".join(filter(None, (error.message, error.help)))
    return Review(subject, agent, None, problem=tidy(problem, 500))


def _proposing(review: Review, confidence: float, may_quarantine: bool, may_release: bool) -> Review:
    if review.confidence >= confidence:
        if review.verdict == "malicious" and may_quarantine:
            return replace(review, outcome="quarantined")
        if review.verdict == "benign" and may_release:
            return replace(review, outcome="released")
    return review


async def _opinion(
    models: Models, listed: Sequence[Model], subject: str, agent: str, asked: Question, deadline: float
) -> Review:
    started, quorum = time.monotonic(), models.settings.quorum
    # In a quorum each of the two has its own fallbacks, so that no model agrees with itself.
    lanes = (listed[::2], listed[1::2]) if quorum else (listed,)
    answers: list[ModelReply] = await asyncio.gather(*(models.first(lane, asked, deadline) for lane in lanes))
    ms, uses = round((time.monotonic() - started) * 1000, 1), [use for each in answers for use in each.uses]
    review = Review(subject, agent, None, source="quorum" if quorum else "model", ms=ms, uses=uses)
    if failures := [answer.problem for answer in answers if answer.value is None]:
        return replace(review, problem=tidy("; ".join(failures), 500))
    if len({answer.value.verdict for answer in answers}) > 1:
        said = ", ".join(f"{answer.model} says {answer.value.verdict}" for answer in answers)
        return replace(review, problem=f"the models disagree: {said}")
    weakest: Opinion = min((answer.value for answer in answers), key=lambda opinion: opinion.confidence)
    return replace(
        review,
        verdict=weakest.verdict,
        confidence=weakest.confidence,
        reason=tidy(weakest.reason, 300),
        models=[answer.model for answer in answers],
        outcome="advised",
    )
