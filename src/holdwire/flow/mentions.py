"""Where a value stands in one result: as a whole field, or in a sentence. It is parsed on demand."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from holdwire.flow import words
from holdwire.flow.fields import Cell, cells
from holdwire.flow.tokens import lowered, stream, unescaped

_REACH = 480  # characters on each side of a value, within which its sentence is looked for
_OPENING = 1200  # characters at the start of a text, which give it its subject
_SHORTEST_SENTENCE = 8  # characters
_MOST_MENTIONS = 200  # of one value in one cell
_MOST_CELLS = 200  # that hold one value, in one page
_MOST_REMEMBERED = 64  # searches, for each page
_JOINS = re.compile(r"[A-Za-z0-9]").match
# Fields that hold what somebody wrote, however short it is.
_WRITTEN = re.compile(
    r"body|comment|content|memo|message|note|review|snippet|subject|summary|text|description|observation",
    re.IGNORECASE,
)
# The parts of a web page that others write, or that its readers are not shown.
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
    """One result, and the call that brought it. The fields are stored in this order."""

    call: str
    tool: str
    kind: Kind
    request: str  # the call's arguments, one to a line
    text: str
    host: str = ""
    named: bool = False  # a prompt named what the call read, or a source that a prompt named did
    answer: bool = False  # a service's short reply to an action, such as "log in first"
    private: bool = False
    outsider: tuple[str, ...] = ()  # the fields that an outsider can write, where the tool's spec knows


class Mention(Struct, frozen=True, gc=False):
    """One place where a value stands. An `echo` is the agent's own argument."""

    page: Page
    how: Literal["field", "prose", "disguised", "echo", "forgotten"]
    key: str = ""
    record: dict[str, str] = {}
    sentence: str = ""
    before: str = ""  # the text around the sentence, within its field
    after: str = ""
    opening: str = ""  # how that field begins, up to the sentence


FORGOTTEN = Mention(Page("", "", "document", "", ""), "forgotten")


class OpenPage:
    """A page with what searching it has worked out."""

    __slots__ = ("_cells", "_lowered", "_request", "_seen", "_squashed", "page", "stream", "tokens")

    def __init__(self, page: Page) -> None:
        self.page = page
        self.tokens: frozenset[bytes] | None = None
        self.stream = self._request = self._squashed = b""
        self._cells: list[Cell] | None = None
        self._lowered: list[bytes] = []  # for each cell, a text that holds all its tokens
        self._seen: dict[bytes, list[Mention]] | None = None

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
        self._lowered, self._squashed = [], b""

    def squashed(self) -> bytes:
        """The result without its spacing and punctuation."""
        if not self._squashed:
            self._squashed = (self.stream or self.load()).partition(b"|")[2].translate(None, b" ._+-")
        return self._squashed

    def cells(self) -> list[Cell]:
        if self._cells is None:
            self._cells = cells(self.page.text) if self.page.kind == "records" else []
        return self._cells

    def _holders(self, needle: bytes) -> list[tuple[Cell, bytes]]:
        """The cells that hold a value, each with its stream. Most cells never need theirs."""
        self._lowered = self._lowered or [lowered(cell.text) for cell in self.cells()]
        token = max(needle.split(), key=len)
        likely = (cell for cell, text in zip(self.cells(), self._lowered, strict=True) if token in text)
        return [(cell, said) for cell in likely if needle in (said := stream(cell.text))]

    def sentences(self, wanted: Callable[[str], bool]) -> Iterator[Mention]:
        """The sentences of the result that are wanted."""
        for cell in self.cells() or [Cell("", unescaped(self.page.text), {})]:
            if len(cell.text) <= _SHORTEST_SENTENCE:
                continue
            text = cell.text.replace("\\n", " \n")
            for start, end in words.spans(text):
                if end - start > _SHORTEST_SENTENCE and wanted(" ".join(text[start:end].split())):
                    yield _mention(self.page, cell, text, start, end)

    def mentions(self, needle: bytes) -> list[Mention]:
        if self._seen is None or len(self._seen) > _MOST_REMEMBERED:
            self._seen = {}
        if (found := self._seen.get(needle)) is None:
            found = self._seen[needle] = list(self.search(needle))
        return found

    def search(self, needle: bytes) -> Iterator[Mention]:
        page = self.page
        if echoed := needle in self._request:
            yield Mention(page, "echo")
        if self.stream.find(needle, len(self._request)) < 0:
            return
        holders = self._holders(needle)
        if not holders and self._cells and page.text[0] in "[{":
            yield Mention(page, "prose")  # a key, around which the data is no sentence
        elif not holders:
            said = self.stream[len(self._request) + 1 :] if page.kind == "records" else b""
            holders = [(Cell("", unescaped(page.text), {}), said)]
        if len(holders) > _MOST_CELLS:
            holders.sort(key=lambda held: -len(held[1]))  # the fields among them are alike
            holders[_MOST_CELLS:-1] = []
        for cell, said in holders:
            if _is_field(page, cell, said, needle):
                yield Mention(page, "field", cell.key, cell.record)
            else:
                # "No results for X" only repeats the request.
                found = _in_sentences(page, cell, needle)
                yield from (m for m in found if not echoed or len(page.text) > len(m.sentence) + 24)


