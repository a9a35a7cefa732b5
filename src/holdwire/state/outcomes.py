"""What became of a call. Every page, count and report asks here, as a verdict alone does not say.

A held call's fate is in later records. Each of them is a sign of one fate, and the sign that stands last in
`FATES` wins, so the order in which they are read does not matter. `fleet/fates.py` counts by the same tables.
"""

import time
from collections.abc import Iterable
from typing import Literal, get_args

from holdwire.model import Acted, Answered, Decided, Record, Source
from holdwire.runtime.recent import Recent
from holdwire.state.holds import LIFETIME

Outcome = Literal["ran", "stopped", "waiting", "would have been stopped"]  # the last one ran too

# The words for one call, each with its outcome.
FATES: dict[str, Outcome] = {
    "allowed": "ran",
    "would be held": "would have been stopped",
    "would be denied": "would have been stopped",
    "held": "waiting",
    "repeated": "stopped",  # its caller was sent to the hold of the same call, made earlier
    "approved to retry": "stopped",  # its caller did not wait, and the retry is a call of its own
    "denied": "stopped",
    "rejected": "stopped",
    "expired": "stopped",
    "approved": "ran",
    "ran unapproved": "ran",
}
RANKS = {fate: rank for rank, fate in enumerate(FATES)}

# By a decision's `verdict` and `would`, an answer's `verdict` and `source`, and an action's name.
SIGNS = {
    "allow/": "allowed",
    "allow/hold": "would be held",
    "allow/deny": "would be denied",
    "hold/": "held",
    "deny/": "denied",
    **{f"allow/{source}": "approved" for source in get_args(Source)},
    **{f"deny/{source}": "rejected" if source == "human" else "denied" for source in get_args(Source)},
    "hold.extend": "held",  # it may wait longer than usual, until the `expires` in its detail
    "hold.repeat": "repeated",
    "hold.approve": "approved to retry",
    "hold.reject": "rejected",
    "hold.expire": "expired",
    "alert.hold-ignored": "ran unapproved",
}
MAX_REPLIES = 20_000

CallKey = tuple[str, str]  # the agent and the call's id
Reply = Answered | Acted


def waits_since() -> int:
    """The time before which a held call that nobody has answered counts as expired."""
    return int((time.time() - LIFETIME) * 1e6)


def _sign(reply: Reply) -> str:
    if isinstance(reply, Answered):
        return SIGNS.get(f"{reply.verdict}/{reply.source}", "denied")
    return SIGNS[reply.action]


def fate_of_hold(held: int, reply: Reply | None) -> str:
    """`held` is the call's time, and `reply` the later record that tells most about it."""
    if reply and (sign := _sign(reply)) != "held":
        return sign
    expires = reply.detail.get("expires") if isinstance(reply, Acted) else None
    extended = isinstance(expires, int | float) and expires > time.time()
    return "held" if extended or held >= waits_since() else "expired"


def fate(call: Decided, reply: Reply | None = None) -> str:
    if call.verdict == "hold":
        return fate_of_hold(call.time, reply)
    return SIGNS.get(f"{call.verdict}/{call.would or ''}") or SIGNS[f"{call.verdict}/"]


def _about(reply: Reply) -> CallKey:
    if isinstance(reply, Answered):
        return reply.agent, reply.id
    # An alert's subject is the agent, and a hold's is the call.
    return str(reply.detail.get("agent", reply.subject)), str(reply.detail.get("call", reply.subject))


class Replies:
    """The latest replies to held calls, among the records that it is given in any order."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.by_call: Recent[CallKey, Reply] = Recent(MAX_REPLIES)
        for record in records:
            self.add(record)

    def add(self, record: Record) -> CallKey | None:
        """Returns the call that the record is a reply to, if it is one."""
        if not (isinstance(record, Answered) or (isinstance(record, Acted) and record.action in SIGNS)):
            return None
        key = _about(record)
        self.by_call[key] = max(self.by_call.get(key, record), record, key=lambda each: RANKS[_sign(each)])
        return key

    def to(self, call: Decided) -> Reply | None:
        return self.by_call.get((call.facts.agent, call.id))

    def fate(self, call: Decided) -> str:
        return fate(call, self.to(call))
