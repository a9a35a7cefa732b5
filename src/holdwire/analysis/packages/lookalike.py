"""Which popular package a name imitates, if any.

Squatters go for famous names, and short names lie close together by chance. So each kind of difference
counts only against names that are popular enough and long enough for it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

from holdwire.analysis.packages.names import Ecosystem, popular

FAMOUS, COMMON, WELL_KNOWN, ANY = 300, 1500, 5000, 10**6  # ranks

# For each kind of difference: (the worst rank, the fewest letters) that the real name may have.
_EVIDENCE = {
    "separators": ((COMMON, 4), (ANY, 6)),
    "slip": ((FAMOUS, 3), (COMMON, 4), (WELL_KNOWN, 5), (ANY, 6)),
    "letter": ((FAMOUS, 4), (COMMON, 5), (WELL_KNOWN, 6), (ANY, 7)),
    "two letters": ((FAMOUS, 7), (COMMON, 8), (WELL_KNOWN, 10), (ANY, 13)),
    "variant": ((FAMOUS, 5), (COMMON, 7), (WELL_KNOWN, 9), (ANY, 16)),
    "sound": ((COMMON, 5), (WELL_KNOWN, 6)),
    "shuffle": ((COMMON, 6), (WELL_KNOWN, 7)),
    "order": ((WELL_KNOWN, 8),),
    "language moved": ((ANY, 4),),
    "compound": ((COMMON, 6),),
    "affix": ((COMMON, 5), (WELL_KNOWN, 7)),
    "filler": ((FAMOUS, 5), (COMMON, 7), (WELL_KNOWN, 12)),
}
_TWINS = {frozenset(pair) for pair in ("l1", "li", "i1", "o0", "s5", "gq", "uv", "mn", "sz", "ck", "iy")}
# The language's name, which people add, drop and respell freely.
_AFFIX: dict[Ecosystem, re.Pattern[str]] = {
    "pypi": re.compile(r"^py(?:thon)?[23]?-?|-?py(?:thon)?[23]?$"),
    "npm": re.compile(r"^node(?:js)?[-_.]?|^js[-_.]|[-_.]?(?:node(?:js)?|js)$"),
}
_SOUNDS = str.maketrans("cqzy", "kksi", "-_.")
# Words that say nothing of what a package does, so that the name passes for a part of the real one.
_FILLER = re.compile(
    r"^(?:lib|the|get)-?|[-_.]?(?:\d{1,3}|v\d|dev|libs?|library|api|sdk|official|latest|new|fix(?:ed)?|pro|"
    r"plus|free|pkg|package|modules?|install(?:er)?|update|tools?|toolkit)$"
)
_WORD = re.compile(r"[^-_.@/]+")


class _Index(NamedTuple):
    by_length: dict[int, list[str]]
    by_letters: dict[str, str]  # without separators
    by_words: dict[str, str]  # words in sorted order
    by_core: dict[str, str]  # without the language's name
    by_sound: dict[str, str]
    vocabulary: frozenset[str]  # words that several popular names use
    brands: frozenset[str]  # long words that many do
    cores: list[str]  # of the common names
    scopes: frozenset[str]


@cache
def _index(ecosystem: Ecosystem) -> _Index:
    by_length = defaultdict(list)
    by_letters: dict[str, str] = {}
    by_words: dict[str, str] = {}
    by_core: dict[str, str] = {}
    by_sound: dict[str, str] = {}
    used: list[str] = []
    for name, rank in popular(ecosystem).items():
        words = _WORD.findall(name.lower())
        by_length[len(name)].append(name)
        by_letters.setdefault("".join(words), name)
        by_words.setdefault(" ".join(sorted(words)), name)
        used += words
        if rank < WELL_KNOWN and not _scope(name):
            by_sound.setdefault(_sound(name), name)
            if len(core := _core(ecosystem, name)) > 3:
                by_core.setdefault(core, name)
    counts = Counter(used)
    vocabulary = frozenset(word for word, count in counts.items() if count > 1)
    brands = frozenset(word for word, count in counts.items() if count >= 10 and len(word) >= 5)
    cores = [core for core, name in by_core.items() if popular(ecosystem)[name] < COMMON]
    scopes = frozenset(map(_scope, popular(ecosystem)))
    return _Index(dict(by_length), by_letters, by_words, by_core, by_sound, vocabulary, brands, cores, scopes)


@lru_cache(maxsize=4096)
def imitated(ecosystem: Ecosystem, name: str) -> str:
    """The most popular name that `name` could be mistaken for. Empty for a popular name."""
    ranks = popular(ecosystem)
    # Only a scope's owner can publish in it.
    if name in ranks or (_scope(name) and _scope(name) in _index(ecosystem).scopes):
        return ""
    likely = [
        real
        for real, difference in _neighbours(ecosystem, name.lower())
        if any(ranks[real] < rank and _letters(real) >= size for rank, size in _EVIDENCE[difference])
    ]
    return min(likely, key=ranks.__getitem__, default="") or _misspelt_brand(ecosystem, name)


def _scope(name: str) -> str:
    return name.partition("/")[0] if name[0] == "@" else ""


def _core(ecosystem: Ecosystem, name: str) -> str:
    return "".join(_WORD.findall(_AFFIX[ecosystem].sub("", name)))


def _sound(name: str) -> str:
    """One spelling for names that are said alike."""
    spoken = name.replace("ph", "f").replace("x", "ks").replace("our", "or").translate(_SOUNDS)
    return "".join(letter for letter, _ in groupby(spoken))


def _letters(name: str) -> int:
    """The length that a reader goes by: of a scoped name, the scope is what can be squatted."""
    return sum(map(len, _WORD.findall(_scope(name) or name.removeprefix("python-"))))


def _neighbours(ecosystem: Ecosystem, name: str) -> Iterator[tuple[str, str]]:
    """Popular names near this one, each with the kind of difference."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import extract

    index, ranks, words = _index(ecosystem), popular(ecosystem), _WORD.findall(name)
    if not _scope(name):
        if real := index.by_letters.get("".join(words)):
            yield real, "separators"
        elif (real := index.by_words.get(" ".join(sorted(words)))) and not _scope(real) and "to" not in words:
            yield real, "language moved" if "python" in words and len(words) == 2 else "order"
        if real := index.by_core.get(_core(ecosystem, name)):
            yield real, "affix"
        if real := index.by_sound.get(_sound(name)):
            yield real, "sound"
        if (real := _FILLER.sub("", name, 1)) != name and real in ranks:
            yield real, "filler"
        yield from ((real, "compound") for real in _disguised_twice(ecosystem, name, index))
    for length in range(len(name) - 2, len(name) + 3):
        near = extract(name, index.by_length.get(length, ()), scorer=OSA.distance, score_cutoff=2, limit=None)
        for real, distance, _ in near:
            is_alike = bool(_scope(real)) == bool(_scope(name))
            if is_alike and (kind := _difference(name, real, distance, index)):
                yield real, kind


