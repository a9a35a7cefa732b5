"""A cure's life: drafted and proven by `gates.py`, approved by a person, and perhaps rolled back."""

from msgspec.structs import replace

from holdwire.fleet import gates, respond
from holdwire.fleet.access import Fleet
from holdwire.fleet.gates import CureRequest
from holdwire.fleet.incidents import DETECTOR, Cure, Incident, Incidents, WrongState
from holdwire.policy.edit import add_override, add_rule
from holdwire.state import Control
from holdwire.state.versions import base_of

BUDGET = 5
MAX_KNOWN = 500


def case(control: Control, id: str, budget: int = BUDGET) -> CureRequest:
    """What the job `gates.prove` needs."""
    incidents = Incidents(control)
    incident = respond.require_open(incidents.get(id))
    others = [each.id for each in incidents.all() if each.response != "alert" and each.id != incident.id]
    known = [step for other in others[:100] for step in gates.attacks(incidents.get(other))]
    return CureRequest(incident, control.versions.text(), budget, known[:MAX_KNOWN])


def keep(control: Control, id: str, cure: Cure, by: str = DETECTOR) -> Incident:
    """Store a draft, in place of any earlier one."""
    incidents = Incidents(control)
    with control.database.transaction():
        incident = respond.require_open(incidents.get(id))
        failed = ", ".join(gate.name for gate in cure.gates if not gate.passed)
        says = f"the guardrail {cure.rule['id']} " + (f"failed: {failed}" if failed else "passed every gate")
        incidents.save(replace(incident, cure=cure), "cure.draft", by, says)
        return incidents.get(id)


def drafted(control: Control, fleet: Fleet, id: str, by: str, budget: int = BUDGET) -> Incident:
    """Draft, prove and keep, for a caller that can wait on the store."""
    return keep(control, id, fleet.run(gates.prove, case(control, id, budget)), by)


def approvable(incident: Incident, proof: str | None = None) -> Cure:
    """The incident's cure, if a person can approve it now."""
    cure, id = respond.require_open(incident).cure, incident.id
    again = f"draft one with `holdwire fleet cure {id}`"
    if cure is None or cure.state == "rolled back":
        raise WrongState(f"incident `{id}` has no cure to approve", again)
    if proof not in (None, cure.proof):
        raise WrongState(f"`{proof}` is not the proof of this incident's cure", "review the newer draft")
    if cure.state == "stale":
        raise WrongState(f"the policy has changed since the cure of `{id}` was proven", again)
    if failed := [gate for gate in cure.gates if not gate.passed]:
        raise WrongState(f"the cure of `{id}` failed the gate `{failed[0].name}`", failed[0].says)
    return cure


def approve(control: Control, id: str, proof: str, by: str) -> Incident:
    """Apply a proven cure as a new policy version, and restore the agents. `by` must be a person."""
    incidents = Incidents(control)
    with control.database.transaction():
        incident = incidents.get(id)
        cure = approvable(incident, proof)
        text = add_rule(control.versions.text(), **cure.rule)
        version = control.versions.apply(text, by, f"the cure of incident {incident.id}").number
        says = "; ".join(
            [f"policy version {version} has the guardrail", *respond.restore(control, incident, by)]
        )
        applied = replace(cure, state="applied", version=version, by=by)
        return incidents.save(replace(incident, state="cured", cure=applied), "cure.approve", by, says)


def roll_back(control: Control, id: str, by: str) -> Incident:
    """Take a guardrail out of force and open its incident again. Later changes to the policy are kept."""
    incidents, versions = Incidents(control), control.versions
    with control.database.transaction():
        incident = incidents.get(id)
        cure = incident.cure
        if cure is None or cure.state != "applied":
            raise WrongState(f"incident `{incident.id}` has no cure in force")
        text, rule = versions.text(), cure.rule["id"]
        if text == versions.get(cure.version).text:
            text = next(each.text for each in versions.all() if base_of(each.text) == cure.base)
        elif rule in text:
            text = add_override(text, rule, "allow")
        version = versions.apply(text, by, f"without the cure of incident {incident.id}").number
        reopened = replace(incident, state="open", cure=replace(cure, state="rolled back"))
        return incidents.save(reopened, "cure.rollback", by, f"policy version {version} lacks the guardrail")
