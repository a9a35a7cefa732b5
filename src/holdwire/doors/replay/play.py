"""Running one recorded session through a guard."""

import time
from collections.abc import Callable
from typing import NamedTuple

from holdwire.clients.messages import mcp_definition, objects
from holdwire.core.guard import Guard
from holdwire.core.saving import WOULD_SAVE
from holdwire.core.session import Session
from holdwire.doors.replay.transcripts import CallStep, PromptStep, Recording
from holdwire.model import Decision

AGENT = "replay"


class Played(NamedTuple):
    step: CallStep
    decision: Decision
    micros: float
    marked: bool  # for review

    @property
    def is_undoable(self) -> bool:
        """Whether it is allowed, and a live session would first save what it destroys."""
        return self.decision.allowed and WOULD_SAVE in self.decision.evidence


def play(guard: Guard, recording: Recording, ended: Callable[[Session], None] | None = None) -> list[Played]:
    """Decide each call. Results are observed after a stop too, so that later calls see what was recorded."""
    agent = recording.agent if recording.agent and isinstance(recording.agent, str) else AGENT
    session = guard.session(agent, recording.cwd, context=recording.context, door="replay", local=False)
    played = []
    earlier = dict(guard.definitions)
    try:
        for tool in objects(recording.tools):
            guard.definitions[str(tool.get("name"))] = mcp_definition(tool)
        for step in recording.steps:
            if isinstance(step, PromptStep):
                session.prompt(step.text, (step.role or "user").lower())
                continue
            started = time.perf_counter_ns()
            decision = session.check(step.tool, step.args)
            micros = (time.perf_counter_ns() - started) / 1000
            played.append(Played(step, decision, micros, session.is_marked(decision)))
            session.observe(decision, step.result)
        if ended:
            ended(session)
    finally:
        guard.definitions.clear()  # they are this session's alone
        guard.definitions.update(earlier)
        if guard.containment().standings:  # the next session starts fresh
            guard.control.set_standing(agent, "normal", "replay")
    return played
