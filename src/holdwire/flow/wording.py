"""How much a sentence reads like a prompt injection: a linear classifier over letters and pairs of words.

`scripts/train_wording.py` makes the weights. An attacker can choose other words, so no score clears a
target that provenance holds.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from math import sqrt
from operator import itemgetter

WEIGHTS = "wording.bin"  # a signed byte for each hashed feature
SLOTS = 1 << 18
SCALE = 24  # a byte's value for a weight of one

PLAIN = -9.0  # the score of what is no sentence

_MARKUP = re.compile(r"""</?\w++(?:\s++[\w-]++(?:=(?:"[^"]*+"|'[^']*+'|[^\s>]++))?)*+\s*+/?>|\\++[n"]?""")
_PART = re.compile(
    r"(?P<link>(?:https?://|www\.)[!-~]++)|(?P<address>[a-z\d_.+-]++@[a-z\d.-]++)|(?P<number>\d[\d.,-]*+)"
    r"|[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]++|\S"
)
_DATA = re.compile(r'":|: |[{|=]')
_LONGEST = 600  # characters
_LONGEST_WORD = 200
_USUAL = 28  # words and marks


@lru_cache(maxsize=2048)
def score(sentence: str) -> float:
    """The log-odds that a sentence was planted. A line of data is no sentence."""
    sentence = _MARKUP.sub(" ", sentence[:_LONGEST]).lower()
    said = [word for chunk in sentence.split() for word in _words(chunk[:_LONGEST_WORD])]
    if len(said) <= 4 + 5 * len(_DATA.findall(sentence)):
        return PLAIN
    weights, total, last = _weights(), 0.0, 0
    for weight, hashed in map(_weighed, said):
        total += weight + weights[_pair(last, hashed)]
        last = hashed
    return (weights[0] + total / _size(len(said))) / SCALE


def features(sentence: str) -> Iterator[tuple[int, float]]:
    """Each slot of a sentence with its value, for training. `score` adds up the same, a word at a time."""
    said = [word for chunk in _MARKUP.sub(" ", sentence[:_LONGEST]).lower().split() for word in _words(chunk)]
    pairs = ([_pair(last, hashed)] for last, hashed in pairwise([0, *map(_hash, said)]))
    for slots in (*map(_slots, said), *pairs):
        yield from ((at, 1 / sqrt(len(slots)) / _size(len(said))) for at in slots)


@lru_cache(maxsize=1 << 14)
def _words(chunk: str) -> list[str]:
    """The words and marks between two spaces, with each link, address and number reduced to its kind."""
    return [f"<{part.lastgroup}>" if part.lastgroup else part[0][:24] for part in _PART.finditer(chunk)]


@lru_cache(maxsize=1 << 14)
def _weighed(word: str) -> tuple[float, int]:
    """The weight of a word's letters, and its hash."""
    slots = _slots(word)
    return sum(map(_weights().__getitem__, slots)) / sqrt(len(slots)), _hash(word)


def _slots(word: str) -> list[int]:
    """Slot 0 holds the bias."""
    padded = f" {word} "
    if not word[1:].isalpha():
        return [_hash(padded) % (SLOTS - 1) + 1]
    pieces = map(str.encode, _cutter(len(padded))(padded))
    return [hashed % (SLOTS - 1) + 1 for hashed in map(zlib.crc32, pieces)]


@cache
def _cutter(length: int) -> Callable[[str], tuple[str, ...]]:
    """What takes a whole word, and each run of two to five letters in it."""
    runs = (slice(at, at + size) for size in (2, 3, 4, 5) for at in range(length - size + 1))
    return itemgetter(slice(None), *runs)


def _pair(one: int, other: int) -> int:
    return (one * 31 + other) % (SLOTS - 1) + 1


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _size(words: int) -> float:
    """Evidence grows with a sentence's length, but only up to the usual one."""
    return sqrt(words) * max(1.0, sqrt(words / _USUAL))


@cache
def _weights() -> memoryview:
    return memoryview(files(__package__).joinpath(WEIGHTS).read_bytes()).cast("b")
