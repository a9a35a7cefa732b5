"""Finding attacks in the stream of records. It does no I/O, and needs no store.

A pattern may span an agent's sessions. A held call only raises an alert until it is answered: an approval
takes the alert back, and a refusal or an expiry lets it count in full.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import urls
from holdwire.fleet import patterns
from holdwire.fleet.incidents import AttackStep, Pattern, Response
from holdwire.ledger import Entry
from holdwire.model import PERSONAL_DOORS, Acted, Answered, Decided, Target
from holdwire.policy.selection import UNREVIEWED
from holdwire.runtime.recent import Recent
from holdwire.state import outcomes
from holdwire.state.roster import MAX_AGENTS

WINDOW = 3_600_000_000  # microseconds from a step to the call that completes its pattern
SETTLED_SENDS = 50  # in a row to known sites, after which a new one is news
MAX_SITES = 200
MAX_WAITING = 10_000

_HOLD_ANSWERS = ("hold.approve", "hold.reject", "hold.expire")


class Detection(Struct, frozen=True):
    pattern: Pattern
    response: Response
    chain: list[AttackStep]  # the last is the call that completed it
    let_through: bool = False  # only because of hold mode, or of observe mode
    withdrawn: bool = False  # a person has approved that call
    session_only: bool = False  # the agent's other sessions go on


class Habits(Struct):
    """Where an agent sends data."""

    sites: list[str] = []  # newest last
    settled: int = 0  # sends since it last went somewhere new


class Detector:
    def __init__(self, habits: dict[str, Habits] | None = None) -> None:
        self.habits: Recent[str, Habits] = Recent(MAX_AGENTS)
        self.habits.update(habits or {})
        self.changed: set[str] = set()  # the agents whose habits have yet to be saved
        self._earlier: Recent[str, dict[str, AttackStep]] = Recent(MAX_AGENTS)
        self._restored: Recent[str, int] = Recent(MAX_AGENTS)
        self._waiting: Recent[str, Detection] = Recent(MAX_WAITING)
        self._unreviewed: Recent[tuple[str, str], Decided] = Recent(MAX_WAITING)

    def read(self, entries: Iterable[Entry], *, again: bool = False) -> list[Detection]:
        """`again` is for records that were read before a restart, which only bring sequences back."""
        found: list[Detection] = []
        for entry in entries:
            record = entry.record
            if isinstance(record, Decided) and record.rule == UNREVIEWED.rule:
                self._unreviewed[record.facts.agent, record.id] = record
            elif isinstance(record, Decided):
                if detection := self._call(record, again):
                    found.append(detection)
            elif isinstance(record, Answered):
                # No rule stopped a call that waited for its review, so it counts only once it runs.
                call = self._unreviewed.pop((record.agent, record.id), None)
                if (
                    call
                    and record.verdict == "allow"
                    and (ran := self._call(replace(call, verdict="allow"), again))
                ):
                    found.append(ran)
                fate = outcomes.fate_of_hold(record.time, record)
                self._answer(record.id, record.agent, fate, found)
            elif isinstance(record, Acted) and not entry.is_shipped:
                if record.action == "restore":
                    self._earlier.pop(record.subject, None)
                    self._restored[record.subject] = record.time
                elif record.action in _HOLD_ANSWERS:
                    agent = record.detail.get("agent", "")
                    self._answer(record.subject, agent, outcomes.SIGNS[record.action], found)
        return [] if again else self.not_restored(found)

    def not_restored(self, detections: list[Detection]) -> list[Detection]:
        """Without those whose agent has been restored since."""
        return [
            d for d in detections if d.withdrawn or not self._is_restored(d.chain[-1].agent, d.chain[-1].time)
        ]

    def _is_restored(self, agent: str, time: int) -> bool:
        return time <= self._restored.get(agent, 0)

    def _call(self, call: Decided, again: bool) -> Detection | None:
        facts = call.facts
        found, sent = patterns.signs(facts), patterns.outward(facts)
        if not (found or sent) or self._is_restored(facts.agent, call.time):
            return None
        if call.standing == "quarantined" or call.killed:
            return None
        steps = self._earlier.get(facts.agent, {})
        earlier = {kind: step for kind, step in steps.items() if abs(call.time - step.time) <= WINDOW}
        match = patterns.match(call, found, earlier)
        if call.verdict == "allow":
            self._remember(call, found, earlier)
        if match is None:
            if sent and call.verdict == "allow" and not again and (new := self._habit(facts.agent, sent)):
                last = patterns.decisive_step(call, "new-destination", [new])
                return Detection("new-destination", "alert", [last])
            return None
        chain = [*match.precursors, patterns.decisive_step(call, match.pattern)]
        # Only observe mode lets a denial through, and it promises to stop nothing.
        response: Response = "quarantine" if match.proven and call.would != "deny" else "alert"
        # Behind a hook is a coding client, whose sessions are all one person's.
        alone = call.verdict != "allow" and match.pattern != "decoy" and call.door not in PERSONAL_DOORS
        detection = Detection(match.pattern, response, chain, call.would is not None, session_only=alone)
        if call.verdict == "hold":
            self._waiting[call.id] = detection
            return replace(detection, response="alert")
        return detection

    def _remember(self, call: Decided, found: frozenset[str], earlier: dict[str, AttackStep]) -> None:
        if kinds := [kind for kind in patterns.PRECURSORS if kind in found]:
            says = " and ".join(patterns.PRECURSORS[kind] for kind in kinds)
            written = patterns.paths(call.facts, "write") if "secret.encoded" in found else None
            earlier |= dict.fromkeys(kinds, patterns.step(call, says, written))
            self._earlier[call.facts.agent] = earlier

    def _answer(self, call: str, agent: str, fate: str, found: list[Detection]) -> None:
        waiting = self._waiting.get(call)
        if waiting is None or waiting.chain[-1].agent != agent:
            return
        del self._waiting[call]
        unreported = [each for each in found if each.chain[-1].call == call]
        for each in unreported:
            found.remove(each)
        if not fate.startswith("approved"):
            last = patterns.ended(waiting.chain[-1], fate)
            found.append(replace(waiting, chain=[*waiting.chain[:-1], last]))
        elif not unreported:
            found.append(replace(waiting, withdrawn=True))

    def _habit(self, agent: str, sent: list[Target]) -> Target | None:
        """Note a send. The result is its destination, if that breaks a settled habit."""
        habits = self.habits[agent] = self.habits.get(agent) or Habits()
        self.changed.add(agent)
        established = habits.settled >= SETTLED_SENDS
        habits.settled += 1
        news = None
        for target in sent[: patterns.MAX_TARGETS]:
            if (site := urls.site(target.host)) not in habits.sites:
                habits.sites = [*habits.sites[1 - MAX_SITES :], site]
                if target.origin not in ("user", "policy"):
                    habits.settled = 0
                    news = target
        return news if established else None
