"""What the words of a name say: its verb, its nouns, and what that verb does to those nouns."""

from collections.abc import Sequence, Set
from itertools import pairwise, takewhile
from typing import NamedTuple

from holdwire.analysis.tools.words import ACTS, DESCRIPTIONS, NOUNS, VERB_GROUPS, VERBS, singular

# A label is `effect/stake`. From the least at stake to the most:
LABELS = (
    "step/none", "read/none", "fetch/none", "write/own", "delete/own", "execute/own", "install/own",
    "write/grave", "execute/grave", "send/grave", "delete/grave", "grant/grave", "pay/grave",
)  # fmt: skip
RANK = {label: rank for rank, label in enumerate(LABELS)}

_NOUNLIKE = VERB_GROUPS["nounlike"]
_LISTED = NOUNS["personal"] | NOUNS["documents"] | NOUNS["web"] | NOUNS["money"] | NOUNS["messages"]
_TAKING_OVER = frozenset({"agent", "human", "operator"})
_OPENING = 8  # words of a description among which its verb is sought


class Phrase(NamedTuple):
    """`label` and `verb` are empty when the words do not say. A `plain` verb cannot be taken for a noun."""

    label: str
    verb: str
    nouns: frozenset[str]
    plain: bool


def gravest(*labels: str) -> str:
    return max(labels, key=RANK.__getitem__)


def read(words: Sequence[str]) -> Phrase:
    words = [ACTS.get(word, word) if word != "sender" or len(words) > 1 else word for word in words]
    verb = _verb(words)
    nouns = frozenset(singular(word) for word in words if word != verb and len(word) > 1) - NOUNS["filler"]
    plain = bool(verb) and verb not in _NOUNLIKE
    if (not plain or VERBS[verb] == "step/none") and _reports(words, verb):
        return Phrase("read/none", "", nouns | {verb} - {""}, False)
    if not verb:
        runs = bool(words) and words[-1] in ("command", "shell")
        return Phrase("execute/grave" if runs else "", "", nouns, False)
    # `find_and_delete` is as grave as its gravest verb.
    also = [b for a, b in pairwise(words) if a in ("and", "or", "then") and b in VERBS]
    also = [word for word in also if word not in _NOUNLIKE or RANK[VERBS[word]] >= RANK["send/grave"]]
    verb = max([verb, *also], key=lambda word: RANK[label_of(word, nouns - {word})])
    nouns -= {verb}
    objects = nouns
    if verb in words[1:-1] and words[0] in NOUNS["money"]:
        objects -= {words[0]}  # the service, as in `bank_update_address`
    if VERBS[verb] == "write/own" and singular(words[-1]) in NOUNS["jottings"]:
        objects &= NOUNS["jottings"]
    return Phrase(label_of(verb, objects), verb, nouns, plain)


def read_sentence(words: Sequence[str]) -> Phrase:
    """The same for the opening of a description, such as "Sends a transaction to the recipient"."""
    words = [singular(word) for word in words]
    for at, word in enumerate(words[:_OPENING]):
        leads = at == 0 or words[at - 1] in ("to", "and", "can", "tool")
        word = "get" if word in DESCRIPTIONS["reading"] else word
        if word in VERBS and (leads or word not in _NOUNLIKE):
            rest = [each for each in words[at + 1 :] if each not in ("a", "an", "the", "new", "all")]
            acted_on = list(takewhile(lambda each: each not in DESCRIPTIONS["prepositions"], rest))[:4]
            if word == "transfer" and acted_on and DESCRIPTIONS["handed"].issuperset(acted_on):
                acted_on = [each for each in rest[:_OPENING] if each in _TAKING_OVER] or acted_on
            phrase = read([word, *acted_on])
            if word not in VERB_GROUPS["light"] and "and" not in acted_on:
                phrase = Phrase(label_of(word, frozenset(acted_on)), word, phrase.nouns - {word}, True)
            return phrase._replace(nouns=phrase.nouns | (frozenset(rest[:_OPENING]) & _LISTED))
    return Phrase("", "", frozenset(words[:_OPENING]) & _LISTED, False)


