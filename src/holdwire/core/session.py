"""A session, and the one path that every call takes:

1. Copy the arguments, within the limits of size and nesting.
2. Analyse what the call would do.
3. Trace who chose its targets, and what data goes along.
4. Decide, from the policy and the containment in force. Save the work that the call would destroy.
5. Let middleware tighten that, hold a marked call for its review, and let a roll-out mode pass it.
6. Record the decision, before anyone can act on it.
7. Contain the agent if the rule says so, or note that the call runs.

A failure at any step is a denial. A hold then goes to `holds.py`, and a result comes back to `observe`.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec.structs import replace

from holdwire import plain
from holdwire.analysis.analyse import analyse
from holdwire.analysis.sanitize import sanitize
from holdwire.analysis.secrets import Known
from holdwire.core import holds, plugins, rulings, saving
from holdwire.core.holds import HeldCall, Wait
from holdwire.core.pending import Pending
from holdwire.core.recorder import Recorder, new_id
from holdwire.core.scope import Scope
from holdwire.core.stored import StoredCall
from holdwire.core.waiting import Blocking, OnLoop, Waiter
from holdwire.errors import HoldwireError
from holdwire.flow import answers
from holdwire.flow.secrets import SecretTrail
from holdwire.model import Analysis, Call, Decision, Declaration, Facts, Place, Ruling, Source, State
from holdwire.policy import Policy, decide, selection
from holdwire.policy.trust import LAPSED
from holdwire.state.holds import Hold
from holdwire.state.remarks import alias

if TYPE_CHECKING:
    from holdwire.flow.traffic import Traffic

log = logging.getLogger("holdwire")

ENTERED: ContextVar[tuple[Session, ...]] = ContextVar("holdwire_sessions", default=())
# A pool's worker outlives the `with` that it was forked in, and then works for other sessions.
os.register_at_fork(after_in_child=lambda: ENTERED.set(()))
ROLES = {"user": "user", "system": "system", "developer": "system", "untrusted": "untrusted"}
MAX_NAME = 512
_CLIENTS_DOORS = ("hook", "sandbox", "proxy", "replay", "claude-agent-sdk")
_UNCOUNTED = contextlib.nullcontext()  # far cheaper than an empty stack
MAX_CONTEXT = 8192  # bytes, as JSON


class Session:
    """One conversation of one agent. Get it from `Guard.session`. It is safe under threads and asyncio."""

    def __init__(self, scope: Scope) -> None:
        self.guard = scope.engine
        self.agent = scope.agent
        self.id = scope.id
        self._memory = scope.memory
        self.opened = 0.0
        self._scope = scope
        self._recorder = Recorder(scope)
        self._vouched = b""  # the last context that was stored

    @property
    def root(self) -> str:
        """The folder in which the session began."""
        return self._memory.root

    @property
    def is_saved(self) -> bool:
        """Whether its journal could bring all of it back."""
        return not self._memory.unsaved

    @property
    def is_contained(self) -> bool:
        state = self._scope.state()
        return state.standing == "quarantined" or state.killed

    def redact(self, text: str) -> str:
        """The text without secrets, those that only this session has read included."""
        return self._memory.secrets.redact(text)

    def known_secrets(self) -> tuple[Known, ...]:
        """Fingerprints of the decoys and of the secrets that it has read, to scan a stream for."""
        self.guard.containment()  # so that a decoy planted just now is known
        with self._memory:
            return self._memory.secrets.known()

    def defer(self, observing: Callable[[], object]) -> bool:
        """Whether a door may pass a result on before `observing` it. No call is then decided in between."""
        return self._memory.defer(observing)

    def prepare(self) -> None:
        """Index the latest result in an idle moment, so that the next check waits less."""
        self._memory.provenance.prepare()

    def vouch(self, context: Mapping[str, Any]) -> None:
        """Add to the session's context: what the application knows, such as the user. No value can change."""
        if not isinstance(context, Mapping):
            raise HoldwireError(f"a context is an object of names and values, not {type(context).__name__}")
        copy, encoded = plain.arguments(dict(context))
        if len(encoded) > MAX_CONTEXT:
            raise HoldwireError(f"the context is larger than {MAX_CONTEXT} bytes")
        # Callers repeat it at each step, and must still get the session to report to while storage is away.
        if encoded != self._vouched or not self._memory.recall.context:
            with self._memory:
                self._memory.recall.vouch(copy)
            self._vouched = encoded

    def prompt(self, text: str, role: str = "user") -> None:
        """Note what the user or the system said. Both vouch for every address and action in their text.

        A ticket, a mail or text that an agent wrote has the role `untrusted`, also as a model's user turn.
        """
        if role not in ROLES:
            raise HoldwireError(f"unknown role `{role}`", help="use `user`, `system` or `untrusted`")
        try:
            with self._memory:
                if role == "user" and self._scope.policy(self._scope.place(None)).distrusts_user(self.agent):
                    role = "untrusted"
                    self._memory.provenance.unattended()
                text = plain.result(text).text
                self._memory.prompt(text, ROLES[role], id := new_id())
                self._recorder.prompt(id, text, ROLES[role])
                self._scope.recall_prompt(text, ROLES[role])
        except BaseException:
            if role == "untrusted":
                self._memory.miss()
            raise

    def begin_at(self, cwd: str) -> None:
        """Give a session that began with no folder the first that it names."""
        if not self._memory.root:
            with self._memory:
                self._memory.begin_at(cwd)

    def note_unreported(self) -> None:
        """Note that the agent has read something that its caller cannot report."""
        with self._memory:
            self._memory.distrust()
            if self._memory.awaited:  # the caller has said what it can about that result
                self._memory.await_result("")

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

        A hold waits for the judge, if there is one. `judge=False` leaves that to `ask` or `aask`.
        """
        decision = self._decide(tool, args, call_id, cwd, resumed)
        if decision.verdict != "hold":
            return decision
        return Blocking.run(HeldCall(self._scope, decision).resolve(Blocking(), judge=judge))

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
        if decision.verdict != "hold":
            return decision
        return await HeldCall(self._scope, decision).resolve(OnLoop())

    async def acheck_all(self, calls: Iterable[tuple[str, object]]) -> list[Decision]:
        """`acheck` for the calls of one turn, in order. Their reviews run side by side."""
        import asyncio

        decisions: list[Decision] = []
        held: dict[int, asyncio.Task[Decision]] = {}
        for place, (tool, args) in enumerate(calls):
            decisions.append(decision := self._decide(tool, args, None, None, False))
            if decision.verdict == "hold":
                held[place] = asyncio.create_task(HeldCall(self._scope, decision).resolve(OnLoop()))
                if (call := self.find(decision.id)) and call.bears_on_later:
                    await held[place]
        for place, task in held.items():
            decisions[place] = await task
        return decisions

    def setting(self) -> tuple[Place, Policy]:
        """Where the session works, and the policy in force there."""
        with self._memory:
            place = self._scope.place(None)
            return place, self._scope.policy(place)

    def note_within_reach(self, learn: Callable[[SecretTrail], None]) -> None:
        """Have it recognise secrets that the agent has not read, but that a program could."""
        with self._memory:
            learn(self._memory.secrets)

    async def acheck_traffic(self, traffic: Traffic, timeout: float, wanted: Callable[[], bool]) -> Decision:
        """Decide a request from inside the sandbox. A hold is filed, and waits as in `ask`.

        A person's yes covers the same host for the session, as a program makes many requests for one job.
        """
        decision = self._decide(traffic.tool, traffic.arguments(), None, None, False, traffic)
        pending = self.find(decision.id)
        if (held := decision).verdict == "hold":
            decision = await self.aask(await HeldCall(self._scope, held).resolve(OnLoop()), timeout, wanted)
            if pending and decision.allowed and decision.source == "human":
                with self._memory:
                    self._memory.consent.approve(pending.analysis, held.target)
        if pending:  # no result will come: the agent sees only what the program prints
            self.guard.pending.remove(pending)
        return decision

    def _decide(
        self,
        tool: str,
        args: object,
        call_id: str | None,
        cwd: str | None,
        resumed: bool,
        traffic: Traffic | None = None,
    ) -> Decision:
        started = time.perf_counter_ns()
        guard, scope, memory, record = self.guard, self._scope, self._memory, self._recorder
        try:
            if not (isinstance(tool, str) and 0 < len(tool) <= MAX_NAME):
                raise HoldwireError(f"a tool's name is text of 1 to {MAX_NAME} characters")
            copy, encoded = plain.arguments(args)  # 1
            with memory:
                state = scope.state()  # under the lock: the call before may have quarantined
                place = scope.place(cwd)
                policy = scope.policy(place)
                earlier = scope.earlier(call_id, resumed=resumed) if call_id else None
                retried = (
                    earlier if earlier and earlier.answers(tool, encoded, place, policy, state) else None
                )
                if retried and (resumed or not retried.decision.allowed):
                    if retried.decision.allowed:
                        saving.renew(scope, retried.analysis, retried.decision.source)
                    return retried.decision
                scope.note_gaps(retried)
                analysis = self._analyse(new_id(), tool, copy, encoded, place, policy, traffic)  # 2
                scope.trace(analysis, policy, traffic)  # 3
                with contextlib.ExitStack() if policy.keyed else _UNCOUNTED as counting:
                    state = scope.counted(state, policy, analysis.facts, counting)
                    ruling = decide(policy, state, analysis.facts)  # 4
                    if analysis.losses:
                        ruling = saving.secure(scope, analysis, policy, state, ruling)
                    for middleware in guard.before:  # 5
                        ruling = plugins.tighten(middleware, analysis.call, analysis.facts, ruling)
                    would, marked = None, self._is_for_review(policy, state, analysis, ruling)
                    if marked and ruling.verdict == "allow":
                        ruling = selection.UNREVIEWED
                    if ruling.verdict != "allow":
                        ruling = rulings.redacted(ruling, memory.secrets.redact)
                        if policy.lapsed:
                            ruling = replace(ruling, evidence=(*ruling.evidence, LAPSED))
                        mode = scope.mode(ruling, analysis.facts)
                        if rulings.let_through(ruling, state, mode, guard.containment().hold_mode):
                            would, ruling = ruling.verdict, replace(ruling, verdict="allow", quarantine=False)
                    if retried and retried.is_repeatable and (ruling.verdict, would) == ("allow", None):
                        guard.control.act(
                            "call.repeat", "holdwire", retried.decision.id, agent=self.agent, session=self.id
                        )
                        return retried.decision
                    decision = record.decision(analysis, ruling, would, state, policy.version, started)  # 6
                    pending = Pending(analysis, policy, state, decision, call_id, marked=marked)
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
                        scope.runs(pending)
            guard.pending.add(pending)  # only now, as the memory may have failed to save
        except Exception as error:
            return self.fail(tool, error)
        return decision

    def _is_for_review(self, policy: Policy, state: State, analysis: Analysis, ruling: Ruling) -> bool:
        judge = self.guard.judge
        if not (judge and judge.powers.review and selection.is_marked(policy, state, analysis, ruling)):
            return False
        mode = self._scope.mode(selection.UNREVIEWED, analysis.facts)
        return not rulings.let_through(selection.UNREVIEWED, state, mode, self.guard.containment().hold_mode)

    def is_marked(self, decision: Decision) -> bool:
        """Whether a call that awaits its result is one for a reviewing model, with review on or off."""
        if (call := self.find(decision.id)) is None:
            return False
        return call.marked or selection.is_marked(call.policy, call.state, call.analysis, decision)

    def peek(self, tool: str, args: object = None, *, standing: bool = True) -> tuple[Decision, Facts]:
        """What the policy would say to a call, and from which facts. Nothing is recorded or changed.

        `standing=False` judges the call alone, as if its agent were not contained.
        """
        with self._memory:
            state, secrets = self._scope.state(), self._memory.secrets
            if not standing:
                state = replace(state, standing="normal", killed=False)
            analysis = self._examine("", tool, args)
            policy = self._scope.policy(analysis.place)
            ruling = decide(policy, self._scope.counted(state, policy, analysis.facts), analysis.facts)
            decision = rulings.redacted(ruling, secrets.redact).about("", tool)
            facts = self._memory.scrub_record(msgspec.json.encode(analysis.facts))
        return decision, msgspec.json.decode(facts, type=Facts)

    def _examine(self, id: str, tool: str, args: object) -> Analysis:
        """Steps 1 to 3 alone. The memory must be held."""
        place = self._scope.place(None)
        policy = self._scope.policy(place)
        analysis = self._analyse(id[:MAX_NAME], tool, *plain.arguments(args), place, policy)
        self._scope.trace(analysis, policy)
        return analysis

    def _analyse(
        self,
        id: str,
        tool: str,
        args: dict[str, Any],
        encoded: bytes,
        place: Place,
        policy: Policy,
        traffic: Traffic | None = None,
    ) -> Analysis:
        call = Call(id, self.agent, self.id, tool, args)
        definition = self.guard.definitions.get(tool)
        facts = Facts(self.agent, tool, args, workspace=place.workspace, home=place.home, cwd=place.cwd)
        analysis = Analysis(call, place, policy.declaration(tool), definition, encoded, facts)
        analysis.by_client = self._scope.door in _CLIENTS_DOORS
        analysis.snapshot = self._memory.provenance.page
        if traffic:
            traffic.network.analyse(analysis, traffic.request)
        elif tool:
            analyse(
                analysis,
                self._memory.written,
                self.guard.analysers,
                lambda name: (policy.declaration(name), self.guard.definitions.get(name)),
                policy.document.programs,
            )
        return analysis

    def find(self, id: str) -> Pending | None:
        """A call that awaits its result, by its decision's id or its `call_id`."""
        return self.guard.pending.get(self.agent, self.id, id)

    def fail(self, tool: object, error: Exception) -> Decision:
        """The denial for a failure of Holdwire's own, or for input that it cannot take."""
        return self._recorder.failure(tool, error)

    def refuse(self, tool: str, reason: str, remedy: str = "", *, source: Source = "error") -> Decision:
        """Deny a call that could not be read or judged, and record that if the ledger can be written."""
        return self._recorder.refusal(tool, reason, remedy, source)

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

        Raises when the session's memory is out of reach, so that the agent does not get the result.
        """
        guard, memory = self.guard, self._memory
        id, name = (decision, tool) if isinstance(decision, str) else (decision.id, tool or decision.tool)
        pending = self.find(id)
        if pending and pending.shares_id and id != pending.decision.id:
            pending = None
        try:
            content = plain.result(result)
            if pending and pending.hold and not pending.ran:
                HeldCall(self._scope, pending.decision).note_run()
            with memory:
                if self._scope.shared:
                    pending = self._scope.awaiting(id, pending, more=more)
                analysis = pending.analysis if pending else self._undecided(alias(id), name, tool, args)
                try:
                    guard.containment()  # so that a decoy planted just now is known
                    if not (pending and pending.ran):
                        memory.ran(analysis)
                    memory.observe(analysis, content)
                    self._scope.recall_result(analysis, content)
                    if pending and pending.tally:
                        pending.tally.observe(content.value)
                except Exception as error:
                    self._distrust(error)
                if pending:
                    pending.ran = True
                    if memory.awaited == pending.decision.id:
                        memory.await_result("")
                self._recorder.result(analysis, content.text, clean=content.clean)
        except BaseException:
            memory.miss()
            raise
        if analysis.spec.result == "user" and (answer := answers.given(analysis.call.args, content.value)):
            self.prompt(answer)
        if pending and not more:
            guard.pending.remove(pending)
        if analysis.declaration.sanitize and content.text:
            result = sanitize(content.text, analysis.call.tool or name)
        for middleware in guard.after:
            given = pending.decision if pending else Decision(analysis.call.id, name, "allow", "unchecked")
            if (changed := middleware.after(analysis.call, given, result)) is not None:
                result = changed
        return result

    def _undecided(self, id: str, name: str, tool: str, args: object) -> Analysis:
        """The analysis of a call that was decided elsewhere, or that has been forgotten."""
        if tool:
            try:
                return self._examine(id, tool, args)
            except Exception as error:
                self._distrust(error)
        # Without its arguments the result is a stranger's prose, and only what tightens is kept of the tool.
        analysis = self._examine(id, "", None)
        declared = self._scope.policy(analysis.place).declaration(name)
        return replace(
            analysis, declaration=Declaration(private=declared.private, sanitize=declared.sanitize)
        )

    def _distrust(self, error: Exception) -> None:
        log.warning("a result counts as unknown text: %s", rulings.explain(error)[0])
        self._memory.distrust()

    def ask(
        self,
        decision: Decision,
        timeout: float | None,
        wanted: Callable[[], bool] | None = None,
        filed: Callable[[Hold], object] | None = None,
    ) -> Decision:
        """Put a held call in the inbox and wait for its answer. Any other decision is returned as it is.

        Past `timeout`, or once not `wanted`, it stays held. `filed` is told of the hold before the wait.
        """
        return Blocking.run(HeldCall(self._scope, decision).resolve(Blocking(), Wait(timeout, wanted, filed)))

    async def aask(
        self,
        decision: Decision,
        timeout: float | None,
        wanted: Callable[[], bool] | None = None,
        filed: Callable[[Hold], object] | None = None,
    ) -> Decision:
        return await HeldCall(self._scope, decision).resolve(OnLoop(), Wait(timeout, wanted, filed))

    def file(self, decision: Decision) -> Hold:
        """Put a held call in the inbox while a person is asked in another way, whose `answer` closes it."""
        return HeldCall(self._scope, decision).file(decision)

    def answer(
        self,
        decision: Decision,
        approved: bool,
        by: str,
        note: str = "",
        source: Source = "human",
        *,
        ran: bool = False,
    ) -> Decision:
        """Record the answer that a hold got elsewhere, as at a framework's prompt. Only True approves.

        `ran` says that the call has already run, so that it is too late to save what it destroys. That yes
        was given at a client's own prompt, and covers the same host, recipient or tab for the session.
        """
        if ran and (pending := self.find(decision.id)):
            pending.analysis.losses.clear()
            if approved is True:
                with self._memory:
                    self._memory.consent.approve(pending.analysis, decision.target)
        return HeldCall(self._scope, decision).answer(approved is True, by, note, source, ran)

    def claim(self, hold: Hold, call: StoredCall) -> Decision:
        """Decide the call of one of its holds, for `Guard.claim`."""
        return holds.claim(
            self._scope, hold, call, lambda: self._decide(call.tool, call.args, None, call.cwd, False)
        )

    async def leave(self, waiter: Waiter, decision: Decision) -> Decision:
        """`ask` without waiting, for a caller that returns. The decision then has the hold's id."""
        return await HeldCall(self._scope, decision).resolve(waiter, Wait(0, for_retry=True))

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
