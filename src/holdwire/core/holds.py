"""The life of a held call. Every door comes here, and nothing else changes a call's decision.

    held ─▶ 1. an earlier answer ─▶ 2. the judge ─▶ 3. the approver ─▶ 4. the inbox ─▶ still held
                   └────────────────────┴───────────────┴──────────────────┴─▶ settled: allow or deny

`HeldCall.resolve` takes those steps, and stops at the first that settles the call. `answer` brings in an
answer that was given elsewhere. Each way ends in `_settle`, which lets one answer stand and lifts no denial.
A call that is still held comes back as a retry, whose step 1 finds what the inbox has been told since, or
is taken from the inbox by `claim`.
While review is on, a marked call arrives here as a hold, so any failure of its review leaves it held.
"""

import contextlib
import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from holdwire import plain
from holdwire.core import rulings, saving
from holdwire.core.pending import Pending
from holdwire.core.recorder import Recorder
from holdwire.core.scope import Scope
from holdwire.core.stored import StoredCall, sealed
from holdwire.core.waiting import Waiter
from holdwire.errors import HoldwireError
from holdwire.model import PERSONAL_DOORS, Decision, Facts, Ruling, Source, State
from holdwire.policy.decide import ALSO, decide, stops
from holdwire.policy.patterns import Names, specificity
from holdwire.policy.schema import Approvals, many
from holdwire.policy.selection import UNREVIEWED, is_heuristic
from holdwire.policy.stateful import window
from holdwire.state.holds import AlreadyAnswered, Hold

if TYPE_CHECKING:
    from holdwire.review.judge import Judge, Matter
    from holdwire.review.questions import Case
    from holdwire.review.reviews import Review

log = logging.getLogger("holdwire")

SHOWN_BYTES = 256_000  # of the arguments in the inbox, which shows exactly what would run
_APPROVER = "approver"
_REMEDY = "ask the user to run `holdwire approve {id}`, then try again"
_POLL_SECONDS = (0.01, 0.2)  # first and longest


class Wait(NamedTuple):
    """How a caller waits at the inbox."""

    seconds: float | None  # none if the caller passes the hold's id on, and so needs no remedy that names it
    wanted: Callable[[], bool] | None = None  # whether the caller is still there
    filed: Callable[[Hold], object] | None = None  # tells a person
    for_retry: bool = False  # the caller will not run the call, whatever answer comes later


