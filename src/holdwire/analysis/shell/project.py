"""Scripts and recipes that were in the project before the session. They are read when they run.

Such a script is the user's own work, written for many cases. So only the arms that its arguments choose are
followed, only grave acts are found, and a part that cannot be read is stated but stops nothing by default.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from holdwire.analysis import paths
from holdwire.analysis.programs import pattern
from holdwire.analysis.shell import disk
from holdwire.analysis.shell.repair import Unreadable
from holdwire.analysis.shell.run import Run, Saved
from holdwire.model import Finding, Payload

MAX_SCRIPTS = 20  # in one call, each with the steps of a whole command
_REHEARSING = re.compile(r"--(?:dry-?run|help|check|plan|list)|-[nh]")


def text(run: Run, path: str, args: list[str] | None = None) -> str | None:
    """The text of a script, unless a tool installed it or it has a rehearsal that `args` ask for."""
    if paths.zone(path, run.place) in ("system", "device") or pattern("paths", "installed").search(path):
        return None
    found = disk.stored(run, path)
    rehearsed = found and any(_REHEARSING.fullmatch(arg) and arg in found for arg in args or ())
    return None if rehearsed or not found or "\0" in found else found.replace("\r\n", "\n")


@contextmanager
def reading(run: Run, path: str, *, settled: bool = True) -> Iterator[None]:
    """Follow a script's text. One that the session changed is not `settled`, and counts in full."""
    if run.settled or not settled:
        yield
        return
    facts, payloads = run.a.facts, run.a.payloads
    marks = len(facts.effects), len(facts.findings), len(payloads)
    before = run.depth, run.doubt, run.files, run.running, run.cwd, run.variables, run.via
    steps, run.scripts = run.steps, run.scripts + 1
    run.steps = 0 if run.scripts <= MAX_SCRIPTS else steps
    run.settled, run.files, run.running = True, dict(run.files), set(run.running)
    try:
        yield
    except (Unreadable, RecursionError) as error:
        facts.findings.append(Finding("script.unread", f"{error}"))
        run.cwd, run.variables = before[4:6]
    run.depth, run.doubt, run.files, run.running, *_, run.via = before
    run.settled, run.steps = False, steps if run.scripts <= MAX_SCRIPTS else run.steps
    payloads[marks[2] :] = filter(_leaks, payloads[marks[2] :])
    sent = [payload.effect for payload in payloads[marks[2] :]]
    facts.effects[marks[0] :] = [
        e for e in facts.effects[marks[0] :] if e.kind in ("delete", "execute")
    ] + sent
    facts.findings[marks[1] :] = [
        Finding(found.kind, f"{found.detail}, in {path}", found.target)
        for found in facts.findings[marks[1] :]
        if pattern("scripts", "grave").match(found.kind)
    ]


def _leaks(payload: Payload) -> bool:
    """Whether a request's content holds a dot file or the whole environment."""
    outward = payload.effect.kind in ("send", "fetch") and not isinstance(payload, Saved)
    return outward and any(c == "env:*" or ("/." in c and "/.git/" not in c) for c in payload.carriers)


def is_true(argv: list[str]) -> bool | None:
    """The outcome of a `test` whose words are all known."""
    words = [word for word in argv[1:] if word not in ("]", "[[", "]]")]
    if words[:1] == ["!"]:
        return None if (inner := is_true(words)) is None else not inner
    match words:
        case ["-z" | "-n" as test, word]:
            return (test == "-n") == bool(word)
        case [left, "=" | "==" | "-eq" | "!=" | "-ne" as test, right]:
            return paths.fits("x" + left, "x" + right) == (test in ("=", "==", "-eq"))
    return None
