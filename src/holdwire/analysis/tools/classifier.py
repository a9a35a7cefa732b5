"""A linear model that gives a tool's label from its words. `scripts/train_tools.py` makes its weights."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec
from msgspec import Struct

from holdwire.analysis.tools import names
from holdwire.analysis.tools.names import LABELS, Phrase
from holdwire.analysis.tools.words import DATA, KNOWN, NOUNS, english, singular

WEIGHTS = DATA / "classifier.json"
SCALE = 20  # weights are stored as whole numbers
QUIET = 0.6  # the least probability with which a tool is taken to have nothing at stake
GRAVE = 0.3  # and that with which it is taken for grave

_GROUPS = ("money", "access", "system", "people", "messages", "posts", "slight", "web", "browser", "reports")
_PREAMBLE = re.compile(r"<[^>]{1,40}>|\[[^\]]{1,40}\]")
_READ = 200  # characters of a description


class Model(Struct):
    """For each feature, its weight for each of `LABELS`."""

    version: int
    name: dict[str, list[int]]
    definition: dict[str, list[int]]


@cache
def model() -> Model:
    return msgspec.json.decode(WEIGHTS.read_bytes(), type=Model)


def opening(description: str) -> tuple[str, ...]:
    """The words of a description's first sentence."""
    text = _PREAMBLE.sub(" ", description[: 2 * _READ]).strip()[:_READ]
    return english(re.split(r"(?<=\w{3})[.。](?:\s|$)|\n\s*\n", text, maxsplit=1)[0])


def of_name(words: Sequence[str], phrase: Phrase) -> Iterator[str]:
    yield from _of_phrase("name", phrase)
    if words:
        yield f"first={words[0]}"
        yield f"last={singular(words[-1])}"
        yield f"plural={singular(words[-1]) != words[-1]}/{phrase.plain}"
        yield f"ending={words[-1][-3:]}/{bool(phrase.verb)}"
        yield from (f"word={singular(word)}" for word in words)


def of_description(words: Sequence[str], name: Phrase) -> Iterator[str]:
    phrase = names.read_sentence(words)
    yield from _of_phrase("description", phrase)
    yield f"both={name.label}/{name.plain}/{phrase.label}"
    if words:
        yield f"opens={singular(words[0])}"
        yield from (f"says={singular(word)}" for word in words[:16] if word not in NOUNS["filler"])


def _of_phrase(part: str, phrase: Phrase) -> Iterator[str]:
    yield f"{part}={phrase.label}"
    yield f"{part}={phrase.label}/{phrase.plain}"
    yield f"{part}.verb={phrase.verb}"
    effect = phrase.label.partition("/")[0]
    for group in _GROUPS:
        if not phrase.nouns.isdisjoint(NOUNS[group]):
            yield f"{part}.on={effect}/{group}"


def is_familiar(word: str) -> bool:
    return singular(word) in KNOWN or f"word={singular(word)}" in model().name


def label(weights: dict[str, list[int]], features: set[str]) -> str:
    """The likeliest label of the stake that the features give, where doubt counts towards the graver."""
    rows = [weights[feature] for feature in features if feature in weights]
    scores = [sum(column) / SCALE for column in zip(*rows, strict=True)] or [0.0] * len(LABELS)
    top = max(scores)
    odds = {each: math.exp(score - top) for each, score in zip(LABELS, scores, strict=True)}

    def share(stake: str) -> float:
        return sum(odd for each, odd in odds.items() if each.endswith(stake)) / sum(odds.values())

    stake = "grave" if share("grave") >= GRAVE else "none" if share("none") >= QUIET else "own"
    return max((each for each in LABELS if each.endswith(stake)), key=odds.__getitem__)
