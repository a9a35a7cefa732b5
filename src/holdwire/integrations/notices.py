"""What people are told about holds and incidents, before it takes a webhook's or Slack's form."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from holdwire import plain
from holdwire.analysis import secrets
from holdwire.ledger import Entry
from holdwire.model import Acted
from holdwire.state.holds import Hold
from holdwire.text import shorten, visible

MAX_LINE = 500

_TITLES = {
    "hold.approve": "A held call was approved",
    "hold.reject": "A held call was rejected",
    "hold.expire": "A held call expired, and did not run",
    "hold.withdraw": "A held call was settled on its own machine",
    "incident.open": "An incident was opened",
    "incident.join": "An incident has grown",
    "incident.trace": "An incident was traced",
    "incident.close": "An incident was closed",
    "cure.draft": "A cure was drafted",
    "cure.approve": "A cure was applied",
    "cure.reject": "A cure was rejected",
    "cure.rollback": "A cure was rolled back",
    "alert.ledger": "An edge guard's ledger has a problem",
}


class Notice(Struct, frozen=True):
    id: str  # the same whenever the same thing is told
    type: str
    time: float
    title: str  # Holdwire's own words; `data` and `lines` quote agents
    data: dict[str, Any]
    lines: list[str]
    page: str = ""  # the console's, as a path


def labelled(pairs: Iterable[tuple[str, object]], limit: int = MAX_LINE) -> list[str]:
    """`label: value` lines. No value can hold a secret, hide a character or begin a line of its own."""
    lines = (plain.text(f"{label}: {value}") for label, value in pairs if value)
    return [shorten(visible(secrets.redact(line)), limit) for line in lines]


def evidence(hold: Hold) -> list[tuple[str, object]]:
    decision = hold.decision
    return [
        ("hold", hold.id),
        ("agent", hold.agent),
        ("tool", decision.tool),
        ("rule", decision.rule),
        ("reason", decision.reason),
        ("target", decision.target),
        ("folder", hold.cwd),
        ("arguments", msgspec.json.encode(hold.args).decode()),
        *(("evidence", line) for line in decision.evidence),
    ]


def of_hold(hold: Hold) -> Notice:
    data = {name: getattr(hold, name) for name in ("id", "agent", "session", "expires")}
    data |= {name: getattr(hold.decision, name) for name in ("tool", "rule", "reason", "target", "evidence")}
    first, *rest = evidence(hold)
    lines = labelled([first, ("answer with", f"holdwire approve {hold.id}, or holdwire reject"), *rest])
    title, page = "A call waits for a person", f"/holds?waiting={hold.id}&answered={hold.id}"
    return Notice(f"hold-{hold.id}", "hold.open", hold.created, title, data, lines, page)


def of_entry(entry: Entry) -> Notice | None:
    """A shipped action is an edge's claim, so only this machine's own are told."""
    record = entry.record
    if not isinstance(record, Acted) or entry.is_shipped or record.action not in _TITLES:
        return None
    places = {"hold": ("hold", "/holds"), "alert": ("token", "")}
    label, page = places.get(record.action.partition(".")[0], ("incident", f"/incidents?id={record.subject}"))
    data = {"id": record.subject, "by": record.by, **record.detail}
    lines = labelled([(label, record.subject), *record.detail.items(), ("by", record.by)])
    title = _TITLES[record.action]
    return Notice(f"{entry.chain}-{entry.seq}", record.action, record.time / 1e6, title, data, lines, page)
