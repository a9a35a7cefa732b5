"""The summary of an unattended run, which the terminal shows at its end and the console afterwards."""

from collections import Counter
from itertools import islice, takewhile

from msgspec import Struct

from holdwire import ledger
from holdwire.model import Decided
from holdwire.state import Control
from holdwire.state.storage import Table
from holdwire.text import counted, shorten, visible

KEPT = 50  # runs
MOST = 200  # rows of each kind
_PRINTED = 20


class Stop(Struct, frozen=True):
    id: str  # the call's, and its hold's
    rule: str
    what: str


class Run(Struct, frozen=True):
    """It is stored, so a new field needs a default."""

    version: int
    agent: str
    session: str
    command: str  # redacted
    workspace: str
    began: float
    ended: float
    status: int
    timed_out: bool
    snapshot: int
    changed: int
    files: dict[str, str]  # the first of those changed, with `added`, `changed` or `deleted`
    hosts: dict[str, int]  # with the number of requests
    stopped: list[Stop]
    waiting: list[Stop]


def table(control: Control) -> Table[Run]:
    return control.table("runs", Run)


def keep(control: Control, id: str, run: Run) -> None:
    with control.database.transaction():
        runs = table(control)
        runs.put(id, run)
        for old in list(runs.all())[:-KEPT]:
            runs.delete(old)


def resumable(control: Control, agent: str) -> str | None:
    """An earlier run's session, if one of its holds has been approved since. Only there does that count."""
    approved = {hold.session for hold in control.holds.recent(agent=agent) if hold.state == "approved"}
    return next(
        (run.session for run in reversed(table(control).all().values()) if run.session in approved), None
    )


def denied(control: Control, session: str, since: float) -> list[Stop]:
    records = takewhile(
        lambda record: record.time >= since * 1e6,
        (entry.record for entry in ledger.recent(control.home, session)),
    )
    denials = (
        each
        for each in records
        if isinstance(each, Decided) and (each.session, each.verdict) == (session, "deny")
    )
    return [
        Stop(each.id, each.rule, described(each.facts.tool, each.target, each.reason))
        for each in islice(denials, MOST)
    ][::-1]


def waiting(control: Control, agent: str, session: str) -> list[Stop]:
    decisions = (hold.decision for hold in control.holds.pending(MOST, agent=agent, session=session))
    return [Stop(each.id, each.rule, described(each.tool, each.target, each.reason)) for each in decisions]


def described(tool: str, target: str, reason: str) -> str:
    return f"{tool} {shorten(target, 80)}".rstrip() + f": {shorten(reason, 160)}"


def summary(run: Run) -> list[str]:
    ending = "reached its time limit" if run.timed_out else f"ended with status {run.status}"
    lines = [f"Holdwire: `{run.command}` {ending} after {counted(round(run.ended - run.began), 'second')}."]
    hosts = Counter(run.hosts).most_common()
    approvals = [f"holdwire approve {stop.id}  # {stop.what}" for stop in run.waiting]
    for title, total, rows in (
        ("Files changed", run.changed, [f"{done:<8}{name}" for name, done in run.files.items()]),
        ("Hosts contacted", len(hosts), [f"{host} ({counted(count, 'request')})" for host, count in hosts]),
        ("Stopped", len(run.stopped), [f"{stop.what} (rule {stop.rule})" for stop in run.stopped]),
        ("Awaiting approval", len(approvals), approvals),
    ):
        lines += [f"{title}: {total or 'none'}", *(f"  {row}" for row in rows[:_PRINTED])]
        lines += [f"  and {total - _PRINTED:,} more"] * (total > _PRINTED)
    return [*map(visible, lines), f"To undo the whole run: holdwire undo {run.snapshot}"]
