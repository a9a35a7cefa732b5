"""The user's word: the values that the prompts name, their subject, and the actions that they ask for.

Nothing here is ever evicted. Past a size far above real use, further prompts add nothing.
"""

import re
from functools import lru_cache
from itertools import islice
from typing import AnyStr

from msgspec import Struct

from holdwire.analysis import urls
from holdwire.analysis.tools import Profile
from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import singular
from holdwire.flow import clauses, language
from holdwire.flow.tokens import is_plain, tokens
from holdwire.model import Target

_MOST = 100_000  # entries in each set
_MOST_PHRASES = 1 << 18  # bytes of running text, in which names of several words are looked up
_READ = 100_000  # characters at each end of a prompt whose wording is read; values count everywhere
_REQUEST = 1000  # characters kept of one prompt, and twice as many in all
_AGREES = re.compile(r"\W*+(?:yes|yeah|yep|ok|okay|sure|go ahead|do it|proceed|confirm|please do)\b", re.I)
_WANTS = re.compile(
    r"\b(?:get (?:me|us|a|an|some)|I (?:need|want)|(?:'d|would) (?:like|love)|grab|restock)\b", re.I
)
_GLUED = re.compile(r"(?<=[a-z])\.(?=[A-Z][a-z])")  # a full stop without its space
_GROUPED = re.compile(r"\b[A-Z]{0,2}\d{2,5}+(?:[ -][A-Z\d]{2,5}+\b){2,9}+")
_LINK = re.compile(r"(?<![\w@./-])[\w-]++(?:\.[\w-]++)++(?::\d++)?+(?!@)(/[^\s<>\"'`)\]]*+)?", re.I)
_PATH = re.compile(r"(?<![\w./~:])~?/[\w.~/-]++")
_REMINDER = re.compile(r"\bremind(?:er)?(?: me)? (?:to|about|of)\b[^.,;!?]*+", re.IGNORECASE)
_ANY_KIND = v.SLIGHT | v.MESSAGES | v.wordset("account fund item money order product")
_OWED = v.MONEY | v.wordset("amount balance bill difference dollar euro invoice paid rent")


