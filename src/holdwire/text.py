"""Showing text that someone else chose, so that it stays text."""

import difflib
import re
from collections.abc import Iterable

# Python calls these printable, but they draw nothing: fillers, a blank pattern and variation selectors.
_BLANK = frozenset(
    "\ufffc\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f\u2800\u3164\uffa0"
    + "".join(map(chr, (*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))))
)
# What msgspec says of a value that does not fit its type, and the same in plain words.
_MISFITS = (
    (r"Expected `\w+` of length >= 1$", "is empty"),
    (r"Expected `str` of length <= (\d+)", r"is longer than \1 characters"),
    (r"Expected `str` of length >= (\d+)", r"is shorter than \1 characters"),
    (r"Expected `\w+` of length <= (\d+)", r"has more than \1 items"),
    (r"Expected `\w+` >= (\S+)", r"must be \1 or more"),
    (r"Expected `\w+` <= (\S+)", r"must be \1 or less"),
    (r"Expected `(str|bytes)( \| null)?`, got.*", "must be text"),
    (r"Expected `int( \| null)?`, got.*", "must be a whole number"),
    (r"Expected `float( \| null)?`, got.*", "must be a number"),
    (r"Expected `bool( \| null)?`, got.*", "must be true or false"),
    (r"Expected `array( \| null)?`, got.*", "must be a list"),
    (r"Expected `object( \| null)?`, got.*", "must be a JSON object"),
    (r"Object missing required field (.*)", r"lacks \1"),
    (r"Object contains unknown field (.*)", r"has no use for \1"),
    (r"Invalid (?:enum )?value '?(.*?)'?$", r"cannot be `\1`"),
    (r"Input data was truncated", "is not valid JSON: it is truncated"),
    (r"JSON is malformed: (.*)", r"is not valid JSON: \1"),
    (r".*", "is not in the form that is needed"),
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


def misfit(error: Exception, whole: str) -> str:
    """One of msgspec's errors in plain words. `whole` names what was being read."""
    said, _, place = str(error).partition(" - at `")
    name = f"`{field}`" if (field := place.rpartition("$")[2].strip(".`")) else whole
    matches = (found.expand(words) for pattern, words in _MISFITS if (found := re.match(pattern, said)))
    return f"{name} {next(matches)}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Help for a misspelt name, or nothing when no choice is close."""
    close = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f"did you mean `{close[0]}`?" if close else ""
