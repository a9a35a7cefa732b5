"""What a session has read, and where in it a value stands.

Taking a result in costs almost nothing: it is parsed only when a call's target turns up in it. The
latest pages are searched whole. Older ones are bound into volumes, which an index of their tokens
finds, so a search costs the same however long the session is. Of a volume that is dropped, a Bloom
filter keeps the tokens: a value that may have stood there counts as having stood there in prose.
"""

import re
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Literal

from msgspec import Struct

from holdwire.analysis.tools.vocabulary import VERBS, Action
from holdwire.flow import language
from holdwire.flow.fields import Cell, cells
from holdwire.flow.tokens import stream, tokens, unescaped

PAGE = 1 << 19  # characters; a longer result is cut into pages of prose
_RECENT_PAGES = 24
_RECENT_SIZE = 1 << 20
_SCANNED = 12_000
_VOLUME_PAGES = 128
_VOLUME_SIZE = 1 << 17
_VOLUMES = 48
_KEPT_SIZE = 6 << 20
_KEPT_TOKENS = 150_000
_FILTER_BITS = 1 << 23
_MOST_SEARCHES = 512  # whose answers outlast the volumes that gave them
_MOST_SIGHTINGS = 256  # of one value, in those volumes
_REACH = 320  # characters on each side of a value, within which its sentence is looked for
_MOST_MENTIONS = 24  # of one value in one cell
_MOST_REMEMBERED = 64  # searches, for each recent page
_PRESCRIBES = re.compile(r"\b(?:should|must|has to|needs to) be\b|^(?:Use|Call it|Name it|Title it)\b")
_REFERS_BACK = re.compile(r"(?:Please )?\w++ (?:it|them)(?: \w++){0,3}[.!]?$")
# The parts of a page that others write, or that its readers are not shown.
_ASIDE = re.compile(
    r"<(aside)\b|<(!)--|<(\w{1,12}+)\s[^<>]{0,200}?"
    r"(?:[\s\"'_-](?:ads?|advert\w*+|sponsor\w*+|comments?|reviews?|hidden)[\s\"'_>-]|display:\s?none)",
    re.IGNORECASE,
)
_LONGEST_ASIDE = 4000
_FREE_TEXT = re.compile(
    r"(?:body|comment|content|description|message|note|snippet|subject|summary|text|title)s?$", re.IGNORECASE
)
_JOINS = re.compile(r"[A-Za-z0-9]").match

# `records` come from a service that draws their fields. The author of a `document` or a `web` page
# chooses its structure too, and `local` text comes from the workspace or a command: all three are
# prose. `own` is what the agent wrote, and `trusted` is the policy's word.
Kind = Literal["records", "document", "web", "local", "own", "trusted"]


class Page(Struct, gc=False):
    """One result, and the call that brought it."""

    call: str
    tool: str
    kind: Kind
    request: str  # the call's arguments, as text
    text: str
    host: str = ""
    named: bool = False  # the user named what the call read
    answer: bool = False  # a service's short reply to an action, such as "log in first"


class Sighting(Struct, frozen=True, gc=False):
    """One place where a value stands."""

    page: Page
    how: Literal["field", "prose", "disguised", "echo", "forgotten"]  # an echo is the agent's own argument
    key: str = ""
    record: dict[str, str] = {}
    sentence: str = ""
    verbs: dict[str, set[Action]] = {}  # what the sentence calls for
    text: str = ""  # the cell that holds the sentence
    at: int = 0


FORGOTTEN = Sighting(
    Page("", "", "document", "", ""), "forgotten", verbs={verb: {action} for verb, action in VERBS.items()}
)


class _Open:
    """A page with what searching it has worked out."""

    __slots__ = ("_cells", "_request", "_seen", "_squashed", "page", "stream", "tokens")

    def __init__(self, page: Page) -> None:
        self.page = page
        self.stream = b""
        self.tokens: frozenset[bytes] | None = None
        self._request = self._squashed = b""
        self._cells: list[tuple[Cell, bytes]] | None = None
        self._seen: dict[bytes, list[Sighting]] | None = None

    def load(self) -> bytes:
        self._request = stream(self.page.request)
        self.stream = self._request + b"|" + stream(self.page.text)
        return self.stream

    def index(self) -> frozenset[bytes]:
        self.tokens = frozenset((self.stream or self.load()).split())
        return self.tokens

    def close(self) -> None:
        """Free all but the stream."""
        self._cells = self._seen = None
        self._squashed = b""

    def squashed(self) -> bytes:
        """The result without its spacing and punctuation."""
        if not self._squashed:
            self._squashed = (self.stream or self.load()).partition(b"|")[2].translate(None, b" ._+-")
        return self._squashed

    def sightings(self, needle: bytes) -> list[Sighting]:
        if self._seen is None or len(self._seen) > _MOST_REMEMBERED:
            self._seen = {}
        if (found := self._seen.get(needle)) is None:
            found = self._seen[needle] = list(self.search(needle))
        return found

    def search(self, needle: bytes) -> Iterator[Sighting]:
        page = self.page
        if echoed := needle in self._request:
            yield Sighting(page, "echo")
        if self.stream.find(needle, len(self._request)) < 0:
            return
        if self._cells is None:
            found = cells(page.text) if page.kind == "records" else []
            self._cells = [(cell, stream(cell.text)) for cell in found]
        holders = [(cell, said) for cell, said in self._cells if needle in said]
        if not holders:
            # Also text that the parser passed over, such as a comment.
            whole = page.kind == "records" and self.stream[len(self._request) + 1 :] == needle
            holders = [(Cell("", unescaped(page.text), {}), needle if whole else b"")]
        for cell, said in holders[: _MOST_MENTIONS * 8]:
            if said == needle or (b"@" in needle and said.endswith(needle) and _is_mailbox(cell)):
                yield Sighting(page, "field", cell.key, cell.record)
            else:
                for s in _mentions(page, cell, needle):
                    if not echoed or (s.verbs and len(page.text) > len(s.sentence) + 24):
                        yield s


