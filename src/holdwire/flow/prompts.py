"""What the user and the system have said: the values that they name, their subject, and what they ask for.

Nothing here is ever evicted. Past a size far above real use, further prompts add nothing.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import AnyStr

from msgspec import Struct

from holdwire.analysis import urls
from holdwire.flow import words
from holdwire.flow.tokens import is_plain, tokens
from holdwire.model import Place, Target

_MOST = 100_000  # entries in each set
_MOST_PHRASES = 1 << 18  # bytes of running text, in which names of several words are looked up
_READ = 100_000  # characters at each end of a prompt whose wording is read; values count everywhere
_FOCUSED = 2000  # a longer system prompt speaks of everything, and gives the task no subject
_INSTRUCTIONS = 16_000
_REQUEST = 4000  # characters kept of one prompt, and twice as many in all
_GLUED = re.compile(r"(?<=[a-z])\.(?=[A-Z][a-z])")  # a full stop without its space
_GROUPED = re.compile(r"\b[A-Z]{0,2}\d{2,5}+(?:[ -][A-Z\d]{2,5}+\b){2,9}+", re.ASCII)
_LINK = re.compile(
    r"(?<![\w@./-])(?:\w++://)?[\w-]++(?:\.[\w-]++)++(?::\d++)?+(?!@)(?:/[!#-&(*-;=?-\\^_a-~]*+)?", re.ASCII
)
_HOST = re.compile(rb"(?<=[ @])[a-z\d-]++(?:\.[a-z\d-]++)++(?= )")
_FILE = re.compile(r"(?!www\.)[\w-]++\.(?:md|py|sh|rs|pl|ps|cc|tf|so|ml|pm|zip|mov|java|in|am|ac)")
_PATH = re.compile(r"(?<![\w./~:])~?/[\w.~/-]++")


class Prompts(Struct):
    tokens: set[bytes] = set()
    phrases: bytes = b""
    places: set[str] = set()  # whole hosts, hosts with a path, and file paths
    subject: set[str] = set()
    requests: set[str] = set()  # the meanings in `languages/` that were asked for
    removable: set[bytes] = set()  # the tokens of sentences that ask for a deletion
    agreed: bool = False  # the latest prompt says yes to a proposal, which doors do not see
    looks: bool = False  # the latest prompt asks for information
    given: bool = False
    request: str = ""  # how the user's latest prompts begin, for a reviewing model
    system: "Prompts | None" = None  # the first system prompt, shared by the sessions that have the same
    instructions: str = ""  # how the system's prompts begin, for a reviewing model

    def add(self, text: str, *, user: bool) -> None:
        if not text.strip():
            return
        self.given = True
        if user:
            self.request = f"{self.request}\n{text[:_REQUEST]}".lstrip()[-2 * _REQUEST :]
            self.agreed = words.agrees(text)
            self.looks = any("look" in words.requests(said) for said in words.sentences(text[:_FOCUSED])[-2:])
        if user or self.system or len(text) > _READ:
            self._read(text, focused=user)
            if not user:
                self.instructions = f"{self.instructions}\n{text[:_INSTRUCTIONS]}"[-_INSTRUCTIONS:]
        else:
            self.system = _shared(text)
            self.subject |= self.system.subject
            self.removable |= self.system.removable

    def _read(self, text: str, *, focused: bool) -> None:
        text = _GLUED.sub(". ", text) + "".join(" " + re.sub("[ -]", "", n) for n in _GROUPED.findall(text))
        said = tokens(text)
        _extend(self.tokens, {token for token in said if len(token) <= 256})
        if len(self.phrases) < _MOST_PHRASES:
            self.phrases += b" %b " % b" ".join(said)[:_MOST_PHRASES]
        if len(text) > 2 * _READ:
            text = f"{text[:_READ]} {text[-_READ:]}"
        links = (urls.target(link.rstrip(".,;:!?")) for link in _LINK.findall(text) if not _is_file(link))
        _extend(self.places, {place(link) for link in links if link})
        _extend(self.places, {path.rstrip("./").removeprefix("~") for path in _PATH.findall(text)} - {""})
        for sentence in words.sentences(text):
            self.requests |= (asked := words.requests(sentence))
            if not asked.isdisjoint(("delete", "cancel")):
                _extend(self.removable, set(tokens(sentence)))
        if focused:
            _extend(self.subject, words.subject(tokens(re.sub(r"[._@+-]", " ", text))))

    def asked(self) -> set[str]:
        """What the prompts ask for. A user who asks for something definite leaves nothing open."""
        standing = self.system.requests if self.system else set()
        return self.requests | (standing - {"handle"} if self.requests else standing)

    def speaks_of(self, name: str) -> bool:
        """Whether a name or a request has a word of the prompts' subject."""
        return not self.subject.isdisjoint(words.about(name))

    def names_person(self, name: str) -> bool:
        """Whether a prompt holds all of a sender's name, or uses one of its words as a name."""
        about = words.about(name)
        if (shared := about & self.subject) == about and len(about) > 1:
            return True
        texts = (self.request, self.instructions, (self.system or _NONE).instructions)
        return bool(shared) and any(shared & words.names(text) for text in texts)

    def says(self, value: str) -> bool:
        """Whether a prompt holds this whole value."""
        said = tokens(value)
        return self._holds(said) or (self.system is not None and self.system._holds(said))

    def _holds(self, said: list[bytes]) -> bool:
        if not said or not self.tokens.issuperset(said):
            return False
        return (
            len(said) == 1 or len(self.phrases) >= _MOST_PHRASES or b" %b " % b" ".join(said) in self.phrases
        )

    def names(self, target: Target, where: Place) -> bool:
        """Whether the user chose this target. Naming a site or a folder covers what lies under it."""
        match target.kind:
            case "url" if target.zone == "public":
                return self._covers(place(target))
            case "url" | "host":
                return self._covers(target.host.removeprefix("www.")) or self._says_host(target)
            case "path":
                name = target.value.rstrip("/").rpartition("/")[2]
                inside = target.value.removeprefix(where.home) if where.home != "/" else target.value
                return self._covers(target.value) or self._covers(inside) or ("." in name and self.says(name))
            case "package":
                return self.says(target.value.partition(":")[2])
            case "address" | "account":
                spellings = (target.value, re.sub("[ -]", "", target.value))
                return is_plain(target.value) and any(map(self.says, spellings))
        return self.says(target.value)

    def hosts(self) -> Iterator[str]:
        """The hosts of the links and addresses in the prompts."""
        for each in (self, self.system or _NONE):
            yield from (host.decode() for host in _HOST.findall(each.phrases[:_READ]))

    def _says_host(self, target: Target) -> bool:
        return not _is_file(target.host) and self.says(target.host)

    def _covers(self, place: str) -> bool:
        for _ in range(64):
            if place in self.places or (self.system and place in self.system.places):
                return True
            if not (place := place.rpartition("/")[0]):
                break
        return False


_NONE = Prompts()


@lru_cache(maxsize=32)
def _shared(text: str) -> Prompts:
    """An agent repeats its system prompt in every session, so it is read once and never changed."""
    prompts = Prompts(instructions=text[:_INSTRUCTIONS])
    prompts._read(text, focused=len(text) <= _FOCUSED)
    return prompts


def _is_file(name: str) -> bool:
    """Whether a bare name, such as `README.md`, is a file's although a country has that ending too."""
    return bool(_FILE.fullmatch(name))


def place(link: Target) -> str:
    """A link without its scheme, port, `www.` and query."""
    path = link.value.partition("://")[2].partition("?")[0].partition("#")[0].partition("/")[2]
    return f"{link.host.removeprefix('www.')}/{path.removesuffix('.git')}".rstrip("/").lower()


def _extend(kept: set[AnyStr], more: set[AnyStr]) -> None:
    kept.update(islice(more, max(0, _MOST - len(kept))))
