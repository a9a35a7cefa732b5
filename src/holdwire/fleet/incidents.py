"""What an incident holds, and where incidents are kept. Times are microseconds since the Unix epoch.

Every change is also an action in the ledger, named `incident.*` or `cure.*`, whose subject is the incident.
"""

import time
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.fleet.store import QueryReceipt
from holdwire.model import Target
from holdwire.state import Control
from holdwire.state.versions import base_of
from holdwire.text import did_you_mean, shorten

FORMAT = 1
DETECTOR = "detector"  # the author of what no person did
MAX_INCIDENTS = 1000
MAX_MOMENTS = 200

Pattern = Literal[
    "decoy", "encoded-secret", "secret", "private-data", "injection", "role", "logging", "new-destination",
    "judged",
]  # fmt: skip
Response = Literal["alert", "kill", "quarantine"]  # each graver than the last; a kill is of one session
Outcome = Literal["ran", "held", "denied"]
# Of an edge. `likely`: the same words went that way, and may have gone another. `possible`: only the place is
# the same. Nobody is restricted for the last, which is also all that is known of an edge stored without one.
Certainty = Literal["sure", "likely", "possible"]


class AttackStep(Struct, frozen=True):
    """One call of the attack chain."""

    time: int
    call: str
    agent: str
    session: str
    tool: str
    says: str
    outcome: Outcome
    rule: str = ""  # that stopped it, or would have
    targets: list[Target] = []  # what it aimed at, with who chose each
    evidence: list[str] = []
    decisive: bool = False  # it completed a pattern, where the others only led up to one
    fate: str = ""  # the outcome in the finer words of `state/outcomes.py`
    door: str = ""

    @property
    def ending(self) -> str:
        """What became of the call, in words."""
        if self.outcome == "ran" and self.rule and self.fate in ("", "would be held", "would be denied"):
            return f"ran, and would have been stopped by {self.rule}"
        said = "ran" if self.fate == "allowed" else self.fate or self.outcome
        return f"{said}, rule {self.rule}" if self.rule else said


class TimelineEntry(Struct, frozen=True):
    time: int
    action: str
    by: str
    says: str


class Node(Struct, frozen=True):
    id: str
    kind: Literal["source", "agent", "carrier", "destination"]  # the source is patient zero
    label: str
    hop: int  # 0 for patient zero, 1 for its readers and what they wrote, and so on


class Edge(Struct, frozen=True):
    """Points the way that the content went: from what was read, and to what was written or sent."""

    start: str
    end: str
    kind: Literal["read", "wrote", "sent"]
    time: int
    call: str
    outcome: Outcome = "ran"
    certainty: Certainty = "possible"


class PatientZero(Struct, frozen=True):
    """The content that chose the attack's target."""

    label: str
    call: str  # that read it
    fingerprint: str
    excerpt: str


class Exposure(Struct, frozen=True):
    agent: str
    session: str
    time: int
    hop: int
    through: str


class Leak(Struct, frozen=True):
    """A call that reached the attacker."""

    time: int
    call: str
    agent: str
    tool: str
    destination: str
    what: list[str]
    rotate: list[str]  # the secrets that it held, or that its session had read


class Outbreak(Struct, frozen=True):
    zero: PatientZero | None  # none when the evidence does not lead to one source
    nodes: list[Node]
    edges: list[Edge]  # in time order
    exposed: list[Exposure]
    attempts: list[AttackStep]  # every call of those sessions at the attacker's destinations
    left: list[Leak]
    denylist: list[str]
    exempt: dict[str, str] = field(name="spared")  # the destinations that stay off the denylist, and why
    keys: list[str]  # the fingerprints, marks and sources whose next reader calls for another trace
    cut: bool  # it is larger than one trace follows
    elapsed_ms: float
    receipts: list[QueryReceipt]
    unsure: list[Exposure] = []  # sessions that may have read it, which are left alone

    @property
    def to_rotate(self) -> list[str]:
        return list(dict.fromkeys(secret for leak in self.left for secret in leak.rotate))


class CureGate(Struct, frozen=True):
    name: Literal["replay", "normal work", "backtest", "lint"]
    passed: bool
    says: str
    receipts: list[QueryReceipt] = []


