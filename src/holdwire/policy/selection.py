"""Which calls a reviewing model is asked about. Like `decide`, it is pure and needs no model."""

from holdwire.model import Analysis, Decision, Ruling, State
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


def is_marked(policy: Policy, state: State, analysis: Analysis, ruling: Ruling | Decision) -> bool:
    """Whether the call is allowed and unsettled, or held by nothing but the built-in heuristics."""
    facts = analysis.facts
    if ruling.verdict == "allow":
        return "untrusted" in facts.labels and any(map(_is_unsettled, (analysis, *analysis.calls)))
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


def _is_unsettled(analysis: Analysis) -> bool:
    """Whether something is at stake that neither the user's own words nor a binding has settled."""
    facts, spec = analysis.facts, analysis.spec
    if spec.effect == "read" or spec.inside or analysis.wholly_bound:
        return False
    if spec.stake == "grave" and spec.effect in ("send", "pay"):
        return True  # to name or bind a recipient settles neither the words nor the amount
    if facts.bound:
        return False
    targets = [target for effect in facts.effects for target in effect.targets]
    strangers = [target for target in targets if target.origin not in ("user", "policy")]
    traced = [each for each in facts.findings if each.kind.startswith("flow.") and not each.vouched]
    doubted = any("doubtful" in finding.facts for finding in traced)
    if spec.stake == "grave":
        return bool(traced or strangers or not targets)
    if facts.commands:
        return bool(traced)
    if spec.effect == "fetch":
        # A click can commit to anything, and a query can carry data.
        return doubted or spec.given == "click" or any("?" in target.value for target in strangers)
    if targets and all(target.kind == "path" and target.zone != "remote" for target in targets):
        return doubted
    return bool(traced) or any(target.kind == "id" or target.zone == "remote" for target in strangers)
