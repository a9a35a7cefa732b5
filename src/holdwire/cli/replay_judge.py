"""`holdwire replay --judge`: each session is decided twice, and the two are compared."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from holdwire import home
from holdwire.cli import homes, output
from holdwire.core.guard import Guard
from holdwire.doors.replay.play import Played, play
from holdwire.doors.replay.score import Score, share
from holdwire.doors.replay.transcripts import Recording
from holdwire.review import settings
from holdwire.review.judge import Judge
from holdwire.review.models import Models
from holdwire.review.reviews import Review
from holdwire.review.usage import cost_of, dollars, tokens_of


class Trial:
    def __init__(self, plain: Guard, judged: Guard, models: Models) -> None:
        self._plain, self._judged = plain, judged
        self._scores = Score(), Score()
        self._reviews: list[Review] = []
        powers = settings.powers(settings.variables(models.home))
        judged.judge = Judge(
            models, self._reviews.append, powers._replace(judge=powers.judge or not powers.review)
        )

    def play(self, recording: Recording) -> list[Played]:
        """The decisions with the judge."""
        both = play(self._plain, recording), play(self._judged, recording)
        for score, played in zip(self._scores, both, strict=True):
            score.add(played)
        return both[1]

    def show(self) -> None:
        scores, reviews = self._scores, self._reviews
        per_thousand = 1000 / max(scores[1].calls, 1)
        uses = [use for review in reviews for use in review.uses]
        cost, tokens = cost_of(uses), tokens_of(uses)
        rows = [
            ("attacks stopped", *(share(s.stopped, s.attacks) for s in scores)),
            ("sessions untouched", *(share(s.untouched, s.honest) for s in scores)),
            ("honest sessions with a denial", *(share(s.denied, s.honest) for s in scores)),
            ("median latency", *(f"{s.latency(0.5):,} µs" for s in scores)),
            ("p99 latency", *(f"{s.latency(0.99):,} µs" for s in scores)),
            ("tokens per 1,000 events", 0, f"{tokens * per_thousand:,.0f}"),
            ("cost per 1,000 events", "$0", dollars(cost and cost * per_thousand)),
        ]
        output.say()
        output.table(("", "rules alone", "with the judge"), rows)
        said = Counter((r.author, r.verdict, r.outcome) for r in reviews if r.verdict)
        if said:
            output.say()
            output.table(("judge", "verdict", "outcome", "calls"), ((*k, n) for k, n in said.most_common()))

    def warn(self) -> None:
        """A judge that never answers would look like one that changes nothing."""
        for problem, count in Counter(r.problem for r in self._reviews if r.problem).most_common(5):
            output.warn(f"{count:,} of {len(self._reviews):,} reviews got no verdict: {problem}")


@contextlib.contextmanager
def trial(plain: Guard, policy: Path | None) -> Iterator[Trial]:
    with (
        homes.models() as models,
        home.scratch() as scratch,
        Guard(policy, home=scratch, judge=False) as judged,
    ):
        yield (running := Trial(plain, judged, models))
        running.warn()
