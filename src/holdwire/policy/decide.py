"""The verdict on a call. Pure: the same policy, state and facts always give the same ruling."""

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import astuple, replace

from holdwire.model import STRICTNESS, Facts, Finding, Progress, Ruling, State, Verdict
from holdwire.policy.compile import CompiledOverride, CompiledRule, Layer, Policy
from holdwire.policy.matching import WHOLE, Hit, parts, with_effects
from holdwire.policy.patterns import HostSet, host_keys

MAX_EVIDENCE = 5
ALSO = "also "  # begins the evidence that names a further hold

_ALLOWED = Ruling("allow", "default", reason="no rule stops this call")
_KILLED = Ruling(
    "deny", "containment.killed", "containment", "this session was killed", "begin a new session"
)
_QUARANTINED = Ruling(
    "deny",
    "containment.quarantined",
    "containment",
    "this agent is quarantined",
    "a person can lift this with `holdwire restore`",
)
_PLACEHOLDER = re.compile(r"\{(host|target|tool|rule|agent)\}")


def decide(policy: Policy, state: State, facts: Facts) -> Ruling:
    """The strictest of the rulings on a call."""
    rulings = _rulings(policy, state, facts)
    if len(rulings) < 2:
        return rulings[0] if rulings else _ALLOWED
    first = max(rulings, key=_weight)
    # Whoever answers a hold must see all that they would be approving.
    others = [f"{ALSO}{r.rule}: {r.reason}" for r in rulings if r is not first and r.verdict == first.verdict]
    if first.verdict != "hold" or not others:
        return first
    return replace(first, evidence=(*first.evidence, *others[:MAX_EVIDENCE]))


def stops(policy: Policy, state: State, facts: Facts) -> list[Ruling]:
    """Every hold and denial of a call, strictest first. All of them must be lifted for it to run."""
    stopping = [ruling for ruling in _rulings(policy, state, facts) if ruling.verdict != "allow"]
    return sorted(stopping, key=_weight, reverse=True)


def advance(policy: Policy, progress: Progress, facts: Facts) -> Progress:
    """The session's progress once a call has run: the same object when the call changes nothing."""
    for call in _script_calls(facts) if facts.calls else (facts,):
        for rule in policy.stateful:
            progress = rule.advance(progress, call)
    return progress


def _script_calls(facts: Facts) -> list[Facts]:
    """A script, with only what none of its calls accounts for, and then those calls."""
    encode = msgspec.json.encode
    theirs = {encode(part) for call in facts.calls for part in (*call.effects, *call.findings)}
    effects = [effect for effect in facts.effects if encode(effect) not in theirs]
    findings = [finding for finding in facts.findings if encode(finding) not in theirs]
    return [replace(facts, effects=effects, findings=findings, calls=[]), *facts.calls]


def _script_rulings(policy: Policy, state: State, facts: Facts) -> list[Ruling]:
    rulings: list[Ruling] = []
    for number, call in enumerate(_script_calls(facts)):
        where = (f"in call {number} of the script, `{call.tool}`",) if number else ()
        for ruling in _rulings(policy, state, call):
            stopped = ruling.verdict != "allow"
            rulings.append(replace(ruling, evidence=(*ruling.evidence, *where)) if stopped else ruling)
        state = replace(state, progress=advance(policy, state.progress, call))
    return rulings


def _weight(ruling: Ruling) -> tuple[int, bool, bool]:
    # These holds stand even when hold mode is off, so another hold must not hide them.
    binding = ruling.source in ("containment", "error", "limit")
    return STRICTNESS[ruling.verdict], ruling.quarantine, binding


def _rulings(policy: Policy, state: State, facts: Facts) -> list[Ruling]:
    if state.killed or state.standing == "quarantined":
        return [_KILLED if state.killed else _QUARANTINED]
    if facts.calls:
        return _script_rulings(policy, state, facts)
    rulings = list(_contain(state, facts)) if state.banned or state.standing != "normal" else []
    for stateful in policy.stateful:
        if stop := stateful.stop(state.progress, facts):
            rulings.append(stop)
    for layer in policy.layers:
        findings = facts.findings and [finding for finding in facts.findings if not finding.vouched]
        if allowlist := layer.allowlist(facts.agent):
            findings = [*findings, *_off_list(allowlist, facts)]
        numbers = layer.index.candidates(facts, findings)
        if numbers or layer.default_deny:
            _apply(layer, sorted(numbers), facts, findings, rulings)
    return rulings


def _contain(state: State, facts: Facts) -> Iterator[Ruling]:
    outward = None
    for effect in facts.effects:
        for target in effect.targets:
            keys = (target.value, target.value.lower(), *(host_keys(target) if target.host else ()))
            if target.kind != "path" and not state.banned.isdisjoint(keys):
                reason = f"{target.value} is on the fleet's denylist"
                remedy = "use another destination, or have an operator lift the ban"
                yield Ruling("deny", "containment.banned", "containment", reason, remedy, (), target.value)
                return
        if state.standing == "heightened" and effect.kind in ("send", "pay") and outward is None:
            far = (target.value for target in effect.targets if target.zone != "loopback")
            outward = next(far, None if effect.targets else "")
    if outward is not None:
        reason = "this agent is on heightened watch, so what it sends needs approval"
        remedy = "wait for a person to approve it, or to run `holdwire restore`"
        yield Ruling("hold", "containment.heightened", "containment", reason, remedy, (), outward)


