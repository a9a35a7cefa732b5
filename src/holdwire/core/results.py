"""The way back from a tool: the session notes the result, and then the sanitiser and middleware see it."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from holdwire import plain
from holdwire.analysis.sanitize import sanitize
from holdwire.core import recording, rulings
from holdwire.core.pending import Pending
from holdwire.model import Analysis, Decision, Declaration
from holdwire.state.remarks import alias

if TYPE_CHECKING:
    from holdwire.core.session import Session

log = logging.getLogger("holdwire")


def observe(
    session: Session, decision: Decision | str, result: Any, tool: str, args: object, more: bool
) -> Any:
    """Raises when the session's memory is out of reach, so that the agent does not get the result."""
    guard, memory = session.guard, session.memory
    id, name = (decision, tool) if isinstance(decision, str) else (decision.id, tool or decision.tool)
    pending = session.find(id)
    if pending and pending.shares_id and id != pending.decision.id:
        pending = None
    try:
        content = plain.result(result)
        with memory:
            analysis = pending.analysis if pending else _undecided(session, alias(id), name, tool, args)
            try:
                guard.containment()  # so that a decoy planted just now is known
                if not (pending and pending.ran):
                    memory.ran(analysis)
                memory.observe(analysis, content)
            except Exception as error:
                _distrust(session, error)
            if pending:
                pending.ran = True
                if memory.awaited == pending.decision.id:
                    memory.await_result("")
            recording.result(session, analysis, content.text, clean=content.clean)
    except BaseException:
        memory.miss()
        raise
    if pending and not more:
        guard.pending.remove(pending)
    if analysis.declaration.sanitize and content.text:
        result = sanitize(content.text, analysis.call.tool or name)
    return _after(session, analysis, pending, name, result) if guard.after else result


def _undecided(session: Session, id: str, name: str, tool: str, args: object) -> Analysis:
    """The analysis of a call that was decided elsewhere, or that has been forgotten."""
    if tool:
        try:
            return session.examine(id, tool, args)
        except Exception as error:
            _distrust(session, error)
    # Without its arguments the result is a stranger's prose, and only what tightens is kept of the tool.
    analysis = session.examine(id, "", None)
    declared = session.policy(analysis.place).declaration(name)
    analysis.declaration = Declaration(private=declared.private, sanitize=declared.sanitize)
    return analysis


def _distrust(session: Session, error: Exception) -> None:
    log.warning("a result counts as unknown text: %s", rulings.explain(error)[0])
    session.memory.distrust()


def _after(session: Session, analysis: Analysis, pending: Pending | None, tool: str, result: Any) -> Any:
    decision = pending.decision if pending else Decision(analysis.call.id, tool, "allow", "unchecked")
    for middleware in session.guard.after:
        if (changed := middleware.after(analysis.call, decision, result)) is not None:
            result = changed
    return result
