"""What the judge said about a held call or an alert, and where that is kept."""

import time
from typing import Literal

import msgspec
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.review.usage import Use
from holdwire.state import Control

FORMAT = 1
KEPT = 5000  # the ledger keeps them all
_PRUNE_SECONDS = 3600

Judgement = Literal["malicious", "benign", "uncertain"]


class Review(Struct, frozen=True):
    subject: str  # the id of a call, or of an incident
    agent: str
    verdict: Judgement | None  # none when no answer counts, and the rule's verdict stands
    confidence: float = 0
    reason: str = ""  # a model's own words
    source: Literal["model", "quorum"] = "model"
    models: list[str] = []  # whose answer it is
    problem: str = ""
    outcome: Literal["none", "advised", "killed", "quarantined", "released"] = "none"
    ms: float = 0
    uses: list[Use] = []
    format: int = FORMAT

    @property
    def author(self) -> str:
        return f"{'quorum of' if self.source == 'quorum' else 'model'} {' and '.join(self.models)}".strip()

    @property
    def opinion(self) -> str:
        quoted = msgspec.json.encode(self.reason).decode()
        return f"{self.verdict} (confidence {self.confidence:.2f}), in its own words: {quoted}"

    @property
    def says(self) -> str:
        if self.verdict is None:
            return f"the judge gave no verdict, so the rule's stands ({self.problem})"
        return f"{self.author} {'advises' if self.outcome == 'advised' else 'judged it'} {self.opinion}"


class Reviews:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._table = control.table("reviews", Review)
        self._pruned = control.table("reviews-pruned", float)

    def get(self, subject: str) -> Review | None:
        review = self._table.get(subject)
        if review and review.format > FORMAT:
            raise HoldwireError(f"the review of `{subject}` has a newer format", "upgrade Holdwire")
        return review

    def keep(self, review: Review) -> None:
        detail = msgspec.to_builtins(review)
        del detail["subject"]
        with self._control.database.transaction(durable=False):
            self._table.put(review.subject, review)
            by = review.author if review.verdict else "holdwire"
            self._control.act("judge.review", by, review.subject, **detail)
            if time.time() > (self._pruned.get("at") or 0) + _PRUNE_SECONDS:
                self._pruned.put("at", time.time())
                for subject in list(self._table.all())[:-KEPT]:
                    self._table.delete(subject)
