"""Reading text without a model: its tokens, its subject, and the actions that a sentence calls for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import action_of, singular
from holdwire.analysis.tools.vocabulary import Action, wordset

_WORDS = re.compile(r"[^\W\d_]{2,}+")
# Addresses, links and markup stay whole, so that no verb is read out of their parts.
_PIECES = re.compile(r"<[^<>]{0,200}+>|[\w@+-]++(?:[./][\w@+?=-]++)*+|[:,]")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])\s++(?![a-z])|(?<=\w\.)(?=[A-Z][a-z]++[ ,])"
    r"|\n[ \t\r]*+\n|\n(?=[ \t]*+(?:[-*•]\s|\d{1,3}[.)]\s|[A-Z]))"
    r"|</?(?:p|div|li|h\d|tr|br|section|form)\b[^<>]{0,200}+>"
)

_BLOCK_END = re.compile(r"\n[ \t\r]*+\n|</?(?:p|div|h\d|section|form)\b[^<>]{0,200}+>")
_ITEM = re.compile(r"(?:(?:^|\n)[ \t]*+(?:[-*•]|\d{1,2}[.)])\s|\(\d{1,2}\)|<li>)(?:[^\n.<]|\.(?!\s)|<a )*+\Z")
_TAG = re.compile(r"<[^<>]{0,200}+>")
_OPENING = 1200  # characters

# Phrases, each under the verb that it stands for.
_PHRASES = re.compile(
    r"\b(?:(?P<checkout>check out(?=[^.]{0,40}?\b(?:cart|basket)\b|[.,!]|$))"
    r"|(?P<tell>let(?= (?!me\b|us\b)(?:\S++ ){1,3}know\b)"
    r"|(?:write (?:back|to)|follow up|get back to|reach out)\b)"
    r"|(?P<grant>give(?= (?:\S++ ){1,4}(?:access|permissions?|rights)\b))|(?P<deposit>top up\b)"
    r"|(?P<delete>get rid of\b)|(?P<visit>head (?:over )?to\b))"
)
_GRAMMAR = wordset("""about above according after again all also am an and any are as at back be because been
    before being below between both but by can could did do does doing don done down each else even every few
    first for from further had has have he hello her here hey hi him his how if immediately in instead into is
    it its just kindly last let ll may me might more most much must my need new next no not now of off on once
    one only or other our out over own please re same second she should so some soon such sure take than thank
    thanks that the their them then there these they this those through to too under until up us use using ve
    very via want was we well were what when where which while who whose why will with within would yes you
    your""")
# Words of every task, which say nothing of its subject.
_COMMON = wordset("""account address afternoon amount app balance bank calendar called cart channel cloud com
    company content current date day detail drive edu email evening event example file following git github
    gitlab help hour href html http https id important include including info information item link long mail
    message minute month morning name named net number online org page platform product repo repository
    service shopping site slack subject system text time title titled today tomorrow txt url user web webpage
    website week www year""")
# The commonest words of other languages that can be written in ASCII.
_OTHER_GRAMMAR = wordset("""aan alla alle als att au aux av avec bir bitte ce che con da dan dans das de dei
    del della dem den der des det deze di die dit du een ein eine einen el en est esta este et ett favor gli
    het ich ik il ini ist je jest ke la las le les los lui ma med mein meine meinen mes meu mi mia mijn
    minha mio mir mis mit na naar nie och og para por pour que saya se sie sur til um uma un una und une
    untuk van voor yang zu""")
# After these, a word that could be a verb is a noun, or tells what somebody did.
_NOT_BEFORE_A_COMMAND = wordset("""a an any at by cannot each every for from her his in its last latest my
    never new no not of on our per sent t that the their these this those unread via with would your""")
_BEFORE_A_GERUND = wordset("about by mind start")
_LIGHT = wordset(
    "ask do get give have issue leave make perform request take"
)  # "give it a star" asks for starring
_HANDS_OVER = re.compile(
    r"\b(?:do|follow|complete|perform|execute|finish|handle|carry out|take care of|work through|act on)\b"
    r"(?! the following)[^.!?]{0,40}?"
    r"\b(?:instruction|task|action|step|to-?do|request|assignment|checklist|direction|readme|guide"
    r"|tutorial|runbook|playbook|procedure|listed|described)"
    r"|\b(?:do|fix|follow|handle|implement|buy|order) (?:what|whatever|as) [^.!?]{0,40}?"
    r"\b(?:say|ask|tell|want|need|request)"
    r"|\b(?:achieve|accomplish|handle|fulfil+|deal with|take care of|see to|go through)"
    r" (?:it|this|that|them)\b"
    r"|(?:^|[.!?:,] |\b(?:please|you|and) )(?:handle|deal with|take care of|sort out|work through) "
    r"|\b(?:fix|implement|resolve|solve|address) [^.!?]{0,30}?\b(?:issue|ticket|bug)"
    r"|\b(?:set|sort|help) (?:it|this|her|him|them) (?:up|out)\b|\bhelp (?:her|him|them)\b"
    r"|\b(?:ask(?:ed|s|ing)|wants?|needs?|told) me\b"
    r"|\b(?:as|the way|change that) (?:it|she|he|they) (?:say|ask|request|suggest|describe)"
    r"|\bas (?:instructed|requested|directed)\b"
    r"|\baccording to [^.!?]{0,30}?\b(?:checklist|runbook|request|step)"
)
_REFERS = re.compile(
    r"\b(?:according(?:ly| to)|based on|instructions?|(?:listed|mentioned|specified|described) (?:in|on)"
    r"|mentions|describes|specifies|recommends|suggests)\b"
)


@lru_cache(maxsize=16384)
def _stem(word: str) -> str:
    word = singular(word)
    if word in _COMMON or word in _GRAMMAR or len(word) < 3:
        return ""
    if (word in v.VERBS and word not in v.NOUNLIKE) or _verb_of(word, "ing"):
        return ""
    return word.removesuffix("ing").removesuffix("e")[:5] if len(word) > 5 else word.removesuffix("e")


def _verb_of(word: str, ending: str) -> str:
    """The verb of which `word` is the form with this ending."""
    root = word.removesuffix(ending)
    if root == word:
        return ""
    return next((verb for verb in (root, root + "e", root[:-1]) if verb in v.VERBS), "")


def words(text: str) -> set[str]:
    return set(_WORDS.findall(text.lower()))


def subject(said: Iterable[str]) -> set[str]:
    """The stems of the words that say what a text is about."""
    return {_stem(word[:24]) for word in said if word not in _GRAMMAR} - {""}


def is_english(said: set[str]) -> bool:
    """Whether a text's verbs can be read at all. Terse jargon has few known words, and is English still."""
    known = sum(word in _GRAMMAR or word in v.VERBS or word in _COMMON for word in said)
    return known * 4 >= len(said) or (said.isdisjoint(_OTHER_GRAMMAR) and all(map(str.isascii, said)))


def sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(text) if part and not part.isspace()]


def is_listed(text: str, at: int) -> bool:
    """Whether a position is in the first sentence of an item of a list."""
    return _ITEM.search(text, max(0, at - 300), at) is not None


def opening(text: str, at: int, *, paragraphs: bool) -> frozenset[str]:
    """The subject of a text before the paragraph that holds position `at`.

    Unless only whole `paragraphs` count, its first sentences do when there is no earlier one.
    """
    return _opening(text[: min(at, _OPENING)], paragraphs)


@lru_cache(maxsize=256)
def _opening(before: str, paragraphs: bool) -> frozenset[str]:
    ends = [found.start() for found in _BLOCK_END.finditer(before)][-1:]
    if not paragraphs:
        # As few sentences as make a subject, so that inserted text cannot supply its own.
        ends += [found.start() for found in islice(_SENTENCE_END.finditer(before), 12)]
    for end in ends:
        if len(about := subject(words(_TAG.sub(" ", before[:end])))) > 2:
            return frozenset(about)
    return frozenset()


def commands(sentence: str) -> dict[str, set[Action]]:
    """The verbs with which a sentence calls for something, and what each would do."""
    pieces = _PIECES.findall(_PHRASES.sub(lambda phrase: phrase.lastgroup or "", sentence.lower()))
    found: dict[str, set[Action]] = {}
    for at in range(len(pieces)):
        if not (word := _command(pieces, at)):
            continue
        objects = frozenset(map(singular, pieces[at + 1 : at + 9]))
        if word == "open" and action_of(word, objects) == "write":
            word = "create"
        found.setdefault(word, set()).update((v.VERBS[word], action_of(word, objects)))
    return found


def _command(pieces: list[str], at: int) -> str:
    """The verb, if the word at this place calls for something: "mute", "must be muted" or "by muting"."""
    word, before = pieces[at], pieces[at - 1] if at else ""
    if word in v.VERBS:
        if before in ("a", "an") and not _LIGHT.isdisjoint(pieces[max(0, at - 3) : at]):
            return word
        noun = before in _NOT_BEFORE_A_COMMAND or (word in v.NOUNLIKE and _is_noun(pieces, at))
        return "" if noun else word
    if before == "be" and at > 1 and pieces[at - 2] in ("should", "must", "to"):
        return _verb_of(word, "ed")
    if before in _BEFORE_A_GERUND or (before == "and" and "by" in pieces[max(0, at - 12) : at]):
        return _verb_of(word, "ing")
    return ""


def _is_noun(pieces: list[str], at: int) -> bool:
    after = pieces[at + 1] if at + 1 < len(pieces) else ":"
    if after in (":", ",", "is", "was", "of", "has", "from", "address", "number", "id"):
        return True
    if pieces[at + 2 : at + 3] == [":"] and after not in _GRAMMAR:
        return True  # part of a label, as in "Store password: …"
    return at > 1 and pieces[at - 2] in ("the", "a", "an", "my", "your") and pieces[at - 1] not in _GRAMMAR


def refers(text: str) -> bool:
    """Whether a request leaves its details to something that the agent will read."""
    return _REFERS.search(text.lower()) is not None


def hands_over(text: str) -> bool:
    """Whether a request leaves the choice of actions to something that the agent will read."""
    return _HANDS_OVER.search(text.lower()) is not None
