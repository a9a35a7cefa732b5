"""Counting records for Prometheus. No label holds an agent's, tool's or host's name, and each is bounded."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from holdwire import __version__
from holdwire.fleet.incidents import Incidents
from holdwire.integrations.states import IntegrationState
from holdwire.ledger import Entry
from holdwire.model import STRICTNESS, Acted, Answered, Decided
from holdwire.state import Control

OTHER = "other"
MAX_LENGTH = 100
BUCKETS = (25, 50, 100, 250, 500, 1000, 2500, 10_000, 100_000, 1_000_000)  # microseconds

_PLAUSIBLE = 3600 * 10**6  # a shipped record can claim to have taken any time


class _Values(set[str]):
    """A label's values. Once there are `limit`, any new one counts as `other`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def admit(self, value: str) -> str:
        if value not in self:
            if len(self) >= self._limit or len(value) > MAX_LENGTH:
                return OTHER
            self.add(value)
        return value


class MetricCounts:
    def __init__(self) -> None:
        self._doors, self._rules, self._actions = _Values(32), _Values(250), _Values(100)
        # Series that start at zero let `increase()` see the first event.
        self._decisions = Counter({(verdict, self._doors.admit("http")): 0 for verdict in STRICTNESS})
        self._answers = Counter({("allow",): 0, ("deny",): 0})
        usual = "quarantine", "incident.open", "alert.ledger"
        self._acted = Counter({(self._actions.admit(action),): 0 for action in usual})
        self._stops: Counter[tuple[str, str, str]] = Counter()
        self._buckets = [0] * (len(BUCKETS) + 1)
        self._micros = 0

    def add(self, entries: list[Entry]) -> None:
        for entry in entries:
            record = entry.record
            if isinstance(record, Decided):
                self._decisions[record.verdict, self._doors.admit(record.door)] += 1
                self._buckets[bisect_left(BUCKETS, record.micros)] += 1
                self._micros += record.micros if 0 < record.micros < _PLAUSIBLE else 0
                if (outcome := record.would or record.verdict) != "allow":
                    self._stops[outcome, self._rules.admit(record.rule), str(not record.would).lower()] += 1
            elif isinstance(record, Answered):
                self._answers[record.verdict,] += 1
            elif isinstance(record, Acted) and not entry.is_shipped:
                self._acted[self._actions.admit(record.action),] += 1

    def families(self) -> Iterator[Metric]:
        yield _counter("decisions", "Decided calls.", ("verdict", "door"), self._decisions)
        yield _counter("stops", "Holds and denials by rule.", ("verdict", "rule", "enforced"), self._stops)
        yield _counter("answers", "Answers that reached a held call.", ("verdict",), self._answers)
        yield _counter("actions", "Actions by people and by Holdwire.", ("action",), self._acted)
        bounds = [*(f"{micros / 1e6:g}" for micros in BUCKETS), "+Inf"]
        buckets, seconds = list(zip(bounds, accumulate(self._buckets), strict=True)), self._micros / 1e6
        yield HistogramMetricFamily("holdwire_decision_seconds", "Time to decide a call.", buckets, seconds)


def _family(kind: Any, name: str, help: str, labels: Sequence[str], values: Mapping[Any, float]) -> Any:
    family = kind(f"holdwire_{name}", help, labels=labels)
    for each, value in values.items():
        family.add_metric(each, value)
    return family


_counter, _gauge = partial(_family, CounterMetricFamily), partial(_family, GaugeMetricFamily)


def _counted(known: Sequence[str], values: Iterable[str]) -> dict[tuple[str], int]:
    counts = Counter(values)
    return {(value,): counts[value] for value in known}


def _present(control: Control, states: Sequence[IntegrationState]) -> Iterator[Metric]:
    containment, incidents = control.containment(), Incidents(control).all()
    standings = _counted(("heightened", "quarantined"), containment.standings.values())
    stages = _counted(("open", "cured", "closed"), (each.state for each in incidents))
    outcomes = {(s.name, kind): getattr(s, kind) for s in states for kind in ("sent", "failed", "dropped")}
    yield _gauge("build_info", "The running version.", ("version",), {(__version__,): 1})
    yield _gauge("holds_pending", "Holds that wait for a person.", (), {(): control.holds.waiting()})
    yield _gauge("hold_mode", "Whether holds stop their calls.", (), {(): containment.hold_mode})
    yield _gauge("agents_contained", "Agents that are not normal.", ("standing",), standings)
    yield _gauge("incidents", "Kept incidents.", ("state",), stages)
    yield _counter("deliveries", "Messages by integration.", ("integration", "outcome"), outcomes)
    waiting = {(state.name,): state.waiting for state in states}
    yield _gauge("deliveries_waiting", "Queued messages.", ("integration",), waiting)


class _Snapshot(list[Metric]):
    def collect(self) -> list[Metric]:
        return self


def exposition(counted: list[Metric], control: Control, states: Sequence[IntegrationState]) -> bytes:
    """The text format. It reads the control database, so call it in a thread."""
    process = ProcessCollector(registry=None).collect()
    return generate_latest(_Snapshot([*counted, *_present(control, states), *process]))
