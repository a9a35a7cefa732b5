"""One session's memory: its parts, and the lock and journal that keep them whole."""

import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from holdwire.analysis import code_mode
from holdwire.analysis.decoys import DecoyIndex
from holdwire.analysis.secrets.hiding import scrub_record
from holdwire.errors import HoldwireError
from holdwire.flow.provenance import Provenance
from holdwire.flow.secrets import SecretTrail
from holdwire.flow.written import Written
from holdwire.model import Analysis, Finding, Progress, Result
from holdwire.state.journal import Journal, News
from holdwire.state.seal import seal, unseal

_SEALED = ("root", "secrets", "written")  # a path may hold a secret; provenance seals its own notes


def _stored(key: bytes, part: str, note: Any) -> tuple[str, Any]:
    return part, seal(key, note) if part in _SEALED else note


class Memory:
    """Use it inside `with`: that excludes other threads and processes, and saves what changed."""

    def __init__(
        self, key: bytes, decoys: Callable[[], DecoyIndex], cwd: str, journal: Journal | None
    ) -> None:
        self._key = key
        self._decoys = decoys
        self._journal = journal
        self._lock = threading.Lock()
        self._holder = 0  # the thread that has the lock
        self._missed = False  # something was read while the memory was out of reach
        self.root = cwd  # where the session began
        self._reset()

    def _reset(self) -> None:
        self.secrets = SecretTrail(self._keeper("secrets"), self._key, self._decoys)
        self.provenance = Provenance(self._keeper("provenance"), self._key, self.secrets.redact_secrets)
        self.written = Written(self._keeper("written"), self.secrets.redact)
        self.progress = Progress()
        self.awaited = ""  # the id of a call that ran, and whose result must still be reported
        self.awaits_content = False  # that call was to a tool for reading or fetching
        self._begun = self._lost = False

    def _keeper(self, part: str) -> Callable[[Any], None] | None:
        if self._journal is None:
            return None
        unwritten, key = self._journal.unwritten, self._key
        return lambda note: unwritten.append(_stored(key, part, note))

    @property
    def unsaved(self) -> bool:
        return self._missed or bool(self._journal and self._journal.unwritten)

    def __enter__(self) -> None:
        if not self._lock.acquire(False):
            self._wait()
        self._holder = threading.get_ident()
        if self._journal or self._missed:
            try:
                self._bring_up_to_date()
            except BaseException:
                self._holder = 0
                self._lock.release()
                raise

    def __exit__(self, *_: object) -> None:
        try:
            if journal := self._journal:
                try:
                    if journal.unwritten and journal.flush():
                        journal.rewrite(self._snapshot())
                finally:
                    journal.unlock()
        finally:
            self._holder = 0
            self._lock.release()

    def _wait(self) -> None:
        """Take the lock, unless its holder can never give it up."""
        if self._holder == threading.get_ident():
            raise HoldwireError(
                "the session was called from inside one of its own calls",
                help="middleware and analysers must not call the session or its guarded tools",
            )
        while not self._lock.acquire(timeout=0.1):
            holder = self._holder
            if holder and holder not in sys._current_frames() and holder == self._holder:
                raise HoldwireError(
                    "another thread was using the session when this process forked",
                    help="make a new guard in the new process",
                )

    def _bring_up_to_date(self) -> None:
        journal = self._journal
        news = journal.lock() if journal else None
        try:
            if journal and news:
                self._catch_up(journal, news)
            if journal and not self._begun:
                self._begun = True
                journal.unwritten.append(_stored(self._key, "root", self.root))
            if self._missed:
                self._missed = False
                self.distrust()
        except BaseException:
            if journal:
                journal.forget()
                journal.unlock()
            raise

    def _catch_up(self, journal: Journal, news: News) -> None:
        notes, lost = news.notes, news.lost
        if news.anew:
            self._reset()
            notes += msgspec.msgpack.decode(msgspec.msgpack.encode(journal.unwritten))
        for part, note in notes:
            if part in _SEALED and (note := unseal(self._key, note)) is None:
                lost = True
            elif part == "root":
                self.root, self._begun = self.root if self._begun and self.root else note, True
            elif part == "progress":
                self.progress = msgspec.convert(note, Progress)
            elif part == "awaited":
                self.awaited, self.awaits_content = note
            elif part == "lost":
                self._lost = True
            else:
                self._parts()[part].replay(note)
        if lost:
            self._lost = True
            self.provenance.lose()
            journal.rewrite(self._snapshot())
            journal.unlock()
            if later := journal.lock():
                self._catch_up(journal, later)

    def _parts(self) -> dict[str, SecretTrail | Provenance | Written]:
        return {"secrets": self.secrets, "provenance": self.provenance, "written": self.written}

    def _snapshot(self) -> Iterator[tuple[str, Any]]:
        yield _stored(self._key, "root", self.root)
        if self._lost:
            yield "lost", None
        yield "progress", self.progress
        yield "awaited", (self.awaited, self.awaits_content)
        for name, part in self._parts().items():
            yield from (_stored(self._key, name, note) for note in part.snapshot())

    def scrub_record(self, json: bytes) -> bytes:
        return scrub_record(json, self.secrets.known())

    def prompt(self, text: str, role: str) -> None:
        self.secrets.prompt(text, role)
        self.provenance.prompt(text, role)

    def trace(self, analysis: Analysis) -> None:
        self.provenance.trace(analysis)
        for inner in analysis.calls:
            self.trace(inner)
            code_mode.gather(analysis, inner)
        self.secrets.trace(analysis)
        if self._lost:  # any call may turn on a script, a secret or a count that is no longer known
            analysis.facts.findings.append(
                Finding("flow.lost", "its journal was cut, removed or has expired")
            )

    def ran(self, analysis: Analysis) -> None:
        for each in analysis.calls or (analysis,):
            self.provenance.ran(each)
        self.secrets.ran(analysis)
        self.written.ran(analysis)

    def observe(self, analysis: Analysis, result: Result) -> None:
        if analysis.calls:
            analysis, result = code_mode.printed(analysis, result)
        self.secrets.observe(analysis, result)  # first, so that provenance keeps none of what it learns
        self.provenance.observe(analysis, result)
        self.written.observe(analysis, result.text)

    def begin_at(self, cwd: str) -> None:
        """Give a session that began with no folder the first that it names."""
        if cwd and not self.root:
            self.root = cwd
            if self._journal:
                self._journal.unwritten.append(_stored(self._key, "root", cwd))

    def move(self, progress: Progress) -> None:
        if self._journal and progress is not self.progress:
            self._journal.unwritten.append(("progress", progress))
        self.progress = progress

    def await_result(self, call: str, *, content: bool = False) -> None:
        if self._journal:
            self._journal.unwritten.append(("awaited", (call, content)))
        self.awaited, self.awaits_content = call, content

    def miss(self) -> None:
        """`distrust`, for a caller that could not take the memory."""
        self._missed = True
        if self._journal:
            self._journal.miss()

    def distrust(self) -> None:
        """Something was read and not noted, so the session must not look clean."""
        self.provenance.distrust()
