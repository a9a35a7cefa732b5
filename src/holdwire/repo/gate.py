"""Runs a stage: every check that applies, side by side, keeping only what the change introduced."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis.secrets import redact
from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.repo import checks, freeze, history
from holdwire.repo.baseline import Check, introduced
from holdwire.repo.changes import ChangeSet
from holdwire.repo.checks import spelling
from holdwire.repo.checks.imports import is_manifest
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.engines import running
from holdwire.repo.engines.table import ENGINES, STAGES, TABLE, Linter, Stage
from holdwire.repo.settings import FILE, RepoSettings, is_vendored, load
from holdwire.repo.view import FileTree

SECONDS: dict[Stage, int] = {"post-edit": 20, "pre-commit": 300, "pre-push": 1800, "ci": 1800}
_STEERING = (FILE, "pyproject.toml", "requirements.txt", "package.json")  # of the built-in checks

Status = Literal["passed", "failed", "not run", "error"]


class GateOutcome(Struct, frozen=True, omit_defaults=True):
    """How one gate did."""

    name: str
    status: Status
    files: int = 0
    errors: int = 0
    detail: str = ""
    needed: bool = False  # it did not run, although the change has files for it


class GateReport(Struct, frozen=True):
    stage: Stage
    base: str
    outcomes: list[GateOutcome]
    diagnostics: list[Diagnostic]

    @property
    def failed(self) -> bool:
        """A missing engine stops no one's work at their desk, but CI does not pass without it."""
        return any(
            each.status in ("failed", "error") or (each.needed and self.stage == "ci")
            for each in self.outcomes
        )


def run(stage: Stage, change: ChangeSet, home: Path, *, old_too: bool = False) -> GateReport:
    view = change.new
    settings = load(view)
    changed = [path for path in change.paths if not settings.ignores(path)]
    everything = old_too or stage in ("pre-push", "ci")
    paths = [path for path in view.files if not settings.ignores(path)] if everything else changed
    view.fetch(changed)

    def judged(found: Iterable[Diagnostic], check: Check, steering: tuple[str, ...]) -> list[Diagnostic]:
        kept, remembered = _levelled(found, settings), steering if stage == "post-edit" else None
        return kept if old_too else introduced(kept, check, change, remembered)

    def drive(job: running.Job, executable: str, begun: threading.Event) -> list[Diagnostic]:
        def before(old: FileTree, files: list[str]) -> list[Diagnostic]:
            try:
                return running.run(job._replace(files=files), executable, old, SECONDS[stage])
            except HoldwireError:
                return []  # what was there could not be checked, so nothing is excused

        try:
            found = running.run(job, executable, view, SECONDS[stage], begun.set)
        finally:
            begun.set()
        own = (each for each in found if not is_vendored(each.path))
        return judged(own, before, (*job.engine.settings, *job.engine.reads, job.engine.name))

    def built_in(state: FileTree, files: list[str]) -> Iterable[Diagnostic]:
        return checks.run(state, files, settings)

    results: list[tuple[GateOutcome, list[Diagnostic]]] = []
    started, begun = [], threading.Event()
    with ThreadPoolExecutor(max(os.cpu_count() or 1, 4)) as pool:
        for engine, jobs in _jobs(stage, view, _own(paths), settings):
            programs = list(filter(None, (running.program(engine, view.root, job.folder) for job in jobs)))
            if len(programs) < len(jobs):
                needed = bool(running.claimed(engine, view, _own(changed)))
                results.append((_missing(engine, needed), []))
                continue
            if not old_too:
                jobs = _narrowed(engine, jobs, changed)
            if pairs := [(job, program) for job, program in zip(jobs, programs, strict=True) if job.files]:
                futures = [pool.submit(drive, *pair, begun) for pair in pairs]
                started.append((engine.name, sum(len(job.files) for job in jobs), futures))
        if spelling.is_missed(view, settings):
            results.append((_missing(spelling.ENGINE, bool(changed)), []))
        if started:  # the built-in checks would keep the interpreter from the thread that starts an engine
            begun.wait()
        # A file that has not changed has nothing new, unless what it may import has.
        read = paths if old_too or (everything and any(map(is_manifest, _own(changed)))) else changed
        found = judged(built_in(view, read), built_in, _STEERING)
        if stage in ("pre-push", "ci"):
            found += _levelled(history.buried_secrets(change, settings, found), settings)
        results.insert(0, (_outcome("built-in", len(read), found), found))
        if (broken := freeze.broken(home, change, whole=stage != "post-edit")) is not None:
            results.insert(1, (_outcome("freeze", 0, broken), broken))
        for name, count, futures in started:
            try:
                found = [each for future in futures for each in future.result()]
                results.append((_outcome(name, count, found), found))
            except HoldwireError as error:
                results.append((GateOutcome(name, "error", detail=redact(error.message)), []))
    diagnostics = tidy(each for _, found in results for each in found)
    return GateReport(stage, change.base, [outcome for outcome, _ in results], diagnostics)


