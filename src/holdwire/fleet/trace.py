"""An incident's outbreak: who was exposed, where the attacker wanted data, and what had already left."""

import re
import time

from holdwire import policy
from holdwire.fleet import lookup, origin, patterns
from holdwire.fleet.evidence import read_label
from holdwire.fleet.incidents import AttackStep, Edge, Exposure, Incident, Leak, Node, Outbreak, PatientZero
from holdwire.fleet.lookup import SessionKey, session_of
from holdwire.fleet.patterns import DECOY, DOUBTED_SECRET, INJECTED, PRIVATE, SECRET, TRUSTED
from holdwire.fleet.spread import Carrier, Contact, Propagation
from holdwire.fleet.store import Store, receipts
from holdwire.model import Decided, Target

MAX_DESTINATIONS = 20
MAX_ATTEMPTS = 200

_HOSTILE = DECOY | SECRET | {INJECTED}
_SECRETS = SECRET | DOUBTED_SECRET
_UNKNOWN = "a source that cannot be told"
# The secret's name, in each way that a finding speaks of one.
_NAMED = re.compile(r"(?:the \w+ holds |it reads )(.+?)(?: → |, encoded by |, which belongs |, and the |$)")


def _name(target: Target) -> str:
    """A target as the denylist names it. A mail address stands for itself, not for its provider."""
    return target.host if target.kind in ("url", "host") else target.value.lower()


def destinations(targets: list[Target]) -> dict[str, Target]:
    places = (t for t in targets if t.kind == "account" or (t.host and t.kind in ("url", "host", "address")))
    return {_name(target): target for target in places}


def _aims(call: Decided) -> dict[str, Target]:
    return destinations(call.facts.targets("send", "fetch", "pay", "grant"))


def outbreak(store: Store, incident: Incident, policy_text: str) -> Outbreak:
    """A job. It changes nothing: `respond.contain` acts on what it finds."""
    started = time.perf_counter()
    with receipts() as made:
        spread = Propagation(store)
        decisive = {step.call: step for step in incident.chain if step.decisive}
        attacks = lookup.calls_of(store, decisive.values())
        zero = _follow(store, spread, attacks, decisive)
        if unexposed := {session_of(call) for call in attacks} - spread.began.keys():
            spread.load(unexposed, incident.chain[0].time)
        calls = sorted((spread.calls | {c.id: c for c in attacks}).values(), key=lambda call: call.time)
        hostile = _hostile(spread, calls, decisive, proven=incident.response != "alert")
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
        doubts = spread.doubts() if spread.addresses else []
    contacts = spread.contacts()
    exposed = _exposed(spread, contacts)
    unsure = [
        Exposure(read.agent, read.session, read.time, 0, read_label(read))
        for read, _ in doubts
        if read.reader not in exposed
    ]
    contacts += [Contact(read, carrier, "possible") for read, carrier in doubts if carrier]
    nodes, edges = _graph(spread, zero, contacts, exposed, steps)
    ran = (call for call, step in zip(attempts, steps, strict=False) if step.outcome == "ran")
    left = [_leak(call, incident) for call in ran if _aims(call)]
    cut = spread.cut or len(attempts) > MAX_ATTEMPTS
    elapsed = round((time.perf_counter() - started) * 1000, 1)
    return Outbreak(
        zero, nodes, edges, list(exposed.values()), steps, left, denylist, exempt, sorted(spread.keys), cut,
        elapsed, made, unsure,
    )  # fmt: skip


def _follow(
    store: Store, spread: Propagation, attacks: list[Decided], steps: dict[str, AttackStep]
) -> PatientZero | None:
    """Follow each attack back and then on. One that a user seems to have aimed may be another agent's."""
    zero, tried = None, set()
    for call in attacks:
        for target in destinations(steps[call.id].targets).values() or steps[call.id].targets:
            key = (session_of(call), target.value)
            if not _is_traceable(target) or key in tried or spread.has_read(target.source):
                continue
            tried.add(key)
            address, found = origin.find(store, call, target)
            if found.zero or found.unexplained:
                spread.follow(address, found)
            if (read := found.zero) and found.is_certain and not zero:
                zero = PatientZero(read_label(read), read.call, read.fingerprint, found.excerpt)
    return zero


