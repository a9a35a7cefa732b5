"""The inbox of held calls. A hold is answered once, and an approval lets one call run once."""

import time
from collections.abc import Callable
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.model import Decision, Source
from holdwire.state.remarks import alias, remark
from holdwire.state.storage import HoldFilter, Storage, decode

LIFETIME = 15 * 60  # seconds that a hold waits for its answer, and an approval for its call
KEPT = 7 * 24 * 3600  # seconds that a closed hold stays listed; the ledger keeps it for good
MAX_PENDING = 10_000

HoldState = Literal["pending", "approved", "rejected", "expired", "used"]


class Hold(Struct, frozen=True, omit_defaults=True):
    id: str  # the call's
    agent: str
    session: str
    args: dict[str, Any]  # redacted
    decision: Decision
    digest: str  # keyed, of the exact call: what an approval covers
    created: float
    expires: float
    cwd: str = ""
    policy_file: str = ""  # where "always" goes, when the guard was given a policy of its own
    state: HoldState = "pending"
    by: str = ""
    source: Source = "human"
    note: str = ""
    cut: bool = False  # `args` were too long, and are shortened
    always: bool = False  # it was approved by a change of policy, and counts only while that stands

    @property
    def answered(self) -> float:
        return self.expires - LIFETIME


class UnknownHold(HoldwireError):
    """No hold, or more than one, has that id."""


class InboxFull(HoldwireError):
    """Too many holds wait."""


class AlreadyAnswered(HoldwireError):
    """The hold was no longer pending."""


def _is_overdue(hold: Hold, now: float) -> bool:
    """A clock that was set far back must not make an approval last that much longer."""
    return hold.expires <= now or (hold.state == "approved" and hold.expires > now + 2 * LIFETIME)


def _waiting() -> HoldFilter:
    return HoldFilter(states=["pending"], expires_after=time.time())


def _of(which: HoldFilter, agent: str | None, session: str | None) -> HoldFilter:
    return which._replace(agent=agent and alias(agent), session=session and alias(session))


class Holds:
    def __init__(self, storage: Storage, act: Callable[..., None]) -> None:
        self._storage = storage
        self._act = act
        self._room = 0

    def file(self, hold: Hold) -> Hold:
        """Put a hold in the inbox. If the same call already waits there, that hold stands for both."""
        with self._storage.transaction(durable=False):  # a hold that a power cut loses does not run
            filed = [each for each in self._select(HoldFilter(id=hold.id)) if each.id == hold.id]
            if same := filed or self._live(hold.digest, "pending"):
                return same[0]
            self._room = (self._room or self._make_room()) - 1
            self._store(hold)
        return hold

    def _make_room(self) -> int:
        """How many holds may be filed before counting again, which is slow in a crowded inbox."""
        if (room := MAX_PENDING - self.waiting()) <= 0:
            raise InboxFull(
                f"{MAX_PENDING:,} holds already wait for an answer", help="answer some: `holdwire holds`"
            )
        self._prune()
        return min(room, 50)

    def _prune(self) -> None:
        self._storage.delete_holds(HoldFilter(states=get_args(HoldState), expires_by=time.time() - KEPT))

    def waiting(self) -> int:
        return self._storage.count_holds(_waiting())

    def pending(
        self, limit: int = MAX_PENDING, *, agent: str | None = None, session: str | None = None
    ) -> list[Hold]:
        return self._select(_of(_waiting(), agent, session), limit)

    def pending_ids(self) -> set[str]:
        return set(self._storage.hold_ids(_waiting()))

    def recent(
        self, limit: int | None = 100, *, agent: str | None = None, session: str | None = None
    ) -> list[Hold]:
        """Holds in any state, newest first."""
        return self._select(_of(HoldFilter(), agent, session), limit, newest=True)

    def get(self, id: str) -> Hold:
        """The hold with this id, or the only one whose id starts with it."""
        found = self._select(HoldFilter(id=id), 2) if id else []
        if len(found) != 1:
            problem = "more than one hold starts with" if found else "no hold has the id"
            raise UnknownHold(f"{problem} `{id}`", help="`holdwire holds` lists them")
        return found[0]

    def answer(
        self,
        id: str,
        approved: bool,
        by: str,
        note: str = "",
        source: Source = "human",
        *,
        always: bool = False,
    ) -> Hold:
        note = remark(note)
        with self._storage.transaction():
            hold = self.get(id)
            if hold.state != "pending":
                raise AlreadyAnswered(f"hold `{hold.id}` is already {hold.state}")
            state: HoldState = "approved" if approved else "rejected"
            expires = time.time() + LIFETIME
            hold = replace(hold, state=state, by=by, note=note, source=source, expires=expires, always=always)
            self._store(hold)
            self._act("hold.approve" if approved else "hold.reject", by, hold.id, agent=hold.agent, note=note)
        return hold

    def note_rejection(self, hold: Hold, by: str, note: str) -> None:
        """Remember a rejection that was given outside the inbox. Its author has recorded it."""
        expires = time.time() + LIFETIME
        with self._storage.transaction(durable=False):
            self._prune()
            for each in self._live(hold.digest, "pending") or [hold]:
                self._store(replace(each, state="rejected", by=by, note=remark(note), expires=expires))

    def rejection(self, digest: str) -> Hold | None:
        """The last answer about this call, if it was no."""
        answers = self._select(HoldFilter(digest=digest, states=["approved", "rejected", "used"]))
        last = max(answers, key=lambda hold: hold.expires, default=None)
        return last if last and last.state == "rejected" else None

    def withdraw(self, digest: str, state: HoldState, by: str) -> None:
        """Close the copy of a hold that was answered, or expired, on the machine where its call waits."""
        with self._storage.transaction():
            for hold in self._live(digest, "pending"):
                self._store(replace(hold, state=state, by=by))
                self._act("hold.withdraw", by, hold.id, agent=hold.agent, state=state)

    def expire(self) -> None:
        """Record that holds ran out of time. They count as expired whether or not this is called."""
        overdue = HoldFilter(states=["pending"], expires_by=time.time())
        if self._select(overdue, 100):
            with self._storage.transaction():
                for hold in self._select(overdue, 100):
                    self._store(hold)
                    self._act("hold.expire", "holdwire", hold.id, agent=hold.agent)

    def answered(self, prefix: str) -> list[Hold]:
        """The lately answered holds whose digests start with `prefix`."""
        states = "approved", "rejected"
        return self._select(HoldFilter(digest=prefix, states=states, expires_after=time.time()))

    def claim(self, digest: str) -> Hold | None:
        """Use up an approval of this call. Of several claimants, one gets it."""
        if not self._live(digest, "approved"):
            return None
        with self._storage.transaction():
            for hold in self._live(digest, "approved"):
                self._store(replace(hold, state="used"))
                return hold
        return None

    def _live(self, digest: str, state: HoldState) -> list[Hold]:
        found = self._select(HoldFilter(digest=digest, states=[state]))
        return [hold for hold in found if (hold.digest, hold.state) == (digest, state)]

    def _select(self, which: HoldFilter, limit: int | None = None, *, newest: bool = False) -> list[Hold]:
        rows = self._storage.holds(which, limit, newest=newest)
        now = time.time()
        return [
            replace(hold, state="expired")
            if hold.state in ("pending", "approved") and _is_overdue(hold, now)
            else hold
            for hold in (decode(self._storage, value, Hold) for value in rows)
        ]

    def _store(self, hold: Hold) -> None:
        self._storage.put_hold(hold.id, hold.digest, hold.state, hold.expires, msgspec.json.encode(hold))