def _missing(engine: Linter, needed: bool) -> GateOutcome:
    return GateOutcome(engine.name, "not run", detail=f"it is not installed: {engine.install}", needed=needed)


def _own(paths: list[str]) -> list[str]:
    return [path for path in paths if not is_vendored(path)]


def _jobs(
    stage: Stage, view: FileTree, paths: list[str], settings: RepoSettings
) -> Iterator[tuple[Linter, list[running.Job]]]:
    for engine in ENGINES.values():
        is_due = STAGES.index(engine.first) <= STAGES.index(stage)
        if is_due and settings.level(f"{engine.name}/") != "ignore":
            claimed = running.claimed(engine, view, paths)
            files = claimed if engine.whole else list(filter(view.is_plain, claimed))
            if jobs := running.jobs(engine, view, files):
                yield engine, jobs


def _narrowed(engine: Linter, jobs: list[running.Job], changed: list[str]) -> list[running.Job]:
    """An engine that reads each file alone has nothing new to say of one that has not changed."""
    if engine.whole or any(path.rpartition("/")[2] in engine.reads for path in changed):
        return jobs
    touched = set(changed)
    return [job._replace(files=[path for path in job.files if path in touched]) for job in jobs]


def _outcome(name: str, files: int, found: list[Diagnostic]) -> GateOutcome:
    errors = sum(each.severity == "error" for each in found)
    return GateOutcome(name, "failed" if errors else "passed", files, errors)


def _levelled(found: Iterable[Diagnostic], settings: RepoSettings) -> list[Diagnostic]:
    return [
        replace(each, severity=level) if level else each
        for each in found
        if (level := settings.level(each.rule)) != "ignore" and not settings.ignores(each.path)
    ]


def tidy(found: Iterable[Diagnostic]) -> list[Diagnostic]:
    """In order, each thing said once, and with no secret in any text."""
    unique: dict[tuple[str, int, str, int, str], Diagnostic] = {}
    for each in found:
        same = TABLE.same.get(each.rule, each.rule)
        exact = (0, "") if same in TABLE.same.values() else (each.span.column, each.message)
        fix = each.fix
        if fix and any(redact(text) != text for text in (fix.title, *(edit.text for edit in fix.edits))):
            fix = None
        clean = replace(each, message=redact(each.message), help=redact(each.help), fix=fix, subject="")
        unique.setdefault((each.path, each.span.line, same, *exact), clean)
    return sorted(unique.values(), key=lambda each: (each.path, each.span))


def apply_safe_fixes(report: GateReport, change: ChangeSet, home: Path) -> int:
    """How many files it changed. Frozen and locked ones stay as they are."""
    view, fixes = change.new, defaultdict(list)
    for each in report.diagnostics:
        if each.fix and each.fix.safe and each.path in change.paths:
            fixes[each.path].append(each.fix)
    changed = 0
    for path, found in fixes.items():
        document = view.document(path)
        untouched = view.read(path) == document.bom + document.data
        if untouched and not freeze.protector(home, view.root / path):
            write_atomic(view.root / path, document.fixed(found))
            changed += 1
    return changed
