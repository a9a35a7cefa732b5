"""Finding records for a person: the latest that fit a filter, and one decision with its answer."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.ledger import heads
from holdwire.ledger.reading import Entry, recent
from holdwire.model import Acted, Answered, Decided, Record


class Explained(Struct, frozen=True):
    decision: Decided | None = None
    answer: Answered | None = None
    pruned: bool = False  # none was found, but older records are gone
    actions: list[Acted] = []  # that name the call, such as the rejection of its hold

    @property
    def later(self) -> list[Record]:
        return [*self.actions, *filter(None, [self.answer])]


class Origins(dict[str, str]):
    """By chain: the name of the token that shipped it, or nothing for one of this machine."""

    def __init__(self, home: Path) -> None:
        self._home = home

    def __missing__(self, chain: str) -> str:
        self.update({name: head.origin for name, head in heads.load_or_empty(self._home, None).items()})
        return self.setdefault(chain, chain if heads.is_shipped(chain) else "")


def wanted(record: Record, agent: str | None, stops: bool) -> bool:
    """Whether a log shows it: results never, and with `stops` no allowed call."""
    if isinstance(record, Decided):
        stopped = (record.would or record.verdict) != "allow"
        return agent in (None, record.facts.agent) and (stopped or not stops)
    if isinstance(record, Answered):
        return agent in (None, record.agent)
    return isinstance(record, Acted) and agent in (None, record.subject, record.detail.get("agent"))


def latest(home: Path, agent: str | None, stops: bool, id: str | None = None) -> Iterator[Entry]:
    entries = recent(home, agent or "", id=id or "", stops=stops)
    return (entry for entry in entries if wanted(entry.record, agent, stops))


def _actions(home: Path, call: Decided) -> list[Acted]:
    if call.verdict != "hold":
        return []
    later = takewhile(lambda r: r.time >= call.time, (e.record for e in recent(home, call.id, stops=True)))
    return [r for r in later if isinstance(r, Acted) and call.id in (r.subject, r.detail.get("call"))]


def explain(home: Path, id: str | None, agent: str | None) -> Explained:
    """The latest decision whose id starts with `id` or, with none, the latest stop."""
    answers: dict[tuple[str, str], Answered] = {}
    for entry in latest(home, agent, stops=id is None, id=id):
        record = entry.record
        if isinstance(record, Answered) and record.id.startswith(id or ""):
            answers.setdefault((record.agent, record.id), record)
        elif isinstance(record, Decided) and record.id.startswith(id or ""):
            return Explained(
                record, answers.get((record.facts.agent, record.id)), actions=_actions(home, record)
            )
    return Explained(pruned=heads.is_pruned(home))


def not_found(id: str, pruned: bool) -> HoldwireError:
    if pruned:
        return HoldwireError(
            f"no call that the ledger still holds has the id `{id}`: older records were pruned",
            help="fleet history may have it: look in `calls` with `holdwire fleet query`",
        )
    return HoldwireError(f"no recorded call has the id `{id}`", help="`holdwire log` lists them")
