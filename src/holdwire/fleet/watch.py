"""The detector's place in the ledger, kept so that each record raises its alarm once, across restarts too."""

import time
from collections import Counter
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

from holdwire.fleet import respond
from holdwire.fleet.detect import Detection, Detector, Habits
from holdwire.fleet.incidents import Incident, Incidents
from holdwire.fleet.lookup import SessionKey
from holdwire.flow.marks import ADDRESS
from holdwire.ledger import Entry
from holdwire.model import Answered, Decided, Observed
from holdwire.state import Control

MAX_ALIKE = 10  # waiting at once, so that an agent in a loop cannot delay the response to another

_CURSOR = "cursor"


class WatchProgress(NamedTuple):
    """What was found, with the place up to which it was. They are stored together."""

    detections: list[Detection]
    cursor: dict[str, int]
    habits: dict[str, Habits]


class Watch:
    """`read` and `progress` belong to one thread. `commit` writes, and may run in another, in order."""

    def __init__(self, control: Control, start: dict[str, int], earlier: Iterable[Entry] = ()) -> None:
        """`start` counts on a home that was never watched. `earlier` are recent records, oldest first."""
        self._control = control
        self._place = control.table("detector", dict[str, int])
        self._habits = control.table("habits", Habits)
        saved = self._place.get(_CURSOR)
        self.cursor = dict(start if saved is None else saved)
        self.moved = saved is None
        self.detections: list[Detection] = []
        self._alike: Counter[tuple[str, ...]] = Counter()
        self._detector = Detector(self._habits.all())
        self._detector.read((entry for entry in earlier if not self._is_new(entry)), again=True)

    def _is_new(self, entry: Entry) -> bool:
        return entry.seq > self.cursor.get(entry.chain, 0)

    def read(self, entries: Iterable[Entry]) -> None:
        if fresh := [entry for entry in entries if self._is_new(entry)]:
            self.cursor.update((entry.chain, entry.seq) for entry in fresh)
            self.moved = True
            for detection in self._detector.read(fresh):
                last, kills = detection.chain[-1], detection.session_only and detection.response != "alert"
                key = last.agent, last.session if kills else "", detection.pattern, detection.response
                self._alike[key] += 1
                if detection.withdrawn or self._alike[key] <= MAX_ALIKE:
                    self.detections.append(detection)

    def progress(self) -> WatchProgress:
        detector = self._detector
        changed = detector.changed & detector.habits.keys()
        found = self.detections
        self.detections, self.moved, detector.changed = [], False, set()
        self._alike.clear()
        return WatchProgress(
            found, dict(self.cursor), {agent: copy(detector.habits[agent]) for agent in changed}
        )

    def commit(self, progress: WatchProgress) -> list[Incident]:
        """Respond, and note the place, both or neither. Returns the incidents that changed."""
        control = self._control
        with control.database.transaction(durable=bool(progress.detections)):
            due = [each for each in progress.detections if each.withdrawn or not self._is_restored(each)]
            changed = [respond.respond(control, detection) for detection in due]
            self._place.put(_CURSOR, progress.cursor)
            for agent, habits in progress.habits.items():
                self._habits.put(agent, habits)
        return list({incident.id: incident for incident in changed if incident}.values())

    def _is_restored(self, detection: Detection) -> bool:
        """Whether the agent was restored after the call. A time that has yet to come forgives nothing."""
        call = detection.chain[-1]
        return call.time <= (self._control.restored.get(call.agent) or 0) <= time.time_ns() // 1000


class OpenOutbreaks:
    """Where the traced outbreaks could still grow: what exposes a reader, and the exposed sessions."""

    def __init__(self, control: Control) -> None:
        self._of: dict[str | SessionKey, set[str]] = {}
        incidents = Incidents(control)
        for brief in incidents.open():
            if brief.response != "alert" and (outbreak := incidents.get(brief.id).outbreak):
                keys: list[str | SessionKey] = [(each.agent, each.session) for each in outbreak.exposed]
                keys += outbreak.keys
                for key in keys:
                    self._of.setdefault(key, set()).add(brief.id)

    def touched(self, entries: Iterable[Entry]) -> set[str]:
        """The incidents that these records call for tracing again."""
        touched: set[str] = set()
        for entry in entries if self._of else ():
            record = entry.record
            if isinstance(record, Observed):
                keys = (record.fingerprint, *record.sources, *(mark[:ADDRESS] for mark in record.marks))
                touched.update(*(self._of.get(key, ()) for key in keys))
            elif isinstance(record, Answered):  # a held copy may run now
                touched.update(self._of.get((record.agent, record.session), ()))
            elif isinstance(record, Decided) and (
                record.facts.marks or any(effect.kind != "read" for effect in record.facts.effects)
            ):
                touched.update(self._of.get((record.facts.agent, record.session), ()))
        return touched
