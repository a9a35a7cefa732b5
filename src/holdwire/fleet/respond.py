"""What is done about a detection and about a traced outbreak, and how that is undone."""

import os
from collections.abc import Iterable
from typing import TypeVar, get_args

from msgspec.structs import replace

from holdwire.fleet import patterns, trace
from holdwire.fleet.access import Fleet
from holdwire.fleet.detect import Detection
from holdwire.fleet.incidents import DETECTOR, AttackStep, Incident, Incidents, Outbreak, Response, WrongState
from holdwire.flow.origins import spelling
from holdwire.model import Standing
from holdwire.state import STRICTNESS, Control, Mark

T = TypeVar("T")

MAX_CHAIN = 100
DONE = {"alert": "", "kill": "; its session is killed", "quarantine": "; quarantined"}

_COMPARED = 50  # of the newest open incidents, for the same attacker
_GRAVITY = get_args(Response).index


def respond(control: Control, detection: Detection) -> Incident | None:
    """Open an incident or add to the open one, and contain if that is due. None if nothing is new."""
    last, incidents = detection.chain[-1], Incidents(control)
    with control.database.transaction():
        if detection.let_through and control.switches.get("hold_mode") is not False:
            detection = replace(detection, response="alert")  # its guard only observes
        incident = _joined(control, detection)
        if detection.withdrawn:
            return incident and _withdraw(incidents, incident, last)
        title, action = patterns.title(detection.pattern, detection.chain), "incident.join"
        if incident is None:
            action = "incident.open"
            incident = Incident(
                os.urandom(4).hex(), last.time, last.agent, last.session, detection.pattern, title, "alert",
                "open", [],
            )  # fmt: skip
        response = _response(control, detection)
        incident, news = carry_out(control, incident, response, last, title)
        graver = _GRAVITY(response) > _GRAVITY(incident.response)
        if not (news or graver) and (last in incident.chain or len(incident.chain) >= MAX_CHAIN):
            return None
        if graver:
            incident = replace(incident, response=response, pattern=detection.pattern)
        steps = {step.call: step for step in (*incident.chain, *detection.chain)}
        incident = _chained(replace(incident, agents=_with(incident.agents, [last.agent])), steps.values())
        return incidents.save(incident, action, DETECTOR, f"{last.agent}: {title}{DONE[response]}")


def carry_out(
    control: Control, incident: Incident, response: Response, step: AttackStep, why: str
) -> tuple[Incident, bool]:
    """Contain a call's session or its agent, until the incident ends. True if it was not contained before."""
    if response == "kill":
        if news := not control.containment().kills(step.agent, step.session):
            control.kill(step.session, DETECTOR, f"incident {incident.id}: {why}", agent=step.agent)
        return replace(incident, killed=_with(incident.killed, [(step.agent, step.session)])), news
    if response == "quarantine":
        news = _contain(control, incident, step.agent, "quarantined", why)
        return replace(incident, contained=_with(incident.contained, [step.agent])), news
    return incident, False


def _response(control: Control, detection: Detection) -> Response:
    mark = control.agents.get(detection.chain[-1].agent)
    alone = detection.session_only and not (mark and mark.standing == "quarantined")
    return "kill" if alone and detection.response == "quarantine" else detection.response


def _chained(incident: Incident, steps: Iterable[AttackStep]) -> Incident:
    chain = sorted(steps, key=lambda step: step.time)
    return replace(incident, chain=chain, title=patterns.title(incident.pattern, chain))


def _with(known: list[T], more: Iterable[T]) -> list[T]:
    return list(dict.fromkeys([*known, *more]))


def _planted(steps: Iterable[AttackStep]) -> set[str]:
    """The addresses that untrusted text chose, and its words. Two attackers may use one site."""
    chosen = [t for step in steps for t in step.targets if t.origin == "prose" and trace.destinations([t])]
    return {text for target in chosen for text in (spelling(target), target.excerpt) if text}


def _joined(control: Control, detection: Detection) -> Incident | None:
    """The open incident that this is more of: by its session, its attacker's address, or its pattern."""
    last, incidents = detection.chain[-1], Incidents(control)
    planted = _planted([last]) if detection.response == "quarantine" else set()
    mark = control.agents.get(last.agent)
    # After a restore, or after mere alerts, an attack in another session is a new one.
    response = "quarantine" if mark and mark.standing == "quarantined" else "alert"
    for number, brief in enumerate(incidents.open()):
        same_kind = bool(planted) and brief.response != "alert" and number < _COMPARED
        if last.agent in brief.agents or same_kind:
            incident = incidents.get(brief.id)
            exposed = incident.outbreak.exposed if incident.outbreak else []
            sessions = {(e.agent, e.session) for e in exposed}
            sessions |= {(step.agent, step.session) for step in incident.chain}
            again = (brief.agent, brief.pattern) == (last.agent, detection.pattern)
            if (
                (last.agent, last.session) in sessions
                or (same_kind and planted & _planted(incident.chain))
                or (again and brief.response == response == detection.response)
            ):
                return incident
    return None


