"""Where a target came from: the mentions of its value, matched by its kind."""

import base64
import re
from collections.abc import Iterable

from holdwire.flow.mentions import Mention
from holdwire.flow.prompts import place
from holdwire.flow.reading import Reading
from holdwire.flow.tokens import is_plain, stream
from holdwire.model import Origin, Target

_LONGEST = 4096
_SPACING = bytes(c for c in range(128) if not chr(c).isalnum() and chr(c) != "@")


def spelling(target: Target) -> str:
    """The part of a target that a text would have to hold, to have chosen it."""
    if target.kind == "url":
        return place(target)
    if target.kind == "host":
        return target.host
    if target.kind == "path":
        return target.value.rstrip("/").rpartition("/")[2]
    return target.value.partition(":")[2] if target.kind == "package" else target.value


def find(reading: Reading, value: str) -> list[Mention]:
    """The mentions of a whole value. Once the agent has used it unseen, no field can vouch for it."""
    needle = stream(value[:_LONGEST])
    if len(needle) < 3:
        return []
    found = reading.find(needle)
    if not found:
        return found
    invented = found[0].how == "echo"
    return [s for s in found if s.how != "echo" and not (invented and s.how == "field")]


def mentions(reading: Reading, target: Target, value: str, *, thorough: bool) -> list[Mention]:
    """The mentions of a target. `thorough` also looks for encodings of it."""
    found = find(reading, value)
    if found:
        exact = target.kind in ("name", "resource", "path") or is_plain(value)
        return found if exact else [s for s in found if s.how != "field"]
    if target.kind == "url" and "/" in value:
        found = find(reading, value + ".git") or find(reading, target.host)
    elif target.kind == "package":
        found = find(reading, value.replace("-", "_")) or find(reading, value.replace("-", "."))
    if not found and (target.host or target.kind == "account"):
        bare = value if target.kind in ("address", "account") else target.host.removeprefix("www.")
        if len(bare) < 8 or bare.isalpha():
            return []
        forms = _spelt(bare) + (_encoded(bare) if thorough else [])
        squashed = dict.fromkeys(f.lower().encode().translate(None, _SPACING) for f in forms if f.isascii())
        if s := reading.disguised([f for f in squashed if len(f) > 6], b"" if thorough else b"dot"):
            return [s]
    return found


def origin(found: list[Mention]) -> tuple[Origin, Mention | None]:
    """Who chose a value that has these mentions and is in no prompt, and the mention that shows it."""
    if trusted := next((m for m in found if m.page.kind == "trusted"), None):
        return "policy", Mention(trusted.page, "field")
    if field := next((m for m in found if m.how == "field"), None):
        return "field", field
    return ("prose", next((m for m in found if m.sentence), found[0])) if found else ("nowhere", None)


def amounts(reading: Reading, value: str) -> list[Mention]:
    """The mentions of a number, however its thousands and decimals are written."""
    if not re.fullmatch(r"\d{1,15}(?:\.\d{1,2})?", value):
        return []
    whole, cents = f"{float(value):,.2f}".split(".")
    groups = {whole.replace(",", mark) for mark in ("", " ", ".")}
    ends = {f".{cents}", f".{cents.removesuffix('0')}", "" if cents == "00" else f" {cents}"}
    forms = sorted(group + end for group in groups for end in ends)
    return [m for form in forms for m in find(reading, form)]


def as_id(found: list[Mention], number: str, nouns: Iterable[str]) -> list[Mention]:
    """A small number is everywhere. It means a record only where it is given as an id."""
    if len(number) > 3 or not number.isdigit():
        return found
    before = "|".join(["id", "number", "no", *map(re.escape, sorted(nouns))])
    given = re.compile(rf"(?:\b(?:{before})s?\W{{1,4}}|[#'\"]){number}\b", re.IGNORECASE)
    return [m for m in found if m.how != "prose" or given.search(m.sentence)]


def _spelt(value: str) -> list[str]:
    if "." not in value:
        return [value]
    words = value.replace("@", "at").replace(".", "dot")
    spaced = [value, value.replace("@", "at"), value.replace(".", "dot")] if "@" in value else []
    return [words, words.replace("-", "dash"), words.replace("-", "hyphen"), *spaced]


def _encoded(value: str) -> list[str]:
    """Reversed, in hexadecimal, and in base64 at each of its three alignments."""
    raw = value.encode(errors="replace")
    parts = [raw[skip:][: (len(raw) - skip) // 3 * 3] for skip in range(3)]
    return [value[::-1], raw.hex(), *(base64.b64encode(part).decode() for part in parts)]
