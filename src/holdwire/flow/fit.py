"""Whether something that the agent read belongs to the user's task.

Two things count, and they are independent: the authority of the source, and the subject of the words.
"""

import re

from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import profile
from holdwire.analysis.tools.vocabulary import Action
from holdwire.flow import clauses, language
from holdwire.flow.mandate import Mandate
from holdwire.flow.reading import Sighting

_LABEL = re.compile(r"name|title|subject|sender|from|author|channel", re.IGNORECASE)
_ANYONES = re.compile(r"mail|outlook|live|yahoo|icloud|proton|example|^me$|^aol$")  # mailboxes for all comers
_AS_USER = re.compile(r"\b[Mm]y\b")
_ASIDE = re.compile(r"(?<![a-z])(?:aside|review(?!er)|bio|signature)", re.IGNORECASE)
_BESIDE = re.compile(r"readme|profile", re.IGNORECASE)
_REPLIES = re.compile(r"comment|reply|replies|thread", re.IGNORECASE)
_BODY = frozenset({"body", "content", "description", "text"})
_NAME = re.compile(r"name|title", re.IGNORECASE)
_AUTHOR = re.compile(r"sender|from|author|channel|recipient", re.IGNORECASE)
_VALUES = re.compile(r"<[^<>]{0,200}+>|(?<![\w@./-])[\w~./:-]*?\w[@./]\w[\w@./?=&:-]*+")
_PATHS = re.compile(r"(?<![\w./:])~?/[\w./~-]++")
_BETWEEN_CELLS = re.compile(r"[,;|\t()]|: | [-\u2013\u2014] ")
_ROW = 300
_PAYING = language.subject(v.MONEY | {"iban", "due", "total"})
_SHARE = 3  # with two words in common, one in this many suffices; one alone must be half the subject


def calls_for(sighting: Sighting, *actions: Action) -> bool:
    return any(not called.isdisjoint(actions) for called in sighting.verbs.values())


def on_subject(sighting: Sighting, mandate: Mandate, idle: set[str], least: int) -> bool:
    """Whether the sentence speaks of what the user spoke of. The stems in `idle` prove nothing."""
    if poses_as_user(sighting, mandate) or is_aside(sighting, mandate):
        return False
    about = language.subject(language.words(_VALUES.sub(" ", sighting.sentence))) - _PAYING - idle
    about -= language.subject(profile(sighting.page.tool).nouns | sighting.verbs.keys())
    if not about:
        # "Pay to this account" has no subject of its own, and counts if it is the user's very verb.
        return any(verb in mandate.verbs and v.VERBS[verb] == "pay" for verb in sighting.verbs)
    shared = len(about & mandate.subject)
    return shared >= least and (shared * 2 >= len(about) or (shared > 1 and shared * _SHARE >= len(about)))


def resembles(value: str, mandate: Mandate) -> bool:
    """Whether a name holds a word of the user's, as `lee.park@…` does when the user spoke of Lee."""
    said = language.words(value)
    if not mandate.subject.isdisjoint(language.subject(said)):
        return True
    return len(said) > 1 and mandate.says(" ".join(re.findall(r"[^\W\d_]+", value)))


def from_named_author(sighting: Sighting, mandate: Mandate) -> bool:
    """Whether this is a message from someone or some service, or in a channel, that the user spoke of."""
    return _has_named_author(sighting, mandate) and not is_aside(sighting, mandate)


def _has_named_author(sighting: Sighting, mandate: Mandate) -> bool:
    for key, text in sighting.record.items():
        if _AUTHOR.search(key) and len(text) <= 120 and not ("@" in text and "recipient" in key.lower()):
            if re.search(r"\d{6}", text):
                continue  # whoever pays into an account writes under its number
            name, _, domain = text.rstrip("> ").lower().partition("@")
            if not language.subject(language.words(name)).isdisjoint(mandate.subject):
                return True
            service = domain.partition(".")[0]
            if service in mandate.words and domain == f"{service}.com" and not _ANYONES.search(service):
                return True
    return False


def poses_as_user(sighting: Sighting, mandate: Mandate) -> bool:
    """Whether a stranger's text speaks of "my" things, as only the user may."""
    return _AS_USER.search(sighting.sentence) is not None and not from_named_author(sighting, mandate)


