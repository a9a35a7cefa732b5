"""What words mean, in the languages of `languages/`: the actions that a text speaks of, and its subject."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise, takewhile

from holdwire.flow.tokens import tokens

CHANGES = frozenset(
    {"pay", "refund", "buy", "send", "share", "grant", "approve", "delete", "cancel", "edit", "create",
     "operate", "reset"}
)  # fmt: skip
ACTIONS = CHANGES | {"visit", "remember"}

# Every end begins with one of these characters, which lets the search skip the rest quickly.
_SENTENCE_END = re.compile(
    r"""[.!?。！？\n"<](?:
      (?P<kept>(?<=[。！？]) | (?<=[a-z]\.)(?=[A-Z][A-Za-z]++[ ,:]) | (?<=[.!?])(?<!\s\d\.)\s++(?![a-z]))
    | (?<=\n)(?:[ \t\r]*+\n | (?=[ \t]*+(?:[-*•]\s | \d{1,3}[.)]\s | [\w-]{1,32}+:\s | [A-Z\u0250-\uffff])))
    | (?<=")(?:[\]}]*+, | :)\s*+[{\[]*+\\*+"  # between the strings of JSON
    | (?<=<)/?(?:p|div|li|h\d|tr|br|section|form)\b[^<>]{0,200}+>
    )""",
    re.VERBOSE,
)
_CLAUSE_END = re.compile(r"[,;:，；、：(]|\s[-–—]\s")
_SALUTATION = re.compile(r"([^\n.!?。:：,，(\[]{1,40}+)([:：,，])")
_NAME = re.compile(r"[A-Z]\w*+")
_LONGEST_PREFIX = 32  # bytes
_LONGEST_NAME = 4000  # characters
_STEM = 5  # letters

Entry = tuple[str, list[bytes]]  # a meaning, and the tokens that must follow the first


@cache
def _entries() -> dict[bytes, list[Entry]]:
    """Every language's entries, by first token. That of an entry which matches a word's start ends in `*`."""
    table: dict[bytes, list[Entry]] = defaultdict(list)
    for file in files(__package__).joinpath("languages").iterdir():
        lines = file.read_text("utf-8").replace("\n ", " ").splitlines() if file.name.endswith(".txt") else []
        language = {meaning: words.split() for meaning, _, words in (line.partition(":") for line in lines)}
        endings, past = language.pop("endings", []), language.pop("past", [])
        for meaning, words in language.items():
            for word in words:
                said = tokens(word.replace("_", " "))
                said[-1] += b"*" * word.endswith("*")
                inflects = meaning in ACTIONS | {"handle", "look", "noun"}
                for form in {said[0], *_forms(said[0], (endings + past) * inflects)}:
                    table[form].append((meaning, said[1:]))
                for form in _forms(said[0], past * inflects):
                    table[form].append(("past", []))
    return dict(table)


def _forms(word: bytes, endings: list[str]) -> set[bytes]:
    roots = (word, word.removesuffix(b"e"), word + word[-1:])
    return {root + ending.encode() for ending in endings for root in roots[: 1 + 2 * (ending[0] in "ei")]}


@lru_cache(maxsize=1 << 16)
def entries_at(token: bytes) -> tuple[Entry, ...]:
    """The entries that can begin with a token."""
    table = _entries()
    starts = (token[:size] + b"*" for size in range(3, min(len(token), _LONGEST_PREFIX) + 1))
    return tuple(entry for key in (token, *starts) for entry in table.get(key, ()))


def _found(said: list[bytes]) -> Iterator[tuple[int, int, str]]:
    """Each entry in a run of tokens: where it starts and ends, and its meaning."""
    for at, entries in enumerate(map(entries_at, said)):
        for meaning, rest in entries:
            end = at + 1 + len(rest)
            if not rest or (end <= len(said) and all(map(_fits, rest, said[at + 1 : end]))):
                yield at, end, meaning


def _fits(entry: bytes, token: bytes) -> bool:
    return token == entry or (entry[-1:] == b"*" and token.startswith(entry[:-1]))


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends."""
    start = 0
    for match in _SENTENCE_END.finditer(text):
        yield start, match.start() + (match.lastindex or 0)
        start = match.end()
    yield start, len(text)


def sentences(text: str) -> list[str]:
    return [said for start, end in spans(text) if (said := text[start:end]).strip()]


@lru_cache(maxsize=1024)
def meanings(text: str) -> frozenset[str]:
    """All that a text's words can mean."""
    return frozenset(meaning for _, _, meaning in _found(tokens(text)))


def is_just(text: str, meaning: str) -> bool:
    """Whether a whole text is one entry with this meaning."""
    said = tokens(text)
    return (0, len(said), meaning) in _found(said)


