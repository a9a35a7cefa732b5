"""Feedback to a hooked agent after an edit. It runs nothing where no person has run `repo init`."""

import os
from pathlib import Path
from typing import Any

from holdwire.analysis.sanitize import sanitize
from holdwire.core.session import Session
from holdwire.errors import HoldwireError
from holdwire.model import Facts
from holdwire.repo import records

MAX_FILES = 50  # of one call; the commit checks the rest
MAX_SHOWN = 15


def review(session: Session, tool: str, args: dict[str, Any], facts: Facts | None) -> tuple[str, bool]:
    """What to tell the agent, and whether a person is needed."""
    setups = records.setups(session.guard.control)
    if facts is None:
        if not (tool and setups.all()):
            return "", False
        facts = session.peek(tool, args)[1]
    prefix = facts.workspace + "/"
    writes = (effect for effect in facts.effects if effect.kind == "write")
    written = (target.value for effect in writes for target in effect.targets)
    paths = [
        path.removeprefix(prefix)
        for path in dict.fromkeys(written)
        if path.startswith(prefix) and "/.git/" not in path and os.path.isfile(path)
    ]
    if not paths or setups.get(facts.workspace) is None:
        return "", False
    try:
        return _check(session, Path(facts.workspace), paths[:MAX_FILES])
    except (HoldwireError, OSError) as error:
        return _told("Holdwire's repository gate could not check this edit.", str(error)), False


def _told(lead: str, *quoted: str) -> str:
    return lead + "\n" + sanitize("\n".join(quoted), "holdwire repo")


def _check(session: Session, root: Path, paths: list[str]) -> tuple[str, bool]:
    from holdwire.repo import changes, freeze, gate, git, report

    control = session.guard.control
    change = changes.edited(root, paths)
    result = gate.run("post-edit", change, control.home)
    added = [path for path in paths if not change.old.has(path)] if result.diagnostics else []
    if added and (ignored := git.ignored(root, added)):
        paths = [path for path in paths if path not in ignored]
        result = gate.run("post-edit", changes.edited(root, paths), control.home)
    stuck = records.note(control, root, result, session.agent, " ".join(paths))
    # An edit of a halted file runs only once a person has approved it, and that ends the halt.
    if stuck or set(paths) & set(freeze.of(control.home, root).halted):
        freeze.halt(control.home, root, paths, stuck)
    if not (result.failed or result.diagnostics):
        return "", False
    lead = "The edit was made, and Holdwire's repository gate "
    lead += "failed it. Mend these before you go on." if result.failed else "has warnings about it."
    if stuck:
        lead = f"Holdwire's repository gate: {records.HALT} "
        lead += "Further edits of this file wait for their approval."
    return _told(lead, *report.lines(result, MAX_SHOWN)), stuck
