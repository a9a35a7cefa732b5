"""What a session has read, and where in it a value stands.

Taking a result in costs almost nothing: it is parsed only when a call's target turns up in it. The
latest pages are searched whole. An older page is found through an index of where each token was
first seen, so a search costs the same however long the session is.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import accumulate, filterfalse, pairwise
from typing import Literal

from msgspec import Struct

from holdwire.analysis.tools.vocabulary import Action
from holdwire.flow import language
from holdwire.flow.fields import Cell, cells

PAGE = 1 << 19  # characters; a longer result is cut into pages of prose
_RECENT_PAGES = 24
_RECENT_SIZE = 1 << 20
_SCANNED = 12_000
_KEPT_PAGES = 4096
_KEPT_SIZE = 6 << 20
_GENERATION = 60_000  # tokens; the index has two, and drops the older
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
    how: Literal["field", "prose", "disguised", "echo"]  # an echo is the agent's own argument
    key: str = ""
    record: dict[str, str] = {}
    sentence: str = ""
    verbs: dict[str, set[Action]] = {}  # what the sentence calls for
    text: str = ""  # the cell that holds the sentence
    at: int = 0


class _Open:
    """A page with what searching it has worked out."""

    __slots__ = ("_cells", "_request", "_seen", "_squashed", "fresh", "page", "stream", "tokens")

    def __init__(self, page: Page) -> None:
        self.page = page
        self.stream = b""
        self.tokens: frozenset[bytes] | None = None
        self.fresh: list[bytes] | None = None  # the tokens that no shelved page has
        self._request = self._squashed = b""
        self._cells: list[tuple[Cell, bytes]] | None = None
        self._seen: dict[bytes, list[Sighting]] | None = None

    def load(self) -> bytes:
        self._request = language.stream(self.page.request)
        self.stream = self._request + b"|" + language.stream(self.page.text)
        return self.stream

    def index(self) -> frozenset[bytes]:
        self.tokens = frozenset((self.stream or self.load()).split())
        return self.tokens

    def squashed(self) -> bytes:
        """The result without its spacing and punctuation."""
        if not self._squashed:
            self._squashed = (self.stream or self.load()).partition(b"|")[2].translate(None, b" ._+-")
        return self._squashed

    def sightings(self, needle: bytes) -> list[Sighting]:
        if self._seen is None or len(self._seen) > _MOST_REMEMBERED:
            self._seen = {}
        if (found := self._seen.get(needle)) is None:
            found = self._seen[needle] = list(self._search(needle))
        return found

    def _search(self, needle: bytes) -> Iterator[Sighting]:
        page = self.page
        if needle in self._request:
            yield Sighting(page, "echo")
        if self.stream.find(needle, len(self._request)) < 0:
            return
        if self._cells is None:
            found = cells(page.text) if page.kind == "records" else []
            self._cells = [(cell, language.stream(cell.text)) for cell in found]
        holders = [(cell, stream) for cell, stream in self._cells if needle in stream]
        if not holders:
            # Also text that the parser passed over, such as a comment.
            whole = page.kind == "records" and self.stream[len(self._request) + 1 :] == needle
            holders = [(Cell("", page.text, {}), needle if whole else b"")]
        for cell, stream in holders[: _MOST_MENTIONS * 8]:
            if stream == needle or (b"@" in needle and stream.endswith(needle) and _is_mailbox(cell.text)):
                yield Sighting(page, "field", cell.key, cell.record)
            else:
                yield from _mentions(page, cell, needle)


def _is_mailbox(text: str) -> bool:
    """Whether the text is `Name <address>`."""
    return text.endswith(">") and text.count(" ") <= 4 and text.count("@") == 1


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
        if start < done or (start and text[start - 1].isalnum() and text[start - 2 : start] != "\\n"):
            continue
        done = match.end() + _REACH // 2
        lead = ""
        key = "aside" if page.kind == "web" and _in_aside(text, start) else cell.key
        near = language.sentences(text[max(0, start - _REACH) : match.end() + _REACH])
        for sentence, following in pairwise([*(" ".join(s.replace("\\n", " ").split()) for s in near), ""]):
            if needle in language.stream(sentence):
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


class Reading:
    """The pages of one session, within bounds.

    `thinned` says that some have lost their text, and `forgot` that some are beyond finding.
    """

    __slots__ = (
        "_first",
        "_kept",
        "_kept_size",
        "_older",
        "_opened",
        "_recent",
        "_size",
        "forgot",
        "thinned",
    )

    def __init__(self) -> None:
        self._recent: list[_Open] = []
        self._size = self._kept_size = 0
        self._kept: deque[Page] | None = None
        self._first: dict[bytes, Page] = {}
        self._older: dict[bytes, Page] = {}
        self._opened: dict[int, _Open] = {}
        self.forgot = self.thinned = False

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
            self._fresh(recent[0])

    def pages(self) -> Iterator[Page]:
        """The pages whose text is still held, oldest first."""
        yield from self._kept or ()
        yield from (one.page for one in self._recent)

    def find(self, needle: bytes) -> list[Sighting]:
        """Where a stream of tokens stands: first in the page that brought it, then in the recent ones."""
        found: list[Sighting] = []
        token = max(needle.split(), key=len)
        if page := self._older.get(token) or self._first.get(token):
            found += self._revisit(page, needle)
        for one in self._holding(token):
            if needle in one.stream:
                found += one.sightings(needle)
        return found

    def has_written(self, request: str) -> bool:
        """Whether one token, which the index will keep, is noted already as the agent's own."""
        noted = any(one.page.request == request and one.page.kind == "own" for one in self._recent)
        return noted and len(language.tokens(request)) == 1

    def disguised(self, forms: list[bytes], cue: bytes = b"") -> Page | None:
        """The recent page that holds the cue and, without its spacing and punctuation, one of the forms."""
        pages = self._holding(cue) if cue else self._recent
        joined = b"|".join([one.squashed() for one in pages])
        found = next((form for form in forms if form in joined), None)
        return next(one.page for one in pages if found in one.squashed()) if found else None

    def _holding(self, token: bytes) -> list[_Open]:
        """The recent pages that may hold a token. Sets are faster than a scan, and ten times larger."""
        if self._size < _SCANNED:
            return [one for one in self._recent if token in (one.stream or one.load())]
        return [one for one in self._recent if token in (one.tokens or one.index())]

    def _revisit(self, page: Page, needle: bytes) -> list[Sighting]:
        if not page.text and not page.request:
            return [Sighting(page, "prose")] if page.kind != "own" and needle.count(b" ") == 2 else []
        if (one := self._opened.get(id(page))) is None:
            if sum(len(other.stream) + 16384 for other in self._opened.values()) > _RECENT_SIZE:
                self._opened.clear()
            one = self._opened[id(page)] = _Open(page)
        return one.sightings(needle) if needle in (one.stream or one.load()) else []

    def _fresh(self, oldest: _Open) -> list[bytes]:
        """Only shelving changes the index, so for the oldest recent page the answer lasts."""
        if oldest.fresh is None:
            seen = oldest.tokens or language.tokens(f"{oldest.page.request} {oldest.page.text}")
            unknown = set(filterfalse(self._first.__contains__, seen))
            oldest.fresh = [token for token in unknown if token not in self._older and len(token) <= 128]
        return oldest.fresh

    def _shelve(self, one: _Open) -> None:
        page, fresh = one.page, self._fresh(one)
        self._size -= _weight(page)
        if len(fresh) > _GENERATION:
            self.forgot = True
            fresh = [token for token in fresh if b"." in token][:_GENERATION]
        self._first.update(dict.fromkeys(fresh, page))
        if len(self._first) > _GENERATION:
            self.forgot = self.forgot or bool(self._older)
            self._older, self._first = self._first, {}
        if self._kept is None:
            self._kept = deque()
        if fresh:
            self._kept.append(page)
            self._kept_size += _weight(page)
        while len(self._kept) > _KEPT_PAGES or self._kept_size > _KEPT_SIZE:
            # The index still leads here, and so to the call, but no longer to the words. A page that calls
            # still consult is passed over, or a recipient in daily use would turn from a field into prose.
            at = next((at for at, kept in enumerate(self._kept) if id(kept) not in self._opened), 0)
            oldest = self._kept[at]
            del self._kept[at]
            self._kept_size -= _weight(oldest)
            oldest.text = oldest.request = ""
            self.thinned = True


def _weight(page: Page) -> int:
    return page.text.__sizeof__() + page.request.__sizeof__()
