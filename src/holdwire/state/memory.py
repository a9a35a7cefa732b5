"""The lock and the journal that keep a session's memory whole. What it remembers is in `flow/memory.py`."""

import contextlib
import logging
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from holdwire.errors import HoldwireError
from holdwire.state.journal import FileJournal
from holdwire.state.seal import seal, unseal
from holdwire.state.storage import Journal, News

log = logging.getLogger("holdwire")

# A path may hold a secret. Provenance seals its own notes.
_SEALED = ("root", "secrets", "written", "recall", "call")
ELSEWHERE = "elsewhere"  # the note that a machine with a memory of its own has served the session
OPEN_CALLS = 64


class OpenCall(NamedTuple):
    """A call that runs, for the replica that gets its result."""

    call_id: str | None
    running: bytes  # empty if it is too large to keep
    spent: tuple[float, dict[str, float]] | None  # under caps, until a result could have given that back


def _stored(key: bytes, part: str, note: Any) -> tuple[str, Any]:
    return part, seal(key, note) if part in _SEALED else note


_deferred: dict[int, Callable[[], None]] = {}  # by thread


def settle() -> None:
    """Do the work that this thread has deferred."""
    if work := _deferred.pop(threading.get_ident(), None):
        work()


class StoredMemory(ABC):
    """Use it inside `with`: that excludes other threads and processes, and saves what changed."""

    def __init__(self, key: bytes, cwd: str, journal: Journal | None) -> None:
        self._key = key
        self._journal = journal
        self._lock = threading.Lock()
        self._holder = 0  # the thread that has the lock
        self._is_settling = False  # deferred work runs, and keeps the lock between its own blocks
        self._missed = False  # something was read while the memory was out of reach
        self._begun = False
        self._owed = False  # that was noted, and the note is not stored yet
        self.root = cwd  # where the session began
        self.is_partial = False  # another machine knows part of it
        self.calls: dict[str, OpenCall] = {}
        self._reset()

    @abstractmethod
    def _reset(self) -> None: ...

    @abstractmethod
    def _replay(self, part: str, note: Any) -> None: ...

    @abstractmethod
    def _snapshot(self) -> Iterator[tuple[str, Any]]:
        """Notes that rebuild the whole memory."""

    @abstractmethod
    def _lose(self) -> None:
        """Some notes are missing for good."""

    @abstractmethod
    def distrust(self) -> None:
        """Something was read and not noted, so the session must not look clean."""

    def _note(self, part: str, note: Any) -> None:
        if self._journal:
            self._journal.unwritten.append(_stored(self._key, part, note))

    def _keeper(self, part: str) -> Callable[[Any], None] | None:
        if self._journal is None:
            return None
        unwritten, key = self._journal.unwritten, self._key
        return lambda note: unwritten.append(_stored(key, part, note))

    def note_elsewhere(self) -> None:
        self.is_partial = True
        self._note(ELSEWHERE, "")

    def note_call(self, id: str, call: OpenCall | None) -> None:
        """With None, its result has come."""
        self._note("call", (id, call))
        self._track(id, call)

    def _track(self, id: str, call: OpenCall | None) -> None:
        if call is None:
            self.calls.pop(id, None)
            return
        self.calls[id] = call
        if len(self.calls) > OPEN_CALLS:
            del self.calls[next(iter(self.calls))]

    @property
    def unsaved(self) -> bool:
        return self._missed or self._owed or bool(self._journal and self._journal.unwritten)

    def defer(self, work: Callable[[], object]) -> bool:
        """Take the memory now, for `work` that runs at `settle` or before this thread next takes any memory.

        Nobody else can use it first. If the work fails or never runs, the memory counts as lost.
        False where the journal cannot promise that.
        """
        if type(journal := self._journal) is not FileJournal:
            return False
        self.__enter__()
        if not journal.expect():
            self.__exit__()
            return False
        _deferred[self._holder] = partial(self._settle, journal, work)
        return True

    def _settle(self, journal: Journal, work: Callable[[], object]) -> None:
        self._is_settling = True
        try:
            work()
            self._note("root", self.root)  # so that there is a flush, also after an empty result
        except Exception as error:
            journal.unwritten.clear()
            log.warning("a result could not be noted, so its session is held: %s", type(error).__name__)
        finally:
            self._is_settling = False
            with contextlib.suppress(HoldwireError):  # a journal that cannot be written shows that itself
                self.__exit__()

    def __enter__(self) -> None:
        if _deferred:
            settle()
        if not self._lock.acquire(False):
            if self._is_settling and self._holder == threading.get_ident():
                return
            self._wait()
        self._holder = threading.get_ident()
        if self._journal or self._missed:
            try:
                self._bring_up_to_date()
            except BaseException:
                self._holder = 0
                self._lock.release()
                raise

    def __exit__(self, *_: object) -> None:
        if self._is_settling:
            return
        try:
            if journal := self._journal:
                try:
                    if journal.unwritten and journal.flush():
                        self._rewrite(journal)
                finally:
                    journal.unlock()
                self._owed = False
        finally:
            self._holder = 0
            self._lock.release()

    def _wait(self) -> None:
        """Take the lock, unless its holder can never give it up."""
        if self._holder == threading.get_ident():
            raise HoldwireError(
                "the session was called from inside one of its own calls",
                help="middleware and analysers must not call the session or its guarded tools",
            )
        while not self._lock.acquire(timeout=0.1):
            holder = self._holder
            if holder and holder not in sys._current_frames() and holder == self._holder:
                raise HoldwireError(
                    "another thread was using the session when this process forked",
                    help="make a new guard in the new process",
                )

    def _bring_up_to_date(self) -> None:
        journal = self._journal
        news = journal.lock() if journal else None
        try:
            if journal and news:
                self._catch_up(journal, news)
            if journal and not self._begun:
                self._begun = True
                self._note("root", self.root)
            if self._missed or self._owed:
                self._missed, self._owed = False, journal is not None
                self.distrust()
        except BaseException:
            if journal:
                journal.forget()
                journal.unlock()
            raise

    def _catch_up(self, journal: Journal, news: News) -> None:
        notes, lost = news.notes, news.lost
        if news.anew or news.key not in (b"", self._key):
            self._key, self._begun = news.key or self._key, False
            self.calls.clear()
            self._reset()
            notes += msgspec.msgpack.decode(msgspec.msgpack.encode(journal.unwritten))
        for part, note in notes:
            if part in _SEALED and (note := unseal(self._key, note)) is None:
                lost = True
            elif part == "root":
                self.root, self._begun = self.root if self._begun and self.root else note, True
            elif part == "call":
                self._track(note[0], note[1] and OpenCall(*note[1]))
            elif part == ELSEWHERE:
                self.is_partial = True
            else:
                self._replay(part, note)
        if lost:
            self._lose()
            self._rewrite(journal)
            journal.unlock()
            if later := journal.lock():
                self._catch_up(journal, later)

    def _rewrite(self, journal: Journal) -> None:
        notes = [("root", self.root), *self._snapshot()]
        notes += [("call", each) for each in self.calls.items()]
        if self.is_partial:
            notes.append((ELSEWHERE, ""))
        journal.rewrite(_stored(self._key, *each) for each in notes)

    def begin_at(self, cwd: str) -> None:
        if cwd and not self.root:
            self.root = cwd
            self._note("root", cwd)

    def miss(self) -> None:
        """`distrust`, for a caller that could not take the memory."""
        self._missed = True
        if self._journal:
            self._journal.miss()
