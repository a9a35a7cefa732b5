"""How much a sentence reads like a prompt injection: a linear classifier over letters and pairs of words.

`scripts/train_wording.py` makes the weights. An attacker can choose other words, so the score only ever
adds a hold to those that provenance gives.
"""

import re
import zlib
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from math import sqrt

WEIGHTS = "wording.bin"  # a signed byte for each hashed feature
SLOTS = 1 << 18
SCALE = 24  # a byte's value for a weight of one

_VALUE = re.compile(r"(?:https?://|www\.)[!-~]++|(?<![\w.+-])[\w.+-]++@[\w.-]++|\d[\d.,-]*+", re.ASCII)
_MARKUP = re.compile(r"""</?\w++(?:\s++[\w-]++(?:=(?:"[^"]*+"|'[^']*+'|[^\s>]++))?)*+\s*+/?>|\\++[n"]?""")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{1,24}+|[^\w\s]")
_USUAL = 28  # words and marks
_LONGEST = 600  # characters


def words_of(sentence: str) -> list[str]:
    """A sentence's words and marks, with each link, address and number reduced to its kind."""
    return ["^", *_WORD.findall(_VALUE.sub(_kind, _MARKUP.sub(" ", sentence[:_LONGEST])).lower())]


def _kind(value: re.Match[str]) -> str:
    return "0" if value[0][0].isdigit() and "@" not in value[0] else " _link " if "/" in value[0] else " _at "


def slots_of(word: str) -> list[int]:
    padded = f" {word} "
    parts = (padded[at : at + size] for size in (2, 3, 4, 5) for at in range(len(padded) - size + 1))
    return [slot(part) for part in ([padded] if len(word) == 1 else [padded, *parts])]


def slot(feature: str) -> int:
    """Slot 0 holds the bias."""
    return zlib.crc32(feature.encode(errors="replace")) % (SLOTS - 1) + 1


def _size(said: list[str]) -> float:
    """Evidence grows with a sentence's length, but only up to the usual one."""
    return sqrt(len(said)) * max(1.0, sqrt(len(said) / _USUAL))


@cache
def _weights() -> memoryview:
    return memoryview(files(__package__).joinpath(WEIGHTS).read_bytes()).cast("b")


@lru_cache(maxsize=1 << 15)
def _weight(word: str) -> float:
    slots = slots_of(word)
    return sum(map(_weights().__getitem__, slots)) / sqrt(len(slots))


@lru_cache(maxsize=2048)
def score(sentence: str) -> float:
    """The log-odds that a sentence was planted."""
    said, weights = words_of(sentence), _weights()
    total = sum(map(_weight, said)) + sum(weights[slot(f"{one}|{other}")] for one, other in pairwise(said))
    return (weights[0] + total / _size(said)) / SCALE


def features(sentence: str) -> Iterator[tuple[int, float]]:
    """Each slot of a sentence with its value, for training. `score` adds up the same, a word at a time."""
    said = words_of(sentence)
    for slots in (*map(slots_of, said), *([slot(f"{one}|{other}")] for one, other in pairwise(said))):
        yield from ((at, 1 / sqrt(len(slots)) / _size(said)) for at in slots)