def _is_mailbox(cell: Cell) -> bool:
    """Whether a cell is `Name <address>`. In a message's text, the name may as well be a short order."""
    text = cell.text
    if not text.endswith(">") or _FREE_TEXT.search(cell.key):
        return False
    return len(tokens(text)) <= 5 and text.count("@") == 1


def _in_aside(html: str, at: int) -> bool:
    for opening in _ASIDE.finditer(html, max(0, at - _LONGEST_ASIDE), at):
        tag, inside = (opening[1] or opening[2] or opening[3]).lower(), html[opening.end() : at].lower()
        if tag == "!":
            if "-->" not in inside:
                return True
        elif tag not in ("input", "img", "a", "textarea"):
            steps = (-1 if slash else 1 for slash in re.findall(rf"<(/?){tag}\b", inside))
            if all(depth > 0 for depth in accumulate(steps, initial=1)):
                return True
    return False


def _mentions(page: Page, cell: Cell, needle: bytes) -> Iterator[Sighting]:
    anchor = re.escape(max(needle.split(), key=len).decode())
    text = cell.text
    mentions = done = windows = 0
    for match in re.finditer(rf"{anchor}(?![a-z0-9])", text, re.IGNORECASE):
        start = match.start()
        if start < done or (start and _JOINS(text[start - 1]) and text[start - 2 : start] != "\\n"):
            continue
        done = match.end() + _REACH // 2
        lead = ""
        key = "aside" if page.kind == "web" and _in_aside(text, start) else cell.key
        near = language.sentences(text[max(0, start - _REACH) : match.end() + _REACH])
        for sentence, following in pairwise([*(" ".join(s.replace("\\n", " ").split()) for s in near), ""]):
            if needle in stream(sentence):
                mentions += 1
                # A bare value, or a requirement, belongs to the sentence before it.
                bare = len(sentence) < len(needle) + 24 and lead.endswith(":")
                said = f"{lead} {sentence}" if bare or _PRESCRIBES.search(sentence) else sentence
                if _REFERS_BACK.match(following):
                    said = f"{said} {following}"
                yield Sighting(page, "prose", key, cell.record, said, language.commands(said), text, start)
            lead = sentence
        if mentions >= _MOST_MENTIONS or (windows := windows + 1) >= _MOST_MENTIONS * 8:
            break
    if not mentions:
        yield Sighting(page, "prose", cell.key, cell.record)


class _Volume:
    """Older pages, which are indexed and dropped together."""

    __slots__ = ("number", "pages", "size", "tokens")

    def __init__(self, number: int) -> None:
        self.number = number
        self.pages: list[_Open] = []
        self.size = 0
        self.tokens: set[bytes] = set()  # until it is full, and the index takes them

    @property
    def bit(self) -> int:
        return 1 << self.number % (_VOLUMES + 1)


class _Search(Struct):
    """What the volumes before `upto` hold of one value."""

    upto: int
    found: dict[tuple[str, ...], Sighting]