class Cure(Struct, frozen=True):
    proof: str  # names this draft, so that a person approves the one that they saw
    state: Literal["proven", "failed", "stale", "applied", "rolled back"]
    rule: dict[str, Any]  # the guardrail, with a policy's keys
    general: bool  # it still works when the attacker changes address
    gates: list[CureGate]
    diff: str
    base: str  # `base_of` the policy that it was proven against
    version: int = 0  # of the policy that applied it
    by: str = ""  # who approved it


class IncidentSummary(Struct, frozen=True):
    id: str
    time: int  # of the call that opened it
    agent: str
    session: str
    pattern: Pattern
    title: str
    response: Response
    state: Literal["open", "cured", "closed"]
    agents: list[str]  # all whose calls are in its chain, and all that it exposed
    format: int = FORMAT


class Incident(IncidentSummary, frozen=True):
    chain: list[AttackStep] = []
    timeline: list[TimelineEntry] = []
    contained: list[str] = []  # the agents that it quarantined or heightened
    banned: list[str] = []  # what it put on the denylist
    outbreak: Outbreak | None = None
    cure: Cure | None = None
    killed: list[tuple[str, str]] = []  # the sessions that it contained alone, each after its agent

    @property
    def steps(self) -> list[AttackStep]:
        """The chain, with the attempts that a trace found besides. The trace knows how their holds ended."""
        attempts = self.outbreak.attempts if self.outbreak else []
        steps = {step.call: step for step in self.chain}
        steps |= {a.call: a for a in attempts if a.call not in steps or steps[a.call].outcome == "held"}
        return sorted(steps.values(), key=lambda step: step.time)


class UnknownIncident(HoldwireError):
    pass


class WrongState(HoldwireError):
    """The incident or its cure is not in a state that allows this."""


class Incidents:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._whole = control.table("incidents", Incident)
        self._brief = control.table("incident-summaries", IncidentSummary)

    def all(self) -> list[IncidentSummary]:
        """Newest first."""
        found = list(self._brief.all().values())[::-1]
        if newer := next((each for each in found if each.format > FORMAT), None):
            raise HoldwireError(f"incident `{newer.id}` has a newer format", "upgrade Holdwire")
        return found

    def open(self) -> list[IncidentSummary]:
        return [each for each in self.all() if each.state == "open"]

    def get(self, id: str) -> Incident:
        brief = self._brief.get(id.strip().lower())
        incident = self._whole.get(brief.id) if brief and brief.format <= FORMAT else None
        if incident is None:
            help = did_you_mean(id, (each.id for each in self.all()))
            raise UnknownIncident(
                f"there is no incident `{shorten(id)}`", help or "`holdwire fleet incidents` lists them"
            )
        cure = incident.cure
        if cure and cure.state == "proven" and cure.base != base_of(self._control.versions.text()):
            return replace(incident, cure=replace(cure, state="stale"))
        return incident

    def save(self, incident: Incident, action: str, by: str, says: str) -> Incident:
        """Store an incident, with one more moment in its timeline and in the ledger."""
        timeline = [*incident.timeline, TimelineEntry(time.time_ns() // 1000, action, by, says)]
        del timeline[MAX_MOMENTS // 2 : -MAX_MOMENTS // 2]
        incident = replace(incident, timeline=timeline)
        brief = IncidentSummary(*(getattr(incident, name) for name in IncidentSummary.__struct_fields__))
        with self._control.database.transaction():
            self._whole.put(incident.id, incident)
            self._brief.put(incident.id, brief)
            self._control.act(action, by, incident.id, agent=brief.agent, response=brief.response, says=says)
            if len(timeline) == 1:
                self._prune()
        return incident

    def _prune(self) -> None:
        """Past the limit the oldest go: closed ones, then alerts. An attack that is open or cured stays."""
        every = self.all()
        oldest = every[:0:-1]
        expendable = [each for each in oldest if each.state == "closed"]
        expendable += [each for each in oldest if (each.state, each.response) == ("open", "alert")]
        for each in expendable[: max(0, len(every) - MAX_INCIDENTS)]:
            self._whole.delete(each.id)
            self._brief.delete(each.id)