class HeldCall:
    """Made for one use. What outlasts that is in the call's `Pending`, and in the inbox."""

    def __init__(self, scope: Scope, decision: Decision) -> None:
        self._scope = scope
        self._engine = scope.engine
        self._inbox = scope.engine.control.holds
        self._recorder = Recorder(scope)
        self._decision = decision
        self._pending = scope.engine.pending.get(scope.agent, scope.id, decision.id)

    async def resolve(self, waiter: Waiter, wait: Wait | None = None, *, judge: bool = True) -> Decision:
        """A check takes steps 1 to 3. A caller that then comes to `wait` takes step 4, after 2 if need be."""
        decision, pending = self._decision, self._pending
        if decision.verdict != "hold":
            return decision
        try:
            if pending and not wait:  # 1
                decision = self._recall(decision)
            if pending and judge and self._engine.judge and decision.verdict == "hold":  # 2
                decision = await self._consult_judge(waiter, self._engine.judge, decision)
            if pending and self._engine.approver and not wait and decision.verdict == "hold":  # 3
                decision = await self._ask_approver(waiter, self._engine.approver, decision)
            if wait and decision.verdict == "hold":  # 4
                decision = await self._wait(waiter, wait, decision)
        except Exception as error:
            return self._recorder.failure(decision.tool, error)
        return decision

    @property
    def _call(self) -> Pending:
        if self._pending is None or self._decision.verdict != "hold":
            raise HoldwireError(f"call `{self._decision.id}` is not held", help="check the call again")
        return self._pending

    @cached_property
    def _digest(self) -> str:
        """Names the exact call, and why it was held: a retry that is held for something new asks again."""
        analysis, decision = self._call.analysis, self._call.decision
        large = len(analysis.encoded) > SHOWN_BYTES  # too large to copy again just to sort its keys
        what = (
            analysis.call.agent,
            analysis.call.session,
            analysis.call.tool,
            None if large else plain.operative(analysis.call.args),
            analysis.place.cwd,
            decision.rule,
            decision.target,
            [line for line in decision.evidence if line.startswith(ALSO)],
        )
        encoded = msgspec.json.encode(what, order="sorted")
        keyed = hashlib.blake2b(encoded, key=self._engine.key, digest_size=16)
        if large:
            keyed.update(analysis.encoded)
        return keyed.hexdigest()

    def _recall(self, decision: Decision) -> Decision:
        if not self._inbox.knows(self._digest):
            return decision
        if hold := self._claim():
            return self._settle(decision, True, hold.by, hold.note, hold.source)
        if self._inbox.waiting_for(self._digest):
            self._scope.refused = (0, 0)  # polling is no loop
        if (hold := self._inbox.rejection(self._digest)) is None:
            return decision
        # A person may change their mind and say so to the agent. An approver is code, and is asked each time.
        prompted = self._scope.memory.recall.prompted
        if time.time() < hold.expires and prompted < hold.closes and hold.by != _APPROVER:
            return self._settle(decision, False, hold.by, hold.note, hold.source)
        note = f": {hold.note}" if hold.note else ""
        return _with_evidence(decision, f"this call was rejected before, by {hold.by}{note}")

    def _claim(self) -> Hold | None:
        hold = self._inbox.claim(self._digest)
        return hold if hold and self._stands(hold) else None

    def _stands(self, approved: Hold) -> bool:
        """An approval that was given by changing the policy ends when that change is undone."""
        if not approved.always:
            return True
        self._engine.refresh()
        return approved.decision.rule not in self._rules(State())

    def _rules(self, state: State) -> set[str]:
        """Those that stop the call."""
        analysis = self._call.analysis
        return {stop.rule for stop in stops(self._scope.policy(analysis.place), state, analysis.facts)}

    def _held_by(self) -> set[str]:
        return {self._call.decision.rule, *self._rules(self._call.state)}

    def apply(self, approved: Hold, stored: StoredCall) -> Decision:
        """Settle a stored call by its claimed approval, unless it is held for something new."""
        if self._stands(approved) and self._held_by() <= stored.rules:
            return self._settle(self._decision, True, approved.by, approved.note, approved.source)
        hold = self.file(self._decision, for_retry=True)
        return replace(self._decision, id=hold.id, remedy=self._remedy(hold))

    def _remedy(self, hold: Hold) -> str:
        return (self._approvals().remedy or _REMEDY).replace("{id}", hold.id)

    def _approvals(self) -> Approvals:
        """Each setting comes from the most specific entry that has it."""
        said = self._scope.policy(self._call.analysis.place).document.approvals
        fitting = [said[glob] for glob in sorted(said, key=specificity) if self._scope.agent in Names([glob])]
        return Approvals(
            next((each.expire for each in fitting if each.expire), ""),
            next((each.remedy for each in fitting if each.remedy), ""),
        )

    def _matter(self, judge: "Judge") -> "Matter | None":
        """What the judge is asked about this call, if anything."""
        if not self._call.marked:
            return "held" if judge.powers.judge else None
        if self._call.decision.rule == UNREVIEWED.rule:
            return "clear"
        return "release" if self._may_release() else "advise"

    async def _consult_judge(self, waiter: Waiter, judge: "Judge", decision: Decision) -> Decision:
        call, scope = self._call, self._scope
        try:
            if not call.review:
                if (matter := self._matter(judge)) is None:
                    return decision
                # What the user says next may settle a marked call, so it is then reviewed anew.
                name = f"{self._digest} {scope.memory.recall.prompted}" if call.marked else self._digest
                call.review = judge.review(decision.id, scope.agent, name, matter, self._case, self._conclude)
            judged = await waiter.result(call.review)
        except Exception as error:
            return _unanswered(decision, "judge", error)
        return _with_evidence(decision, *judged.evidence) if judged.verdict == "hold" else judged

    def _case(self) -> "Case":
        from holdwire.core import cases  # late, as most guards have no model

        call, memory = self._call, self._scope.memory
        with memory:
            if call.marked:
                return cases.of_marked(memory, call.analysis)
            return cases.of_hold(memory, call.analysis, call.decision)

    def _conclude(self, review: "Review", keep: "Callable[[Review], object]") -> Decision:
        """Act on the outcome that the judge proposes, as far as it may go, once that has been kept."""
        call, memory = self._call, self._scope.memory
        with memory:
            review = replace(review, reason=memory.secrets.redact(review.reason))
        is_open = call.decision.verdict == "hold"
        if review.verdict and (not is_open or (review.outcome == "released" and not self._may_release())):
            review = replace(review, outcome="advised")
        # The attempt is stopped, so its neighbours go on.
        if review.outcome == "quarantined" and self._scope.door not in PERSONAL_DOORS:
            review = replace(review, outcome="killed")
        keep(review)
        if review.outcome in ("none", "advised"):
            with memory:  # or it could put a hold back in the place of a person's answer
                if call.decision.verdict == "hold":
                    call.decision = _with_evidence(call.decision, review.says)
                return call.decision
        released = review.outcome == "released"
        final = self._settle(call.decision, released, review.author, review.opinion, review.source)
        if not (released or final.allowed):  # a person may have approved it just now
            scope, control = self._scope, self._engine.control
            by = f"{review.author}, on rule {self._decision.rule}"
            if review.outcome == "killed":
                control.kill(scope.id, by, review.opinion, agent=scope.agent)
            else:
                control.set_standing(scope.agent, "quarantined", by, review.opinion, call=self._decision.id)
        return final

    def _may_release(self) -> bool:
        """Whether the model has a say over every rule that stops the call, and no person has refused it."""
        call, state, judge = self._call, self._scope.state(), self._engine.judge
        policy, facts = self._scope.policy(call.analysis.place), call.analysis.facts
        if call.decision.rule == UNREVIEWED.rule and call.marked:
            return not (stops(policy, state, facts) or self._inbox.rejection(self._digest))
        named = Names(many(policy.document.judge.release))  # an untrusted repository has no part in this
        guesses = bool(call.marked and judge and judge.powers.release)
        held: list[Decision | Ruling] = [call.decision, *stops(policy, state, facts)]
        return (
            state.standing == "normal"
            and not self._engine.before  # middleware may have a hold of its own behind the rule's
            and all(
                stop.verdict == "hold" and (stop.rule in named or (guesses and is_heuristic(policy, stop)))
                for stop in held
            )
            and not any(stop.source in rulings.ALWAYS_ENFORCED for stop in held)
            and not self._inbox.answered(self._digest)
        )

    async def _ask_approver(self, waiter: Waiter, approver: Callable[..., Any], held: Decision) -> Decision:
        try:
            reply = await waiter.call(approver, self._call.analysis.call, held)
        except HoldwireError as error:
            return _unanswered(held, _APPROVER, error)
        except Exception as error:  # the user's code failed, not Holdwire
            return _unanswered(held, _APPROVER, HoldwireError(f"{type(error).__name__}: {error}"))
        return HeldCall(self._scope, held).answer(reply is True, _APPROVER)

    async def _wait(self, waiter: Waiter, wait: Wait, decision: Decision) -> Decision:
        if self._call.decision.verdict != "hold":
            return self._call.decision
        deadline, pause = time.monotonic() + (wait.seconds or 0), _POLL_SECONDS[0]
        hold = self._file(decision, wait.for_retry)
        if wait.filed:
            wait.filed(hold)
        while hold.state == "pending" and (left := deadline - time.monotonic()) > 0:
            await waiter.sleep(min(pause, left))
            if wait.wanted and not wait.wanted():  # it must not use the approval, which its retry needs
                break
            pause = min(pause * 1.5, _POLL_SECONDS[1])
            hold = self._inbox.get(hold.id)
        if hold.state == "rejected" or (hold.state == "approved" and self._claim()):
            return self._settle(decision, hold.state == "approved", hold.by, hold.note, hold.source)
        if hold.state == "expired":
            return self._settle(decision, False, "time-out", "nobody answered in time", "limit")
        self._inbox.note_repeat(decision.id, hold)
        if hold.state != "pending":
            if self._call.decision.verdict == "hold":  # or its `call_id` would lead to this hold for good
                self._engine.pending.remove(self._call)
            return replace(decision, remedy="the approval was used or withdrawn; ask again if need be")
        if wait.seconds is None and not self._approvals().remedy:
            return decision
        # So that any process can answer or claim it.
        return replace(decision, id=hold.id if wait.for_retry else decision.id, remedy=self._remedy(hold))

    def file(self, decision: Decision, for_retry: bool = False) -> Hold:
        """For a caller that does not wait at the inbox."""
        self._inbox.note_repeat(decision.id, hold := self._file(decision, for_retry))
        return hold

    def _file(self, decision: Decision, for_retry: bool) -> Hold:
        scope, hold = self._scope, replace(self._as_filed(decision), for_retry=for_retry)
        # What a person is not shown in full is not kept.
        call = None if hold.cut else sealed(scope, self._call.analysis, hold.id, self._held_by())
        hold = self._inbox.file(hold, call)
        self._call.hold, scope.refused = hold.id, (0, 0)
        return hold

    def _as_filed(self, decision: Decision) -> Hold:
        scope, analysis, secrets = self._scope, self._call.analysis, self._scope.memory.secrets
        shown, cut = analysis.encoded, len(analysis.encoded) > SHOWN_BYTES
        with scope.memory:
            if cut:
                shown = msgspec.json.encode(plain.abridge(analysis.call.args, secrets.redact))
            args = msgspec.json.decode(secrets.scrub(shown))
            context = msgspec.json.decode(secrets.scrub(msgspec.json.encode(scope.memory.recall.context)))
        now, expire = time.time(), self._approvals().expire
        lifetime = window(expire) if expire else self._engine.hold_lifetime
        return Hold(
            decision.id, scope.agent, scope.id, args, decision, self._digest, now, now + lifetime,
            secrets.redact(analysis.place.cwd), str(self._engine.policy_file or ""), cut=cut, context=context,
            lifetime=lifetime,
        )  # fmt: skip

    def answer(
        self, approved: bool, by: str, note: str = "", source: Source = "human", ran: bool = False
    ) -> Decision:
        """Settle the call, and tell the inbox: a retry must learn of a rejection, and reuse no approval."""
        decision, pending, redact = self._decision, self._pending, self._scope.memory.secrets.redact
        if decision.verdict != "hold":
            return decision
        try:
            hold = self._inbox.find((pending and pending.hold) or decision.id)
            if hold and (hold.agent, hold.session) != (self._scope.agent, self._scope.id):
                raise HoldwireError(f"hold `{hold.id}` is another session's", help="answer it in that one")
            is_open = not pending or pending.decision.verdict == "hold"
            if hold and approved and is_open:
                hold = self._approve(hold, redact(by), redact(note), source)
                if hold.for_retry and hold.state == "approved":
                    return self._leave_for_retry(hold)
            if hold and is_open and not ran:
                is_spent = hold.state == "used" and hold.id == decision.id
                if is_spent or (approved and (hold.state == "rejected" or hold.for_retry)):
                    return _withheld(hold)
        except Exception as error:
            return self._recorder.failure(decision.tool, error)
        final = self._settle(decision, approved, by, note, source)
        if not (approved or final.allowed) and source == "human":
            try:
                if rejected := self._as_filed(decision) if pending else hold:
                    self._inbox.note_rejection(rejected, redact(by), redact(note))
            except Exception as error:
                log.warning("a rejection was not kept for the call's retry: %s", rulings.explain(error)[0])
        return final

    def _approve(self, hold: Hold, by: str, note: str, source: Source) -> Hold:
        """The hold as its first answer left it. The approval is used up, unless a retry needs it."""
        with self._engine.control.database.transaction():
            with contextlib.suppress(AlreadyAnswered):
                self._inbox.answer(hold.id, True, by, note, source)
            hold = self._inbox.get(hold.id)
            if not hold.for_retry:
                self._inbox.claim(hold.digest, hold.id)
        return hold

    def _leave_for_retry(self, hold: Hold) -> Decision:
        """What the retry will be told. It is the retry that is recorded, and that counts towards caps."""
        with self._scope.memory, ExitStack() as counting:
            denial = self._denied_meanwhile(counting)
        if denial:
            return rulings.redacted(denial, self._scope.memory.secrets.redact).about(
                hold.id, hold.decision.tool
            )
        return _answered(self._decision, True, hold.by, hold.note, hold.source)

    def note_run(self) -> None:
        """A result has come for a call that was left for its retry, so the caller has run it after all."""
        if self._pending and self._pending.decision.verdict == "hold" and (hold := self._claim()):
            self._settle(self._decision, True, hold.by, hold.note, hold.source)

    def _settle(self, decision: Decision, approved: bool, by: str, note: str, source: Source) -> Decision:
        """Record a hold's answer and return the final decision."""
        if decision.verdict != "hold":
            return decision
        pending, memory, final = self._pending, self._scope.memory, None
        try:
            with memory, ExitStack() as counting:
                if pending and pending.decision.verdict != "hold":
                    return pending.decision
                if approved and (denial := self._denied_meanwhile(counting)):
                    approved, source, by, note = False, denial.source, f"rule {denial.rule}", denial.reason
                if approved and source in ("model", "quorum") and pending and not self._may_release():
                    return pending.decision  # a call beside it has just used up a cap
                final = _answered(decision, approved, by, note, source)
                final = replace(final, reason=memory.secrets.redact(final.reason))
                self._recorder.answer(final, by, note)
                if pending and approved:
                    saving.renew(self._scope, pending.analysis, source)
                    self._scope.runs(pending)
                if pending:  # under the lock, so that of two answers one stands
                    pending.decision = final
        except Exception as error:
            if pending and pending.decision is final:  # the memory failed to save
                pending.decision = decision
            return self._recorder.failure(decision.tool, error)
        return final

    def _denied_meanwhile(self, counting: ExitStack) -> Ruling | None:
        """While a call waits, its agent may be quarantined, its host denied, or a cap used up."""
        scope, pending, state = self._scope, self._pending, self._scope.state()
        if pending:
            policy, facts = scope.policy(pending.analysis.place), pending.analysis.facts
            ruling = decide(policy, scope.counted(state, policy, facts, counting), facts)
        else:
            ruling = decide(self._engine.policies.base, state, Facts(scope.agent, ""))
        return ruling if ruling.verdict == "deny" and (pending or ruling.source == "containment") else None


