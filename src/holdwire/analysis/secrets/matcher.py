"""Hyperscan, made safe for threads and bounded in work."""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Callable, Sequence
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import hyperscan

# A step is about a microsecond and a half: one place checked, or half a kilobyte decoded.
STEPS = 200_000
_OVERLAP = 64
_BEFORE_COMPILING = 1 << 14  # bytes, which `re` searches in a tenth of the time that compiling takes


class Exhausted(Exception):
    """The text holds more candidates than one scan may check."""


def _collect(number: int, _start: int, end: int, _flags: int, context: Any) -> bool:
    found, limit = context
    found.append((number, end))
    return bool(len(found) >= limit)


def _stop(*_: object) -> bool:
    return True


def _compiled(patterns: Sequence[bytes], *, literal: bool) -> Any:
    database = hyperscan.Database()
    database.compile(list(patterns), ids=list(range(len(patterns))), flags=0, literal=literal)
    return database


def _kept_at(patterns: Sequence[bytes]) -> Path:
    """Beside the bytecode, so that only someone who can change Holdwire's code can change it."""
    name = hashlib.sha256(repr(list(patterns)).encode()).hexdigest()[:32]
    return Path(cache_from_source(__file__)).with_name(f"{name}.hyperscan")


def _kept(patterns: Sequence[bytes]) -> Any:
    """Compiling stalls a call for up to 200 ms. Hyperscan refuses a file that is damaged or not its own."""
    path = _kept_at(patterns)
    with contextlib.suppress(OSError, hyperscan.error):
        database = hyperscan.loadb(path.read_bytes(), hyperscan.HS_MODE_BLOCK)
        hyperscan.Scratch(database)
        return database
    database = _compiled(patterns, literal=False)
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(hyperscan.dumpb(database))
        draft.replace(path)
    return database


class _PerThread(threading.local):
    def __init__(self, database: Any) -> None:
        self.scratch = hyperscan.Scratch(database)


class Matcher:
    """Many patterns, searched in one pass.

    `literal` patterns come from a session, and never reach the disk.
    """

    def __init__(self, patterns: Sequence[bytes], *, literal: bool = False) -> None:
        self._database = _compiled(patterns, literal=True) if literal else _kept(patterns)
        self._local = _PerThread(self._database)

    def occurs(self, data: bytes) -> bool:
        try:
            self._database.scan(data, _stop, 0, None, self._local.scratch)
        except hyperscan.ScanTerminated:
            return True
        return False

    def ends(self, data: bytes, limit: int) -> list[tuple[int, int]]:
        """The number and end of each of the first `limit` matches."""
        found: list[tuple[int, int]] = []
        try:  # noqa: SIM105 (`suppress` would double the cost of a short scan)
            self._database.scan(data, _collect, 0, (found, limit), self._local.scratch)
        except hyperscan.ScanTerminated:
            pass
        return found

    def first(self, data: bytes, start: int = 0, stop: int | None = None) -> tuple[int, int] | None:
        """The number and end of the first match in a stretch, for patterns shorter than `_OVERLAP`."""
        stop = len(data) if stop is None else stop
        # Hyperscan works through its whole input before it reports, so give it a little at a time.
        at, size = start, 2048
        while True:
            end = min(at + size, stop)
            if found := self.ends(data[at:end], 1):
                return found[0][0], at + found[0][1]
            if end == stop:
                return None
            at, size = end - _OVERLAP, 8192 + (end - start) // 16


class Sieve:
    """Whether any pattern occurs. Until they have been compiled once, it begins with `re`."""

    def __init__(self, patterns: Sequence[bytes]) -> None:
        self._patterns = patterns
        self._matcher: Matcher | None = None
        self._searched = 0
        self.catches: Callable[[bytes], bool] = self._catches_at_first

    def compile(self) -> Matcher:
        self._matcher = self._matcher or Matcher(self._patterns)
        self.catches = self._matcher.occurs
        return self._matcher

    def _catches_at_first(self, data: bytes) -> bool:
        is_kept = not self._searched and _kept_at(self._patterns).exists()
        self._searched += len(data)
        if self._searched < _BEFORE_COMPILING and not is_kept:
            return re.search(b"|".join(self._patterns), data) is not None
        return self.compile().occurs(data)
