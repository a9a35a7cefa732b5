"""How bindings and caps compare values: without letter case and white space, and amounts as numbers."""

import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_CODES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|INR|KRW|BRL|MXN|SGD|HKD|ZAR|AED"
_CURRENCY = rf"(?:[$€£¥₹₩₺円元%]|{_CODES}|R\$|zł|kr)?"
_AMOUNT = re.compile(rf"{_CURRENCY}\s?(-?[0-9][0-9.,'\s]{{0,30}}?)\s?{_CURRENCY}")
# A tool may drop commas, so one before three digits or more is never read as a decimal mark.
_GROUPED = re.compile(
    r"(-?[0-9]{1,3}(?:([.,'\s])[0-9]{3})(?:\2[0-9]{3})*|-?[0-9]+)(?:(?!\2)(?:\.|,(?![0-9]{3}))([0-9]+))?"
)
_PRICE = re.compile(r"[$€£¥₹₩₺円元]|,[0-9][0-9]$")
_PHONE = re.compile(r"\+([0-9]{10,15})")
_LINK = re.compile(
    r"""(?: [a-z]{2}:[/\\]{2,}+ | https?:[/\\]?+ | mailto:  # browsers take any number of slashes
          | (?<![\w/\\])[/\\]{2,}+(?=[\w%-]*+[.@\[])  # with the scheme of the page
          | \b(?=_*+www\.)
          | (?<![\w./@-])(?=[\w-]++(?:\.[\w-]++)++(?<=[a-z]{2})(?::[0-9]++)?(?:/|[?\#]\w))
        ) ([^\s/?\#<>"]+)""",
    re.VERBOSE,
)
_WITH_UNIT = re.compile(r"([0-9][0-9.,]{0,30}) ?[^\W\d][^\d]{0,15}")
# Scripts that put no space between words, in which each character stands alone.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = rf"[^\W{_UNSPACED}]++"
_TOKEN = re.compile(rf" ?(?:{_WORD}(?:(?:[.@+-]++|(?<=[0-9]),(?=[0-9])){_WORD})*+|\S)")
_PATH = re.compile(r"[/\\~.]|[a-z]:[/\\]")
_PART_OF_PATH = re.compile(rf"[/\\]|{_WORD}")
MAX_TYPED = 1 << 18  # characters; what was typed before those is forgotten


def canonical(value: object) -> str:
    """Equal for values that count as the same. `007` is an identifier, and differs from `7`."""
    text = str(value).lower()
    # In a path or an address, a space makes two of one: `/ tmp` is not `/tmp`.
    text = (" " if "/" in text or "@" in text else "").join(text.split())
    if _PRICE.search(text[:40]) and (amount := number(value)) is not None:
        text = f"{amount:f}"
    if text[-1:] == "0" and _DECIMAL.fullmatch(text):
        return text.rstrip("0").rstrip(".")
    return text


def number(value: object) -> float | None:
    """A number, or an amount as text: `12.5`, `$1,200.00`, `1.200,00 €`."""
    if isinstance(value, str):
        if not (amount := _AMOUNT.fullmatch(value.strip())):
            return None
        value = amount[1]
        if not _DECIMAL.fullmatch(value):
            if not (parts := _GROUPED.fullmatch(value)):
                return None
            value = re.sub(r"[^0-9-]", "", parts[1]) + "." + (parts[3] or "0")
    elif isinstance(value, bool) or not isinstance(value, int | float):
        return None
    try:
        return float(value) if math.isfinite(float(value)) else None
    except OverflowError:
        return None


def quantity(value: object) -> float | None:
    """`number`, for a result's field, which may name its unit: `500 kg`."""
    with_unit = _WITH_UNIT.fullmatch(value) if isinstance(value, str) else None
    return number(with_unit[1] if with_unit else value)


def links(text: object) -> set[str]:
    """The hosts that a text links to. A user name or a port stays in the host, which is then no other."""
    return {host.rstrip(".,;:!)]'") for host in _LINK.findall(str(text).lower())}


class Typed:
    """What someone wrote. It holds a value only as whole words: `ORD-12` is not in `ORD-123`."""

    def __init__(self) -> None:
        self.text = ""  # without white space
        self.starts = ""  # for each character: `2` after a space, `1` where another word starts, or else `0`

    def add(self, text: str) -> None:
        words = list(_words(text[-MAX_TYPED:]))
        bare = words if text.isascii() else [word if "@" in word else _unaccented(word) for word in words]
        words += [word for word in bare if word.strip(" ")] if bare != words else []
        starts = (("2" if word[0] == " " else "1").ljust(len(word.lstrip(" ")), "0") for word in words)
        self.text = (self.text + "".join(words).replace(" ", ""))[-MAX_TYPED:]
        self.starts = (self.starts + "".join(starts))[-MAX_TYPED:]

    def __contains__(self, value: str) -> bool:
        if not any(map(str.isalnum, value)):  # anyone types `.` or `*`, and a tool takes them for everything
            return False
        parts = value.split(" ")
        joined, spaces = "".join(parts), list(accumulate(map(len, parts[:-1])))
        end = len(self.text)
        while (at := self.text.rfind(joined, 0, end)) >= 0:
            end = at + len(joined)
            if (
                "0" not in (self.starts[at], self.starts[end : end + 1])
                and all(self.starts[at + space] == "2" for space in spaces)
                and not (_PATH.match(value) and self._is_in_longer_path(at, end))
            ):
                return True
            end -= 1
        return False

    def _is_in_longer_path(self, at: int, end: int) -> bool:
        """Whoever names `/srv/app/tmp` has named neither `/srv` nor `/tmp`."""
        before = self.text[at - 1 : at] if self.starts[at] == "1" else ""
        after = self.text[end : end + 1] if self.starts[end : end + 1] == "1" else ""
        return before in ("~", ".") or any(map(_PART_OF_PATH.match, (before, after)))

    def has(self, text: str, value: object) -> bool:
        """`text` is the value in canonical form. In a value of several words, accents do not count."""
        is_phrase = " " in str(value).strip() and "@" not in text and not text.isascii()
        return text in self or (is_phrase and _unaccented(text) in self)

    def has_phone(self, value: str) -> bool:
        """Whether it has this international number, perhaps without the country's code."""
        digits = found[1] if (found := _PHONE.fullmatch(value)) else ""
        return bool(digits) and any(zero + digits[cut:] in self for cut in range(4) for zero in ("", "0"))


def _unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)))


def _words(text: str) -> Iterator[str]:
    """Each word, with the space before it."""
    words = _TOKEN.findall(" ".join(text.lower().split()))
    yield from (*words, "\n")  # no value holds a line break, so none reaches across one
    for word in map(str.lstrip, words):
        if word[0].isdigit() and not word.isdigit() and (amount := number(word)) is not None:
            yield from (canonical(amount), "\n")
