"""A dict that cannot grow without end."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """Keeps the `limit` keys that were set last, oldest first. Reading changes nothing, unlike in a cache."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._limit:
            self.popitem(last=False)

    def renew(self, key: K) -> V | None:
        """The key's value, if it has one, which then counts as just set."""
        if (value := self.get(key)) is not None:
            self.move_to_end(key)
        return value
