"""What bindings and caps need from a session's past: its context, prompts, and the fields that they name."""

from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from holdwire.errors import HoldwireError
from holdwire.policy import rows
from holdwire.policy.values import MAX_TYPED, Typed, canonical, number, quantity

MAX_ROWS = 50_000  # in a session; the oldest results are forgotten first, and then vouch for nothing
MAX_VALUE = 1000  # characters

Fields = dict[str, tuple[str, float | None]]  # each value in canonical form, and as a number


def comparable(fields: dict[str, Any], wanted: Iterable[str]) -> Fields:
    found = ((path, fields[path]) for path in wanted if path in fields)
    return {
        path: (canonical(value), quantity(value)) for path, value in found if len(str(value)) <= MAX_VALUE
    }


def question(args: dict[str, Any]) -> bytes:
    """The same for two calls that ask the same thing."""
    return blake2b(
        canonical(msgspec.json.encode(args, order="sorted").decode()).encode(), digest_size=12
    ).digest()


class Recall:
    """Each change is a note, so that the session's journal can rebuild it."""

    def __init__(self, keep: Callable[[Any], None] | None = None) -> None:
        self._keep = keep
        self.context: dict[str, Any] = {}
        self.vouched: dict[str, dict[str, float | None]] = {}  # the context's values, by path
        self.typed = {"user": Typed(), "system": Typed()}
        self.totals: dict[str, float] = {}  # of caps that count by key
        self.prompted = 0.0  # when the user last spoke
        self.unrecorded: list[tuple[str, str]] = []  # prompts that the ledger has yet to keep
        self._results: dict[tuple[str, bytes], tuple[str, list[Fields]]] = {}
        self._index: dict[tuple[str, ...], dict[int, Fields]] = {}  # by tool, and by tool, field and value
        self._size = 0

    def note(self, *note: Any) -> None:
        self.replay(note)
        if self._keep:
            self._keep(note)

    def replay(self, note: Any) -> None:
        match note:
            case "context", context:
                self.context, self.vouched = context, {}
                for row in rows.of_arguments(context):
                    for path, value in row.own.items():
                        self.vouched.setdefault(path, {})[canonical(value)] = number(value)
            case "prompt", role, text:
                self.typed[role].add(text)
            case "prompted", when:
                self.prompted = when
            case "typed", role, text, starts:
                self.typed[role].text, self.typed[role].starts = text, starts
            case "unrecorded", prompts:
                self.unrecorded = [(role, text) for role, text in prompts]
            case "total", key, total:
                self.totals[key] = total
            case "result", tool, asked, call, found:
                self._add(
                    tool, asked, call, [{path: (*value,) for path, value in row.items()} for row in found]
                )

    def snapshot(self) -> Iterator[Any]:
        yield from (("context", self.context), ("prompted", self.prompted), ("unrecorded", self.unrecorded))
        yield from (("typed", role, typed.text, typed.starts) for role, typed in self.typed.items())
        yield from (("total", *each) for each in self.totals.items())
        yield from (("result", *key, *result) for key, result in self._results.items())

    def vouch(self, context: dict[str, Any]) -> None:
        """Add to the context. What it says stands for the whole session."""
        for name, value in context.items():
            if self.context.get(name, value) != value:
                raise HoldwireError(f"the session's context has another `{name}`", help="start a new session")
        if context.keys() - self.context.keys():
            self.note("context", self.context | context)

    def prompt(self, text: str, role: str) -> None:
        if role in self.typed:
            self.note("prompt", role, text[-MAX_TYPED:])

    def observe(
        self, tool: str, args: dict[str, Any], call: str, result: Any, wanted: Collection[str]
    ) -> None:
        found: list[Fields] = []
        try:
            found = [
                comparable(row.fields, wanted)
                for place, row in enumerate(rows.of_result(result, args))
                if not place or any(path in row.own for path in wanted)
            ]
        finally:  # an answer that cannot be read must not leave the one before it standing
            self.note("result", tool.lower(), question(args), call, found)

    def _add(self, tool: str, asked: bytes, call: str, found: list[Fields]) -> None:
        """The latest answer to a question replaces the one before. Its parts add up, as do a list's pages."""
        earlier_call, earlier = self._results.get((tool, asked), ("", []))
        self._forget((tool, asked))
        if earlier_call == call or (earlier[:1] == found[:1] and max(len(earlier), len(found)) > 2):
            found = list({tuple(sorted(row.items())): row for row in (*earlier, *found)}.values())
        self._results[tool, asked] = call, found
        self._size += len(found)
        for row in found:
            for key in _keys(tool, row):
                self._index.setdefault(key, {})[id(row)] = row
        while self._size > MAX_ROWS:
            self._forget(next(iter(self._results)))

    def _forget(self, result: tuple[str, bytes]) -> None:
        for row in self._results.pop(result, ("", []))[1]:
            self._size -= 1
            for key in _keys(result[0], row):
                del self._index[key][id(row)]
                if not self._index[key]:
                    del self._index[key]

    def rows(self, *key: str) -> dict[int, Fields]:
        """A tool's rows, oldest first: all of them, or those in which a field has a value."""
        return self._index.get(key) or {}


def _keys(tool: str, row: Fields) -> list[tuple[str, ...]]:
    return [(tool,), *((tool, path, value[0]) for path, value in row.items())]
