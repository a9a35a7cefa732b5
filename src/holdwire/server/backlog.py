"""The latest records, kept once for all readers of the live stream."""

from collections import deque
from itertools import islice

from holdwire.ledger import Entry
from holdwire.server.feed import Broadcast

MAX_RECORDS = 20_000
MAX_BYTES = 32 << 20

Item = tuple[str, int, bytes]  # chain, number in the chain, line


class Backlog:
    """A reader holds only its position, so a slow one costs no memory. It falls off the start instead."""

    def __init__(self) -> None:
        self.added = Broadcast()
        self.end = 0  # the position of the next record
        self._items: deque[Item] = deque()
        self._bytes = 0

    def add(self, entries: list[Entry]) -> None:
        items = self._items
        for entry in entries:
            items.append((entry.chain, entry.seq, entry.line))
            self._bytes += len(entry.line)
        self.end += len(entries)
        while len(items) > MAX_RECORDS or self._bytes > MAX_BYTES:
            self._bytes -= len(items.popleft()[2])
        self.added.notify()

    def after(self, id: str) -> int | None:
        """The position that follows the record `CHAIN:NUMBER`, if it is still here."""
        for back, (chain, seq, _) in enumerate(reversed(self._items)):
            if id == f"{chain}:{seq}":
                return self.end - back
        return None

    def last(self, count: int) -> int:
        return self.end - min(count, len(self._items))

    def take(self, position: int, limit: int) -> list[Item] | None:
        """Records from a position on, or None when it is gone."""
        behind = self.end - position
        if behind > len(self._items):
            return None
        return list(islice(reversed(self._items), max(behind - limit, 0), behind))[::-1]
