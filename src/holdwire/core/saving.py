"""Saving the work that a call would destroy, before it may run."""

import logging
import os
import stat

from msgspec.structs import replace

from holdwire.analysis import paths
from holdwire.core import rulings
from holdwire.core.scope import Scope
from holdwire.model import Analysis, Finding, Place, Ruling, State, Target
from holdwire.policy import Policy, decide
from holdwire.text import shorten

log = logging.getLogger("holdwire")

SAVED = "the work that it destroys is saved, and `holdwire undo` brings it back"
WOULD_SAVE = "in a live session, any work that it destroys is saved first for `holdwire undo`"


def secure(scope: Scope, analysis: Analysis, policy: Policy, state: State, ruling: Ruling) -> Ruling:
    """Save, and return the ruling that then stands. A failure is a finding, which the policy judges.

    A held call's work is saved too, since a client's own prompt can let it run without asking again.
    """
    if ruling.verdict == "deny" and scope.mode(ruling, analysis.facts) != "observe":
        return ruling
    try:
        note = WOULD_SAVE if not analysis.place.live else SAVED if _save(scope, analysis) else ""
    except Exception as error:
        detail = f"what it would destroy cannot be saved: {rulings.explain(error)[0]}"
        for path in dict.fromkeys(loss.path for loss in analysis.losses[:20]):
            analysis.facts.findings.append(
                Finding("loss.work", detail, Target("path", path, zone="workspace"))
            )
        return decide(policy, state, analysis.facts)
    return (
        replace(ruling, evidence=(*ruling.evidence, note)) if note and ruling.verdict == "allow" else ruling
    )


def renew(scope: Scope, analysis: Analysis) -> None:
    """Save again for a call that has waited. It has its approval, so a failure does not stop it."""
    try:
        if analysis.losses and analysis.place.live:
            _save(scope, analysis)
    except Exception as error:
        log.warning("an approved call's losses were not saved: %s", rulings.explain(error)[0])


def _save(scope: Scope, analysis: Analysis) -> bool:
    """Whether there was anything to save."""
    from holdwire.undo.snapshot import Unsaved  # late, as most calls destroy nothing
    from holdwire.undo.store import Store
    from holdwire.undo.survey import survey

    place = analysis.place
    if not (work := survey(place.workspace, analysis.losses)):
        return False
    if any(loss.sweeping for loss in analysis.losses):
        for entry in work.entries:
            if (
                stat.S_ISREG(entry.mode)
                and not entry.blob
                and _guards(path := os.fsdecode(entry.path), place)
            ):
                raise Unsaved(f"Holdwire itself depends on {path}")
    with Store(scope.engine.home, place.workspace) as store:
        store.save(work, shorten(scope.memory.secrets.redact(_cause(analysis)), 200))
    return True


def _guards(path: str, place: Place) -> bool:
    """Whether Holdwire would be weakened by losing this file, even for a while."""
    if paths.zone(path, place) != "guard":
        return False
    if paths.in_state(path, place) or path in place.guarded or "holdwire" in path[len(place.workspace) :]:
        return True
    with open(path, "rb") as settings:
        return b"holdwire" in settings.read()


def _cause(analysis: Analysis) -> str:
    kept = (finding.detail for finding in analysis.facts.findings if finding.kind.startswith("work."))
    return next(kept, analysis.call.tool).replace(analysis.place.workspace + "/", "")
