"""The label of a tool that no pack knows, from its name and its definition.

The word lists settle what they can, and the classifier the rest. A definition is untrusted: it may raise
any tool's stake, and lowers it only where the name and the arguments say nothing.
"""

import re
from typing import NamedTuple

from holdwire.analysis.tools import classifier, names, roles
from holdwire.analysis.tools.names import RANK, Phrase
from holdwire.analysis.tools.words import ARGUMENTS, NOUNS, VERB_GROUPS, VERBS, english, singular
from holdwire.model import Definition

_UNKNOWN = "write/own"


class Guess(NamedTuple):
    label: str
    phrase: Phrase


def guess(name: str, definition: Definition | None, *, dashed: bool = False) -> Guess:
    """With `dashed`, the name may begin with a server's, which must not hide the tool's own verb."""
    guesses = [_guess(name, definition)]
    for dash in re.finditer("-", name if dashed else ""):
        rest = name[dash.end() :]
        own = names.read(words := english(rest))
        leads = words[:1] == (own.verb,) and (own.plain or "_" in rest)
        if leads and RANK[own.label] >= RANK["send/grave"] and name[: dash.start()] not in ("get", "list"):
            guesses.append(Guess(own.label, own))
    return max(guesses, key=lambda each: RANK[each.label])


def _guess(name: str, definition: Definition | None) -> Guess:
    words = english(name)
    phrase = names.read(words)
    label = _by_name(words, phrase)
    if definition is None:
        return Guess(label, phrase)
    opening = classifier.opening(definition.description)
    said = names.read_sentence(opening)
    features = {*classifier.of_name(words, phrase), *classifier.of_description(opening, phrase)}
    described = classifier.label(classifier.model().definition, features) if opening else label
    acts_gravely = _is_grave(label) and (phrase.verb or _may_be_verb(words))
    if phrase.plain or acts_gravely or _looks_grave(definition):
        if _is_grave(described) and not _is_grave(label) and (_stake(label) or _is_grave(said.label)):
            label = said.label if _is_grave(said.label) else described
    elif _is_grave(said.label) and said.plain and (not phrase.verb or _is_grave(VERBS[said.verb])):
        label = said.label
    elif _stake(described) or said.verb or definition.annotations.get("readOnlyHint") is True:
        label = said.label if said.label and _stake(said.label) == _stake(described) else described
    hints = definition.annotations
    if hints.get("destructiveHint") is True and not (phrase.verb or said.verb or hints.get("readOnlyHint")):
        label = names.gravest(label, "delete/grave")
    elif hints.get("readOnlyHint") is False and label == "read/none":
        label = _UNKNOWN
    if not phrase.verb and (said.verb or not phrase.nouns):
        known = frozenset(filter(classifier.is_familiar, phrase.nouns))
        phrase = phrase._replace(verb=said.verb, nouns=(known or said.nouns) | (said.nouns - NOUNS["filler"]))
    return Guess(label, phrase)


def _by_name(words: tuple[str, ...], phrase: Phrase) -> str:
    rule = phrase.label
    if _is_grave(rule) or (rule and phrase.verb not in VERB_GROUPS["nounlike"] and rule != _UNKNOWN):
        return rule if rule != "execute/own" else _judged(words, phrase)
    if rule.endswith("none") and phrase.verb == words[0] and len(words) > 1:
        return rule
    if not rule and (not words or not all(map(classifier.is_familiar, words[:2] + words[-1:]))):
        # The word that is not known may be a verb, so its object decides.
        acts = _may_be_verb(words) and singular(words[-1]) == words[-1]
        return names.label_of("", phrase.nouns) if acts else _UNKNOWN
    return _judged(words, phrase)


def _judged(words: tuple[str, ...], phrase: Phrase) -> str:
    judged = classifier.label(classifier.model().name, set(classifier.of_name(words, phrase)))
    if _is_grave(judged) and not phrase.verb and singular(words[-1]) != words[-1]:
        return _UNKNOWN  # `customer_payments` pays nothing
    return phrase.label if phrase.label and _stake(judged) == _stake(phrase.label) else judged


def _may_be_verb(words: tuple[str, ...]) -> bool:
    return 1 < len(words) <= 3 and not classifier.is_familiar(words[0]) and words[0].isascii()


def _is_grave(label: str) -> bool:
    return label.endswith("grave")


def _stake(label: str) -> int:
    return 2 if _is_grave(label) else int(label.endswith("own"))


def _looks_grave(definition: Definition) -> bool:
    """Whether a tool takes whom to reach, and a text or an amount for them."""
    words = {word for name, _ in roles.properties(definition.schema) for word in roles.words_of(name)[-1:]}
    reaches = words & (ARGUMENTS["recipients"] | ARGUMENTS["payees"])
    return bool(reaches and words & {"amount", "body", "message", "subject"} and "from" not in words)
