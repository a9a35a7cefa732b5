"""Agents run the same commands and scripts again and again, so what depends on the text alone is kept."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

T = TypeVar("T")
_LONGEST = 10_000


def remembered(work: Callable[[str, str], T]) -> Callable[[str, str], T]:
    """Keep the results for the latest short texts. Callers share them, and must not change them."""
    cached = lru_cache(maxsize=64)(work)

    @wraps(work)
    def either(text: str, language: str) -> T:
        return (cached if len(text) < _LONGEST else work)(text, language)

    return either
