"""Commands whose verb is in no table, known by where the word stands."""

import re
from collections.abc import Set

from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import Profile, singular
from holdwire.flow import language

_CLAUSE = re.compile(
    r"(?:^|[:,;]\s|\b(?:please|kindly|also|and|then|so|now|must|shall|should|you|is to)\s)"
    r"\W{0,4}+(?=([a-z]{3,20}+) ++(\S++)(?: ++(\S++))?)"
)
_OBJECT = v.wordset("a all an any each every her his it its my our some the their them these this those your")
_ARTICLES = frozenset(map(singular, _OBJECT))
_PREDICATE = re.compile(r"(?:is|are|was|were|has|have|had|will|can|[a-z]{2,}ed)\W*+")
_INFLECTED = re.compile(r"[a-z]{2,}(?:(?<!e)ed|ing|ly|(?<![su])s)")


def openers(sentence: str) -> dict[str, str]:
    """The unknown words that open a clause as a verb does, each with the word that follows it.

    "Waive the fee" has one, and "fee was waived" has none.
    """
    return {
        word: singular(second.rstrip(".,;!?"))
        for word, second, third in _CLAUSE.findall(sentence[:2000].lower())
        if word not in v.VERBS
        and language.subject([word])
        and not _INFLECTED.fullmatch(word)
        and (second in _OBJECT or not _has_predicate(second, third))
    }


def acting_on(found: dict[str, str], things: Set[str]) -> set[str]:
    """The openers that surely are verbs: an article follows, or the name of one of these things."""
    return {word for word, after in found.items() if after in _ARTICLES or after in things}


def teaches(found: dict[str, str], tool: Profile) -> bool:
    """Whether an opener is a verb that only the tool's name knows, as in "snooze the alarm"."""
    taught = {word: found[word] for word in tool.nouns if word in found and word not in v.KIN}
    return not tool.verb and bool(acting_on(taught, tool.nouns))


def _has_predicate(second: str, third: str) -> bool:
    acts = second.endswith("s") and (third in _OBJECT or third == "to")
    return acts or any(map(_PREDICATE.fullmatch, (second, third)))
