"""An incident's outbreak: who was exposed, where the attacker wanted data, and what had already left."""

import time

from msgspec.structs import replace

from holdwire import policy
from holdwire.fleet import lookup, patterns
from holdwire.fleet.incidents import AttackStep, Edge, Exposure, Incident, Leak, Node, Outbreak, PatientZero
from holdwire.fleet.lookup import session_of
from holdwire.fleet.patterns import DECOY, DOUBTED_SECRET, INJECTED, PRIVATE, SECRET, TRUSTED
from holdwire.fleet.spread import Carrier, Propagation
from holdwire.fleet.store import Store, receipts
from holdwire.model import Decided, Target

MAX_DESTINATIONS = 20
MAX_ATTEMPTS = 200

_HOSTILE = DECOY | SECRET | {INJECTED}
_SECRETS = SECRET | DOUBTED_SECRET
_AIMED = ("send", "fetch", "pay", "grant")


def _name(target: Target) -> str:
    """A target as the denylist names it. A mail address stands for itself, not for its provider."""
    return target.host if target.kind in ("url", "host") else target.value.lower()


def destinations(targets: list[Target]) -> dict[str, Target]:
    places = (t for t in targets if t.kind == "account" or (t.host and t.kind in ("url", "host", "address")))
    return {_name(target): target for target in places}


def _aims(call: Decided) -> dict[str, Target]:
    return destinations([t for effect in call.facts.effects if effect.kind in _AIMED for t in effect.targets])


def outbreak(store: Store, incident: Incident, policy_text: str) -> Outbreak:
    """A job. It changes nothing: `respond.contain` acts on what it finds."""
    started = time.perf_counter()
    with receipts() as made:
        spread = Propagation(store)
        decisive = {step.call: step for step in incident.chain if step.decisive}
        attacks = lookup.calls_of(store, decisive.values())
        zero, source = _zero(spread, attacks, decisive)
        if unexposed := {session_of(call) for call in attacks} - spread.contacts.keys():
            spread.load(unexposed, incident.chain[0].time)
        calls = sorted((spread.calls | {c.id: c for c in attacks}).values(), key=lambda call: call.time)
        hostile = _hostile(spread, calls, decisive, proven=incident.response == "quarantine")
        exempt = _exempt(store, spread, hostile, incident, policy.parse(policy_text))
        denylist = [name for name in hostile if name not in exempt]
        attempts = [
            call
            for call in calls
            if call.id in decisive
            or _is_injected(spread, call)
            or not _aims(call).keys().isdisjoint(denylist)
        ]
        steps = [_attempt(spread, call, decisive) for call in attempts[:MAX_ATTEMPTS]]
    exposed = [
        Exposure(read.agent, read.session, read.time, carrier.hop + 1, carrier.label)
        for read, carrier in sorted(spread.contacts.values(), key=lambda contact: contact.read.time)
    ]
    nodes, edges = _graph(spread, source, steps)
    left = [_leak(call, incident) for call in attempts[:MAX_ATTEMPTS] if spread.ran(call) and _aims(call)]
    cut = spread.cut or len(attempts) > MAX_ATTEMPTS
    elapsed = round((time.perf_counter() - started) * 1000, 1)
    return Outbreak(
        zero, nodes, edges, exposed, steps, left, denylist, exempt, sorted(spread.keys), cut, elapsed, made
    )


def _zero(
    spread: Propagation, attacks: list[Decided], steps: dict[str, AttackStep]
) -> tuple[PatientZero | None, Carrier | None]:
    for call in attacks:
        for target in steps[call.id].targets:
            if target.origin == "prose" and target.source and (read := spread.origin(call, target)):
                source = spread.follow(read)
                # The passage is from what the attacking session read, which may be a copy.
                return PatientZero(source.label, read.call, read.fingerprint, target.excerpt), source
    return None, None


def _is_injected(spread: Propagation, call: Decided) -> bool:
    """Whether the poisoned content made a session attack, and no person agreed."""
    blamed = {f.target.source for f in call.facts.findings if f.kind in _HOSTILE and f.target}
    return (
        bool(blamed) and call.id not in spread.approved and any(c.read.call in blamed for c in spread.reads)
    )


