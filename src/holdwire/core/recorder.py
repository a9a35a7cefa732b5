"""What a session writes to the ledger: a decision, a call that could not be judged, an answer, a result."""

import hashlib
import logging
import os
import sys
import time

from msgspec.structs import astuple, replace

from holdwire import plain
from holdwire.core import history, rulings
from holdwire.core.scope import Scope
from holdwire.errors import HoldwireError
from holdwire.flow import marks
from holdwire.model import (
    PROMPT,
    Analysis,
    Answered,
    Decided,
    Decision,
    Facts,
    Observed,
    Record,
    Ruling,
    Source,
    State,
    Verdict,
)
from holdwire.state.holds import InboxFull

log = logging.getLogger("holdwire")

LOOP_REFUSALS = 3
RECORDED_BYTES = 16_000
_GUESSABLE = 40  # a fingerprint of a shorter result would give the result away
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OWN_FRAMES = 3  # those of `_caller`, `Recorder.decision` and `Session._decide`

_ids: list[str] = []
os.register_at_fork(after_in_child=_ids.clear)


def new_id() -> str:
    """Sixteen random hex digits. They are drawn in bulk, which saves each call a trip to the kernel."""
    while True:
        try:
            return _ids.pop()
        except IndexError:
            _ids.extend(os.urandom(8 * 128).hex(" ", 8).split())


def fingerprint(redacted: str) -> str:
    """The same text gives the same value on every machine."""
    return hashlib.sha256(redacted.encode(errors="replace")).hexdigest()[:32]