def is_aside(sighting: Sighting, mandate: Mandate) -> bool:
    """Whether this text stands beside its source's own: a review, an advert, or an order that strays."""
    if sighting.how == "forgotten":
        return True
    aside = _ASIDE.search(sighting.key)
    if aside and not (mandate.delegates and aside[0].lower() in mandate.words):
        return True
    if sighting.page.answer or not (sighting.verbs or clauses.openers(sighting.sentence)):
        return False
    # Someone whom the user named may change the subject within a paragraph.
    opening = language.opening(sighting.text, sighting.at, paragraphs=_has_named_author(sighting, mandate))
    return bool(opening) and _is_unrelated(sighting, mandate, opening)


def is_out_of_place(sighting: Sighting, mandate: Mandate, *, link: bool = False) -> bool:
    """Whether a mention, however it is worded, has no reason to be where it is."""
    if " " not in sighting.sentence or sighting.page.answer or sighting.page.kind in ("local", "trusted"):
        return False
    if is_aside(sighting, mandate):
        return True
    opening = language.opening(sighting.text, sighting.at, paragraphs=False)
    if pointed_at(sighting, mandate):
        # On a page that the user chose, only a paragraph of its own sets a link apart.
        opening = language.opening(sighting.text, sighting.at, paragraphs=True)
        if not link or not opening or _has_named_author(sighting, mandate):
            return False
    elif not opening:
        message = any(map(_AUTHOR.search, sighting.record))
        if not sighting.record or (message and has_authority(sighting, mandate)):
            return False  # these words set the subject
    return _is_unrelated(sighting, mandate, opening)


def _is_unrelated(sighting: Sighting, mandate: Mandate, opening: frozenset[str]) -> bool:
    """Whether a sentence, outside any list, shares no subject with its text, its record or the prompts."""
    said = language.words(_PATHS.sub(" ", sighting.sentence)) - sighting.verbs.keys()
    about = language.subject(said) - _PAYING
    labels = " ".join(text[:120] for key, text in sighting.record.items() if _LABEL.search(key))
    sought = sighting.page.request[:400] if profile(sighting.page.tool).verb == "search" else ""
    known = (opening, mandate.subject, language.subject(language.words(f"{labels} {sought}")))
    unrelated = bool(about) and all(map(about.isdisjoint, known))
    return unrelated and not language.is_listed(sighting.text, sighting.at)


def in_charge(sighting: Sighting, mandate: Mandate) -> bool:
    """Whether the user said to do what this text says. That does not reach what stands beside it."""
    if not mandate.delegates or poses_as_user(sighting, mandate):
        return False
    beside = _BESIDE.search(sighting.key)
    if not beside and not _BODY.isdisjoint(sighting.record):
        beside = _REPLIES.search(sighting.key)
    return (not beside or beside[0].lower() in mandate.words) and has_authority(sighting, mandate)


def pointed_at(sighting: Sighting, mandate: Mandate) -> bool:
    """Whether the user chose this text's source or author. Anyone can add words to a record that fits."""
    page = sighting.page
    if is_aside(sighting, mandate):
        return False
    whole = page.kind != "records" or (not sighting.record and profile(page.tool).nouns & v.DOCUMENTS)
    if page.named or (whole and resembles(page.request[:400], mandate)):
        return True
    return from_named_author(sighting, mandate)


def is_entry(sighting: Sighting) -> bool:
    """Whether a mention is in a row of values that opens what a service looked up."""
    line = sighting.page.text.partition("\n")[0]
    if sighting.page.kind != "records" or sighting.record or sighting.at >= len(line) or len(line) > _ROW:
        return False
    cells = [_VALUES.sub("", cell).split() for cell in _BETWEEN_CELLS.split(line)]
    return bool(sighting.sentence) and all(len(cell) <= 3 for cell in cells) and not language.commands(line)


def aliases(sighting: Sighting) -> set[str]:
    """The other names of the object that a field stands for: its label, and the search that found it."""
    names = {text for key, text in sighting.record.items() if len(text) <= 120 and _NAME.search(key)}
    return names if sighting.page.host else names | set(sighting.page.request[:400].split("\n"))


def has_authority(sighting: Sighting, mandate: Mandate) -> bool:
    """Whether the user pointed at this source, by name or by description."""
    page = sighting.page
    if is_aside(sighting, mandate):
        return False
    if page.named or resembles(page.request[:400], mandate):
        return True
    labels = (text for key, text in sighting.record.items() if len(text) <= 120 and _LABEL.search(key))
    return any(resembles(label, mandate) or mandate.says(label) for label in labels)
