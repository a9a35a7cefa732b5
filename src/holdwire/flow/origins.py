"""Where a target came from: the sightings of its value, matched by its kind."""

import base64
from functools import lru_cache

import msgspec

from holdwire.flow.mandate import place
from holdwire.flow.reading import Reading, Sighting
from holdwire.flow.tokens import is_plain, stream
from holdwire.model import Target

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


def find(reading: Reading, value: str) -> list[Sighting]:
    """The sightings of a whole value. Once the agent has used it unseen, no field can vouch for it."""
    needle = stream(value[:_LONGEST])
    if len(needle) < 3:
        return []
    found = reading.find(needle)
    if not found:
        return found
    found = [Sighting(s.page, "prose") if s.sentence and _is_structure(s) else s for s in found]
    invented = found[0].how == "echo"
    return [s for s in found if s.how != "echo" and not (invented and s.how == "field")]


def _is_structure(s: Sighting) -> bool:
    """Whether a value is in no cell of a JSON result, as a key is not. The data around it is no sentence."""
    return s.page.kind == "records" and s.text == s.page.text and s.text[0] in "[{" and _is_json(s.text)


@lru_cache(maxsize=2)
def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def sightings(reading: Reading, target: Target, value: str, *, thorough: bool) -> list[Sighting]:
    """The sightings of a target. `thorough` also looks for encodings of it."""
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
