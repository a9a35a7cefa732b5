"""Ledger records as rows of the store, and calls back from it."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, Literal

import msgspec
from msgspec import Struct

from holdwire.fleet import schema
from holdwire.ledger import Entry
from holdwire.model import (
    Answered,
    Decided,
    Effect,
    Facts,
    Finding,
    Observed,
    Source,
    SpecSummary,
    Standing,
    Target,
    Verdict,
)

LATEST = 4_000_000_000_000_000  # another machine's record may claim any number, and must still fit

COLUMNS = {
    "calls": f"{schema.CALL}, seq, effects, findings, labels, targets, hosts, kind, route, marks",
    "results": "time, id, agent, session, tool, fingerprint, size, sources, trusted, marks, chain, seq",
    "answers": "time, id, agent, session, verdict, source, by, reason, chain, seq",
    "actions": "time, action, by, subject, detail, chain, seq",
}


class Analysed(Struct, omit_defaults=True, gc=False):
    """The column `facts`: a call's facts, less those that have a column of their own."""

    effects: list[Effect] = []
    findings: list[Finding] = []
    labels: list[str] = []
    workspace: str = ""
    home: str = ""
    commands: list[tuple[str, ...]] = []
    calls: list[Facts] = []
    spec: SpecSummary | None = None
    context: dict[str, Any] = {}
    limits: dict[str, float | None] = {}
    bound: bool = False
    copied: tuple[Target, ...] = ()
    marks: tuple[str, ...] = ()


_encode = msgspec.json.Encoder().encode
_arguments = msgspec.json.Decoder(dict[str, Any]).decode
_analysed = msgspec.json.Decoder(Analysed).decode


class StoredCall(Struct, frozen=True, array_like=True, gc=False):
    """What selecting `schema.CALL` from `calls` gives."""

    time: int
    id: str
    agent: str
    session: str
    tool: str
    verdict: Verdict
    would: Verdict | Literal[""]
    rule: str
    source: Source
    policy: str
    door: str
    micros: int
    standing: Standing
    killed: bool
    cut: bool
    loop: bool
    reason: str
    remedy: str
    evidence: tuple[str, ...]
    target: str
    cwd: str
    caller: str
    args: str
    facts: str
    chain: str
    synthetic: bool

    def decided(self) -> Decided:
        """The record as the ledger has it."""
        rest = _analysed(self.facts)
        facts = Facts(
            self.agent, self.tool, _arguments(self.args), rest.effects, rest.findings, rest.labels,
            rest.workspace, rest.home, rest.commands, self.cwd, rest.calls, rest.spec, rest.context,
            rest.limits, rest.bound, rest.copied, rest.marks,
        )  # fmt: skip
        return Decided(
            self.time, self.id, self.session, facts, self.verdict, self.rule, self.policy, self.door,
            self.micros, self.source, self.reason, self.remedy, self.evidence, self.target,
            self.would or None, self.standing, self.killed, self.cwd, self.caller, self.cut, self.loop,
        )  # fmt: skip


def _number(value: object) -> int:
    return int.from_bytes(blake2b(_encode(value), digest_size=8).digest())


def _within(value: int, most: int) -> int:
    return value if 0 <= value <= most else 0 if value < 0 else most


def call_row(call: Decided, chain: str, seq: int) -> tuple[object, ...]:
    """Calls of one `kind` differ only in arguments and targets' values, and of one `route` not in hosts."""
    facts = call.facts
    effects, findings, targets = [], [], []
    outline: list[object] = []
    aimed = []
    for effect in facts.effects:
        effects.append(effect.kind)
        outline.append((effect.kind, effect.via, len(effect.targets)))
        aimed += effect.targets
        for target in effect.targets:
            targets.append(target.value)
    outline += dict.fromkeys(command[0] for command in facts.commands)
    outline += [(inner.tool, [command[0] for command in inner.commands]) for inner in facts.calls]
    for finding in facts.findings:
        findings.append(finding.kind)
        # A finding belongs to the effects that aim at the same value.
        shared = finding.target and [value == finding.target.value for value in targets]
        outline.append((finding.kind, shared, finding.vouched))
        if finding.target:
            aimed.append(finding.target)
    hosts: dict[str, None] = {}
    route = []
    for target in aimed:
        outline.append((target.kind, target.zone, target.origin, not target.host, not target.link))
        if target.host:
            hosts[target.host] = None
            route.append((target.host, target.value if target.kind == "address" else ""))
    would = call.would or ""
    said = (call.verdict, would, call.rule, call.source, call.policy, call.standing, call.killed, call.cut)
    analysed = Analysed(
        facts.effects, facts.findings, facts.labels, facts.workspace, facts.home, facts.commands, facts.calls,
        facts.spec, facts.context, facts.limits, facts.bound, facts.copied, facts.marks,
    )  # fmt: skip
    return (
        _within(call.time, LATEST), call.id, facts.agent, call.session, facts.tool, call.verdict, would,
        call.rule, call.source, call.policy, call.door, _within(call.micros, 0xFFFFFFFF), call.standing,
        call.killed, call.cut, call.loop, call.reason, call.remedy, call.evidence, call.target, call.cwd,
        call.caller, _encode(facts.args).decode(), _encode(analysed).decode(), chain, False, seq, effects,
        findings, facts.labels, targets, list(hosts),
        _number((facts.agent, facts.tool, said, facts.labels, outline)), _number(route) if route else 0,
        facts.marks,
    )  # fmt: skip


def by_table(entries: Iterable[Entry]) -> dict[str, bytearray]:
    """The rows of each table in `COLUMNS`, as lines of JSON."""
    tables = {name: bytearray() for name in COLUMNS}
    append = msgspec.json.Encoder().encode_into
    for entry in entries:
        r, place = entry.record, (entry.chain, entry.seq)
        if isinstance(r, Decided):
            name, row = "calls", call_row(r, *place)
        else:
            if isinstance(r, Observed):
                read = (r.tool, r.fingerprint, _within(r.size, LATEST), r.sources, r.trusted, r.marks)
                name, row = "results", (r.id, r.agent, r.session, *read)
            elif isinstance(r, Answered):
                name, row = "answers", (r.id, r.agent, r.session, r.verdict, r.source, r.by, r.reason)
            else:
                name, row = "actions", (r.action, r.by, r.subject, _encode(r.detail).decode())
            row = (_within(r.time, LATEST), *row, *place)
        lines = tables[name]
        append(row, lines, -1)
        lines += b"\n"
    return tables