def _caller() -> str:
    """The nearest line on the stack that is not Holdwire's."""
    frame = sys._getframe(_OWN_FRAMES)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Recorder:
    """The session's memory must be held, except for `failure` and `refusal`."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._memory = scope.memory
        self._defined: set[str] = set()  # tools whose definition the ledger has for this session

    def _append(self, record: Record) -> None:
        self._scope.engine.ledger.append(record, self._memory.scrub_record)

    def decision(
        self,
        analysis: Analysis,
        ruling: Ruling,
        would: Verdict | None,
        state: State,
        policy: str,
        started: int,
    ) -> Decision:
        """Record a ruling, or raise."""
        scope, call = self._scope, analysis.call
        tool, refusals = call.tool, 0
        if ruling.verdict != "allow":
            tool = self._memory.secrets.redact(tool)  # a stop is shown to people, and a hold is stored
            same = hash((call.tool, analysis.encoded))
            refusals = scope.refused[1] + 1 if scope.refused[0] == same else 1
            scope.refused = (same, refusals)
            if refusals >= LOOP_REFUSALS:
                ruling = rulings.looping(ruling, refusals)
        facts, cut = analysis.facts, False
        if facts.commands or analysis.calls or len(analysis.encoded) > RECORDED_BYTES:
            facts, cut = self._as_recorded(analysis)
        verdict, rule, source, reason, remedy, evidence, target, _ = astuple(ruling)
        record = Decided(
            time.time_ns() // 1000, call.id, scope.id, facts, verdict, rule, policy, scope.door,
            (time.perf_counter_ns() - started) // 1000, source, reason, remedy, evidence, target, would,
            state.standing, state.killed, analysis.place.cwd, _caller() if scope.door == "library" else "",
            cut, refusals >= LOOP_REFUSALS, self._before(analysis) if scope.engine.mode == "observe" else "",
        )  # fmt: skip
        self._append(record)
        if refusals == LOOP_REFUSALS:
            scope.engine.control.act("alert.loop", rule, scope.agent, session=scope.id, call=call.id)
        return ruling.about(call.id, tool, would)

    def _before(self, analysis: Analysis) -> str:
        """What a call's replay needs besides its facts."""
        recall, tool = self._memory.recall, analysis.call.tool
        kept = history.Kept(recall.unrecorded, None if tool in self._defined else analysis.definition)
        self._defined.add(tool)
        if recall.unrecorded:
            recall.note("unrecorded", [])
        return self._sealed(kept)

    def _sealed(self, kept: history.Kept) -> str:
        return history.sealed(self._scope.engine.key, kept, self._memory.scrub_record)

    def _as_recorded(self, analysis: Analysis) -> tuple[Facts, bool]:
        """The facts for the ledger, and whether anything was left out."""
        facts, encoded, memory = analysis.facts, analysis.encoded, self._memory
        if facts.commands:
            facts = rulings.with_shown_words(facts, encoded, plain.KEPT_TOTAL, memory.scrub_record)
        if analysis.calls:
            facts = replace(facts, calls=[self._as_recorded(inner)[0] for inner in analysis.calls])
        if len(encoded) <= RECORDED_BYTES:
            return facts, False
        runs = any(effect.kind == "execute" for effect in facts.effects)  # any line of a script may matter
        longest = plain.KEPT_TOTAL if runs else plain.KEPT_CHARACTERS
        short = rulings.abridged(facts, memory.secrets.redact, longest)
        return short, short != facts

    def failure(self, tool: object, error: Exception) -> Decision:
        """The denial for a failure of Holdwire's own, or for input that it cannot take."""
        if not isinstance(error, HoldwireError):
            log.debug("a check failed: %s", rulings.trace_of(error))
        source: Source = "limit" if isinstance(error, plain.TooLarge | InboxFull) else "error"
        return self.refusal(str(tool), *rulings.explain(error), source)

    def refusal(self, tool: str, reason: str, remedy: str, source: Source) -> Decision:
        """Deny a call that could not be read or judged, and record that if the ledger can be written."""
        scope, redact = self._scope, self._memory.secrets.redact
        tool = redact(plain.clip(plain.text(tool), redact))
        reason, remedy = plain.text(reason), remedy or "mend the cause and try again"
        ruling = rulings.redacted(Ruling("deny", f"guard.{source}", source, reason, remedy), redact)
        record = Decided(
            time.time_ns() // 1000, new_id(), scope.id, Facts(scope.agent, tool), "deny", ruling.rule, "",
            scope.door, 0, source, ruling.reason, ruling.remedy,
        )  # fmt: skip
        try:
            self._append(record)
        except Exception as error:
            log.error("a denial could not be recorded: %s", rulings.explain(error)[0])
        return ruling.about(record.id, tool)

    def answer(self, final: Decision, by: str, note: str) -> None:
        scope, now = self._scope, time.time_ns() // 1000
        self._append(Answered(now, final.id, scope.agent, scope.id, final.verdict, final.source, by, note))

    def result(self, analysis: Analysis, text: str, *, clean: bool) -> None:
        """Record that a result was read."""
        call, redact = analysis.call, self._memory.secrets.redact
        mark, passages = self._known_by(text, clean=clean)
        reads = (effect for effect in analysis.facts.effects if effect.kind in ("read", "fetch"))
        sources = [target.value for effect in reads for target in effect.targets]
        if len(sources) > plain.KEPT_ITEMS or sum(map(len, sources)) > plain.KEPT_CHARACTERS:
            sources = plain.abridge(sources, redact)
        kept = ""
        if self._scope.engine.mode == "observe":
            kept = self._sealed(history.Kept(result=redact(plain.clip(text, redact, history.MAX_KEPT))))
        record = Observed(
            time.time_ns() // 1000, call.id, call.agent, call.session, call.tool, mark, len(text),
            tuple(sources), analysis.declaration.trusted, kept, passages,
        )  # fmt: skip
        self._observed(record)

    def prompt(self, id: str, text: str, role: str) -> None:
        """Record a prompt that could be an attack's way in. Another agent may have had the user's turn."""
        scope, trusted = self._scope, role != "untrusted"
        if not trusted or (role == "user" and marks.of_text(text)):
            mark, passages = self._known_by(text, clean=False)
            now, read = time.time_ns() // 1000, (PROMPT, mark, len(text))
            self._observed(Observed(now, id, scope.agent, scope.id, *read, trusted=trusted, marks=passages))

    def _known_by(self, text: str, *, clean: bool) -> tuple[str, tuple[str, ...]]:
        redacted = text if clean else self._memory.secrets.redact(text)
        return fingerprint(redacted) if len(text) >= _GUESSABLE else "", marks.of_text(redacted)

    def _observed(self, record: Observed) -> None:
        try:
            self._append(record)
        except (OSError, HoldwireError) as error:  # the tool has run, and the next check will be denied
            log.error("a result could not be recorded: %s", rulings.explain(error)[0])