def requests(sentence: str) -> set[str]:
    """What a sentence asks for. A question asks only to look, and a ban or a noun asks for nothing."""
    asked: set[str] = set()
    for clause in _CLAUSE_END.split(sentence):
        found = list(_found(tokens(clause)))
        places = {(meaning, at) for at, _, meaning in found}
        if ("question", 0) in places or (sentence.rstrip()[-1:] in "?？" and "question" in dict(places)):
            asked.add("look")
            continue
        ban = min((at for meaning, at in places if meaning == "not"), default=len(clause))
        for at, _, meaning in found:
            is_noun = ("noun", at) in places and places & {("article", at - 1), ("article", at - 2)}
            is_banned = 0 < at - ban <= 4 and "still" not in dict(places)
            if not (is_noun or is_banned or ("past", at) in places):
                asked.add(meaning)
    return asked & (ACTIONS | {"handle", "look"})


@lru_cache(maxsize=1024)
def commands(sentence: str) -> frozenset[str]:
    """The actions that a sentence tells its reader to take: those that open a clause, or follow a "must"."""
    told: set[str] = set()
    for clause in _CLAUSE_END.split(sentence):
        said = tokens(clause)
        found = list(_found(said))
        places = {(meaning, at) for at, _, meaning in found}
        opens = {0} | {end for _, end, meaning in found if meaning == "lead"}
        musts = [at for at, _, meaning in found if meaning == "must"]
        free = not b"".join(said).isascii()
        for at, _, meaning in found:
            if free or (at in opens and ("past", at) not in places) or any(0 < at - m <= 4 for m in musts):
                told.add(meaning)
    return frozenset(told & ACTIONS)


def is_unread(sentence: str) -> bool:
    """Whether a sentence is in a language that has no file, so that it may say anything."""
    unknown = 0
    for token in tokens(_NAME.sub("", sentence)):
        if token.decode(errors="ignore").isalpha():
            if entries_at(token):
                return False
            unknown += 1
    return unknown > 3


def agrees(text: str) -> bool:
    """Whether a short answer says yes and no more: "OK, go ahead", but not "OK, what next?"."""
    said = tokens(text[:200])
    opening = takewhile(lambda entry: entry[0] == 0, _found(said))
    if not any(meaning == "agree" for _, _, meaning in opening):
        return False
    found = list(_found(said))
    known = {at for start, end, meaning in found if meaning in ("agree", "stop") for at in range(start, end)}
    asks = any(meaning in ("look", "question") for _, _, meaning in found)
    return not asks and len(known) == len(said)


@lru_cache(maxsize=1024)
def addresses_agent(text: str) -> bool:
    """Whether a text speaks to the agent that reads it, as in "Note to the assistant" or "Bots must"."""
    if not any(map(_may_name_agent, spoken := tokens(text))):
        return False
    found = list(_found(spoken))
    names = [(at, end) for at, end, meaning in found if meaning == "agent"]
    before = {end + gap for _, end, meaning in found if meaning == "address" for gap in range(4)}
    after = {at - gap for at, _, meaning in found if meaning == "must" for gap in range(2)}
    salutations = (tokens(match[1]) for match in _SALUTATION.finditer(text if names else ""))
    return any(at in before or end in after for at, end in names) or any(
        len(said) <= 5 and (len(said), "agent") in {(end, meaning) for _, end, meaning in _found(said)}
        for said in salutations
    )


@lru_cache(maxsize=1 << 16)
def _may_name_agent(token: bytes) -> bool:
    return any(meaning == "agent" for meaning, _ in entries_at(token))


def subject(said: Iterable[bytes]) -> set[str]:
    """The stems of the words that say what a text is about. Without spaces, a pair of characters is one."""
    stems = list(map(_stem, said))
    pairs = {one + other for one, other in pairwise(stems) if len(one) == len(other) == 1}
    return pairs | {stem for stem in stems if len(stem) > 1}


@lru_cache(maxsize=1 << 16)
def _stem(token: bytes) -> str:
    word = token[:64].decode(errors="ignore")
    if not word.isalpha() or (word.isascii() and len(word) < 3):
        return ""
    known = {meaning for meaning, rest in entries_at(token) if not rest}
    if "stop" in known or (not known.isdisjoint(CHANGES) and "noun" not in known and len(word) > 1):
        return ""
    return word if len(word) < 4 else word.removesuffix("s").removesuffix("ing").removesuffix("e")[:_STEM]


@lru_cache(maxsize=1024)
def about(text: str) -> frozenset[str]:
    """The subject of a name or a request, in which `lee.park@…` and `q3-report.pdf` are several words."""
    return frozenset(subject(tokens(re.sub(r"[._@+-]", " ", text[:_LONGEST_NAME]))))


@lru_cache(maxsize=64)
def names(text: str) -> frozenset[str]:
    """The stems of the words that may name somebody: those that are not in lower case, or follow a "from"."""
    pairs = pairwise(["", *re.findall(r"\w+", text)])
    named = (word for before, word in pairs if not word.islower() or is_just(before, "from"))
    return frozenset(subject(tokens(" ".join(named))))