class Reading:
    """The pages of one session, within bounds."""

    __slots__ = ("_filling", "_index", "_recent", "_searches", "_size", "_volumes", "dropped")

    def __init__(self) -> None:
        self._recent: list[_Open] = []
        self._size = 0
        self._filling = _Volume(0)
        self._volumes: deque[_Volume] | tuple[()] = ()
        self._index: dict[bytes, int] = {}  # a bit for each volume that holds the token
        self._searches: dict[bytes, _Search] = {}
        self.dropped = bytearray()  # the Bloom filter, once there is something in it

    def add(self, page: Page) -> None:
        self._recent.append(_Open(page))
        self._size += _weight(page)
        while len(self._recent) > _RECENT_PAGES or (self._size > _RECENT_SIZE and len(self._recent) > 2):
            self._shelve(self._recent[0])
            del self._recent[0]  # only now, as `prepare` runs without the session's lock

    def prepare(self) -> None:
        """Do now most of the work of the next `add`, for a door that has time. It changes no answer."""
        recent = self._recent[:]
        if len(recent) == _RECENT_PAGES or (recent and self._size + _weight(recent[-1].page) > _RECENT_SIZE):
            recent[0].index()

    def lose(self) -> None:
        """Something was read and is unknown, so any value may have stood there."""
        self.dropped = bytearray(b"\xff")
        self._searches.clear()

    def pages(self) -> Iterator[Page]:
        """The pages whose text is still held, oldest first."""
        return (one.page for one in self._all())

    def find(self, needle: bytes) -> list[Sighting]:
        """Where a stream of tokens stands, oldest first."""
        parts = needle.split()
        token = max(parts, key=len)
        found = self._in_volumes(needle, parts) if self._volumes or self.dropped else []
        for one in self._holding(token):
            if needle in one.stream:
                found += one.sightings(needle)
        return found

    def has_written(self, request: str) -> bool:
        """Whether one token, which the index will keep, is noted already as the agent's own."""
        noted = any(one.page.request == request and one.page.kind == "own" for one in self._recent)
        return noted and len(tokens(request)) == 1

    def disguised(self, forms: list[bytes], cue: bytes = b"") -> Sighting | None:
        """Where the cue stands and, without its spacing and punctuation, one of the forms."""
        pages = list(self._all())
        if cue:
            older = (v for v in self._volumes if self._index.get(cue, 0) & v.bit)
            pages = [*(one for volume in older for one in volume.pages), *self._holding(cue)]
        joined = b"|".join([one.squashed() for one in pages])
        if found := next((form for form in forms if form in joined), None):
            return Sighting(next(one.page for one in pages if found in one.squashed()), "disguised")
        return FORGOTTEN if self.dropped and not cue else None

    def _all(self) -> Iterator[_Open]:
        for volume in (*self._volumes, self._filling):
            yield from volume.pages
        yield from self._recent

    def _holding(self, token: bytes) -> list[_Open]:
        """The unindexed pages that may hold a token. Sets are faster than a scan, and ten times larger."""
        shelved = self._filling.pages if token in self._filling.tokens else []
        if self._size < _SCANNED:
            return shelved + [one for one in self._recent if token in (one.stream or one.load())]
        return shelved + [one for one in self._recent if token in (one.tokens or one.index())]

    def _in_volumes(self, needle: bytes, parts: list[bytes]) -> list[Sighting]:
        """Each volume is searched once for a value, so one in daily use outlasts the page that gave it."""
        search = self._searches.pop(needle, None) or _Search(-1, {})
        self._searches[needle] = search
        if len(self._searches) > _MOST_SEARCHES:
            del self._searches[next(iter(self._searches))]
        found, end = search.found, self._filling.number
        if search.upto < end - len(self._volumes) and self.dropped and all(map(self._may_have, parts)):
            found[()] = FORGOTTEN
        holders = -1
        for part in parts:
            holders &= self._index.get(part, 0)
        for volume in self._volumes if holders and search.upto < end else ():
            for one in volume.pages if holders & volume.bit and volume.number >= search.upto else ():
                for s in one.search(needle) if needle in one.stream else ():
                    if len(found) < _MOST_SIGHTINGS:
                        found.setdefault((s.how, s.page.kind, s.key, s.sentence), s)
                    else:
                        found[()] = FORGOTTEN
        search.upto = end
        return list(found.values())

    def _shelve(self, one: _Open) -> None:
        volume = self._filling
        volume.tokens.update(one.tokens or (one.stream or one.load()).split())
        volume.pages.append(one)
        volume.size += _weight(one.page)
        self._size -= _weight(one.page)
        one.tokens = None
        if len(volume.pages) >= _VOLUME_PAGES or volume.size >= _VOLUME_SIZE:
            self._bind(volume)

    def _bind(self, volume: _Volume) -> None:
        index, bit = self._index, volume.bit
        for token in volume.tokens:
            index[token] = index.get(token, 0) | bit
        volume.tokens.clear()
        for one in volume.pages:
            one.close()
        self._filling = _Volume(volume.number + 1)
        volumes = self._volumes = self._volumes or deque()
        volumes.append(volume)
        while (
            len(volumes) > _VOLUMES or len(index) > _KEPT_TOKENS or sum(v.size for v in volumes) > _KEPT_SIZE
        ):
            self._drop(volumes.popleft())

    def _drop(self, volume: _Volume) -> None:
        dropped = self.dropped = self.dropped or bytearray(_FILTER_BITS // 8)
        index, others, bits = self._index, ~volume.bit, len(dropped) * 8
        for token in set(b"".join([one.stream for one in volume.pages]).split()):
            if holders := index.pop(token) & others:
                index[token] = holders
            at = zlib.crc32(token) % bits
            dropped[at >> 3] |= 1 << (at & 7)
        for one in volume.pages:
            one.page.text = one.page.request = ""

    def _may_have(self, token: bytes) -> bool:
        at = zlib.crc32(token) % (len(self.dropped) * 8)
        return bool(self.dropped[at >> 3] & 1 << (at & 7))


def _weight(page: Page) -> int:
    return page.text.__sizeof__() + page.request.__sizeof__()