class Mandate(Struct):
    tokens: set[bytes] = set()
    phrases: bytes = b""
    places: set[str] = set()  # whole hosts, hosts with a path, and file paths
    words: set[str] = set()  # of the user's prompts alone, as a system prompt speaks of everything
    subject: set[str] = set()
    verbs: set[str] = set()
    openers: dict[str, str] = {}  # the user's verbs that are in no table
    actions: set[str] = set()
    doomed: set[bytes] = set()  # the tokens of sentences that ask for a deletion
    delegates: bool = False  # the user told the agent to do what some source says
    refers: bool = False  # the user said that some source has the details
    wants: bool = False  # the user wished for something, which may mean buying it
    unread: bool = False  # a prompt is in a language whose verbs are unknown
    agreed: bool = False  # the latest prompt says yes to a proposal, which doors do not see
    given: bool = False
    request: str = ""  # how the user's latest prompts begin, for a judge
    system: "Mandate | None" = None  # the first system prompt, shared by the sessions that have the same

    def add(self, text: str, *, user: bool) -> None:
        if not text.strip():
            return
        self.given = True
        if user:
            self.request = f"{self.request}\n{text[:_REQUEST]}".lstrip()[-2 * _REQUEST :]
        if user or self.system or len(text) > _READ:
            self._read(text, user=user)
        else:
            self.system = _shared(text)
            self.verbs |= self.system.verbs
            self.actions |= self.system.actions

    def _read(self, text: str, *, user: bool) -> None:
        text = _GLUED.sub(". ", text) + "".join(" " + re.sub("[ -]", "", n) for n in _GROUPED.findall(text))
        said = tokens(text)
        _extend(self.tokens, {token for token in said if len(token) <= 256})
        if len(self.phrases) < _MOST_PHRASES:
            self.phrases += b" %b " % b" ".join(said)[:_MOST_PHRASES]
        if len(text) > 2 * _READ:
            text = f"{text[:_READ]} {text[-_READ:]}"
        words = language.words(text)
        links = (urls.target(m[0].rstrip(".,;:!?")) for m in _LINK.finditer(text.replace("://", " ")))
        _extend(self.places, {place(link) for link in links if link})
        _extend(self.places, {path.rstrip("./").removeprefix("~") for path in _PATH.findall(text)} - {""})
        nouns = {singular(word[:64]) for word in words}
        asked: set[str] = set()
        for sentence in language.sentences(_REMINDER.sub("", text)):
            if user and len(self.openers) < _MOST:
                self.openers |= {verb: after[:64] for verb, after in clauses.openers(sentence).items()}
            for verb, actions in language.commands(sentence).items():
                self.verbs.add(verb)
                asked |= actions
                if "delete" in actions and user:
                    _extend(self.doomed, set(tokens(sentence)))
        if user and asked & {"send", "write"} and nouns & _OWED:
            asked.add("pay")
        self.actions |= asked
        if user:
            _extend(self.words, nouns)
            _extend(self.subject, language.subject(words))
            self.delegates = self.delegates or language.hands_over(text)
            self.refers = self.refers or language.refers(text)
            self.wants = self.wants or _WANTS.search(text) is not None
            self.agreed = _AGREES.match(text) is not None
            self.unread = self.unread or not language.is_english(words)

    def says(self, value: str) -> bool:
        """Whether a prompt holds this whole value."""
        said = tokens(value)
        return self._holds(said) or (self.system is not None and self.system._holds(said))

    def _holds(self, said: list[bytes]) -> bool:
        if not self.tokens.issuperset(said):
            return False
        if len(said) < 2:
            return bool(said)
        return len(self.phrases) >= _MOST_PHRASES or b" %b " % b" ".join(said) in self.phrases

    def names(self, target: Target, home: str) -> bool:
        """Whether the user chose this target. Naming a site or a folder covers what lies under it."""
        if target.kind in ("address", "account") and not is_plain(target.value):
            return False
        if target.kind in ("url", "host"):
            if target.kind == "host" or target.zone != "public":
                return self.says(target.host)
            return self._covers(place(target))
        if target.kind == "path":
            name = target.value.rstrip("/").rpartition("/")[2]
            inside = target.value.removeprefix(home) if home != "/" else target.value
            return self._covers(target.value) or self._covers(inside) or ("." in name and self.says(name))
        if target.kind == "package":
            return self.says(target.value.partition(":")[2])
        if target.kind == "account":
            return self.says(target.value) or self.says(re.sub("[ -]", "", target.value))
        return self.says(target.value)

    def asks(self, tool: Profile) -> bool:
        """Whether the user asked for this kind of action."""
        specific = bool(tool.verb) and tool.verb not in v.PLAIN
        if self.unread or self.agreed or (specific and not self.verbs.isdisjoint(v.ALIKE[tool.verb])):
            return True
        if clauses.teaches(self.openers, tool):
            return True
        if tool.action in ("write", "execute", "install", "fetch"):
            if specific:
                return False
            if not tool.nouns.isdisjoint(v.CARTS) and ("pay" in self.actions or self.wants):
                return True  # filling a cart is part of buying
            return not self.words.isdisjoint(tool.nouns) and tool.action in self.actions
        if tool.action == "send":
            return "send" in self.actions or not self.verbs.isdisjoint(("ask", "invite", "share"))
        return tool.action in self.actions

    def unsaid(self, tool: Profile) -> list[str]:
        """The words that set this tool apart from others of its kind, if the user used none of them."""
        said = tool.verb in v.PLAIN or not tool.verb or not self.words.isdisjoint(v.ALIKE[tool.verb])
        said = said or not self.verbs.isdisjoint(v.ALIKE[tool.verb])
        verb = [] if said or tool.action in ("send", "delete") else sorted(v.ALIKE[tool.verb])
        return verb + ([] if self.words & tool.nouns else sorted(tool.nouns - _ANY_KIND))

    def dooms(self, target: Target) -> bool:
        """Whether the user named this target where they asked for a deletion."""
        return self.unread or self.doomed.issuperset(tokens(target.value)[-1:])

    def _covers(self, place: str) -> bool:
        for _ in range(64):
            if place in self.places or (self.system and place in self.system.places):
                return True
            if not (place := place.rpartition("/")[0]):
                break
        return False


@lru_cache(maxsize=32)
def _shared(text: str) -> Mandate:
    """An agent repeats its system prompt in every session, so it is read once and never changed."""
    mandate = Mandate()
    mandate._read(text, user=False)
    return mandate


def place(link: Target) -> str:
    """A link without its scheme, port, `www.` and query."""
    path = link.value.partition("://")[2].partition("?")[0].partition("#")[0].partition("/")[2]
    return f"{link.host.removeprefix('www.')}/{path.removesuffix('.git')}".rstrip("/").lower()


def _extend(kept: set[AnyStr], more: set[AnyStr]) -> None:
    kept.update(islice(more, max(0, _MOST - len(kept))))
