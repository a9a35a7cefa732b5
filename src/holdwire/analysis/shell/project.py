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
from holdwire.analysis.shell.run import Run
from holdwire.model import Finding, Payload

MAX_SCRIPTS = 20  # in one call, each with the steps of a whole command
_REHEARSING = re.compile(r"--(?:dry-?run|help|check|plan|list)|-[nh]")


def text(run: Run, path: str, args: list[str] | None = None) -> str | None:
    """The text of a script, unless a tool installed it or it has a rehearsal that `args` ask for."""
    found = None if run.remote else disk.stored(run, path)
    if not found or paths.zone(path, run.place) == "system" or pattern("paths", "installed").search(path):
        return None
    rehearsed = any(_REHEARSING.fullmatch(arg) and arg in found for arg in args or ())
    return None if rehearsed or "\0" in found else found.replace("\r\n", "\n")


@contextmanager
def reading(run: Run, path: str, *, settled: bool = True) -> Iterator[None]:
    """Follow a script's text. One that the session changed is not `settled`, and counts in full."""
    if run.settled or not settled:
        yield
        return
    effects, findings, payloads = run.a.facts.effects, run.a.facts.findings, run.a.payloads
    effect, finding, payload = len(effects), len(findings), len(payloads)
    before, steps = (run.depth, run.doubt, run.files, run.running, run.via), run.steps
    run.settled, run.files, run.running = True, dict(run.files), set(run.running)
    run.scripts += 1
    run.steps = 0 if run.scripts <= MAX_SCRIPTS else steps
    try:
        with run.within(""):
            yield
    except (Unreadable, RecursionError) as error:
        findings.append(Finding("script.unread", f"{error}"))
    run.depth, run.doubt, run.files, run.running, run.via = before
    run.settled, run.steps = False, steps if run.scripts <= MAX_SCRIPTS else run.steps
    payloads[payload:] = filter(_leaks, payloads[payload:])
    effects[effect:] = [each for each in effects[effect:] if each.kind in ("delete", "execute")]
    effects += [each.effect for each in payloads[payload:]]
    grave = (each for each in findings[finding:] if pattern("scripts", "grave").match(each.kind))
    findings[finding:] = [Finding(each.kind, f"{each.detail}, in {path}", each.target) for each in grave]


def _leaks(payload: Payload) -> bool:
    """Whether a request's content holds a dot file or the whole environment."""
    outward = payload.effect.kind in ("send", "fetch")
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
