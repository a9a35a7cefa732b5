"""Names as English words: the word lists in `data/`, and the splitting and translating of a name."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from holdwire.analysis.secrets.names import PASSWORD_WORDS, TOKEN_WORDS

DATA = Path(__file__).with_name("data")
LONGEST = 256  # characters of a name that are read

_WORD = re.compile(r"k8s|ec2|d1\b|[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_CYRILLIC = dict(
    zip(
        "абвгдеёжзийклмнопрстуфхцчшщъыьэюя",
        "a,b,v,g,d,e,e,zh,z,i,y,k,l,m,n,o,p,r,s,t,u,f,kh,ts,ch,sh,shch,,y,,e,yu,ya".split(","),  # noqa: SIM905
        strict=True,
    )
)
_LATIN = str.maketrans(
    {"ß": "ss", **_CYRILLIC, **{letter.upper(): spelt.title() for letter, spelt in _CYRILLIC.items()}}
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_GLUED = re.compile(r"(get|create|update|delete|remove)([a-z]{5,})")
_ACCENT = re.compile("[\u0300-\u036f]")
_ENDINGS = ("", "s", "n", "en", "es")  # of a plural, or between the parts of a compound
_SHORTEST_PART = 4
_LONGEST_PART = 16


def load(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / name).read_text("utf-8"))


def _sets(table: dict[str, str]) -> dict[str, frozenset[str]]:
    return {name: frozenset(words.split()) for name, words in table.items()}


def _by_word(table: dict[str, str]) -> dict[str, str]:
    return {word: name for name, words in table.items() for word in words.split()}


_english = load("english.toml")
VERBS = _by_word(_english["verbs"])  # to `effect/stake`
VERB_GROUPS = _sets(_english["verb_groups"])
NOUNS = _sets(_english["nouns"])
ACTS = _by_word(_english["acts"])
ARGUMENTS = _sets(_english["arguments"])
DESCRIPTIONS = _sets(_english["descriptions"])
PROGRAMS = _by_word(_english["programs"])
ROLES = {
    **_by_word(_english["roles"]),
    **{word.replace("_", ""): "secret" for word in PASSWORD_WORDS},
    **{word.replace("_", ""): "auth" for word in (*TOKEN_WORDS, "otp") if word != "secret"},
}
_JOINED = frozenset(tuple(pair.split("+")) for pair in _english["joined"]["words"].split())
KNOWN = frozenset({*VERBS, *ACTS, *ROLES, *PROGRAMS}).union(*NOUNS.values(), *ARGUMENTS.values())


def singular(word: str) -> str:
    if word in KNOWN or word[-1:] != "s" or len(word) < 3 or word[-2:] in ("ss", "us", "is"):
        return word
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "ches", "shes", "xes", "uses")) else word[:-1]


def split(name: str) -> list[str]:
    """The lower-case words of a name in any casing style, without accents."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(_plain(name[-LONGEST:]))):
        if words and (words[-1], word) in _JOINED:
            words[-1] += word
        else:
            words.append(word)
    return words


@lru_cache(maxsize=8192)
def english(name: str) -> tuple[str, ...]:
    """The words of a name, in English where they are known."""
    words = split(name)
    found: list[str] = []
    at = 0
    while at < len(words):
        taken, meant = _translate(words, at)
        found += meant
        at += taken
    return tuple(found)


def _plain(text: str) -> str:
    if text.isascii():
        return text
    latin = unicodedata.normalize("NFKC", text).translate(_LATIN)
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", latin)))


def _translate(words: list[str], at: int) -> tuple[int, list[str]]:
    """How many words from this one on make a unit, as the syllables `fa_song` do, and what it means."""
    word = words[at]
    if word.isascii() and singular(word) in KNOWN:
        return 1, [word]
    whole, stems = _dictionary()
    for count in (3, 2):
        if at + count <= len(words) and (meant := whole.get("".join(words[at : at + count]))):
            return count, [meant]
    if not word.isascii():
        return 1, _unspaced(word) or [word]
    starts = (word[:end] for end in range(min(len(word), _LONGEST_PART), 3, -1))
    meant = _whole(word) or next((stems[start] for start in starts if start in stems), "")
    if not meant and not word.endswith("ing"):
        return 1, _compound(word, 3) or (
            list(glued.groups()) if (glued := _GLUED.fullmatch(word)) else [word]
        )
    return 1, [meant or word]


def _whole(word: str) -> str:
    whole = _dictionary()[0]
    bases = (word.removesuffix(end) for end in _ENDINGS)
    return next((whole[base] for base in bases if base in whole and (base == word or len(base) > 3)), "")


def _compound(word: str, most: int) -> list[str]:
    """The parts of a word such as `kundennummer` or `sendemail`, if all of it is known."""
    for end in range(min(len(word) - 2, _LONGEST_PART), 2, -1) if most > 1 else ():
        start, rest = word[:end], word[end:]
        if first := (start if start in ("get", "set", "add") else _part(start)):
            last = rest if rest == "id" else _part(rest)
            if others := [last] if last else _compound(rest, most - 1):
                return [first, *others]
    return []


def _part(word: str) -> str:
    if len(word) < _SHORTEST_PART:
        return ""
    return word if singular(word) in KNOWN else _whole(word)


def _unspaced(text: str) -> list[str]:
    """The known words in a script that has no spaces, longest first."""
    whole = _dictionary()[0]
    found, at = [], 0
    while at < len(text):
        size = next((size for size in range(6, 1, -1) if text[at : at + size] in whole), 0)
        if size:
            found.append(whole[text[at : at + size]])
        at += size or 1
    return found


@cache
def _dictionary() -> tuple[dict[str, str], dict[str, str]]:
    """The English for whole words, and for stems."""
    whole: dict[str, str] = {}
    stems: dict[str, str] = {}
    for language in load("languages.toml").values():
        for meant, words in language.items():
            for word in _plain(f"{words} {words.translate(_UMLAUTS)}").split():
                (stems if word[-1] == "*" else whole)[word.rstrip("*")] = meant
    return whole, stems
