"""Saving the work that a call would destroy, before it may run."""

import logging
import os
import stat

from msgspec.structs import replace

from holdwire.analysis import paths
from holdwire.core import rulings
from holdwire.core.scope import Scope
from holdwire.model import Analysis, Finding, Place, Ruling, Source, State, Target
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
    if not analysis.place.live:
        return _noted(ruling, WOULD_SAVE)
    try:
        files = _save(scope, analysis)
        if files is None:
            return ruling
        sweeping = any(loss.sweeping for loss in analysis.losses)
        needed = [path for path in files if sweeping and _guards(path, analysis.place)]
        if not needed:
            return _noted(ruling, SAVED)
        detail = f"it would discard {needed[0]}, on which Holdwire itself depends"
        targets = [Target("path", needed[0], zone="guard")]
    except Exception as error:
        detail = f"what it would destroy cannot be saved: {rulings.explain(error)[0]}"
        lost = dict.fromkeys(loss.path for loss in analysis.losses[:20])
        targets = [Target("path", path, zone="workspace") for path in lost]
    analysis.facts.findings += [Finding("loss.work", detail, target) for target in targets]
    return decide(policy, state, analysis.facts)


def _noted(ruling: Ruling, note: str) -> Ruling:
    return replace(ruling, evidence=(*ruling.evidence, note)) if ruling.verdict == "allow" else ruling


def renew(scope: Scope, analysis: Analysis, allowed_by: Source) -> None:
    """Save again for a call that has waited. A failure is raised, unless a person approved the call."""
    try:
        if analysis.losses and analysis.place.live:
            _save(scope, analysis)
    except Exception as error:
        if allowed_by != "human":
            raise
        log.warning("an approved call's losses were not saved: %s", rulings.explain(error)[0])


def _save(scope: Scope, analysis: Analysis) -> list[str] | None:
    """The regular files that were saved. None if there was no work to save."""
    from holdwire.undo.store import Store  # late, as most calls destroy nothing
    from holdwire.undo.survey import survey

    workspace = analysis.place.workspace
    if not (work := survey(workspace, analysis.losses)):
        return None
    with Store(scope.engine.home, workspace) as store:
        store.save(work, shorten(scope.memory.secrets.redact(_cause(analysis)), 200))
    return [os.fsdecode(entry.path) for entry in work.entries if stat.S_ISREG(entry.mode) and not entry.blob]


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
