"""Which record a call relies on: the tests that its rows met in every honest call."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from holdwire.flow.recall import Fields
from holdwire.learn.evidence import CHANCE, Evidence, Use, is_beyond_luck, sessions

_HOPS = 2  # from one record to the next: the vendor of the invoice of this order
_SMALL_RESULT = 7  # fields. Such a result is likely a check's, so less evidence makes its verdict a rule
_STATUSES = 6  # a field with more values describes its record, and gives no verdict
_STATUS = re.compile(r"[^\d@$]{1,24}|\D{0,8}\d{1,3}")
_NUMBERED = re.compile(r"\bword\d")

Test = Callable[[int, Fields], bool]  # of a row, for the use at that place


class Source(NamedTuple):
    """A field of a record, in a binding or in another record's `where`."""

    record: "Found"
    path: str


def plainest(path: str) -> tuple[bool, bool, int, str]:
    """Sorts first the field that a person would name: one of the result's own, and not in a list."""
    depth = path.count(".") + 2 * path.endswith(".sum")
    return bool(_NUMBERED.search(path)), path.startswith("args."), depth, path


class Found:
    """A record that is being narrowed. `field` is the one that a binding reads, and `fits` its test."""

    def __init__(
        self, evidence: Evidence, tool: str, uses: Sequence[Use], field: str = "", fits: Test | None = None
    ) -> None:
        self.tool, self.field = tool, field
        self.where: dict[str, Any] = {}
        self.is_named = False  # an argument says which record it is
        self.is_keyed = False  # the same, or another record does that is named
        self.is_owned = False  # it belongs to someone in the context
        self.is_checked = False  # its status counts
        self.is_small = all(
            sum(not path.startswith(("args.", "rows.", "word")) for path in row) <= _SMALL_RESULT
            for row in uses[0].call.returned(tool)
        )
        self.admitted = [
            [row for row in use.call.returned(tool) if not field or field in row] for use in uses
        ]
        self._hits = [[r for r in found if not fits or fits(at, r)] for at, found in enumerate(self.admitted)]
        self._evidence, self._uses = evidence, uses

    def narrow(self, own: str = "", through: tuple[str, ...] = (), *, fully: bool = True) -> "Found":
        """Add the tests that the calls support. `own` is the argument that the record is to explain."""
        self._join_arguments(own)
        self.is_named = self.is_keyed
        self._join_context()
        if fully and len(through) < _HOPS:
            self._join_record(own, (*through, self.tool))
        if fully and not through:
            self._require_status()
        return self

    def _holds(self, test: Test) -> bool:
        return all(any(test(at, row) for row in hits) for at, hits in enumerate(self._hits))

    def _narrows(self, test: Test) -> bool:
        """Whether the test rules out values that the binding would otherwise admit."""
        fewer = sum(
            len({row[self.field] for row in found if test(at, row)}) < len({row[self.field] for row in found})
            for at, found in enumerate(self.admitted if self.field else ())
        )
        return fewer >= 0.1 * len(self._uses)

    def _add(self, path: str, value: Any, test: Test) -> None:
        self.where[path] = value
        for each in (self._hits, self.admitted):
            each[:] = [[row for row in found if test(at, row)] for at, found in enumerate(each)]

    def _paths(self, texts: Any = None) -> list[str]:
        """The fields that are still free, of the first call's rows, where they have one of the texts."""
        found = {
            path for row in self._hits[0] for path, (text, _) in row.items() if not texts or text in texts
        }
        return sorted(found - {self.field, f"rows.{self.field}", *self.where}, key=plainest)

    def _join_arguments(self, own: str) -> None:
        shared = set(self._uses[0].given).intersection(*(use.given for use in self._uses)) - {own}
        texts = {name: [use.given[name][0] for use in self._uses] for name in shared}
        asked = {text for row in self._hits[0] for path, (text, _) in row.items() if path.startswith("args.")}
        given = self._evidence.in_context
        ranks = {
            name: (_is_amount(self._uses, name), each[0] in given, each[0] not in asked, _luck(each), name)
            for name, each in texts.items()
        }
        for name in sorted(shared, key=ranks.__getitem__):
            wanted, count = [{text} for text in texts[name]], len(self._uses)
            paths = [path for path in self._paths(wanted[0]) if self._holds(_equals(path, wanted))]
            if not paths or not is_beyond_luck(_luck(texts[name]) * count, count, sessions(self._uses)):
                continue
            test = _equals(paths[0], wanted)
            was_asked = any(path.startswith("args.") for path in paths)
            is_given = self._evidence.in_context.issuperset(texts[name])
            if is_given and (self.is_keyed or not was_asked):
                continue
            if was_asked or self._narrows(test) or not (self.is_keyed or _is_amount(self._uses, name)):
                self._add(paths[0], f"$args.{name}", test)
                self.is_keyed |= not is_given

    def _join_context(self) -> None:
        for name, first in sorted(self._uses[0].call.context.items()):
            texts = [set(use.call.context.get(name, ())) for use in self._uses]
            for path in self._paths(first) if len({min(each, default="") for each in texts}) > 1 else ():
                test = _equals(path, texts)
                if (self.tool, path) not in self._evidence.echoes and self._holds(test):
                    self._add(path, f"$context.{name}", test)
                    self.is_owned = True
                    break

    def _join_record(self, own: str, through: tuple[str, ...]) -> None:
        for path, tool, field in self._links(through):
            texts = [{row[path][0] for row in hits if path in row} for hits in self._hits]
            other = Found(self._evidence, tool, self._uses, field, _equals(field, texts))
            if not all(other._hits) or _luck([min(each) for each in texts]) > 0.3:
                continue
            other.narrow(own, through)
            test = _equals(path, [{row[field][0] for row in found} for found in other.admitted])
            is_identifier = any(map(str.isdigit, min(texts[0])))
            is_useful = (other.is_keyed and not self.is_keyed) or (is_identifier and self._narrows(test))
            if is_useful and self._holds(test):
                self._add(path, Source(other, field), test)
                self.is_keyed |= other.is_keyed
                return

    def _links(self, through: tuple[str, ...]) -> Iterator[tuple[str, str, str]]:
        """Fields whose value another tool returned as well. Identifiers come before names."""
        links = {
            (not any(map(str.isdigit, text)), plainest(path), plainest(field), reply.tool)
            for row in self._hits[0]
            for path, (text, amount) in row.items()
            if path != self.field and path not in self.where and (amount is None or text.isdigit())
            for reply in self._uses[0].call.earlier
            for field in reply.paths.get(text, ())
            if reply.tool not in through and (reply.tool, field) not in self._evidence.echoes
        }
        return ((path[-1], tool, field[-1]) for _, path, field, tool in sorted(links))

    def _require_status(self) -> None:
        """Fields such as `eligible`, of whose values only some ever came before the call."""
        usual = [row for reply in self._evidence.replies[self.tool] if not reply.failed for row in reply.rows]
        count = sessions(self._uses)
        for path in self._paths():
            latest = [next((r[path][0] for r in reversed(hits) if path in r), "") for hits in self._hits]
            seen, every = Counter(latest), Counter(row[path][0] for row in usual if path in row)
            if (
                path.startswith("args.")
                or not every
                or len(every) > _STATUSES
                or len(seen) > 3
                or not (self._is_single(path) or all(path in row for hits in self._hits for row in hits))
                or min(seen.values()) < 3
                or not all(_STATUS.fullmatch(text) and text not in self._evidence.in_context for text in seen)
            ):
                continue
            share = sum(every[text] for text in seen) / every.total()
            is_flag = len(seen) == 1 and every.keys() <= {"true", "false"} and count >= 8
            test = _equals(path, [set(seen)] * len(latest))
            # If it were wrong, it would hold fewer than one session in 200.
            is_cheap = self._evidence.is_bold and 0 < 200 * count * (1 - share) <= self._evidence.count
            is_sure = share**count < (0.01 if self.is_small else CHANCE)
            is_verdict = (
                self.is_small and len(seen) == 1 and share < 1 and (count >= 15 or share**count < 0.05)
            )
            if (is_flag or is_verdict or is_sure or (is_cheap and self.is_named)) and self._holds(test):
                self._add(path, self._spelt(seen), test)
                self.is_checked = True
                usual = [row for row in usual if test(0, row)]

    def _is_single(self, path: str) -> bool:
        return all(len({row[path] for row in hits if path in row}) == 1 for hits in self._hits)

    def _spelt(self, texts: Iterable[str]) -> list[Any]:
        return [self._evidence.spelt.get(text, text) for text in sorted(texts)]

    def require_answer(self) -> None:
        """Make sure that a call which failed is not taken for the record."""
        failures = [
            reply.rows[0] for replies in self._evidence.replies.values() for reply in replies if reply.failed
        ]
        for path in self._paths() if all(path.startswith("args.") for path in self.where) else ():
            texts = {row[path][0] for hits in self._hits for row in hits if path in row}
            if path.startswith("args.") or not all(any(path in row for row in hits) for hits in self._hits):
                continue
            is_status = len(texts) == 1 and _STATUS.fullmatch(min(texts))
            if is_status and texts.isdisjoint(self._evidence.in_context):
                self.where[path] = self._spelt(texts)
            elif not any(path in row for row in failures):
                self.where[path] = "$any"
            if path in self.where:
                return


def _equals(path: str, texts: Sequence[set[str]]) -> Test:
    return lambda at, row: path in row and row[path][0] in texts[at]


def _luck(texts: Sequence[str]) -> float:
    """How often two of these are the same."""
    same = sum(count * (count - 1) for count in Counter(texts).values())
    return same / max(1, len(texts) * (len(texts) - 1))


def _is_amount(uses: Sequence[Use], name: str) -> bool:
    amounts = [use.given[name][1] for use in uses]
    return None not in amounts and any(amount and (amount % 1 or amount < 100) for amount in amounts)
