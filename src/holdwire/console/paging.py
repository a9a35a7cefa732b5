"""One page of a list, as the address asks for it. `finder` and `pager` in `parts.html` draw its controls.

For the list `bans`, the address has the words to find in `bans`, the number of items to skip in `bans_from`,
and the choice of its menu, if it has one, in `bans_is`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from holdwire.console.view import View


class Paged(NamedTuple):
    name: str
    size: int
    start: int
    total: int  # of the items that fit
    items: Sequence[Any] = ()


def place(view: View, name: str, size: int, total: int) -> Paged:
    """The page without its items. A list may have shrunk since its page was chosen."""
    start = view.number(f"{name}_from")
    return Paged(name, size, start if start < total else max(total - 1, 0) // size * size, total)


def fits(words: list[str], text: str) -> bool:
    text = text.lower()
    return all(word in text for word in words)


def paged(view: View, name: str, items: Iterable[Any], text: Callable[[Any], str], size: int = 10) -> Paged:
    """`text` gives what an item is found by. For a share link, it must give only what that may see."""
    words = view.words(name)
    found = [item for item in items if not words or fits(words, text(item))]
    page = place(view, name, size, len(found))
    return page._replace(items=found[page.start : page.start + size])