def claim(scope: Scope, hold: Hold, stored: StoredCall, decide: Callable[[], Decision]) -> Decision:
    """Use up a hold's approval, and decide its call anew. A denial leaves the approval for another try."""
    inbox = scope.engine.control.holds
    # First, as a call that nothing holds any longer must also run only once.
    if (approved := inbox.claim(hold.digest, hold.id)) is None:
        return _withheld(inbox.get(hold.id))
    decision = decide()
    if decision.verdict == "hold":
        try:
            decision = HeldCall(scope, decision).apply(approved, stored)
        except Exception as error:
            decision = Recorder(scope).failure(decision.tool, error)
    if decision.verdict == "deny":
        inbox.unclaim(approved)
    return decision


def _withheld(hold: Hold) -> Decision:
    """Why a hold's call may not run now."""
    if hold.state == "pending":
        return replace(hold.decision, remedy="wait for a person's answer")
    if hold.state == "rejected":
        return _answered(hold.decision, False, hold.by, hold.note, hold.source)
    reason, remedy = "its time has run out", "ask again if need be"
    if hold.state == "used":
        reason, remedy = "its approval has been used", "do not run it again"
    return replace(hold.decision, verdict="deny", source="limit", reason=reason, remedy=remedy)


def _answered(held: Decision, approved: bool, by: str, note: str, source: Source) -> Decision:
    return replace(
        held,
        verdict="allow" if approved else "deny",
        source=source,
        reason=f"{'approved' if approved else 'rejected'} by {by}" + (f": {note}" if note else ""),
        evidence=(held.reason, *held.evidence),
        remedy="" if approved else "do not try this call again; go on with the rest of the task",
    )


def _with_evidence(decision: Decision, *lines: str) -> Decision:
    new = (line for line in lines if line not in decision.evidence)
    return replace(decision, evidence=(*decision.evidence, *new))


def _unanswered(decision: Decision, who: str, error: Exception) -> Decision:
    cause = rulings.explain(error)[0]
    log.warning("the %s gave no answer: %s", who, cause)
    return _with_evidence(decision, f"the {who} gave no answer: {cause}")