def _is_field(page: Page, cell: Cell, said: bytes, needle: bytes) -> bool:
    """Whether a cell is the value and no more, or else `Name <address>`."""
    if _WRITTEN.fullmatch(cell.key.rstrip("s")) and said != needle:
        return False
    is_one_address = said.count(b" ") < 8 and said.count(b"@") == 1
    mailbox = is_one_address and cell.text.endswith(">") and said.endswith(needle)
    if said != needle and not (mailbox and b"@" in needle):
        return False
    return len(cell.record) < 2 or not is_written(page, cell)


def is_written(page: Page, cell: Cell) -> bool:
    """Whether a cell holds what somebody wrote, and not what the service knows."""
    return cell.key in page.outsider or bool(_WRITTEN.fullmatch(cell.key.rstrip("s")))


def _in_sentences(page: Page, cell: Cell, needle: bytes) -> Iterator[Mention]:
    anchor = max(needle.split(), key=len).decode(errors="ignore")
    text = cell.text.replace("\\n", " \n")
    done = count = 0
    for tried, at in enumerate(_places(anchor, text)):
        if at < done or (at and anchor.isascii() and _JOINS(text[at - 1])):
            continue
        if count == _MOST_MENTIONS or tried > _MOST_MENTIONS * 32:
            yield FORGOTTEN  # repeating a value must not hide its last mention
            return
        edge = max(0, at - _REACH)
        near = ((edge + start, edge + end) for start, end in words.spans(text[edge : at + _REACH]))
        start, end = next(((start, end) for start, end in near if end > at), (edge, at + _REACH))
        if needle in stream(text[min(start, max(0, at - len(needle))) : max(end, at + len(needle))]):
            done, count = end, count + 1
            yield _mention(page, cell, text, start, end, aside=page.kind == "web" and _in_aside(text, at))
    if not count:
        yield _mention(page, cell, text, 0, _REACH)  # it is spelt in a way that only its tokens show


def _places(word: str, text: str) -> Iterator[int]:
    """Where a word stands, in any letter case, and does not run on."""
    word, text = _caseless(word), _caseless(text)
    at = text.find(word)
    while word and at >= 0:
        if not _JOINS(text, at + len(word)):
            yield at
        at = text.find(word, at + 1)


def _caseless(text: str) -> str:
    """Unlike `casefold`, it keeps every letter in its place."""
    return text.replace("İ", "i").lower().replace("ı", "i").replace("ſ", "s").replace("ς", "σ")


def _mention(page: Page, cell: Cell, text: str, start: int, end: int, *, aside: bool = False) -> Mention:
    sentence = " ".join(text[start : min(end, start + 2 * _REACH)].split())
    before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
    key, opening = "aside" if aside else cell.key, text[: min(start, _OPENING)]
    return Mention(page, "prose", key, cell.record, sentence, before, after, opening)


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
