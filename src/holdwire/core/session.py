"""A session, and the one path that every call takes:

1. Copy the arguments, within the limits of size and nesting.
2. Analyse what the call would do.
3. Trace who chose its targets, and what data goes along.
4. Decide, from the policy and the containment in force.
5. Let middleware tighten that, and a roll-out mode let it through.
6. Record the decision, before anyone can act on it.
7. Contain the agent if the rule says so, or note that the call runs.

A failure at any step is a denial. A hold then goes to `approvals.py`, and a result to `results.py`.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec.structs import astuple, replace

from holdwire import plain
from holdwire.analysis import paths
from holdwire.analysis.analyse import analyse
from holdwire.core import approvals, plugins, recording, results, rulings
from holdwire.core.pending import Pending
from holdwire.errors import HoldwireError
from holdwire.flow.memory import Memory
from holdwire.model import Analysis, Call, Decision, Facts, Place, Source, State
from holdwire.policy import Policy, advance, decide
from holdwire.state import Containment
from holdwire.state.holds import Hold

if TYPE_CHECKING:
    from holdwire.core.guard import Guard

log = logging.getLogger("holdwire")

ENTERED: ContextVar[tuple[Session, ...]] = ContextVar("holdwire_sessions", default=())
# A pool's worker outlives the `with` that it was forked in, and then works for other sessions.
os.register_at_fork(after_in_child=lambda: ENTERED.set(()))
ROLES = {"user": "user", "system": "system", "developer": "system", "untrusted": "untrusted"}
MAX_NAME = 512
_REMOTE = "http"  # the door whose callers report results in requests that may never come


class Session:
    """One conversation of one agent. Get it from `Guard.session`. It is safe under threads and asyncio."""

    def __init__(self, guard: Guard, agent: str, id: str, memory: Memory, door: str, local: bool) -> None:
        self.guard = guard
        self.agent = agent
        self.id = id
        self.memory = memory
        self.door = door
        self.opened = 0.0
        self.process = 0  # the only one that sees all that it reads, if it has no journal to share
        self.refused = (0, 0)  # the last refused call's hash, and how many times in a row
        self.prompted = 0.0  # when the user last spoke, as far as this process knows
        self._local = local
        self._began: tuple[str, Place] | None = None

    def prompt(self, text: str, role: str = "user") -> None:
        """Note what the user or the system said. Text that an agent wrote has the role `untrusted`."""
        if role not in ROLES:
            raise HoldwireError(f"unknown role `{role}`", help="use `user`, `system` or `untrusted`")
        try:
            with self.memory:
                self.memory.prompt(plain.result(text).text, ROLES[role])
            if role == "user":
                self.prompted = time.time()
        except BaseException:
            if role == "untrusted":
                self.memory.miss()
            raise

    def check(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        cwd: str | None = None,
        judge: bool = True,
        resumed: bool = False,
    ) -> Decision:
        """Decide a call before it runs. Asking again with the same `call_id` gives the same decision.

        An allowed call may run each time that it is asked for, so it counts towards caps and needs its
        approval each time. `resumed` says that the call was paused since, and runs only once.

        A hold waits for the judge, if there is one. `judge=False` leaves that to `ajudge`.
        """
        decision = self._decide(tool, args, call_id, cwd, resumed)
        return approvals.consult(self, decision, judge) if decision.verdict == "hold" else decision

    async def acheck(
        self,
        tool: str,
        args: object = None,
        *,
        call_id: str | None = None,
        cwd: str | None = None,
        resumed: bool = False,
    ) -> Decision:
        """`check`, leaving the event loop free while the judge or an approver thinks."""
        decision = self._decide(tool, args, call_id, cwd, resumed)
        return await approvals.aconsult(self, decision) if decision.verdict == "hold" else decision

    def _decide(
        self, tool: str, args: object, call_id: str | None, cwd: str | None, resumed: bool
    ) -> Decision:
        started = time.perf_counter_ns()
        guard, memory = self.guard, self.memory
        try:
            if not (isinstance(tool, str) and 0 < len(tool) <= MAX_NAME):
                raise HoldwireError(f"a tool's name is text of 1 to {MAX_NAME} characters")
            copy, encoded = plain.arguments(args)  # 1
            with memory:
                containment = guard.containment()  # under the lock: the call before may have quarantined
                state, place = self.state(containment), self._place(cwd)
                policy = self.policy(place)
                earlier = self.find(call_id) if call_id else None
                retried = (
                    earlier if earlier and earlier.answers(tool, encoded, place, policy, state) else None
                )
                if retried and (resumed or not retried.decision.allowed):
                    return retried.decision
                self._admit_ignorance(retried)
                analysis = self._analyse(recording.new_id(), tool, copy, encoded, place, policy)  # 2
                memory.trace(analysis)  # 3
                ruling = decide(policy, state, analysis.facts)  # 4
                for middleware in guard.before:  # 5
                    ruling = plugins.tighten(middleware, analysis.call, analysis.facts, ruling)
                would = None
                if ruling.verdict != "allow":
                    ruling = rulings.redacted(ruling, memory.secrets.redact)
                    if rulings.let_through(ruling, state, guard.mode, containment.hold_mode):
                        would, ruling = ruling.verdict, replace(ruling, verdict="allow", quarantine=False)
                if retried and retried.is_repeatable and (ruling.verdict, would) == ("allow", None):
                    guard.control.act(
                        "call.repeat", "holdwire", retried.decision.id, agent=self.agent, session=self.id
                    )
                    return retried.decision
                decision = recording.decision(
                    self, analysis, ruling, would, state, policy.version, started
                )  # 6
                pending = Pending(analysis, policy, state, decision, call_id)
                if earlier and earlier.call_id == call_id:
                    other = earlier.ran and not earlier.is_same(tool, encoded, place)
                    pending.shares_id = earlier.shares_id or other
                if guard.link and analysis.facts.findings:
                    guard.link.hurry()
                if ruling.quarantine:  # 7
                    guard.control.set_standing(
                        self.agent, "quarantined", ruling.rule, ruling.reason, call=decision.id
                    )
                elif decision.verdict == "allow":
                    self.runs(pending)
            guard.pending.add(pending)  # only now, as the memory may have failed to save
        except Exception as error:
            return self.fail(tool, error)
        return decision

    def _admit_ignorance(self, retried: Pending | None) -> None:
        """The agent may have read what this memory has not: an unreported result, or any since a fork."""
        memory = self.memory
        if memory.awaited and not (retried and retried.decision.id == memory.awaited):
            memory.distrust()
            if memory.awaits_content and not memory.provenance.request:
                memory.provenance.lose()  # with no prompt to compare with, taint alone doubts no target
            memory.await_result("")
        if self.process not in (0, os.getpid()):
            memory.provenance.lose()
            self.process = os.getpid()

    def peek(self, tool: str, args: object = None, *, standing: bool = True) -> tuple[Decision, Facts]:
        """What the policy would say to a call, and from which facts. Nothing is recorded or changed.

        `standing=False` judges the call alone, as if its agent were not contained.
        """
        with self.memory:
            state, secrets = self.state(self.guard.containment()), self.memory.secrets
            if not standing:
                state = replace(state, standing="normal", killed=False)
            analysis = self.examine("", tool, args)
            ruling = decide(self.policy(analysis.place), state, analysis.facts)
            decision = Decision("", tool, *astuple(rulings.redacted(ruling, secrets.redact))[:-1])
            facts = self.memory.scrub_record(msgspec.json.encode(analysis.facts))
        return decision, msgspec.json.decode(facts, type=Facts)

    def examine(self, id: str, tool: str, args: object) -> Analysis:
        """Steps 1 to 3 alone. The memory must be held."""
        place = self._place(None)
        analysis = self._analyse(id[:MAX_NAME], tool, *plain.arguments(args), place, self.policy(place))
        self.memory.trace(analysis)
        return analysis

    def state(self, containment: Containment) -> State:
        standing = containment.standings.get(self.agent, "normal")
        return State(
            standing, containment.kills(self.agent, self.id), containment.banned, self.memory.progress
        )

    def policy(self, place: Place) -> Policy:
        return self.guard.policies.for_workspace(place.workspace if self._local else "")

    def _place(self, cwd: str | None) -> Place:
        root = self.memory.root
        if self._began is None or self._began[0] != root:
            guarded = (str(self.guard.policy_file),) if self.guard.policy_file else ()
            self._began = root, paths.place(root, str(self.guard.home), self._local, guarded)
        place = self._began[1]
        if not cwd:
            return place
        folder = cwd if cwd == place.cwd else paths.target(os.fspath(cwd), place).value
        return replace(place, cwd=folder, reported=True)

    def _analyse(
        self, id: str, tool: str, args: dict[str, Any], encoded: bytes, place: Place, policy: Policy
    ) -> Analysis:
        call = Call(id, self.agent, self.id, tool, args)
        definition = self.guard.definitions.get(tool)
        facts = Facts(self.agent, tool, args, workspace=place.workspace, home=place.home, cwd=place.cwd)
        analysis = Analysis(call, place, policy.declaration(tool), definition, encoded, facts)
        if tool:
            analyse(
                analysis,
                self.memory.written,
                self.guard.analysers,
                lambda name: (policy.declaration(name), self.guard.definitions.get(name)),
                policy.document.programs,
            )
        return analysis

    def runs(self, pending: Pending) -> None:
        """Note that a call was let through. The memory must be held."""
        memory = self.memory
        pending.ran = True
        self.refused = (0, 0)
        memory.ran(analysis := pending.analysis)
        if pending.policy.stateful:
            progress = advance(pending.policy, memory.progress, analysis.facts)
            pending.counted = progress is not memory.progress
            memory.move(progress)
        if self.door == _REMOTE and not analysis.declaration.trusted:
            reads = any(
                effect.kind in ("read", "fetch") and not effect.via for effect in analysis.facts.effects
            )
            # Once tainted, only a session with no prompt has more to lose by a missing result.
            if "untrusted" not in analysis.facts.labels or (reads and not memory.provenance.request):
                memory.await_result(analysis.call.id, content=reads)

    def find(self, id: str) -> Pending | None:
        """A call that awaits its result, by its decision's id or its `call_id`."""
        return self.guard.pending.get(self.agent, self.id, id)

    def fail(self, tool: object, error: Exception) -> Decision:
        """The denial for a failure of Holdwire's own, or for input that it cannot take."""
        if not isinstance(error, HoldwireError):
            log.debug("a check failed: %s", rulings.trace_of(error))
        source: Source = "limit" if isinstance(error, plain.TooLarge) else "error"
        return self.refuse(str(tool), *rulings.explain(error), source=source)

    def refuse(self, tool: str, reason: str, remedy: str = "", *, source: Source = "error") -> Decision:
        """Deny a call that could not be read or judged, and record that if the ledger can be written."""
        return recording.refusal(self, tool, reason, remedy, source)

    def observe(
        self,
        decision: Decision | str,
        result: Any,
        *,
        tool: str = "",
        args: object = None,
        more: bool = False,
    ) -> Any:
        """Note what a call returned, and give back what the agent should see.

        `decision` may be a decision's id or a `call_id`. For a call that this process did not decide, give
        `tool` and `args`. `more` says that further parts of the result will follow.
        """
        return results.observe(self, decision, result, tool, args, more)

    def file(self, decision: Decision) -> Hold:
        """Put a held call in the inbox that `holdwire holds` shows. An approval covers its retry."""
        return approvals.file(self, decision)

    def ask(self, decision: Decision, timeout: float, wanted: Callable[[], bool] | None = None) -> Decision:
        """File a held call and wait for its answer. Past `timeout`, or once not `wanted`, it stays held."""
        return approvals.ask(self, decision, timeout, wanted)

    async def aask(self, decision: Decision, timeout: float) -> Decision:
        return await approvals.aask(self, decision, timeout)

    async def ajudge(self, decision: Decision) -> Decision:
        """A held call's decision once the judge, if there is one, has had its time."""
        return await approvals.ajudge(self, decision)

    def answer(
        self, decision: Decision, approved: bool, by: str, note: str = "", source: Source = "human"
    ) -> Decision:
        """Record the answer that a hold got elsewhere, as at a framework's prompt. Only True approves."""
        return approvals.answer(self, decision, self.find(decision.id), approved is True, by, note, source)

    def __enter__(self) -> Self:
        self.guard.presence.announce()
        ENTERED.set((*ENTERED.get(), self))
        self.guard.entered.append((self, threading.get_ident()))
        return self

    def __exit__(self, *_: object) -> None:
        mine = [pair for pair in self.guard.entered[:] if pair[0] is self]
        with contextlib.suppress(ValueError, IndexError):  # a generator may be closed by another thread
            here = (self, threading.get_ident())
            self.guard.entered.remove(here if here in mine else mine[0])
        entered = ENTERED.get()
        if self in entered:
            last = len(entered) - 1 - entered[::-1].index(self)
            ENTERED.set(entered[:last] + entered[last + 1 :])

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()
