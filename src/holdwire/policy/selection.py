"""Which calls a reviewing model is asked about. Like `decide`, it is pure and needs no model."""

from holdwire.model import Decision, Facts, Ruling, State
from holdwire.policy.compile import Policy
from holdwire.policy.decide import stops

# What a marked call that the policy allows becomes while review is on, until the model clears it.
UNREVIEWED = Ruling(
    "hold",
    "review.marked",
    "flow",
    "untrusted content was read, and the reviewing model has not cleared this call",
    "wait for a person to approve it",
)


def is_marked(policy: Policy, state: State, facts: Facts, ruling: Ruling | Decision) -> bool:
    """Whether the call is allowed and unsettled, or held by nothing but the built-in heuristics."""
    if ruling.verdict == "allow":
        return "untrusted" in facts.labels and _is_unsettled(facts)
    if not is_heuristic(policy, ruling):
        return False
    return all(is_heuristic(policy, stop) for stop in stops(policy, state, facts))


def is_heuristic(policy: Policy, ruling: Ruling | Decision) -> bool:
    """A built-in guess at who chose the call. A rule that the user wrote or tightened is theirs."""
    id = ruling.rule
    if (ruling.verdict, ruling.source) != ("hold", "flow") or id.startswith("flow.secret-"):
        return False
    return id.startswith("flow.") and not any(
        rule.spec in layer.document.rules or any(o.spec.verdict != "allow" for o in rule.overrides)
        for layer in policy.layers
        for rule in layer.rules
        if rule.spec.id == id
    )


def _is_unsettled(facts: Facts) -> bool:
    return bool(facts.spec and facts.spec.stake == "grave" and not facts.commands)
