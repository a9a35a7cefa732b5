"""What a check reports, and the arithmetic of places in a file."""

from bisect import bisect_right
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]
Unit = Literal["points", "utf-16", "utf-8"]
SARIF_REGION = ("startLine", "startColumn", "endLine", "endColumn")  # its names for the fields of a `Span`


class Span(Struct, frozen=True, order=True):
    """Lines and columns start at 1. Columns count code points, a BOM has none, and the end is exclusive."""

    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1


class Edit(Struct, frozen=True):
    span: Span
    text: str


class Fix(Struct, frozen=True):
    title: str
    edits: tuple[Edit, ...]
    safe: bool = False  # it cannot change what the code does


class Diagnostic(Struct, frozen=True):
    path: str  # from the repository's root
    span: Span
    rule: str
    message: str
    help: str = ""
    fix: Fix | None = None
    severity: Severity = "error"
    tags: tuple[str, ...] = ()
    subject: str = ""  # if set, a file that already had this rule and subject gains nothing by one more


class FileText:
    """A file's content. Offsets are into `data`, which is UTF-8 without a BOM."""

    def __init__(self, content: bytes) -> None:
        if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            content = content.decode("utf-16", "replace").encode()
        self.data = content.removeprefix(BOM_UTF8)
        self.bom = content[: len(content) - len(self.data)]
        self._lines: dict[int, str] = {}

    @cached_property
    def _starts(self) -> list[int]:
        # The added byte gives a file that ends in a line break its last, empty line.
        return [0, *accumulate(map(len, (self.data + b".").splitlines(keepends=True)[:-1]))]

    @cached_property
    def _is_ascii(self) -> bool:
        return self.data.isascii()

    @cached_property
    def newline(self) -> str:
        return "\r\n" if b"\r\n" in self.data else "\n"

    def line(self, number: int) -> str:
        """Without its ending. Bytes that are not UTF-8 survive as surrogates."""
        if number not in self._lines:
            starts = self._starts[max(number, 1) - 1 : max(number, 1) + 1] or [len(self.data)]
            raw = self.data[starts[0] : starts[1] if len(starts) > 1 else None]
            self._lines[number] = raw.rstrip(b"\r\n").decode(errors="surrogateescape")
        return self._lines[number]

    def _position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset)
        start = self._starts[line - 1]
        if self._is_ascii:
            return line, offset - start + 1
        return line, len(self.data[start:offset].decode(errors="surrogateescape")) + 1

    def span(self, start: int, end: int) -> Span:
        return Span(*self._position(start), *self._position(end))

    def _offset(self, line: int, column: int) -> int:
        if line > len(self._starts):
            return len(self.data)
        return self._starts[line - 1] + len(self.line(line)[: column - 1].encode(errors="surrogateescape"))

    def _offsets(self, span: Span) -> tuple[int, int]:
        return self._offset(span.line, span.column), self._offset(span.end_line, span.end_column)

    def from_column(self, line: int, column: int, unit: Unit) -> int:
        """The code-point column for one that counts `unit`."""
        if unit == "points" or self._is_ascii:
            return column
        codec, size = ("utf-16-le", 2) if unit == "utf-16" else ("utf-8", 1)
        before = self.line(line).encode(codec, "replace")[: (column - 1) * size]
        return len(before.decode(codec, "ignore")) + 1

    def utf16(self, line: int, column: int) -> int:
        """How many UTF-16 units of a line come before a column."""
        return column - 1 + sum(letter > "\uffff" for letter in self.line(line)[: column - 1])

    def fixed(self, fixes: Iterable[Fix]) -> bytes:
        """The file's bytes after these fixes. One that touches an earlier one is left for another round."""
        taken: list[tuple[int, int, str]] = []
        for fix in fixes:
            edits = [(*self._offsets(edit.span), edit.text) for edit in fix.edits]
            if not any(start <= other[1] and other[0] <= end for start, end, _ in edits for other in taken):
                taken += edits
        pieces, at = [self.bom], 0
        for start, end, text in sorted(taken, key=lambda edit: edit[:2]):
            pieces += (self.data[at:start], text.encode())
            at = end
        return b"".join([*pieces, self.data[at:]])
