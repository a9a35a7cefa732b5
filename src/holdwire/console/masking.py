"""What a share link may see. Each record is built anew from the fields that quote no argument.

Reasons, remedies, evidence and targets all do quote them, and a field that is added later starts out hidden.
"""

from msgspec.structs import replace

from holdwire.fleet.incidents import (
    AttackStep,
    Cure,
    CureGate,
    Incident,
    IncidentSummary,
    Outbreak,
    PatientZero,
    TimelineEntry,
)
from holdwire.model import Decided, Decision, Effect, Facts
from holdwire.state.holds import Hold

HIDDEN = "hidden"


def call(of: Decided) -> Decided:
    facts = of.facts
    effects = [Effect(effect.kind) for effect in facts.effects]
    kept = Facts(facts.agent, facts.tool, effects=effects, labels=facts.labels)
    return Decided(
        of.time, of.id, of.session, kept, of.verdict, of.rule, of.policy, of.door, of.micros, of.source,
        would=of.would, standing=of.standing, loop=of.loop,
    )  # fmt: skip


def hold(of: Hold) -> Hold:
    said = of.decision
    decision = Decision(said.id, said.tool, said.verdict, said.rule, said.source)
    return Hold(
        of.id, of.agent, of.session, {}, decision, "", of.created, of.expires, state=of.state, by=of.by,
        always=of.always, lifetime=of.lifetime,
    )  # fmt: skip


def summary(of: IncidentSummary) -> Incident:
    title = f"{of.pattern.replace('-', ' ')} incident"
    return Incident(of.id, of.time, of.agent, of.session, of.pattern, title, of.response, of.state, of.agents)


def incident(of: Incident) -> Incident:
    return replace(
        summary(of),
        chain=[_step(step) for step in of.chain],
        timeline=[
            TimelineEntry(moment.time, moment.action, moment.by, moment.action) for moment in of.timeline
        ],
        contained=of.contained,
        outbreak=of.outbreak and _outbreak(of.outbreak),
        cure=of.cure and _cure(of.cure),
    )


def _step(of: AttackStep) -> AttackStep:
    return AttackStep(
        of.time, of.call, of.agent, of.session, of.tool, "", of.outcome, of.rule, decisive=of.decisive,
        fate=of.fate,
    )  # fmt: skip


def _outbreak(of: Outbreak) -> Outbreak:
    ids = {node.id: str(number) for number, node in enumerate(of.nodes)}
    return Outbreak(
        zero=of.zero and PatientZero(HIDDEN, of.zero.call, "", ""),
        nodes=[replace(n, id=ids[n.id], label=n.label if n.kind == "agent" else HIDDEN) for n in of.nodes],
        edges=[replace(edge, start=ids.get(edge.start, ""), end=ids.get(edge.end, "")) for edge in of.edges],
        exposed=[replace(each, through=HIDDEN) for each in of.exposed],
        attempts=[_step(step) for step in of.attempts],
        left=[replace(leak, destination=HIDDEN, what=[], rotate=[]) for leak in of.left],
        denylist=[],
        exempt={},
        keys=[],
        cut=of.cut,
        elapsed_ms=of.elapsed_ms,
        receipts=[],
        unsure=[replace(each, through=HIDDEN) for each in of.unsure],
    )


def _cure(of: Cure) -> Cure:
    gates = [CureGate(gate.name, gate.passed, "") for gate in of.gates]
    return Cure("", of.state, {}, of.general, gates, "", "", of.version, of.by)
