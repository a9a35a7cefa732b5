"""What became of a call. Every page, count and report asks here, as a verdict alone does not say.

A held call's fate is in later records. Each of them is a sign of one fate, and the sign that stands last in
`FATES` wins, so the order in which they are read does not matter. `fleet/views.py` counts by the same tables.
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
    "hold.approve": "approved to retry",
    "hold.reject": "rejected",
    "hold.expire": "expired",
    "alert.hold-ignored": "ran unapproved",
}
MAX_REPLIES = 50_000

CallKey = tuple[str, str]  # the agent and the call's id


def waits_since() -> int:
    """The time before which a held call that nobody has answered counts as expired."""
    return int((time.time() - LIFETIME) * 1e6)


def fate(call: Decided, reply: str = "") -> str:
    """`reply` is the fate that later records give it, if any."""
    own = SIGNS.get(f"{call.verdict}/{call.would or ''}") or SIGNS[f"{call.verdict}/"]
    if own != "held":
        return own
    return reply or ("expired" if call.time < waits_since() else own)


def outcome(call: Decided, reply: str = "") -> Outcome:
    return FATES[fate(call, reply)]


def reply_in(record: Record) -> tuple[CallKey, str] | None:
    """The held call that a record is about, and the fate that it is a sign of."""
    if isinstance(record, Answered):
        return (record.agent, record.id), SIGNS.get(f"{record.verdict}/{record.source}", "denied")
    if isinstance(record, Acted) and record.action in SIGNS:
        # An alert's subject is the agent, and a hold's is the call.
        agent, id = record.detail.get("agent", record.subject), record.detail.get("call", record.subject)
        return (str(agent), str(id)), SIGNS[record.action]
    return None


class Replies:
    """The latest replies to held calls, among the records that it is given in any order."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._fates: Recent[CallKey, str] = Recent(MAX_REPLIES)
        for record in records:
            self.add(record)

    def add(self, record: Record) -> CallKey | None:
        """Returns the call that the record is a reply to, if it is one."""
        if (found := reply_in(record)) is None:
            return None
        key, sign = found
        self._fates[key] = max(sign, self._fates.get(key, sign), key=RANKS.__getitem__)
        return key

    def to(self, key: CallKey) -> str:
        return self._fates.get(key, "")

    def fate(self, call: Decided) -> str:
        return fate(call, self.to((call.facts.agent, call.id)))

    def outcome(self, call: Decided) -> Outcome:
        return FATES[self.fate(call)]
