"""Session journals for the server, which is as a rule their only writer."""

import os
from pathlib import Path

from holdwire.state.journal import Journal, Journals, News


class SoleJournal(Journal):
    """Opens and locks its file only if its size has changed, or there is something to write."""

    __slots__ = ("_is_locked",)

    def lock(self) -> News | None:
        try:
            self._is_locked = not self._offset or os.stat(self.path).st_size != self._size
        except OSError:
            self._is_locked = True
        return super().lock() if self._is_locked else None

    def unlock(self) -> None:
        if self._is_locked:
            super().unlock()

    def flush(self) -> bool:
        if self._is_locked:
            return super().flush()
        self._is_locked = True
        try:
            missed = super().lock()
        except BaseException:
            self._is_locked = False
            raise
        if missed:  # another writer came in between, so the notes wait until all has been read again
            self.forget()
            return False
        return super().flush()


class SoleJournals(Journals):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, SoleJournal)
