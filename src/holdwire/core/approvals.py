"""How a held call gets its answer: an earlier answer, the judge, the guard's approver, or the inbox."""

from __future__ import annotations

import hashlib
import inspect
import logging
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec.structs import replace

from holdwire import plain
from holdwire.core import rulings
from holdwire.core.pending import Pending
from holdwire.errors import HoldwireError
from holdwire.model import Answered, Decision, Facts, Ruling, Source, State
from holdwire.policy.decide import ALSO, decide, stops
from holdwire.state.holds import LIFETIME, Hold

if TYPE_CHECKING:
    from concurrent.futures import Future

    from holdwire.core.session import Session

log = logging.getLogger("holdwire")

SHOWN_BYTES = 256_000  # of the arguments in the inbox, which shows exactly what would run
_APPROVER = "approver"
_POLL_SECONDS = (0.01, 0.2)  # first and longest


class Judge(Protocol):
    def review(self, session: Session, pending: Pending) -> Future[Decision]: ...

    def close(self) -> None: ...


def consult(session: Session, decision: Decision, judge: bool) -> Decision:
    pending = session.find(decision.id)
    decision = _answered_earlier(session, decision, pending)
    try:
        if judge and (review := _review(session, decision)):
            decision = review.result()
    except Exception as error:
        decision = _unanswered(decision, error, "judge")
    approver = session.guard.approver
    if decision.verdict != "hold" or approver is None or pending is None:
        return decision
    try:
        reply = approver(pending.analysis.call, decision)
        if inspect.isawaitable(reply):
            reply = _wait_for(reply)
    except Exception as error:
        return _unanswered(decision, error)
    return answer(session, decision, pending, reply is True, _APPROVER)


async def aconsult(session: Session, decision: Decision) -> Decision:
    import asyncio

    pending = session.find(decision.id)
    decision = await ajudge(session, _answered_earlier(session, decision, pending))
    approver = session.guard.approver
    if decision.verdict != "hold" or approver is None or pending is None:
        return decision
    try:
        reply = await asyncio.to_thread(approver, pending.analysis.call, decision)
        if inspect.isawaitable(reply):
            reply = await reply
    except Exception as error:
        return _unanswered(decision, error)
    return answer(session, decision, pending, reply is True, _APPROVER)


def _review(session: Session, decision: Decision) -> Future[Decision] | None:
    judge = session.guard.judge
    if judge is None or decision.verdict != "hold" or (pending := session.find(decision.id)) is None:
        return None
    pending.review = pending.review or judge.review(session, pending)
    return pending.review


async def ajudge(session: Session, decision: Decision) -> Decision:
    import asyncio

    try:
        if (review := _review(session, decision)) is None:
            return decision
        # Unlike an await of the review itself, this leaves it running if the caller gives up.
        await asyncio.wait([asyncio.wrap_future(review)])
        return review.result()
    except Exception as error:
        return _unanswered(decision, error, "judge")


def _wait_for(answer: Any) -> Any:
    """Await from sync code, on a thread of its own because this one may be running a loop already."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, answer).result()


def _unanswered(decision: Decision, error: Exception, who: str = "approver") -> Decision:
    if who == "approver" and not isinstance(error, HoldwireError):  # the user's code failed, not Holdwire
        error = HoldwireError(f"{type(error).__name__}: {error}")
    cause = rulings.explain(error)[0]
    log.warning("the %s gave no answer: %s", who, cause)
    return replace(decision, evidence=(*decision.evidence, f"the {who} gave no answer: {cause}"))


def digest(session: Session, pending: Pending) -> str:
    """Names the exact call, and why it was held: a retry that is held for something new asks again."""
    call, decision = pending.analysis.call, pending.decision
    large = len(pending.analysis.encoded) > SHOWN_BYTES  # too large to copy again just to sort its keys
    what = (
        call.agent,
        call.session,
        call.tool,
        None if large else plain.operative(call.args),
        pending.analysis.place.cwd,
        decision.rule,
        decision.target,
        [line for line in decision.evidence if line.startswith(ALSO)],
    )
    encoded = msgspec.json.encode(what, order="sorted")
    keyed = hashlib.blake2b(encoded, key=session.guard.key, digest_size=16)
    if large:
        keyed.update(pending.analysis.encoded)
    return keyed.hexdigest()


def _answered_earlier(session: Session, decision: Decision, pending: Pending | None) -> Decision:
    if pending is None:
        return decision
    try:
        name = digest(session, pending)
        if hold := _claim(session, name, pending):
            return settle(session, decision, pending, True, hold.by, hold.note, hold.source)
        hold = session.guard.control.holds.rejection(name)
    except Exception as error:
        return session.fail(decision.tool, error)
    if hold is None:
        return decision
    # A person may change their mind and say so to the agent. An approver is code, and is asked each time.
    if time.time() < hold.expires and session.prompted < hold.answered and hold.by != _APPROVER:
        return settle(session, decision, pending, False, hold.by, hold.note, hold.source)
    sign = f"this call was rejected before, by {hold.by}" + (f": {hold.note}" if hold.note else "")
    if sign not in decision.evidence:
        decision = replace(decision, evidence=(*decision.evidence, sign))
    return decision


def _claim(session: Session, name: str, pending: Pending | None) -> Hold | None:
    """Use up an approval. One that was given by changing the policy ends when that change is undone."""
    hold = session.guard.control.holds.claim(name)
    if hold is None or not hold.always:
        return hold
    if pending is None:
        return None
    session.guard.refresh()
    left = stops(session.policy(pending.analysis.place), State(), pending.analysis.facts)
    return None if any(stop.rule == hold.decision.rule for stop in left) else hold


def answer(
    session: Session,
    decision: Decision,
    pending: Pending | None,
    approved: bool,
    by: str,
    note: str = "",
    source: Source = "human",
) -> Decision:
    """`settle`, for an answer that the inbox does not know of. A retry must learn of a rejection."""
    final = settle(session, decision, pending, approved, by, note, source)
    if pending and decision.verdict == "hold" and not (approved or final.allowed) and source == "human":
        try:
            hold = _hold(session, decision, pending)
            session.guard.control.holds.note_rejection(hold, by, session.memory.secrets.redact(note))
        except Exception as error:
            log.warning("a rejection was not kept for the call's retry: %s", rulings.explain(error)[0])
    return final


def settle(
    session: Session,
    decision: Decision,
    pending: Pending | None,
    approved: bool,
    by: str,
    note: str = "",
    source: Source = "human",
) -> Decision:
    """Record a hold's answer and return the final decision. No answer lifts a denial."""
    if decision.verdict != "hold":
        return decision
    final = None
    try:
        with session.memory:
            if pending and pending.decision.verdict != "hold":
                return pending.decision
            if approved and (denial := _denied_meanwhile(session, pending)):
                approved, source, by, note = False, denial.source, f"rule {denial.rule}", denial.reason
            reason = f"{'approved' if approved else 'rejected'} by {by}" + (f": {note}" if note else "")
            final = replace(
                decision,
                verdict="allow" if approved else "deny",
                source=source,
                reason=session.memory.secrets.redact(reason),
                evidence=(decision.reason, *decision.evidence),
                remedy="" if approved else "do not try this call again; go on with the rest of the task",
            )
            now = time.time_ns() // 1000
            record = Answered(now, decision.id, session.agent, session.id, final.verdict, source, by, note)
            session.guard.ledger.append(record, session.memory.scrub_record)
            if pending and approved:
                session.runs(pending)
            if pending:  # under the lock, so that of two answers one stands
                pending.decision = final
    except Exception as error:
        if pending and pending.decision is final:  # the memory failed to save
            pending.decision = decision
        return session.fail(decision.tool, error)
    return final


