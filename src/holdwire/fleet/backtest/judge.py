"""Judging one recorded call, and one session, under the candidate."""

from collections.abc import Iterable, Iterator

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

    __slots__ = ("before", "call", "doubt", "floor", "synthetic")

    def __init__(self, stored: StoredCall | Decided, baseline: Baseline, reads: Reads) -> None:
        self.call = call = stored.decided() if isinstance(stored, StoredCall) else stored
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

    def change(self, policy: Policy, progress: Progress = START) -> Ruling | None:
        """The candidate's ruling, if it is known and its verdict is not the recorded one."""
        return None if self.doubt else self.changed_by(self.ruling(policy, progress))

    def changed_by(self, ruling: Ruling) -> Ruling | None:
        return None if ruling.verdict == self.before or STRICTNESS[ruling.verdict] < self.floor else ruling


class Replay:
    """Plays sessions. Many pass through the same states, so each step from a state is worked out once."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._states: dict[object, Progress] = {}
        self._steps: dict[tuple[int, Sample], tuple[Ruling | None, Progress]] = {}

    def _run(self, case: Sample, progress: Progress) -> Progress:
        moved = advance(self._policy, progress, case.call.facts)
        if moved is progress:
            return progress
        return self._states.setdefault((moved.step, moved.carrying, moved.done, *moved.totals.items()), moved)

    def play(
        self, steps: Iterable[tuple[Sample, int]]
    ) -> Iterator[tuple[int, Sample, Ruling | None, Progress]]:
        """The place, case, change and earlier progress of each call that changes or is in doubt.

        A hold that was approved comes twice with the same mark, the second time when it was approved. A call
        whose verdict stays ran if it did run. One whose verdict changes runs only if it is now allowed.
        """
        progress = START
        waiting: dict[int, bool] = {}
        for place, (case, mark) in enumerate(steps):
            if mark in waiting:
                if waiting[mark] and (case.doubt or case.ruling(self._policy, progress).verdict != "deny"):
                    progress = self._run(case, progress)
                continue
            if (step := self._steps.get((id(progress), case))) is None:
                change = case.change(self._policy, progress)
                runs = (change or case.call).verdict == "allow"
                step = self._steps[id(progress), case] = (
                    change,
                    self._run(case, progress) if runs else progress,
                )
            if mark:
                waiting[mark] = step[0] is None
            if step[0] or case.doubt:
                yield place, case, step[0], progress
            progress = step[1]