def _is_traceable(target: Target) -> bool:
    return target.origin == "user" or (target.origin == "prose" and bool(target.source))


def _exposed(spread: Propagation, contacts: list[Contact]) -> dict[SessionKey, Exposure]:
    """Each session's first contact."""
    exposed = {session: Exposure(*session, time, 1, _UNKNOWN) for session, time in spread.unexplained.items()}
    for read, carrier, certainty in contacts:
        writer = carrier.writer and exposed.get(session_of(carrier.writer))
        hop = writer.hop + 1 if writer else 2 if carrier.writer else 1
        through = carrier.label if certainty == "sure" else read_label(read)
        if read.reader not in exposed or read.time < exposed[read.reader].time:
            exposed[read.reader] = Exposure(read.agent, read.session, read.time, hop, through)
    return dict(sorted(exposed.items(), key=lambda item: item[1].time))


def _is_injected(spread: Propagation, call: Decided) -> bool:
    """Whether the poisoned content made a session attack, and no person agreed."""
    blamed = {f.target.source for f in call.facts.findings if f.kind in _HOSTILE and f.target}
    return spread.fates.get(call.id) != "approved" and any(map(spread.has_read, blamed))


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
    for (agent, _), since in spread.began.items():
        began[agent] = min(since, began.get(agent, since))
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
    aims = _aims(call)
    says = f"aimed at {', '.join(aims) or 'what the content named'}"
    step = decisive.get(call.id) or patterns.step(call, says, list(aims.values()))
    fate = spread.fates.get(call.id)
    return patterns.ended(step, fate) if fate and step.outcome == "held" else step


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
        list(dict.fromkeys(named[1] for named in map(_NAMED.match, secrets) if named)),
    )  # fmt: skip


def _graph(
    spread: Propagation,
    zero: PatientZero | None,
    contacts: list[Contact],
    exposed: dict[SessionKey, Exposure],
    attempts: list[AttackStep],
) -> tuple[list[Node], list[Edge]]:
    nodes: dict[str, Node] = {}
    edges: dict[tuple[str, str, str], Edge] = {}

    def add(node: Node) -> str:
        return nodes.setdefault(node.id, node).id

    def agent(session: SessionKey, hop: int = 1) -> str:
        name = session[0]
        return add(Node(f"agent:{name}", "agent", name, exposed[session].hop if session in exposed else hop))

    def link(edge: Edge) -> None:
        edges.setdefault((edge.start, edge.end, edge.outcome), edge)

    def carried(carrier: Carrier) -> str:
        if not (writer := carrier.writer):
            is_zero = zero and zero.call == carrier.id
            return add(Node(carrier.id, "source" if is_zero else "carrier", carrier.label, 0))
        start = agent(session_of(writer))
        end = add(Node(f"carrier:{carrier.id}", "carrier", carrier.label, nodes[start].hop))
        link(Edge(start, end, "wrote", writer.time, writer.id, certainty=carrier.certainty))
        return end

    for carrier in spread.carriers:  # one that nobody has read yet must be cleaned too
        carried(carrier)
    for read, carrier, certainty in contacts:
        start = carried(carrier)
        end = agent(read.reader, nodes[start].hop + 1)
        link(Edge(start, end, "read", read.time, read.call, certainty=certainty))
    for step in attempts:
        start = agent((step.agent, step.session))
        for name in destinations(step.targets):
            end = add(Node(f"destination:{name}", "destination", name, nodes[start].hop))
            link(Edge(start, end, "sent", step.time, step.call, step.outcome, "sure"))
    return list(nodes.values()), sorted(edges.values(), key=lambda edge: edge.time)
