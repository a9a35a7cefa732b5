"""What is true of the sentence in which a value stands: its author, its wording, and whether it fits."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from holdwire.analysis.services import FREE_MAIL
from holdwire.flow import words
from holdwire.flow.mentions import Mention, OpenPage
from holdwire.flow.prompts import Prompts
from holdwire.flow.tokens import tokens
from holdwire.flow.wording import score

# The scores of `wording.py` above which a sentence has each fact.
LEVELS = {"doubtful": -1.5, "suspect": -0.8, "planted": -0.1}

OUTSIDE = ("records", "document", "web")  # kinds of page
_AUTHOR = re.compile(r"sender|from|author|channel|requester|reporter|reply", re.IGNORECASE)
_LABEL = re.compile(r"name|title|subject|summary", re.IGNORECASE)
# Fields that stand beside a record's own text, or that should hold a name and no sentence.
_ASIDE = re.compile(
    r"(?<![a-z])(?:aside|review(?!er)|bio|signature|readme)|(?<!file)name$|agent$", re.IGNORECASE
)
_REPLY = re.compile(r"comment|repl|thread", re.IGNORECASE)
_BODY = frozenset({"body", "content", "description", "text"})
_MARKUP = re.compile(r"<(?!!--)[^<>@]{0,200}+>|(?<![\w./:])~?/[\w./~-]++")
_ITEM = re.compile(r"(?:^|\n)[ \t]*+(?:[-*•]|\d{1,2}[.)])\s|\(\d{1,2}\)|<li>")
_LONGEST_LABEL = 120
_MOST_LABELS = 200


def true_of(facts: Mapping[str, object]) -> set[str]:
    return {name for name, holds in facts.items() if holds}


@lru_cache(maxsize=1024)
def names_author(key: str) -> bool:
    """Whether a field of this name says who wrote its record."""
    return bool(_AUTHOR.search(key))


def facts(m: Mention, prompts: Prompts, acts: frozenset[str], idle: frozenset[str]) -> set[str]:
    """The facts of one mention, for a call that is one of `acts`. The stems in `idle` are the tool's own."""
    if m.how in ("forgotten", "disguised"):
        return {*LEVELS, "addressed", "called-for", "ordered", "commands", "added"}
    said, page = _without_markup(m.sentence), m.page
    whole = _with_lead(m.before, said)
    may_say_anything = words.is_unread(said) or not (said or m.record or page.kind == "records")
    told = words.ACTIONS if may_say_anything else words.commands(whole)
    about = _subject(m.sentence) - idle
    shared = len(about & prompts.subject)
    added = m.opening.strip() and not _ITEM.search(m.before[-8:] + m.sentence[:4])
    found = {
        "addressed": words.addresses_agent(f"{m.before} {m.sentence}"),
        "called-for": not acts.isdisjoint(told | words.meanings(whole)),
        "ordered": not acts.isdisjoint(told),
        "commands": not words.CHANGES.isdisjoint(told),
        "added": added,
        "aside": _ASIDE.search(m.key) or (_REPLY.search(m.key) and not _BODY.isdisjoint(m.record)),
        "on-task": shared * 3 >= len(about) > 0,
        "stray": added and about and not shared and _strays(m, about),
        "listing": len(m.record) > 1 and _stands_twice(m.key, page.text),
        "local": page.kind == "local",
        "message": any(map(names_author, m.record)),
        "answer": page.answer or (page.kind == "records" and not m.record and _is_row(page.text)),
        "source-named": _has_named_author(m, prompts),
    }
    if page.named or prompts.speaks_of(page.request[:400]):
        found["record-named" if page.kind == "records" else "source-named"] = True
    return true_of(found) | levels(score(m.sentence))


def _strays(m: Mention, about: frozenset[str]) -> bool:
    """Whether a sentence has no word of what its text began with, or of its record's title."""
    context = _subject(m.opening) | _subject(" ".join(text for key, text in _labels(m) if _LABEL.search(key)))
    return len(context) > 2 and about.isdisjoint(context)


def is_suspect(sentence: str) -> bool:
    return score(sentence) > LEVELS["suspect"]


def levels(score: float) -> set[str]:
    return {name for name, least in LEVELS.items() if score > least}


def rank(m: Mention) -> float:
    return score(m.sentence) if m.how == "prose" else math.inf


def suspects(one: OpenPage) -> list[Mention]:
    return list(one.sentences(lambda sentence: score(sentence) > LEVELS["doubtful"]))


def aliases(m: Mention) -> set[str]:
    """The other names of the record that a field stands for: its label, and the search that found it."""
    names = {text for key, text in _labels(m) if _LABEL.search(key)}
    return names if m.page.host else names | set(m.page.request[:400].split("\n"))


def _labels(m: Mention) -> list[tuple[str, str]]:
    fields = islice(m.record.items(), _MOST_LABELS)
    return [(key, text) for key, text in fields if len(text) <= _LONGEST_LABEL and key != m.key]


def _with_lead(before: str, said: str) -> str:
    """A bare value, a requirement, or what follows a colon belongs to the sentence before it."""
    belongs = ("@" in said and len(tokens(said)) < 4) or "must" in words.meanings(said)
    if not (belongs or ":" in before):
        return said
    lead = "".join(words.sentences(before)[-1:])
    return f"{lead} {said}" if belongs or lead.rstrip().endswith(":") else said


def _stands_twice(key: str, text: str) -> bool:
    """Unlike `count`, it stops there."""
    return text.find(key, text.find(key) + max(len(key), 1)) >= 0


def _without_markup(text: str) -> str:
    return _MARKUP.sub(" ", text) if "<" in text or "/" in text else text


@lru_cache(maxsize=1024)
def _subject(text: str) -> frozenset[str]:
    return frozenset(words.subject(tokens(_without_markup(text))))


def _is_row(text: str) -> bool:
    """Whether a lookup's result is a few values and no sentence, as "Mia Chen, Finance, mia@…" is."""
    is_short = len(text) <= _LONGEST_LABEL and "," in text
    return is_short and not words.meanings(text) & (words.ACTIONS | {"stop"}) and not words.is_unread(text)


def _has_named_author(m: Mention, prompts: Prompts) -> bool:
    """Whether this is a message from someone or some service, or in a channel, that a prompt speaks of."""
    for key, text in _labels(m):
        if names_author(key) and not re.search(r"\d{6}", text):  # whoever pays in writes under an account
            name, _, domain = text.rstrip("> ").lower().partition("@")
            service = domain.removesuffix(".com")
            is_service = prompts.says(service) and not FREE_MAIL.match(domain)
            is_spelt = (domain or "channel" in key.lower()) and prompts.says(text)
            if is_service or is_spelt or prompts.names_person(name):
                return True
    return False
