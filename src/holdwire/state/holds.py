"""The inbox of held calls. A hold is answered once, and an approval lets one call run once."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from holdwire import plain
from holdwire.errors import HoldwireError
from holdwire.model import Decision, Source
from holdwire.state.remarks import alias, remark
from holdwire.state.storage import HoldFilter, HoldRow, Storage, decode

LIFETIME = 15 * 60  # seconds, unless the policy says otherwise
MAX_LIFETIME = 30 * 24 * 3600
KEPT = 7 * 24 * 3600  # seconds that a closed hold stays listed; the ledger keeps it for good
MAX_PENDING = 10_000

HoldState = Literal["pending", "approved", "rejected", "expired", "used"]
Show = Literal["pending", "closed", "all"]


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
    context: dict[str, Any] = {}  # the session's, redacted
    lifetime: float = LIFETIME  # seconds that it waits for its answer, and its approval for the call
    for_retry: bool = False  # its caller has returned, so only a retry or a claim can run it

    @property
    def closes(self) -> float:
        """When it was answered, or else when its wait ends."""
        return self.expires - self.lifetime if self.by else self.expires


class Which(TypedDict, total=False):
    """The holds that are wanted."""

    agent: str | None
    session: str | None
    context: Mapping[str, Any] | None  # values that the session's context has, such as `user.id`
    words: Sequence[str]  # each is somewhere in the hold
    visible: Callable[[str], bool] | None  # whether the reader may see an agent's holds


class UnknownHold(HoldwireError):
    """No hold, or more than one, has that id."""


class InboxFull(HoldwireError):
    """Too many holds wait."""


class AlreadyAnswered(HoldwireError):
    """The hold was no longer pending."""


def _is_overdue(hold: Hold, now: float) -> bool:
    """A clock that was set far back must not make an approval last that much longer."""
    return hold.expires <= now or (hold.state == "approved" and hold.expires > now + 2 * hold.lifetime)


def _labels(context: Mapping[str, Any], within: str = "") -> Iterator[str]:
    """One for each value. The number 7 and the text `7` have the same, as a URL cannot tell them apart."""
    for name, value in context.items():
        if isinstance(value, Mapping):
            yield from _labels(value, f"{within}{name}.")
        else:
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            yield hashlib.blake2b(ascii((f"{within}{name}", text)).encode(), digest_size=16).hexdigest()


class Holds:
    def __init__(self, storage: Storage, act: Callable[..., None]) -> None:
        self._storage = storage
        self._act = act
        self._room = 0

    def file(self, hold: Hold, call: bytes | None = None) -> Hold:
        """Put a hold in the inbox. If the same call already waits there, that hold stands for both."""
        with self._storage.transaction(durable=False):  # a hold that a power cut loses does not run
            if same := self.find(hold.id) or self.waiting_for(hold.digest):
                return same
            self._room = (self._room or self._make_room()) - 1
            self._store(hold, call)
            if hold.lifetime > LIFETIME:  # so that readers of the ledger know that it still waits
                self._act("hold.extend", "holdwire", hold.id, agent=hold.agent, expires=hold.expires)
        return hold

    def note_repeat(self, call: str, hold: Hold) -> None:
        """Record that an earlier hold stands for a call, or readers of the ledger would count both."""
        if call != hold.id:
            self._act("hold.repeat", "holdwire", call, agent=hold.agent, hold=hold.id)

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

    def page(
        self,
        show: Show = "pending",
        limit: int | None = 100,
        after: str = "",
        skip: int = 0,
        **which: Unpack[Which],
    ) -> list[Hold]:
        """Waiting holds, oldest first; closed ones, last closed first; or all, newest first.

        `after` is the id of the last hold on the page before.
        """
        wanted = self._filter(show, which)._replace(after=after and self.get(after).id, skip=skip)
        return self._select(wanted, limit, newest=show != "pending")

    def count(self, show: Show = "pending", **which: Unpack[Which]) -> int:
        return self._storage.count_holds(self._filter(show, which))

    def _filter(self, show: Show, which: Which) -> HoldFilter:
        agent, session, visible = which.get("agent"), which.get("session"), which.get("visible")
        agents = None if agent is None else [alias(agent)]
        if visible:
            agents = list(filter(visible, agents or self._storage.hold_names("agent", HoldFilter())))
        labels = list(_labels(which.get("context") or {}))
        words = [msgspec.json.encode(plain.text(word))[1:-1].decode() for word in which.get("words", ())]
        wanted = HoldFilter(agents=agents, session=session and alias(session), labels=labels, words=words)
        if show == "pending":
            return wanted._replace(states=["pending"], expires_after=time.time())
        return wanted._replace(closes_by=time.time()) if show == "closed" else wanted

    def waiting(self) -> int:
        return self.count()

    def pending(self, limit: int = MAX_PENDING, **which: Unpack[Which]) -> list[Hold]:
        return self.page("pending", limit, **which)

    def pending_ids(self) -> set[str]:
        return self._storage.hold_names("id", self._filter("pending", {}))

    def recent(self, limit: int | None = 100, **which: Unpack[Which]) -> list[Hold]:
        return self.page("all", limit, **which)

    def find(self, id: str) -> Hold | None:
        """By its whole id."""
        return next((hold for hold in self._select(HoldFilter(id=id), 2) if hold.id == id), None)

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
            hold = self._close(replace(hold, note=note, source=source, always=always), state, by)
            self._act("hold.approve" if approved else "hold.reject", by, hold.id, agent=hold.agent, note=note)
        return hold

    def note_rejection(self, hold: Hold, by: str, note: str) -> None:
        """Remember a rejection that was given outside the inbox. Its author has recorded it."""
        with self._storage.transaction(durable=False):
            self._prune()
            for each in self._live(hold.digest, "pending", "approved") or [hold]:
                self._close(replace(each, note=remark(note)), "rejected", by)

    def _close(self, hold: Hold, state: HoldState, by: str) -> Hold:
        hold = replace(hold, state=state, by=by or "unknown", expires=time.time() + hold.lifetime)
        self._store(hold)
        return hold

    def knows(self, digest: str) -> bool:
        """Whether this call has a hold in any state."""
        return bool(self._storage.holds(HoldFilter(digest=digest), 1))

    def waiting_for(self, digest: str) -> Hold | None:
        return next(iter(self._live(digest, "pending")), None)

    def rejection(self, digest: str) -> Hold | None:
        """The last answer about this call, if it was no."""
        answers = self._select(HoldFilter(digest=digest, states=["approved", "rejected", "used"]))
        last = max(answers, key=lambda hold: hold.closes, default=None)
        return last if last and last.state == "rejected" else None

    def withdraw(self, digest: str, state: HoldState, by: str) -> None:
        """Close the copy of a hold that was answered, or expired, on the machine where its call waits."""
        with self._storage.transaction():
            for hold in self._live(digest, "pending"):
                self._close(hold, state, by)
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

    def claim(self, digest: str, id: str = "") -> Hold | None:
        """Use up an approval of this call, or only that of one hold. Of several claimants, one gets it."""
        if not self._live(digest, "approved"):
            return None
        with self._storage.transaction():
            for hold in self._live(digest, "approved"):
                if id in ("", hold.id):
                    self._store(replace(hold, state="used"))
                    return hold
        return None

    def unclaim(self, hold: Hold) -> None:
        """Give back what `claim` returned, as the call did not run."""
        with self._storage.transaction():
            self._store(hold)

    def _live(self, digest: str, *states: HoldState) -> list[Hold]:
        found, now = self._select(HoldFilter(digest=digest, states=states)), time.time()
        same = (hold for hold in found if hold.digest == digest)
        return [hold for hold in same if hold.state in states and not _is_overdue(hold, now)]

    def _select(self, which: HoldFilter, limit: int | None = None, *, newest: bool = False) -> list[Hold]:
        rows = self._storage.holds(which, limit, newest=newest)
        now = time.time()
        return [
            replace(hold, state="expired")
            if hold.state in ("pending", "approved") and not hold.always and _is_overdue(hold, now)
            else hold
            for hold in (decode(self._storage, value, Hold) for value in rows)
        ]

    def _store(self, hold: Hold, call: bytes | None = None) -> None:
        value = msgspec.json.encode(hold)
        row = HoldRow(
            hold.id, hold.digest, hold.agent, hold.session, hold.state, hold.expires, hold.closes, value
        )
        self._storage.put_hold(row, list(_labels(hold.context)), call)
