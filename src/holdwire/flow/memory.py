"""What one session remembers, in parts. `state/memory.py` locks and stores it."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from holdwire.analysis import code_mode
from holdwire.analysis.decoys import DecoyIndex
from holdwire.analysis.secrets.hiding import scrub_record
from holdwire.flow import copying
from holdwire.flow.consent import Consent
from holdwire.flow.orders import MAX_PROMPT
from holdwire.flow.provenance import Provenance
from holdwire.flow.recall import Recall
from holdwire.flow.secrets import SecretTrail
from holdwire.flow.written import Written
from holdwire.model import Analysis, Facts, Finding, Progress, Result
from holdwire.state.memory import StoredMemory
from holdwire.state.storage import Journal


class Memory(StoredMemory):
    def __init__(
        self, key: bytes, decoys: Callable[[], DecoyIndex], cwd: str, journal: Journal | None
    ) -> None:
        self._decoys = decoys
        super().__init__(key, cwd, journal)

    def _reset(self) -> None:
        self.secrets = SecretTrail(self._keeper("secrets"), self._key, self._decoys)
        self.provenance = Provenance(self._keeper("provenance"), self._key, self.secrets.redact_secrets)
        self.written = Written(self._keeper("written"), self.secrets.redact)
        self.consent = Consent(self._keeper("consent"), self._key)
        self.recall = Recall(self._keeper("recall"))
        self.progress = Progress()
        self.awaited = ""  # the id of a call that ran, and whose result must still be reported
        self.awaits_content = False  # that call was to a tool for reading or fetching
        self._lost = False

    def _replay(self, part: str, note: Any) -> None:
        if part == "progress":
            self.progress = msgspec.convert(note, Progress)
        elif part == "awaited":
            self.awaited, self.awaits_content = note
        elif part == "lost":
            self._lost = True
        else:
            self._parts()[part].replay(note)

    def _lose(self) -> None:
        self._lost = True
        self.provenance.lose()

    def _parts(self) -> dict[str, SecretTrail | Provenance | Written | Consent | Recall]:
        return {
            "secrets": self.secrets,
            "provenance": self.provenance,
            "written": self.written,
            "consent": self.consent,
            "recall": self.recall,
        }

    def _snapshot(self) -> Iterator[tuple[str, Any]]:
        if self._lost:
            yield "lost", None
        yield "progress", self.progress
        yield "awaited", (self.awaited, self.awaits_content)
        for name, part in self._parts().items():
            yield from ((name, note) for note in part.snapshot())

    def scrub_record(self, json: bytes) -> bytes:
        return scrub_record(json, self.secrets.known())

    def prompt(self, text: str, role: str, id: str = "") -> None:
        self.secrets.prompt(text, role)
        self.provenance.prompt(text, role, id)
        if role == "user":
            self.consent.prompt(self.secrets.redact_secrets(text[:MAX_PROMPT]))

    def trace(self, analysis: Analysis) -> None:
        self.provenance.trace(analysis)
        if analysis.facts.findings:
            _share_origins(analysis.facts)
        for inner in analysis.calls:
            self.trace(inner)
            code_mode.gather(analysis, inner)
        self.secrets.trace(analysis)
        self.consent.trace(analysis)
        if copying.may_pass_on(analysis):
            self.provenance.note_copies(analysis, self.secrets.redact)
        self.state_loss(analysis)

    def state_loss(self, analysis: Analysis) -> None:
        if self._lost:  # any call may turn on a script, a secret or a count that is no longer known
            analysis.facts.findings.append(
                Finding("flow.lost", "its journal was cut, removed or has expired")
            )

    def ran(self, analysis: Analysis) -> None:
        for each in analysis.calls or (analysis,):
            self.provenance.ran(each)
        self.secrets.ran(analysis)
        self.consent.ran(analysis, self.provenance.has_seen)
        self.written.ran(analysis)

    def observe(self, analysis: Analysis, result: Result) -> None:
        if analysis.calls:
            analysis, result = code_mode.printed(analysis, result)
        self.secrets.observe(analysis, result)  # first, so that provenance keeps none of what it learns
        self.provenance.observe(analysis, result, self.secrets.without_passwords)
        self.written.observe(analysis, result.text)
        # The user has answered a plan, which ends "change nothing yet".
        if analysis.call.tool == "ExitPlanMode":
            self.consent.prompt("")

    def move(self, progress: Progress) -> None:
        if progress is not self.progress:
            self._note("progress", progress)
        self.progress = progress

    def await_result(self, call: str, *, content: bool = False) -> None:
        self._note("awaited", (call, content))
        self.awaited, self.awaits_content = call, content

    def distrust(self) -> None:
        self.provenance.distrust()


def _share_origins(facts: Facts) -> None:
    """A finding that names an effect's target by a copy gets the origin that was traced for it."""
    targets = [target for effect in facts.effects for target in effect.targets]
    known = set(map(astuple, targets))
    traced = {(target.kind, target.value): target for target in targets if target.origin}
    for number, finding in enumerate(facts.findings):
        named = finding.target
        if named and not named.origin and astuple(named) not in known:
            facts.findings[number] = replace(finding, target=traced.get((named.kind, named.value), named))
