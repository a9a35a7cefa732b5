"""Showing text that someone else chose, so that it stays text."""

import difflib
from collections.abc import Iterable

# Python calls these printable, but they draw nothing: fillers, a blank pattern and variation selectors.
_BLANK = frozenset(
    "\ufffc\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f\u2800\u3164\uffa0"
    + "".join(map(chr, (*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))))
)


def visible(text: str, *, lines: bool = False) -> str:
    """Spell out control, hidden and direction-changing characters. `lines` keeps line feeds and tabs."""
    if text.isprintable() and (text.isascii() or _BLANK.isdisjoint(text)):
        return text
    kept = "\n\t" if lines else ""
    return "".join(c if (c.isprintable() and c not in _BLANK) or c in kept else ascii(c)[1:-1] for c in text)


def shorten(text: str, limit: int = 120) -> str:
    """At most `limit` characters. Redact first: a secret that is cut in two is no longer recognised."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Help for a misspelt name, or nothing when no choice is close."""
    close = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f"did you mean `{close[0]}`?" if close else ""