def _disguised_twice(ecosystem: Ecosystem, name: str, index: _Index) -> Iterator[str]:
    """Common names that are one letter away, once a separator or the language's name is set aside."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import extract

    words, core = _WORD.findall(name), _core(ecosystem, name)
    if len(words) == 1 and len(core) > 5 and core.isalpha() and core not in index.vocabulary:
        for near, _, _ in extract(core, index.cores, scorer=OSA.distance, score_cutoff=1, limit=None):
            if near[:2] == core[:2]:
                yield index.by_core[near]


def _misspelt_brand(ecosystem: Ecosystem, name: str) -> str:
    """The name with a slip mended in its first word, if that gives a word that many popular names use."""
    index, word = _index(ecosystem), _WORD.findall(name)[:1]
    typed = word[0] if word and not _scope(name) else ""
    if typed in index.vocabulary or typed in popular(ecosystem) or len(typed) > 40:
        return ""
    for at in range(len(typed) - 1):
        one, two = typed[at], typed[at + 1]
        meant = typed[:at] + (one if one == two else two + one) + typed[at + 2 :]
        if meant in index.brands:
            return name.replace(typed, meant, 1)
    return ""


def _difference(name: str, real: str, distance: float, index: _Index) -> str:
    from rapidfuzz.distance import Postfix, Prefix

    start = Prefix.similarity(name, real)
    end = Postfix.similarity(name[start:], real[start:])
    typed, meant = name[start : len(name) - end], real[start : len(real) - end]
    if {typed, meant} in ({"rn", "m"}, {"vv", "w"}):
        return "slip"
    new_words = set(_WORD.findall(name)) - set(_WORD.findall(real))
    lost_words = set(_WORD.findall(real)) - set(_WORD.findall(name))
    # `plugin-css` beside `plugin-less`, `lib2` beside `lib3`: honest siblings differ by a word or a number.
    sibling = new_words <= index.vocabulary or max(map(len, lost_words), default=0) < 2 + 2 * distance
    if distance == 2 and sorted(name) == sorted(real) and not sibling:
        return "shuffle"
    if distance == 2:
        return "" if sibling or start < 2 or len(lost_words) > 1 else "two letters"
    swapped = len(typed) == 2
    doubled = not (typed and meant) and typed + meant == name[start - 1 : start]
    if (swapped or doubled or frozenset(typed + meant) in _TWINS) and not new_words <= index.vocabulary:
        return "slip"
    return "variant" if sibling or (typed + meant).isdigit() or start == 0 else "letter"