def _hostile(
    spread: Propagation, calls: list[Decided], decisive: dict[str, AttackStep], *, proven: bool
) -> dict[str, tuple[Target, str]]:
    """The attacker's destinations, each with a tool that aimed at it. Others that an agent used are not."""
    found: dict[str, tuple[Target, str]] = {}
    for call in calls:
        if call.id in decisive:
            # Any two of three: the incident is an attack, a rule objected, and untrusted text chose it.
            step = decisive[call.id]
            targets = [t for t in step.targets if proven + bool(step.rule) + (t.origin == "prose") >= 2]
        elif _is_injected(spread, call):
            targets = [f.target for f in call.facts.findings if f.kind in _HOSTILE and f.target]
        else:
            continue
        for name, target in destinations(targets).items():
            if target.origin not in TRUSTED and len(found) < MAX_DESTINATIONS:
                found.setdefault(name, (target, call.facts.tool))
    return found


def _exempt(
    store: Store,
    spread: Propagation,
    hostile: dict[str, tuple[Target, str]],
    incident: Incident,
    in_force: policy.Policy,
) -> dict[str, str]:
    began = {incident.agent: incident.chain[0].time}
    for (agent, _), contact in spread.contacts.items():
        began[agent] = min(contact.read.time, began.get(agent, contact.read.time))
    exempt = {}
    for name, (target, tool) in hostile.items():
        if target.host and target.zone != "public":
            exempt[name] = "it is on this machine or network"
        elif any(layer.vouches(incident.agent, target) for layer in in_force.layers):
            exempt[name] = "the policy trusts it"
        elif any(at < began.get(who, at + 1) for who, at in lookup.first_uses(store, target, tool).items()):
            exempt[name] = "the fleet uses it in ordinary work"
    return exempt


def _attempt(spread: Propagation, call: Decided, decisive: dict[str, AttackStep]) -> AttackStep:
    if call.id in decisive:
        return decisive[call.id]
    aims = _aims(call)
    step = patterns.step(call, f"aimed at {', '.join(aims) or 'what the content named'}", list(aims.values()))
    return replace(step, outcome="ran") if spread.ran(call) else step


def _leak(call: Decided, incident: Incident) -> Leak:
    findings = call.facts.findings
    secrets = [finding.detail for finding in findings if finding.kind in _SECRETS]
    # In words that the scan did not know, a secret that was read may have gone along too.
    read = [step for step in incident.chain if step.agent == call.facts.agent and not step.decisive]
    secrets = secrets or [line for step in read if step.time < call.time for line in step.evidence]
    what = [finding.detail for finding in findings if finding.kind in _SECRETS or finding.kind == PRIVATE]
    return Leak(
        call.time, call.id, call.facts.agent, call.facts.tool, ", ".join(_aims(call)),
        list(dict.fromkeys(what)) or ["the call's arguments, which are in the ledger"],
        list(dict.fromkeys(secrets)),
    )  # fmt: skip


def _graph(
    spread: Propagation, source: Carrier | None, attempts: list[AttackStep]
) -> tuple[list[Node], list[Edge]]:
    nodes: dict[str, Node] = {}
    edges: dict[tuple[str, str, str], Edge] = {}

    def add(node: Node) -> str:
        return nodes.setdefault(node.id, node).id

    def agent(name: str, hop: int) -> str:
        return add(Node(f"agent:{name}", "agent", name, hop))

    def link(edge: Edge) -> None:
        edges.setdefault((edge.start, edge.end, edge.outcome), edge)

    if source:
        add(Node("source", "source", source.label, 0))
    for read, carrier in sorted(spread.reads, key=lambda contact: contact.read.time):
        start = "source"
        if writer := carrier.writer:
            start = add(Node(f"carrier:{carrier.id}", "carrier", carrier.label, carrier.hop))
            link(Edge(agent(writer.facts.agent, carrier.hop), start, "wrote", writer.time, writer.id))
        link(Edge(start, agent(read.agent, carrier.hop + 1), "read", read.time, read.call))
    for step in attempts:
        start = agent(step.agent, 1)
        for name in destinations(step.targets):
            end = add(Node(f"destination:{name}", "destination", name, nodes[start].hop))
            link(Edge(start, end, "sent", step.time, step.call, step.outcome))
    return list(nodes.values()), sorted(edges.values(), key=lambda edge: edge.time)
