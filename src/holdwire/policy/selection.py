"""Which calls a reviewing model is asked about. Like `decide`, it is pure and needs no model."""

from holdwire.model import Analysis, Decision, Facts, Ruling, State, ToolSpec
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
        return "untrusted" in facts.labels and any(
            _is_unsettled(each.facts, each.spec) for each in (analysis, *analysis.calls)
        )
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


def _is_unsettled(facts: Facts, spec: ToolSpec) -> bool:
    """Whether something is at stake that neither the user's own words nor a binding has settled."""
    if spec.effect == "read" or spec.inside or facts.bound:
        return False
    targets = [target for effect in facts.effects for target in effect.targets]
    strangers = [target for target in targets if target.origin not in ("user", "policy")]
    traced = [
        finding for finding in facts.findings if finding.kind.startswith("flow.") and not finding.vouched
    ]
    doubted = any("doubtful" in finding.facts for finding in traced)
    if spec.stake == "grave":
        # To name a recipient settles neither the words nor the amount.
        return bool(traced or strangers or not targets or spec.effect in ("send", "pay"))
    if facts.commands:
        return bool(traced)
    if spec.effect == "fetch":
        # A click can commit to anything, and a query can carry data.
        return doubted or spec.given == "click" or any("?" in target.value for target in strangers)
    if targets and all(target.kind == "path" and target.zone != "remote" for target in targets):
        return doubted
    return bool(traced) or any(target.kind == "id" or target.zone == "remote" for target in strangers)
