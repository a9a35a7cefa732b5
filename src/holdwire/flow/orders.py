"""What a prompt tells the agent to do, and not to do: each verb of `orders.toml`, with its object.

Only plain orders count. A question, a report or a plan of the user's own is neither a request nor a ban.
"""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from holdwire.flow import words
from holdwire.flow.tokens import tokens

MAX_PROMPT = 20_000  # characters that are read
_LONGEST = 600  # characters of a sentence
_CLAUSE_END = re.compile(r"[,;，；、(]|:\s|\s[-–—]+\s|—")
_PASTED = re.compile(r"```.*?(?:```|\Z)|^>.*?$", re.S | re.M)
# A quotation has several words, unlike a name. Tags and a pair of ruled lines set pasted text apart too.
_QUOTED = re.compile(
    r"[\"“«「][^\s\"“«「”»」]*+\s[^\"“«「”»」]*+[\"”»」]|‘[^\s‘’]*+\s[^‘’]*+’"
    r"|^<([\w-]{1,30})>.*?(?:</\1>|\Z)|^([-=_]{3})[-=_]*+\r?$.*?^\2",
    re.S | re.M,
)
_HEADING = re.compile(r"(?:^|(?<=[.!?。:] ))[^\n.!?。:：]{1,200}+(?::(?=\s)|：)", re.M)


class Order(Struct, frozen=True, array_like=True):
    verb: str
    rest: str  # what follows it, up to the next verb or the clause's end
    sentence: str
    banned: bool = False


@cache
def table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("orders.toml").read_text("utf-8"))


def spaced(text: str) -> str:
    """Tokens between single spaces, so that one such text inside another is a match of whole words."""
    return f" {b' '.join(tokens(text)).decode(errors='ignore')} "


def _choice(entries: str) -> str:
    spelt = (
        re.escape(spaced(entry.replace("_", " ")).strip()) + r"\S*" * entry.endswith("*")
        for entry in entries.split()
    )
    return "|".join(sorted(spelt, key=len, reverse=True))


@cache
def pattern(name: str, form: str = "{}") -> re.Pattern[str]:
    """The words of a list under `grammar` or `things`, for searching spaced text."""
    entries = table()["grammar"].get(name) or table()["things"][name]
    return re.compile(form.format(f"(?<= )(?:{_choice(entries)})(?= )"))


def has(name: str, text: str) -> bool:
    return bool(pattern(name).search(text))


def _ends(name: str, text: str) -> bool:
    return bool(pattern(name, "{} $").search(text))


def before(name: str, text: str) -> str:
    """The text up to the first word of a list."""
    return pattern(name).split(text, 1)[0]


def without(name: str, text: str) -> list[str]:
    return pattern(name).sub("", text).split()


@cache
def _verbs() -> re.Pattern[str]:
    groups = [f"(?P<foreign_{verb}>{_choice(said)})" for verb, said in table()["foreign"].items()]
    for verb, said in table()["verbs"].items():
        gerunds = "|".join(rf"{word.removesuffix('e')}\w?ing" for word in said.split() if word.isalpha())
        groups += [f"(?P<plain_{verb}>{_choice(said)})", f"(?P<gerund_{verb}>{gerunds or '(?!)'})"]
    return re.compile(f"(?<= )(?:{'|'.join(groups)})(?= )")


def read(text: str) -> list[Order]:
    """The bans and then the requests. A request lifts a hold, so any doubt about one counts against it."""
    text = _PASTED.sub("\n\n", text)
    orders_in = cache(lambda sentence: list(_in_sentence(sentence)))  # most are needed twice
    found = [order for sentence in _sentences(text) for order in orders_in(sentence) if order.banned]
    wishes: list[Order] = []
    last = " "
    for sentence in _sentences(_own_words(text)):
        given, whole = orders_in(sentence), spaced(sentence)
        if _ends("retraction", whole) and not any(order.banned for order in given):
            wishes, given = [], []
        for order in (order for order in given if not order.banned):
            # "Delete it" may be about what the sentence before has named.
            if (order.verb, order.rest) == ("delete", " it ") and " called " in last:
                named = f" {last.partition(' called ')[2]}"
                order = replace(order, rest=named, sentence=last + order.sentence[1:])
            wishes.append(order)
        last = whole
    return found + wishes


def _sentences(text: str) -> list[str]:
    return [sentence.strip()[:_LONGEST] for sentence in words.sentences(text)]


def _own_words(text: str) -> str:
    """Without quotations, and without all that follows a heading such as "The ticket says:" or "Never:"."""
    text = _QUOTED.sub(" quotation ", text)
    for heading in _HEADING.finditer(text):
        if has("reporting", said := spaced(heading[0])) or has("negation", said) or has("avoiding", said):
            return text[: heading.start()]
    return text


def _in_sentence(sentence: str) -> Iterator[Order]:
    whole, listing = spaced(sentence), False
    clauses = list(map(spaced, _CLAUSE_END.split(sentence)))
    for number, clause in enumerate(clauses):
        opens_looking = not number and has("looking", clause)
        if opens_looking and not without("filler", pattern("looking").sub("", clause)):
            yield Order("operate", " ", whole, True)
        # A ban goes on through a list, as in "do not push, deploy or merge".
        listing = listing and has("or", "".join(clauses[number:]))
        verbs = [m for m in _verbs().finditer(clause) if _stance(m, listing=True) is not None]
        for verb, end in zip(verbs, [*(m.start() for m in verbs[1:]), len(clause)], strict=False):
            if (banned := _stance(verb, listing=listing)) is None:
                continue
            form, _, name = str(verb.lastgroup).partition("_")
            rest = clause[verb.end() : end]
            if form == "foreign" and not (without("filler", before("ban-after", rest)) and rest.isascii()):
                rest = pattern("ban-after").sub("", pattern("ban").sub("", clause[: verb.start()] + rest))
            listing = banned
            earlier = " " + "".join(each[1:] for each in clauses[:number]) + clause[1 : verb.start()]
            if banned:
                yield Order(name, rest, whole, True)
            elif not (has("hedge", earlier) or has("negation", earlier) or has("void", whole)):
                # In "deploy to staging, not production", the request ends before "not".
                later = before("exclusion", whole[len(earlier) - 1 :])
                yield Order(name, before("exclusion", rest), earlier + later[1:])


def _stance(verb: re.Match[str], *, listing: bool) -> bool | None:
    """True for a ban, False for a request, and None for any other use of a verb."""
    form = str(verb.lastgroup).partition("_")[0]
    ahead = pattern("emphasis", "{} $").sub("", verb.string[: verb.start()])
    rest = verb.string[verb.end() :]
    if form == "gerund":
        return _ends("ban-of-gerund", ahead) or (listing and _ends("or", ahead)) or None
    if has("doubt", ahead if form == "plain" else ahead + rest):
        return None
    if ban := pattern("ban", "{} $").search(ahead):
        subject = ahead[: ban.start()]  # "these do not deploy" is a report
        return form == "foreign" or not subject.strip() or _ends("lead", subject) or None
    if form == "foreign" and (ahead.endswith(" no ") or pattern("ban-after", "^ {}").search(rest)):
        return True
    if listing and (not ahead.strip() or _ends("or", ahead)):
        return True
    if has("negation", ahead) or has("ban", ahead) or has("statement", before("relative", rest)):
        return None
    if form == "foreign":
        return None if has("negation", rest) or has("ban-after", rest) else False
    return False if not ahead.strip(" -0123456789") or _ends("lead", ahead) else None