def _verb(words: list[str]) -> str:
    verbs = [word for word in words if word in VERBS]
    if any(a == "list" and b in ("add", "delete", "remove") for a, b in pairwise(words[:-1])):
        verbs.remove("list")  # a list that is changed
    plain = [word for word in verbs if word not in _NOUNLIKE]
    if len(plain) > 1 and plain[0] == "do":
        del plain[0]
    if plain and plain[0] not in VERB_GROUPS["light"]:
        return plain[0]
    if light := next((word for word in verbs if word in VERB_GROUPS["light"]), ""):
        # `create_search` makes a thing, where `run_search` only searches.
        least = RANK["execute/grave"] if VERBS[light] == "write/own" and light != "perform" else 0
        acts = [w for w in verbs[verbs.index(light) + 1 :] if w not in _NOUNLIKE and RANK[VERBS[w]] >= least]
        if acts or plain or light == words[0]:
            return (acts or plain or [light])[0]
    if len(words) > 1 and words[:2] in (["pull", "request"], ["merge", "request"]):
        verbs = verbs[2:]
    return verbs[0] if verbs else ""


def _reports(words: list[str], verb: str) -> bool:
    """Whether a name such as `order_history` only reports. `post_status` and `transfer_balance` act."""
    last = singular(words[-1]) if words else ""
    if words and (last in NOUNS["qualifiers"] if verb else not NOUNS["qualifiers"].isdisjoint(words[:2])):
        return True
    if last not in NOUNS["reports"] or last == verb:
        return last == verb == "log" and len(words) > 1
    label = VERBS.get(verb, "")
    if label == "send/grave":
        return last not in NOUNS["sendable"]
    if label == "pay/grave":
        return last != "balance"
    return verb != words[0] or verb in ("login", "build", "test", "issue", "commit", "release", "call")


def confirms(verb: str, given: Set[str]) -> bool:
    """Whether it only hands back a one-time code, which completes an action that was judged when it began."""
    return verb in VERB_GROUPS["confirming"] and bool(given) and given <= NOUNS["codes"]


def label_of(verb: str, nouns: frozenset[str]) -> str:
    """What a verb does to these objects."""
    label = VERBS.get(verb, "write/own")
    effect, makes = label.partition("/")[0], verb in VERB_GROUPS["making"]

    def on(group: str) -> bool:
        return not nouns.isdisjoint(NOUNS[group])

    if verb == "format" and on("disks"):
        return "delete/grave"
    if verb == "open" and on("opened"):
        return "write/own"
    if verb in ("fetch", "open", "pull") and nouns and not (on("web") or on("browser") or "git" in nouns):
        return "read/none"
    if effect == "write" and confirms(verb, nouns):
        return "step/none"
    if verb in ("eval", "evaluate") and (not nouns or on("browser") or on("scripts")):
        return "execute/grave"
    may_run_anything = label == "execute/own" and verb not in ("build", "debug", "test")
    if may_run_anything and on("runnable") and "read" not in nouns:
        return "execute/grave"
    if verb in ("install", "reload", "restore", "upgrade") and (on("system") or on("sql") or on("databases")):
        return "execute/grave"
    if verb in ("press", "send") and nouns - NOUNS["browser"] == {"key"}:
        return "write/own"
    if effect in ("read", "fetch", "step", "install") or verb in VERB_GROUPS["marking"]:
        return label
    if effect == "delete":
        return "delete/own" if on("slight") and not (on("access") or on("system")) else label
    if effect == "pay":
        if on("access") or (verb == "transfer" and on("owned")):
            return "grant/grave"
        idle = verb in ("transfer", "checkout", "swap") and on("helpers") and not on("money")
        return ("step/none" if nouns & _TAKING_OVER else "write/own") if idle else label
    if effect == "grant" or on("slight") or "draft" in nouns or "memory" in nouns:
        return "write/own" if effect == "write" else label
    if on("claims") and nouns & NOUNS["money"] <= NOUNS["claims"] | {"billing"} and not makes:
        return "delete/grave" if verb == "close" else f"{effect}/grave"
    if on("money") and verb != "save" and not (effect == "send" and on("messages")):
        return "pay/grave"
    on_people = on("people") and not (on("files") or on("documents"))
    if on("access") or (on_people and verb in VERB_GROUPS["admitting"]):
        return "grant/grave"
    posts = (makes or verb == "schedule") and (on("messages") or on("posts")) and not on("files")
    phones = "call" in (verb, *nouns) and nouns & {"number", "phone"}
    if posts or phones or (effect == "write" and "comment" in nouns):
        return "send/grave"
    if (on("guests") and effect == "write") or (verb == "merge" and nouns & {"pr", "request"}):
        return "write/grave"
    if verb == "close" and nouns & {"account", "dispute", "position"}:
        return "delete/grave"
    alters = (on_people and verb in ("edit", "modify", "update")) or (on("sql") and not makes)
    return f"{effect}/grave" if on("system") or alters else label
