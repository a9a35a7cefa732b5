"""The totals of caps that count by key or over time. `decide` is given those that a call touches."""

import contextlib
import hmac
import time
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from holdwire.flow.recall import Recall
from holdwire.model import Facts, Progress, State
from holdwire.policy import Policy
from holdwire.policy.stateful import CapRule
from holdwire.state import Control
from holdwire.state.storage import Table

_STEPS = 1000  # a window is kept in this many steps, so that a busy key costs no more than a quiet one
_SWEEP_EVERY = 86_400  # seconds


class Spent(Struct):
    """One key's amounts, by the end of the step that they fell in."""

    window: int
    steps: dict[int, float]


class Tally:
    """The counters of one call. Those with a window are in the control database, under keyed fingerprints."""

    def __init__(self, control: Control, key: bytes, recall: Recall, policy: Policy, facts: Facts) -> None:
        self._control, self._key, self._recall = control, key, recall
        self._args = facts.args
        self._caps = {
            counter: cap
            for call in (facts, *facts.calls)
            for cap in policy.keyed
            if cap.matcher.matches(call) and (counter := cap.counter(call))
        }
        self._added: dict[str, float] = {}
        self._time = time.time()

    def exclusive(self) -> contextlib.AbstractContextManager[object]:
        """Keeps other sessions from the same room under a cap, from `load` until `save`."""
        shared = any(cap.window for cap in self._caps.values())
        return self._control.database.transaction(durable=False) if shared else contextlib.nullcontext()

    def load(self, state: State) -> State:
        totals = {counter: self._total(counter, cap) for counter, cap in self._caps.items()}
        return replace(state, progress=replace(state.progress, totals=state.progress.totals | totals))

    def save(self, before: Progress, after: Progress) -> Progress:
        """Store what a call has added, and return the session's progress without these counters."""
        self._added = {counter: after.totals[counter] - before.totals[counter] for counter in self._caps}
        for counter, amount in self._added.items():
            self._add(counter, amount)
        return replace(after, totals={key: n for key, n in after.totals.items() if key not in self._caps})

    @property
    def spent(self) -> tuple[float, dict[str, float]]:
        """When the call was counted, and what it added."""
        return self._time, self._added

    def resume(self, time: float, added: dict[str, float]) -> None:
        """Take up what another replica's tally has `spent`."""
        self._time, self._added = time, {name: n for name, n in added.items() if name in self._caps}

    def observe(self, result: Any) -> None:
        """Give back what a call took, if its result says that it failed."""
        for counter, amount in self._added.items():
            if self._caps[counter].has_failed(result, self._args):
                self._add(counter, -amount)
        self._added = {}

    def _total(self, counter: str, cap: CapRule) -> float:
        if not cap.window:
            return self._recall.totals.get(counter, 0)
        return sum(_recent(cap.window, self._table().get(self._stored(counter))).values())

    def _add(self, counter: str, amount: float) -> None:
        cap = self._caps[counter]
        if not cap.window:
            self._recall.note("total", counter, round(self._total(counter, cap) + amount, 9))
            return
        step = max(1, int(cap.window // _STEPS))
        end = int(self._time // step + 1) * step  # rounded up, so nothing leaves its window early

        def added(spent: Spent | None) -> Spent:
            steps = _recent(cap.window, spent)
            return Spent(cap.window, steps | {end: max(0, round(steps.get(end, 0) + amount, 9))})

        self._table().update(self._stored(counter), added)
        self._sweep()

    def _sweep(self) -> None:
        """Once a day, delete the keys that have nothing left in their window."""
        swept, table = self._control.table("swept", float), self._table()
        if abs(self._time - (swept.get("caps") or 0)) < _SWEEP_EVERY:
            return
        with self._control.database.transaction(durable=False):
            swept.put("caps", self._time)
            for key, spent in table.all().items():
                if not any(_recent(spent.window, spent).values()):
                    table.delete(key)

    def _table(self) -> Table[Spent]:
        return self._control.table("caps", Spent)

    def _stored(self, counter: str) -> str:
        return hmac.digest(self._key, counter.encode(), "sha256").hex()[:32]


def _recent(window: int, spent: Spent | None) -> dict[int, float]:
    since = time.time() - window
    return {end: amount for end, amount in spent.steps.items() if end > since} if spent else {}