def _denied_meanwhile(session: Session, pending: Pending | None) -> Ruling | None:
    """While a call waits, its agent may be quarantined, its host denied, or a cap used up."""
    state = session.state(session.guard.containment())
    if pending:
        ruling = decide(session.policy(pending.analysis.place), state, pending.analysis.facts)
    else:
        ruling = decide(session.guard.policies.base, state, Facts(session.agent, ""))
    return ruling if ruling.verdict == "deny" and (pending or ruling.source == "containment") else None


def file(session: Session, decision: Decision) -> Hold:
    pending = session.find(decision.id)
    if pending is None or decision.verdict != "hold":
        raise HoldwireError(f"call `{decision.id}` is not held", help="check the call again")
    return session.guard.control.holds.file(_hold(session, decision, pending))


def _hold(session: Session, decision: Decision, pending: Pending) -> Hold:
    analysis, secrets = pending.analysis, session.memory.secrets
    with session.memory:
        shown = analysis.encoded
        if len(shown) > SHOWN_BYTES:
            shown = msgspec.json.encode(plain.abridge(analysis.call.args, secrets.redact))
        args = msgspec.json.decode(secrets.scrub(shown))
    now = time.time()
    return Hold(
        decision.id, session.agent, session.id, args, decision, digest(session, pending), now,
        now + LIFETIME, secrets.redact(analysis.place.cwd), str(session.guard.policy_file or ""),
        cut=len(analysis.encoded) > SHOWN_BYTES,
    )  # fmt: skip


def _waiting(
    session: Session, decision: Decision, timeout: float, wanted: Callable[[], bool] | None
) -> Iterator[float | Decision]:
    """Yields seconds to sleep and, last, the outcome."""
    if decision.verdict != "hold":
        yield decision
        return
    pending, holds = session.find(decision.id), session.guard.control.holds
    deadline, pause = time.monotonic() + timeout, _POLL_SECONDS[0]
    try:
        if pending and pending.decision.verdict != "hold":
            yield pending.decision
            return
        hold = file(session, decision)
        while hold.state == "pending" and (left := deadline - time.monotonic()) > 0:
            if wanted and not wanted():
                break
            yield min(pause, left)
            pause = min(pause * 1.5, _POLL_SECONDS[1])
            hold = holds.get(hold.id)
        if hold.state == "rejected" or (hold.state == "approved" and _claim(session, hold.digest, pending)):
            yield settle(
                session, decision, pending, hold.state == "approved", hold.by, hold.note, hold.source
            )
        elif hold.state == "expired":
            yield settle(session, decision, pending, False, "time-out", "nobody answered in time", "limit")
        elif hold.state == "pending":
            yield replace(
                decision, remedy=f"ask the user to run `holdwire approve {hold.id}`, then try again"
            )
        else:
            yield replace(decision, remedy="the approval was used or withdrawn; ask again if need be")
    except Exception as error:
        yield session.fail(decision.tool, error)


def ask(session: Session, decision: Decision, timeout: float, wanted: Callable[[], bool] | None) -> Decision:
    steps = _waiting(session, decision, timeout, wanted)
    while not isinstance(step := next(steps), Decision):
        time.sleep(step)
    return step


async def aask(session: Session, decision: Decision, timeout: float) -> Decision:
    import asyncio

    steps = _waiting(session, decision, timeout, None)
    while not isinstance(step := next(steps), Decision):
        await asyncio.sleep(step)
    return step
