"""What a session writes to the ledger: a decision, a call that could not be judged, and a result."""

from __future__ import annotations

import hashlib
import logging
import os
import sys
import time
from typing import TYPE_CHECKING

from msgspec.structs import astuple, replace

from holdwire import plain
from holdwire.core import rulings
from holdwire.errors import HoldwireError
from holdwire.model import Analysis, Decided, Decision, Facts, Observed, Ruling, Source, State, Verdict

if TYPE_CHECKING:
    from holdwire.core.session import Session

log = logging.getLogger("holdwire")

LOOP_REFUSALS = 3
RECORDED_BYTES = 16_000
_GUESSABLE = 40  # a fingerprint of a shorter result would give the result away
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

_ids: list[str] = []
os.register_at_fork(after_in_child=_ids.clear)


def new_id() -> str:
    """Sixteen random hex digits. They are drawn in bulk, which saves each call a trip to the kernel."""
    while True:
        try:
            return _ids.pop()
        except IndexError:
            _ids.extend(os.urandom(8 * 128).hex(" ", 8).split())


def decision(
    session: Session,
    analysis: Analysis,
    ruling: Ruling,
    would: Verdict | None,
    state: State,
    policy: str,
    started: int,
) -> Decision:
    """Record a ruling, or raise. The session's memory must be held."""
    call, secrets = analysis.call, session.memory.secrets
    tool, refusals = call.tool, 0
    if ruling.verdict != "allow":
        tool = secrets.redact(tool)  # a stop is shown to people, and a hold is stored
        same = hash((call.tool, analysis.encoded))
        refusals = session.refused[1] + 1 if session.refused[0] == same else 1
        session.refused = (same, refusals)
        if refusals >= LOOP_REFUSALS:
            ruling = rulings.looping(ruling, refusals)
    facts, cut = _as_recorded(session, analysis)
    verdict, rule, source, reason, remedy, evidence, target, _ = astuple(ruling)
    record = Decided(
        time.time_ns() // 1000, call.id, session.id, facts, verdict, rule, policy, session.door,
        (time.perf_counter_ns() - started) // 1000, source, reason, remedy, evidence, target, would,
        state.standing, state.killed, analysis.place.cwd, _caller() if session.door == "library" else "",
        cut, refusals >= LOOP_REFUSALS,
    )  # fmt: skip
    session.guard.ledger.append(record, session.memory.scrub_record)
    if refusals == LOOP_REFUSALS:
        session.guard.control.act("alert.loop", rule, session.agent, session=session.id, call=call.id)
    return Decision(call.id, tool, verdict, rule, source, reason, remedy, evidence, target, would)


def _as_recorded(session: Session, analysis: Analysis) -> tuple[Facts, bool]:
    """The facts for the ledger, and whether anything was left out."""
    facts, encoded, memory = analysis.facts, analysis.encoded, session.memory
    if facts.commands:
        facts = rulings.with_shown_words(facts, encoded, plain.KEPT_TOTAL, memory.scrub_record)
    if analysis.calls:
        facts = replace(facts, calls=[_as_recorded(session, inner)[0] for inner in analysis.calls])
    if len(encoded) <= RECORDED_BYTES:
        return facts, False
    runs = any(effect.kind == "execute" for effect in facts.effects)  # any line of a script may matter
    short = rulings.abridged(
        facts, memory.secrets.redact, plain.KEPT_TOTAL if runs else plain.KEPT_CHARACTERS
    )
    return short, short != facts


def _caller() -> str:
    frame = sys._getframe(4)  # past `decision`, `_decide` and `check`
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def refusal(session: Session, tool: str, reason: str, remedy: str, source: Source) -> Decision:
    """Deny a call that could not be read or judged, and record that if the ledger can be written."""
    secrets = session.memory.secrets
    tool = secrets.redact(plain.clip(plain.text(tool), secrets.redact))
    reason, remedy = plain.text(reason), remedy or "mend the cause and try again"
    ruling = rulings.redacted(Ruling("deny", f"guard.{source}", source, reason, remedy), secrets.redact)
    record = Decided(
        time.time_ns() // 1000, new_id(), session.id, Facts(session.agent, tool), "deny", ruling.rule, "",
        session.door, 0, source, ruling.reason, ruling.remedy,
    )  # fmt: skip
    try:
        session.guard.ledger.append(record, session.memory.scrub_record)
    except Exception as error:
        log.error("a denial could not be recorded: %s", rulings.explain(error)[0])
    return Decision(record.id, tool, "deny", ruling.rule, source, ruling.reason, ruling.remedy)


def fingerprint(redacted: str) -> str:
    """The same text gives the same value on every machine."""
    return hashlib.sha256(redacted.encode(errors="replace")).hexdigest()[:32]


def result(session: Session, analysis: Analysis, text: str, *, clean: bool) -> None:
    """Record that a result was read. The session's memory must be held."""
    call, secrets = analysis.call, session.memory.secrets
    mark = fingerprint(text if clean else secrets.redact(text)) if len(text) >= _GUESSABLE else ""
    sources = [
        target.value
        for effect in analysis.facts.effects
        if effect.kind in ("read", "fetch")
        for target in effect.targets
    ]
    if len(sources) > plain.KEPT_ITEMS or sum(map(len, sources)) > plain.KEPT_CHARACTERS:
        sources = plain.abridge(sources, secrets.redact)
    record = Observed(
        time.time_ns() // 1000, call.id, session.agent, session.id, call.tool, mark, len(text),
        tuple(sources), analysis.declaration.trusted,
    )  # fmt: skip
    try:
        session.guard.ledger.append(record, session.memory.scrub_record)
    except (OSError, HoldwireError) as error:  # the tool has run, and the next check will be denied
        log.error("a result could not be recorded: %s", rulings.explain(error)[0])
