"""What a backtest answers."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import chain, islice, zip_longest
from typing import Literal

from msgspec import Struct

from holdwire.fleet.backtest.judge import OUTDATED, Sample
from holdwire.fleet.store import QueryReceipt
from holdwire.model import STRICTNESS, Ruling, Verdict

MAX_EXAMPLES = 12
_EACH = 3

Against = Literal["in-force", "recorded"]  # what the candidate's verdicts are compared with


class VerdictChange(Struct, frozen=True):
    rule: str  # the one that now stops the calls or, if they are let off, the one that did
    before: Verdict
    after: Verdict
    agent: str
    tool: str
    synthetic: bool
    calls: int


class Example(Struct, frozen=True):
    id: str
    time: int
    agent: str
    session: str
    tool: str
    before: Verdict
    after: Verdict
    rule: str
    reason: str
    target: str
    synthetic: bool


class Backtest(Struct, frozen=True):
    policy: str  # the candidate's version
    events: int  # every recorded call
    synthetic: int  # of those
    changed: int
    changed_synthetic: int
    stricter: int
    looser: int
    unjudged: int
    unjudged_why: dict[str, int]
    by_rule: dict[str, int]
    by_agent: dict[str, int]
    by_tool: dict[str, int]
    changes: list[VerdictChange]
    examples: list[Example]
    elapsed_ms: float
    receipts: list[QueryReceipt]
    estimated: int = 0  # allowed calls with newly declared targets or stakes, which no heuristic has judged
    against: Against = "recorded"

    @property
    def moves(self) -> dict[tuple[str, Verdict, Verdict], list[VerdictChange]]:
        """The changes by rule and pair of verdicts."""
        found: dict[tuple[str, Verdict, Verdict], list[VerdictChange]] = {}
        for change in self.changes:
            found.setdefault((change.rule, change.before, change.after), []).append(change)
        return found


def _blamed(was: Ruling, now: Ruling) -> Ruling:
    return now if STRICTNESS[now.verdict] > STRICTNESS[was.verdict] else was


def example(case: Sample, was: Ruling, now: Ruling) -> Example:
    call, said = case.call, _blamed(was, now)
    return Example(
        call.id, call.time, call.facts.agent, call.session, call.facts.tool, was.verdict, now.verdict,
        said.rule, said.reason, said.target, case.synthetic,
    )  # fmt: skip


class ChangeCounts:
    def __init__(self) -> None:
        self.unjudged: Counter[str] = Counter()
        self.estimated = 0
        self.outdated: set[str] = set()  # agents with real calls that must be analysed again
        self._changes: Counter[tuple[str, Verdict, Verdict, str, str, bool]] = Counter()
        self._examples: dict[tuple[bool, str, str, str], list[Callable[[], Example]]] = {}

    def add(
        self,
        case: Sample,
        prior: Ruling | None,
        ruling: Ruling,
        calls: int,
        shown: Callable[[], Example] | None = None,
    ) -> None:
        """Count calls. `shown` finds a real one of them, if the case itself is not."""
        was, now = case.compared(prior, ruling)
        if case.doubt:
            self.unjudged[case.doubt] += calls
            if case.doubt == OUTDATED and not case.synthetic:
                self.outdated.add(case.call.facts.agent)
        elif was.verdict != now.verdict:
            facts, what = case.call.facts, (_blamed(was, now).rule, was.verdict, now.verdict)
            self._changes[*what, facts.agent, facts.tool, case.synthetic] += calls
            if len(examples := self._examples.setdefault((case.synthetic, *what), [])) < _EACH:
                examples.append(shown or (lambda: example(case, was, now)))

    def examples(self) -> list[Example]:
        """One of each sort of change before a second of any, and real calls before synthetic ones."""
        each = (self._examples[key] for key in sorted(self._examples))
        return [find() for find in islice(filter(None, chain(*zip_longest(*each))), MAX_EXAMPLES)]

    def report(
        self,
        policy: str,
        against: Against,
        events: int,
        synthetic: int,
        receipts: list[QueryReceipt],
        started: float,
    ) -> Backtest:
        changes = [VerdictChange(*key, calls) for key, calls in self._changes.most_common()]

        def by(field: str) -> dict[str, int]:
            counts: Counter[str] = Counter()
            for change in changes:
                counts[getattr(change, field)] += change.calls
            return dict(counts.most_common())

        changed = self._changes.total()
        stricter = sum(c.calls for c in changes if STRICTNESS[c.after] > STRICTNESS[c.before])
        return Backtest(
            policy, events, synthetic, changed, sum(c.calls for c in changes if c.synthetic), stricter,
            changed - stricter, self.unjudged.total(), dict(+self.unjudged), by("rule"), by("agent"),
            by("tool"), changes, self.examples(), round((time.perf_counter() - started) * 1000, 2), receipts,
            self.estimated, against,
        )  # fmt: skip
