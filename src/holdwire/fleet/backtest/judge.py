"""Judging one recorded call, and one session, under the candidate."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from holdwire import plain
from holdwire.fleet.backtest.baseline import Baseline
from holdwire.fleet.backtest.reach import EVERY_ARGUMENT, Reads, targets
from holdwire.fleet.rows import StoredCall
from holdwire.model import STRICTNESS, Decided, Progress, Ruling, State, Verdict
from holdwire.policy import Policy, advance, decide
from holdwire.policy.selection import UNREVIEWED

START = Progress()

UNREAD = "refused before they were analysed"
OUTDATED = "the verdict turns on prompts or results, which only observe mode keeps"
CUT = "a rule reads what was too long to record"
REDACTED = "a rule reads what was redacted"

_MARKER = "[redacted "


def _doubt(stored: StoredCall | Decided, call: Decided, baseline: Baseline, reads: Reads) -> str:
    facts = call.facts
    if baseline.is_outdated(call):
        return OUTDATED
    values = [target.value for target in targets(facts)] if reads.values else []
    if call.cut:
        lengths = (len(facts.effects), len(facts.findings), *(len(e.targets) for e in facts.effects))
        if (
            reads.arguments
            or max(lengths) >= plain.KEPT_ITEMS
            or any(len(value) >= plain.KEPT_CHARACTERS for value in values)
        ):
            return CUT
    if reads.arguments and isinstance(stored, StoredCall) and _MARKER in stored.args:
        whole = EVERY_ARGUMENT in reads.arguments
        read = facts.args if whole else [facts.args.get(name) for name in reads.arguments]
        values.append(msgspec.json.encode(read).decode())
    return REDACTED if any(_MARKER in value for value in values) else ""


class Sample:
    """A recorded call that stands for all those that the candidate cannot tell from it."""

    __slots__ = ("before", "call", "doubt", "floor", "prior", "synthetic")

    def __init__(self, stored: StoredCall | Decided, baseline: Baseline, reads: Reads) -> None:
        self.call = call = stored.decided() if isinstance(stored, StoredCall) else stored
        self.prior = baseline.prior
        self.synthetic = isinstance(stored, StoredCall) and stored.synthetic
        # The policy allowed a call that waited for its review. The answer that it got is in the ledger.
        self.before: Verdict = "allow" if call.rule == UNREVIEWED.rule else call.would or call.verdict
        contained = call.source == "containment" and self.before == "deny"
        self.doubt = "" if contained else _doubt(stored, call, baseline, reads)
        stands = self.before != "allow" and (contained or baseline.is_outside(call))
        self.floor = STRICTNESS[self.before] if stands else 0

    def ruling(self, policy: Policy, progress: Progress = START) -> Ruling:
        call = self.call
        return decide(policy, State(call.standing, call.killed, progress=progress), call.facts)

    def differs(self, ruling: Ruling) -> bool:
        """Whether a ruling would have given the call another verdict than the recorded one."""
        return not self.doubt and ruling.verdict != self.before and STRICTNESS[ruling.verdict] >= self.floor

    def compared(self, prior: Ruling | None, ruling: Ruling) -> tuple[Ruling, Ruling]:
        """What the call gets before and after the change, from the rulings of the two policies."""
        call = self.call
        recorded = Ruling(self.before, call.rule, call.source, call.reason, target=call.target)
        was = prior if prior and self.prior and STRICTNESS[prior.verdict] >= self.floor else recorded
        return was, ruling if STRICTNESS[ruling.verdict] >= self.floor else recorded


class Step(NamedTuple):
    case: Sample
    ruling: Ruling
    is_news: bool  # the verdict is not the recorded one, or is in doubt
    before: Progress
    after: Progress


class Replay:
    """Plays sessions. Many pass through the same states, so each step from a state is worked out once."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._states: dict[object, Progress] = {}
        self._steps: dict[tuple[int, Sample], Step] = {}

    def _run(self, case: Sample, progress: Progress) -> Progress:
        moved = advance(self._policy, progress, case.call.facts)
        if moved is progress:
            return progress
        return self._states.setdefault((moved.step, moved.carrying, moved.done, *moved.totals.items()), moved)

    def _step(self, case: Sample, progress: Progress) -> Step:
        differs = case.differs(ruling := case.ruling(self._policy, progress))
        runs = (ruling if differs else case.call).verdict == "allow"
        after = self._run(case, progress) if runs else progress
        step = self._steps[id(progress), case] = Step(
            case, ruling, differs or bool(case.doubt), progress, after
        )
        return step

    def play(self, calls: Iterable[tuple[Sample, int]]) -> Iterator[Step | None]:
        """A step for each call, and None for each approval.

        A hold that was approved comes twice with the same mark, the second time when it was approved. A call
        whose verdict stays ran if it did run. One whose verdict changes runs only if it is now allowed.
        """
        progress = START
        waiting: dict[int, bool] = {}
        for case, mark in calls:
            if mark in waiting:
                if waiting[mark] and (case.doubt or case.ruling(self._policy, progress).verdict != "deny"):
                    progress = self._run(case, progress)
                yield None
                continue
            step = self._steps.get((id(progress), case)) or self._step(case, progress)
            if mark:
                waiting[mark] = not case.differs(step.ruling)
            yield step
            progress = step.after
