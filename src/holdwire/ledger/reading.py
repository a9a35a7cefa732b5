"""Reading records. Nothing here checks them, and a damaged line is passed over: `verify` names it."""

import heapq
import re
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from holdwire.ledger import files, heads, lines, sharing
from holdwire.ledger.index import Index
from holdwire.model import Decided, Record

LOOK_AT_ALL = 10.0  # seconds after which a follower looks at every chain, announced or not


class Entry(Struct, frozen=True, gc=False):
    chain: str
    seq: int  # checkpoints are numbered too, so the entries of a chain skip numbers
    record: Record
    line: bytes  # as stored, without the line feed

    @property
    def is_shipped(self) -> bool:
        """Whether another machine wrote it. Such a record is that machine's claim, and commands nothing."""
        return heads.is_shipped(self.chain)


class _Line(Struct, gc=False):
    v: int
    seq: int
    record: Record | None = None


_AS_STORED = re.compile(r"[\w.:/@-]+", re.ASCII)  # text that JSON does not escape
_decode = msgspec.json.Decoder(_Line).decode


def entries_of(chain: str, source: Iterable[bytes]) -> Iterator[Entry]:
    for line in source:
        try:
            decoded = _decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            decoded = None
        if decoded is None or decoded.v != lines.VERSION:
            lines.seq_of(line)  # refuses a newer format
        elif decoded.record is not None:
            yield Entry(chain, decoded.seq, decoded.record, line)


def _time(entry: Entry) -> int:
    return entry.record.time


def read(home: Path) -> Iterator[Entry]:
    """Every record: each chain in its own order, and the chains merged by time."""
    sharing.catch_up(home)
    root = files.root(home)
    each = [entries_of(chain, files.Tail(root / chain, 0).lines()) for chain in files.chains(home)]
    return heapq.merge(*each, key=_time)


def _filtered(source: Iterator[bytes], word: str) -> Iterator[bytes]:
    if not _AS_STORED.fullmatch(word):
        return source
    wanted = word.encode()
    return (line for number, line in enumerate(source) if wanted in line or not number % files.PACE)


def recent(home: Path, word: str = "", *, id: str = "", stops: bool = False) -> Iterator[Entry]:
    """Newest first, reading only as far as it is asked.

    Some records may be left out: those without `word`, those whose id does not start with `id`, and with
    `stops`, allowed calls and results.
    """
    sharing.catch_up(home)
    root, index = files.root(home), Index(home)
    source = partial(index.with_id, id=id) if id else index.stops if stops else files.backward
    each = [entries_of(chain, _filtered(source(root / chain), id or word)) for chain in files.chains(home)]
    return heapq.merge(*each, key=_time, reverse=True)


def find(home: Path, id: str) -> Entry | None:
    """The latest decision with this id."""
    return next((e for e in recent(home, id=id) if isinstance(e.record, Decided) and e.record.id == id), None)


def end(home: Path) -> dict[str, int]:
    """The cursor from which a `Follower` sees only what is written from now on."""
    sharing.catch_up(home)
    return {chain: files.last_seq(files.root(home) / chain) for chain in files.chains(home)}


class Follower:
    """Gives every record after `cursor` once, shipped ones too. Without a cursor it starts at the start."""

    def __init__(self, home: Path, cursor: dict[str, int] | None = None) -> None:
        self.gaps: list[tuple[str, int, int]] = []  # chain, first and last line that were gone when reached
        self._home = home
        self._cursor = dict(cursor or {})
        self._tails: dict[str, files.Tail] = {}
        self._reading: dict[str, Iterator[Entry]] = {}
        self._next: list[tuple[int, str, Entry]] = []  # a heap, with one entry of each chain being read
        self._folder = files.Watched(files.root(home))
        self._own: list[str] = []
        self._due: set[str] = set()
        self._stamp: tuple[int, ...] | None = None
        self._look_at = 0.0
        self._shared = sharing.history(home)
        sharing.catch_up(home)

    @property
    def cursor(self) -> dict[str, int]:
        """The last record given from each chain, as a copy that can be stored."""
        return dict(self._cursor)

    def poll(self, limit: int = 1000) -> list[Entry]:
        if self._shared:
            self._shared.follow()
        try:
            self._note_changes()
        except OSError:
            self._stamp = None
            raise
        for chain in self._due.difference(self._reading):
            self._due.remove(chain)
            self._reading[chain] = entries_of(chain, self._lines(chain))
            self._pull(chain)
        found: list[Entry] = []
        try:
            while self._next and len(found) < limit:
                _, chain, entry = heapq.heappop(self._next)
                found.append(entry)
                self._cursor[chain] = entry.seq
                self._pull(chain)
        except OSError:
            if not found:  # or else give what was read: the next poll meets the error again
                raise
        return found

    def _note_changes(self) -> None:
        """A shipment ends by changing the list of chains, so until then shipped chains cost nothing."""
        stamp, now = heads.stamp(self._home), time.monotonic()
        everywhere = stamp != self._stamp or now > self._look_at
        if self._folder.has_changed() or everywhere:
            chains = files.chains(self._home)
            self._own = [chain for chain in chains if not heads.is_shipped(chain)]
            if everywhere:
                self._due.update(chains)
                self._stamp, self._look_at = stamp, now + LOOK_AT_ALL
        self._due.update(self._own)

    def _lines(self, chain: str) -> Iterator[bytes]:
        if (tail := self._tails.get(chain)) is None:
            tail = self._tails[chain] = files.Tail(files.root(self._home) / chain, self._cursor.get(chain, 0))
        expected = tail.seq + 1
        for line in tail.lines():
            if tail.seq > expected:
                self.gaps.append((chain, expected, tail.seq - 1))
            expected = tail.seq + 1
            yield line

    def _pull(self, chain: str) -> None:
        entries = self._reading.pop(chain)
        try:
            entry = next(entries, None)
        except BaseException:
            self._due.add(chain)
            raise
        if entry:
            self._reading[chain] = entries
            heapq.heappush(self._next, (entry.record.time, chain, entry))
