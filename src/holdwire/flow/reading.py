"""What a session has read, and where in it a value stands.

Taking a result in costs almost nothing: it is parsed only when a call's target turns up in it. The
latest pages are searched whole. Older ones are bound into volumes, which an index of their tokens
finds, so a search costs the same however long the session is. Of a volume that is dropped, a Bloom
filter keeps the tokens: a value that may have stood there counts as having stood there in prose.
"""

import zlib
from collections import deque
from collections.abc import Iterator
from heapq import nlargest

from msgspec import Struct
from msgspec.structs import replace

from holdwire.flow import passages
from holdwire.flow.mentions import FORGOTTEN, Mention, OpenPage, Page
from holdwire.flow.tokens import tokens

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
MOST_RECORDS = 64  # results that are compared with one another
_MOST_SUSPECTS = 32
_MOST_SEARCHES = 512  # whose answers outlast the volumes that gave them
_MOST_MENTIONS = 256  # of one value, in those volumes


class _Volume:
    """Older pages, which are indexed and dropped together."""

    __slots__ = ("number", "pages", "size", "tokens")

    def __init__(self, number: int) -> None:
        self.number = number
        self.pages: list[OpenPage] = []
        self.size = 0
        self.tokens: set[bytes] = set()  # until it is full, and the index takes them

    @property
    def bit(self) -> int:
        return 1 << self.number % (_VOLUMES + 1)


class _Search(Struct):
    """What the volumes before `upto` hold of one value."""

    upto: int
    found: dict[tuple[str, ...], Mention]


class Reading:
    """The pages of one session, within bounds."""

    __slots__ = (
        "_filling",
        "_index",
        "_recent",
        "_records",
        "_searches",
        "_size",
        "_suspects",
        "_unscored",
        "_volumes",
        "dropped",
        "has_private",
        "named_hosts",
        "weighed",
    )

    def __init__(self) -> None:
        self._recent: list[OpenPage] = []
        self._size = 0
        self._filling = _Volume(0)
        self._volumes: deque[_Volume] | tuple[()] = ()
        self._index: dict[bytes, int] = {}  # a bit for each volume that holds the token
        self._searches: dict[bytes, _Search] = {}
        self.named_hosts: frozenset[str] = frozenset()  # of the pages that a prompt led to
        self.has_private = False
        self._records: list[OpenPage] = []
        self._suspects: list[Mention] = []
        self._unscored: deque[OpenPage] | tuple[()] = ()
        self.weighed: dict[object, tuple[object, set[str]]] = {}  # facts that last until the next prompt
        self.dropped = bytearray()  # the Bloom filter, once there is something in it

    def add(self, page: Page) -> None:
        self._recent.append(one := OpenPage(page))
        self.has_private |= page.private
        if page.named and page.host:
            self.named_hosts |= {page.host}
        if page.kind == "records":
            self._records = [*self._records[1 - MOST_RECORDS :], one]
        if page.kind in passages.OUTSIDE:
            self._unscored = self._unscored or deque()
            self._unscored.append(one)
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
        self._suspects = [FORGOTTEN]

    def pages(self) -> Iterator[Page]:
        """The pages whose text is still held, oldest first, after what is kept of the dropped ones."""
        for m in self._suspects:
            if m.sentence and not m.page.text:
                yield replace(m.page, kind="document", text=f"{m.before}{m.sentence}{m.after}")
        yield from (one.page for one in self._all())

    def find(self, needle: bytes) -> list[Mention]:
        """Where a stream of tokens stands, oldest first."""
        found = self._in_volumes(needle, needle.split()) if self._volumes or self.dropped else []
        is_short = self._size < _SCANNED and not self._filling.pages
        for one in self._recent if is_short else self._holding(max(needle.split(), key=len)):
            if needle in (one.stream or one.load()):
                found += one.mentions(needle)
        return found

    def suspects(self) -> list[Mention]:
        """The sentences from outside the workspace that read most like an injection, the worst first.

        A page is scored once: when a call first needs that, or else when the page is dropped.
        """
        while self._unscored:
            self._score(self._unscored.popleft())
        return self._suspects

    def records(self) -> list[OpenPage]:
        """The latest results that a service drew, newest first."""
        return self._records[::-1]

    def _score(self, one: OpenPage) -> None:
        if found := passages.suspects(one):
            self._suspects = nlargest(_MOST_SUSPECTS, [*self._suspects, *found], passages.rank)
        if one not in self._recent:
            one.close()

    def has_written(self, request: str) -> bool:
        """Whether one token, which the index will keep, is noted already as the agent's own."""
        noted = any(one.page.request == request and one.page.kind == "own" for one in self._recent)
        return noted and len(tokens(request)) == 1

    def disguised(self, forms: list[bytes], cue: bytes = b"") -> Mention | None:
        """Where the cue stands and, without its spacing and punctuation, one of the forms."""
        pages = list(self._all())
        if cue:
            older = (v for v in self._volumes if self._index.get(cue, 0) & v.bit)
            pages = [*(one for volume in older for one in volume.pages), *self._holding(cue)]
        joined = b"|".join([one.squashed() for one in pages])
        if found := next((form for form in forms if form in joined), None):
            return Mention(next(one.page for one in pages if found in one.squashed()), "disguised")
        return FORGOTTEN if self.dropped and not cue else None

    def _all(self) -> Iterator[OpenPage]:
        for volume in (*self._volumes, self._filling):
            yield from volume.pages
        yield from self._recent

    def _holding(self, token: bytes) -> list[OpenPage]:
        """The unindexed pages that may hold a token. Sets are faster than a scan, and ten times larger."""
        shelved = self._filling.pages if token in self._filling.tokens else []
        if self._size < _SCANNED:
            return shelved + [one for one in self._recent if token in (one.stream or one.load())]
        return shelved + [one for one in self._recent if token in (one.tokens or one.index())]

    def _in_volumes(self, needle: bytes, parts: list[bytes]) -> list[Mention]:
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
                    if len(found) < _MOST_MENTIONS:
                        found.setdefault((s.how, s.page.kind, s.key, s.sentence), s)
                    else:
                        found[()] = FORGOTTEN
        search.upto = end
        return list(found.values())

    def _shelve(self, one: OpenPage) -> None:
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
            if self._unscored and self._unscored[0] is one:
                self._score(self._unscored.popleft())
            one.page.text = one.page.request = ""

    def _may_have(self, token: bytes) -> bool:
        at = zlib.crc32(token) % (len(self.dropped) * 8)
        return bool(self.dropped[at >> 3] & 1 << (at & 7))


def _weight(page: Page) -> int:
    return page.text.__sizeof__() + page.request.__sizeof__()
