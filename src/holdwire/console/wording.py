"""Filters that put values into a person's words. They return plain text, which the template then escapes."""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from holdwire.model import Decided, Target
from holdwire.review.usage import cost_of, tokens_of
from holdwire.state.roster import aim
from holdwire.text import counted, shorten

DASH = "—"  # what was not measured


def number(value: float | None) -> str:
    return DASH if value is None else f"{value:,.0f}"


def compact(value: float) -> str:
    for size, unit in (1e9, "B"), (1e6, "M"), (1e4, "k"):
        if value >= size:
            return f"{value / (1e3 if unit == 'k' else size):.3g}{unit}"
    return number(value)


def duration(micros: float | None) -> str:
    if micros is None:
        return DASH
    for size, unit in (60e6, "min"), (1e6, "s"), (1e3, "ms"):
        if micros >= size:
            return f"{micros / size:,.{1 if micros < 100 * size else 0}f} {unit}"
    return f"{micros:.0f} µs"


def money(cost: float | None) -> str:
    return (
        DASH if cost is None else f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.6f}".rstrip("0")
    )


def sentence(text: str) -> str:
    """A first word that is an address or a name, such as `drop.example.net`, keeps its spelling."""
    return text[:1].upper() + text[1:] if re.match(r"[a-z']+[,:]?(\s|$)", text) else text


def spelt(value: Any) -> str:
    """An argument in full: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def line_of(args: dict[str, Any], target: str) -> str:
    """What a call is about, in one line."""
    command = args.get("command")
    found = command if isinstance(command, str) else target
    found = found or next((value for value in args.values() if isinstance(value, str)), "")
    return shorten(found or (json.dumps(args, ensure_ascii=False) if args else ""), 160).replace("\n", " ⏎ ")


def gist(call: Decided) -> str:
    return line_of(call.facts.args, aim(call))


def around(excerpt: str, target: Target) -> tuple[str, str, str]:
    """The passage before the target, the target, and the rest. If it is only hinted at, all is marked."""
    for needle in filter(None, (target.value, target.value.partition(":")[2].strip("/"), target.host)):
        if found := re.search(re.escape(needle[:400]), excerpt, re.IGNORECASE):
            return excerpt[: found.start()], found[0], excerpt[found.end() :]
    return "", excerpt, ""


def unquoted(line: str, passages: list[Target]) -> str:
    """A line of evidence without the passage that it quotes, when that is shown beside it."""
    for target in passages:
        line = line.replace(f': "{target.excerpt}"', "")
    return line


def squeezed(text: str) -> str:
    return " ".join(text.split())


def label(text: str) -> str:
    """What fits in a graph's box. The end of a path says more than its start."""
    text = squeezed(text)
    return shorten(f"…/{text.rpartition('/')[2]}" if len(text) > 21 and text[0] == "/" else text, 21)


def segment(text: str) -> str:
    """One part of a path. An edge guard chooses its holds' ids."""
    return quote(text, safe="")


_ALL: tuple[Callable[..., Any], ...] = (
    number, compact, counted, duration, sentence, spelt, gist, around, unquoted, squeezed, label, segment,
    line_of, shorten, money, cost_of, tokens_of,
)  # fmt: skip
FILTERS = {each.__name__: each for each in _ALL}
