"""Decided calls whose results have not come yet, kept within a fixed amount of memory."""

from collections import OrderedDict
from typing import TYPE_CHECKING

from msgspec import Struct

from holdwire.model import Analysis, Decision, Place, State
from holdwire.policy import Policy
from holdwire.runtime import forks

if TYPE_CHECKING:
    from concurrent.futures import Future

    from holdwire.core.tally import Tally

ROOM = 24 << 20
_LARGE = 1 << 20
_LARGE_KEPT = 4


class Pending(Struct):
    analysis: Analysis
    policy: Policy
    state: State
    decision: Decision
    call_id: str | None
    ran: bool = False
    counted: bool = False  # it moved a cap, a required step or the graph
    tally: "Tally | None" = None  # of the keyed caps that it counts towards
    shares_id: bool = False  # another call that ran has its `call_id`, so a result could be either's
    review: "Future[Decision] | None" = None  # the judge is asked once
    marked: bool = False  # for review, which is on
    hold: str = ""  # the id of the hold that stands for it in the inbox
    weight: int = 0  # about how many bytes it keeps in memory

    @property
    def is_repeatable(self) -> bool:
        """Whether running it again would use up nothing: no part of a cap, and no approval."""
        return not self.counted and self.decision.source == "policy" and self.decision.would is None

    @property
    def bears_on_later(self) -> bool:
        """Whether later calls are judged by what it does: to a cap, a required step or a file."""
        facts = self.analysis.facts
        on_files = any(target.kind == "path" for effect in facts.effects for target in effect.targets)
        return bool(self.policy.stateful or facts.commands or on_files)

    def is_same(self, tool: str, encoded: bytes, place: Place) -> bool:
        asked = self.analysis
        return (asked.call.tool, asked.encoded, asked.place) == (tool, encoded, place)

    def answers(self, tool: str, encoded: bytes, place: Place, policy: Policy, state: State) -> bool:
        """Whether this decision stands for a call that comes again: same call, policy and containment."""
        return (
            self.is_same(tool, encoded, place)
            and self.policy.version == policy.version
            and (self.state.standing, self.state.killed, self.state.banned) == ("normal", False, state.banned)
            and (state.standing, state.killed) == ("normal", False)
        )


class PendingCalls:
    """The oldest are forgotten first. A forgotten call's result still counts, as untrusted prose."""

    def __init__(self) -> None:
        self._lock = forks.lock()
        # By the decision's id. Large calls queue apart, so that one cannot push out thousands of others.
        self._small: OrderedDict[str, Pending] = OrderedDict()
        self._large: OrderedDict[str, Pending] = OrderedDict()
        self._by_call_id: dict[tuple[str, str, str], Pending] = {}  # with the agent and the session
        self._weight = 0

    def get(self, agent: str, session: str, id: str) -> Pending | None:
        """A session's call, by its decision's id or the door's own id for it."""
        if found := self._small.get(id) or self._large.get(id):
            call = found.analysis.call
            if call.session == session and call.agent == agent:
                return found
        return self._by_call_id.get((agent, session, id))

    def add(self, pending: Pending) -> None:
        call = pending.analysis.call
        weight = pending.weight = 2500 + 3 * len(pending.analysis.encoded)
        with self._lock:
            if pending.call_id:
                self._by_call_id[call.agent, call.session, pending.call_id] = pending
            if weight > _LARGE:
                self._large[call.id] = pending
                if len(self._large) > _LARGE_KEPT:
                    self._unname(self._large.popitem(False)[1])
                return
            self._small[call.id] = pending
            self._weight += weight
            while self._weight > ROOM:
                oldest = self._small.popitem(False)[1]
                self._weight -= oldest.weight
                if oldest.call_id:
                    self._unname(oldest)

    def remove(self, pending: Pending) -> None:
        id = pending.analysis.call.id
        with self._lock:
            if self._small.pop(id, None):
                self._weight -= pending.weight
            else:
                self._large.pop(id, None)
            self._unname(pending)

    def _unname(self, pending: Pending) -> None:
        call = pending.analysis.call
        if self._by_call_id.get(key := (call.agent, call.session, pending.call_id or "")) is pending:
            del self._by_call_id[key]
