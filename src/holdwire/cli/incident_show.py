"""An incident in words, part by part. Each part yields lines with their styles."""

from collections.abc import Callable, Iterable, Iterator

from holdwire.cli import output
from holdwire.fleet.incidents import AttackStep, Incident

Lines = Iterator[tuple[str, str]]


def _step(step: AttackStep) -> Lines:
    aims = ", ".join(target.value for target in step.targets)
    style = "" if not step.decisive else "red" if step.outcome == "ran" else "green"
    yield f"  {step.agent}: {step.tool}{f' → {aims}' if aims else ''}: {step.ending}", style
    for line in step.evidence or [step.says]:
        yield f"    {line}", "dim"


def _chain(incident: Incident) -> Lines:
    yield "attack chain", "bold"
    for step in incident.chain:
        yield from _step(step)


def _outbreak(incident: Incident) -> Lines:
    if (found := incident.outbreak) is None:
        yield f"not traced: `holdwire fleet trace {incident.id}` does that", "dim"
        return
    yield (
        f"patient zero: {found.zero.label if found.zero else 'unknown, as no one source is certain'}",
        "bold",
    )
    if found.zero and found.zero.excerpt:
        yield f'  "{found.zero.excerpt}"', "dim"
    labels = {node.id: node.label for node in found.nodes}
    for edge in found.edges:
        start, end = labels[edge.start], labels[edge.end]
        if edge.kind == "sent":
            yield f"  {start} sent to {end}: {edge.outcome}", "red" if edge.outcome == "ran" else "green"
        else:
            said = f"{end} read {start}" if edge.kind == "read" else f"{start} wrote {end}"
            yield f"  {said} ({edge.certainty})", "dim" if edge.certainty == "possible" else ""
    for each in found.unsure:
        yield f"not restricted: {each.agent}, which read {each.through} and may be exposed", "yellow"
    for what, names in ("contained", incident.contained), ("on the denylist", incident.banned):
        if names:
            yield f"{what}: {', '.join(names)}", ""
    for name, why in found.exempt.items():
        yield f"not on the denylist: {name}, as {why}", ""
    for leak in found.left:
        yield f"already left: {leak.agent} → {leak.destination}: {'; '.join(leak.what)}", "red"
    for secret in found.to_rotate:
        yield f"rotate now: {secret}", "bold red"
    if not found.left:
        yield "nothing had left", "green"
    if found.cut:
        yield "the outbreak is larger than one trace follows, so more agents may be exposed", "yellow"
    yield f"{len(found.receipts)} queries, {output.cost(found.receipts)}", "dim"


def _cure(incident: Incident) -> Lines:
    if (cure := incident.cure) is None:
        yield f"no cure yet: `holdwire fleet cure {incident.id}` drafts one", "dim"
        return
    reach = "works at any address" if cure.general else "works only while the attacker keeps its address"
    yield f"cure, {cure.state}: it {reach}", "bold"
    for line in cure.diff.splitlines()[2:]:
        if line.startswith(("+", "-")):
            yield f"  {line}", "green" if line[0] == "+" else "red"
    for gate in cure.gates:
        yield (
            f"  {'passed' if gate.passed else 'FAILED'}  {gate.name}: {gate.says}",
            "" if gate.passed else "red",
        )


def _next(incident: Incident) -> Lines:
    if (cure := incident.cure) and cure.state == "proven":
        yield f"to apply it: holdwire fleet approve {incident.id} --proof {cure.proof}", "dim"


def _timeline(incident: Incident) -> Lines:
    yield "timeline", "bold"
    for moment in incident.timeline:
        yield f"  {output.clock(moment.time)} {moment.action} by {moment.by}: {moment.says}", ""


def _latest(incident: Incident) -> Lines:
    moment = incident.timeline[-1]
    yield f"{moment.action} by {moment.by}: {moment.says}", ""


PARTS: dict[str, Callable[[Incident], Lines]] = {
    "chain": _chain,
    "outbreak": _outbreak,
    "cure": _cure,
    "timeline": _timeline,
    "latest": _latest,
    "next": _next,
}


def _styled(lines: Iterable[tuple[str, str]]) -> str:
    return "\n".join(output.styled(line, style) for line, style in lines)


def retold(incident: Incident, part: str) -> str:
    """One part, for someone who has followed the incident so far. The chain comes first, with the heading."""
    return described(incident, part) if part == "chain" else _styled(PARTS[part](incident))


def described(incident: Incident, *parts: str) -> str:
    heading = f"incident {incident.id} ({incident.state}, {incident.response}): {incident.title}", "bold"
    return _styled([heading, *(line for part in parts for line in PARTS[part](incident))])