def _withdraw(incidents: Incidents, incident: Incident, approved: AttackStep) -> Incident:
    chain = [step for step in incident.chain if step.call != approved.call]
    says = f"call {approved.call} was approved, and does not count"
    if any(step.decisive for step in chain):
        return incidents.save(_chained(incident, chain), "incident.withdraw", DETECTOR, says)
    return incidents.save(replace(incident, state="closed"), "incident.close", DETECTOR, says)


def _contain(control: Control, incident: Incident, agent: str, standing: Standing, why: str) -> bool:
    """Raise an agent's standing, never lower it. True if it changed."""
    mark = control.agents.get(agent)
    if mark and STRICTNESS[mark.standing] >= STRICTNESS[standing]:
        return False
    control.set_standing(agent, standing, DETECTOR, f"incident {incident.id}: {why}", incident=incident.id)
    return True


def contain(control: Control, id: str, outbreak: Outbreak, by: str = DETECTOR) -> Incident:
    """Keep a trace, watch the agents that it exposed, and ban the attacker's destinations.

    Only what is new since the last trace is acted on, so that what a person has lifted stays lifted.
    """
    incidents = Incidents(control)
    with control.database.transaction():
        incident = incidents.get(id)
        before = incident.outbreak
        if before and replace(outbreak, elapsed_ms=before.elapsed_ms, receipts=before.receipts) == before:
            return incident
        earlier = before.exposed if before else []
        known = {(e.agent, e.session) for e in earlier if e.agent in incident.contained}
        known.update(incident.killed)  # contained already, so their agents need no watch
        watched, banned = [], []
        if incident.state == "open":
            # A mere alert, with no address known to be hostile, is no ground to restrict anybody.
            is_attack = incident.response != "alert" or outbreak.denylist or outbreak.exempt
            for each in outbreak.exposed if is_attack else ():
                if (each.agent, each.session) not in known and each.agent not in watched:
                    if each.agent in incident.contained and each.session == incident.session:
                        continue
                    _contain(control, incident, each.agent, "heightened", f"it read {each.through}")
                    watched.append(each.agent)
            for destination in outbreak.denylist:
                if not (before and destination in before.denylist) and not control.banned.get(destination):
                    control.ban(destination, DETECTOR, f"incident {incident.id}")
                    banned.append(destination)
        incident = replace(
            incident,
            outbreak=outbreak,
            agents=_with(incident.agents, (each.agent for each in outbreak.exposed)),
            contained=_with(incident.contained, watched),
            banned=_with(incident.banned, banned),
        )
        says = [f"patient zero is {outbreak.zero.label if outbreak.zero else 'unknown'}"]
        says += [f"on heightened watch: {', '.join(watched)}"] if watched else []
        says += [f"on the denylist: {', '.join(banned)}"] if banned else []
        return incidents.save(incident, "incident.trace", by, "; ".join(says))


def traced(control: Control, fleet: Fleet, id: str, by: str) -> Incident:
    """Trace and contain, for a caller that can wait on the store."""
    found = fleet.run(trace.outbreak, Incidents(control).get(id), control.versions.in_force())
    return contain(control, id, found, by)


def restore(control: Control, incident: Incident, by: str) -> list[str]:
    """Restore what an incident contained, unless a person or another incident did too. Says what it did."""
    incidents, why = Incidents(control), f"incident {incident.id} has ended"
    sharing = (each for each in incidents.open() if not set(each.agents).isdisjoint(incident.agents))
    others = [incidents.get(each.id) for each in sharing if each.id != incident.id]
    rules = {step.rule for step in incident.chain if step.rule}
    restored, kept = [], []

    def is_free(name: str, mark: Mark, holders: Iterable[Incident]) -> bool:
        # A guard's or a judge's signature ends with its rule.
        author = "" if mark.by == DETECTOR or mark.by.rpartition(" ")[2] in rules else mark.by
        if holder := next((f"incident {other.id}" for other in holders), author):
            kept.append(f"{name}, by {holder}")
        else:
            restored.append(name)
        return not holder

    for agent in incident.contained:
        mark = control.agents.get(agent)
        if mark and is_free(agent, mark, (other for other in others if agent in other.contained)):
            control.set_standing(agent, "normal", by, why)
    for agent, session in incident.killed:
        kill = control.killed.get(session) if control.containment().kills(agent, session) else None
        holders = (other for other in others if (agent, session) in other.killed)
        if kill and is_free(f"session {session} of {agent}", kill, holders):
            control.restore_session(agent, session, by, why)
    parts = {"restored": ", ".join(restored), "still contained": " and ".join(kept)}
    return [f"{what}: {names}" for what, names in parts.items() if names]


def require_open(incident: Incident) -> Incident:
    if incident.state != "open":
        raise WrongState(f"incident `{incident.id}` is already {incident.state}")
    return incident


def close(control: Control, id: str, by: str, note: str = "", *, unban: bool = False) -> Incident:
    """End an incident without a cure, and restore its agents."""
    incidents = Incidents(control)
    with control.database.transaction():
        incident = require_open(incidents.get(id))
        says = [note or "closed without a cure", *restore(control, incident, by)]
        if unban and incident.banned:
            for destination in incident.banned:
                control.unban(destination, by)
            says.append(f"off the denylist: {', '.join(incident.banned)}")
            incident = replace(incident, banned=[])
        return incidents.save(replace(incident, state="closed"), "incident.close", by, "; ".join(says))