def _off_list(allowlist: HostSet, facts: Facts) -> Iterator[Finding]:
    for effect in facts.effects:
        for target in effect.targets:
            if target.host:
                # Looking somebody up by their address does not reach their host.
                if target not in allowlist and (effect.kind, target.kind) != ("read", "address"):
                    yield Finding("hosts.unlisted", target=target)
            elif target.kind in ("url", "host") or (target.kind == "address" and effect.kind == "send"):
                yield Finding("hosts.unresolved", target=target)
        # A tool aimed at a channel or an object stays within its own service. A command could go anywhere.
        shown = any(t.host or t.kind in ("url", "host") or not effect.via for t in effect.targets)
        if effect.kind in ("send", "fetch") and not shown:
            yield Finding("hosts.unresolved")


def _apply(
    layer: Layer, numbers: list[int], facts: Facts, findings: list[Finding], out: list[Ruling]
) -> None:
    """Add the rulings of one layer to `out`."""
    permitted: list[Hit] = []
    for number in numbers:
        rule = layer.rules[number]
        hits = rule.matcher.hits(facts, findings)
        if rule.spec.unless_trusted:
            hits = [hit for hit in hits if not (hit.target and layer.vouches(facts.agent, hit.target))]
        if not hits or (holds := rule.matcher.holds(facts)) is False:
            continue
        if rule.permit and holds and layer.default_deny:
            permitted += hits if rule.permit is rule.matcher else rule.permit.hits(facts, findings)
        verdict = rule.spec.verdict
        if rule.overrides:
            verdict, hits = _override(rule, hits, facts)
        if verdict != "allow":
            out.append(_explain(rule, verdict, hits, facts, failed=holds is None))
        elif rule.permit or rule.spec.verdict != "allow":
            lifted = rule.spec.verdict != "allow"
            reason = (
                "an override allows this call"
                if lifted
                else rule.spec.reason or "the policy allows this call"
            )
            out.append(Ruling("allow", rule.spec.id, reason=reason))
    if layer.default_deny and not any(hit is WHOLE for hit in permitted):
        covered = set(map(_part, permitted))
        for hit in parts(facts) or [WHOLE]:
            if _part(hit) not in covered:
                out.append(_by_default(facts, hit if permitted else WHOLE))
                break


def _part(hit: Hit) -> object:
    """The target counts by value, since that of a recorded finding is a copy."""
    return id(hit.effect), hit.target and astuple(hit.target)


def _by_default(facts: Facts, hit: Hit) -> Ruling:
    value = hit.target.value if hit.target else ""
    what = f"`{facts.tool}` to {hit.effect.kind} {value}".rstrip() if hit.effect else f"`{facts.tool}`"
    reason = f"the policy denies by default, and no rule allows {what}"
    return Ruling(
        "deny", "default", "policy", reason, f"add a rule that allows {what} to the policy", (), value
    )


def _override(rule: CompiledRule, hits: list[Hit], facts: Facts) -> tuple[Verdict, list[Hit]]:
    """The strictest verdict among a rule's hits once each is overridden, and the hits that have it."""
    active = [
        override
        for override in rule.overrides
        if override.matcher.names(facts.agent, facts.tool) and override.matcher.holds(facts) is not False
    ]
    if any(override.matcher.on_effect or override.matcher.on_target for override in active):
        # A hit with no target is about the whole call, and is lifted only if every part of the call is.
        whole = [hit for hit in hits if not (hit.effect or hit.target)]
        hits = with_effects([hit for hit in hits if hit.effect or hit.target], facts)
        hits += [part for hit in whole for part in parts(facts, hit.finding) or [hit]]
    verdicts = [_verdict(rule, [o for o in active if o.matcher.covers(hit, facts)]) for hit in hits]
    strictest = max(verdicts, key=STRICTNESS.__getitem__)
    return strictest, [hit for hit, verdict in zip(hits, verdicts, strict=True) if verdict == strictest]


def _verdict(rule: CompiledRule, overrides: list[CompiledOverride]) -> Verdict:
    """An override gives way to one that has all its matchers and more. Of the rest, the strictest wins."""
    scopes = {frozenset(override.matcher.given) for override in overrides}
    standing = [o.spec.verdict for o in overrides if not any(o.matcher.given.keys() < s for s in scopes)]
    return max(standing, key=STRICTNESS.__getitem__, default=rule.spec.verdict)


def _explain(rule: CompiledRule, verdict: Verdict, hits: list[Hit], facts: Facts, failed: bool) -> Ruling:
    spec = rule.spec
    target = next((hit.target for hit in hits if hit.target), None)
    value = target.value if target else ""
    evidence = list(dict.fromkeys(hit.finding.detail for hit in hits if hit.finding and hit.finding.detail))
    if len(evidence) > MAX_EVIDENCE:
        evidence[MAX_EVIDENCE:] = [f"and {len(evidence) - MAX_EVIDENCE} more"]
    if failed:
        evidence.append(f"`{spec.when}` cannot be worked out for these arguments, so it counts as true")
    elif spec.when and not spec.finding:
        evidence.append(f"`{spec.when}` is true")

    def fill(text: str) -> str:
        if "{" not in text:
            return text
        words = {"tool": facts.tool, "agent": facts.agent, "rule": spec.id, "target": value or "the target"}
        words["host"] = (target.host if target else "") or value or "the host"
        return _PLACEHOLDER.sub(lambda found: words[found[1]], text)

    does = "holds" if verdict == "hold" else "denies"
    reason = fill(spec.reason) or f"the policy {does} {f'calls aimed at {value}' if value else 'this call'}"
    change = f"override the rule `{spec.id}` in the policy"
    remedy = fill(spec.remedy) or (
        f"wait for a person to approve it, or {change}" if verdict == "hold" else change
    )
    quarantine = spec.quarantine and verdict == "deny"
    return Ruling(verdict, spec.id, spec.source, reason, remedy, tuple(evidence), value, quarantine)
