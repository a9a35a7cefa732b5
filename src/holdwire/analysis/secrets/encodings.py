"""Finding and undoing the encodings that can carry a secret.

Secrets are printable ASCII, and such text has a shape once it is encoded: each place in a group of base64
or hex allows only some characters. Images, hashes and identifiers lack that shape and cost nothing.
"""

import binascii
import codecs
import re
import string
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import msgspec

from holdwire.analysis.secrets.matcher import Matcher

LONGEST_RUN = 1 << 20
_SHORT_RUN = 256
_LOOK_BACK = 128
_LINE_ESCAPES = re.compile(rb"\\[nr]")  # further backslashes go with all else that is no letter
_LINE_BREAK = rb"(?:[\r\n]|\\{1,4}[nr]){1,2}[ \t]{0,40}"


class DecodedRun(NamedTuple):
    """A decoded stretch. What precedes its first sure character is decoded too, as `lead` bytes."""

    text: bytes
    start: int
    end: int
    lead: int = 0
    lead_start: int = 0


class Radix:
    """An encoding that spells each group of bytes in `width` characters of an alphabet."""

    def __init__(
        self,
        name: str,
        alphabets: tuple[str, ...],
        width: int,
        groups: int,
        gaps: bytes,
        decode: Callable[[bytes], bytes],
    ) -> None:
        self.name, self._alphabets, self._width, self._decode = name, alphabets, width, decode
        self._bits = len(alphabets[0]).bit_length() - 1
        self._letters = "".join(alphabets).encode()
        self._gaps = gaps
        self._others = bytes(set(range(256)) - set(self._letters))
        self._size = width * groups
        group = b"".join(self._places(range(0x20, 0x80)))
        self.pattern = rb"(?:%s(?:[\r\n%s]|\\n)?){%d}%s" % (group, gaps, groups - 1, group)

    def _places(self, allowed: range) -> list[bytes]:
        """For each place in a group, the characters that `allowed` bytes can put there."""
        places = []
        for place in range(self._width):
            offset = place * self._bits % 8
            shift, mask = 16 - offset - self._bits, (1 << self._bits) - 1
            high = {value << 8 >> shift & mask for value in allowed}
            digits = {a | b for a in high for b in {value >> shift for value in allowed}}
            letters = sorted({alphabet[digit] for alphabet in self._alphabets for digit in digits})
            places.append(b"[%s]" % re.escape("".join(letters)).encode())
        return places

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
        gap = rb"(?:[%s]|%s)?" % (self._gaps, _LINE_BREAK)
        group = b"".join(gap + place for place in self._places(range(0x80)))
        letters = re.escape(self._letters)
        return (
            re.compile(self.pattern + rb"\Z"),
            re.compile(rb"(?:%s)*+(?:%s[%s]){0,%d}+=*" % (group, gap, letters, self._width - 1)),
        )

    @cached_property
    def _outsiders(self) -> Matcher:
        return Matcher([rb"[^%s%s\r\n\\]" % (re.escape(self._letters), self._gaps)])

    def _loose_end(self, data: bytes, start: int) -> int:
        """How far letters and gaps reach, whatever they spell."""
        stop = min(start + LONGEST_RUN, len(data))
        outsider = self._outsiders.first(data, start, stop)
        return outsider[1] - 1 if outsider else stop

    def _bare(self, text: bytes) -> bytes:
        return (_LINE_ESCAPES.sub(b"", text) if b"\\" in text else text).translate(None, self._others)

    def _bytes(self, letters: bytes) -> bytes:
        whole = letters + self._alphabets[0][:1].encode() * (-len(letters) % self._width)
        return self._decode(whole)[: len(letters) * self._bits // 8]

    def run(self, data: bytes, sign: int, tried: dict[str, int]) -> DecodedRun:
        """The run whose first groups end at `sign`. `tried` marks how far the quick way has failed."""
        first, strict = self._patterns
        start = next(first.finditer(data, max(0, sign - 2 * self._size), sign)).start()
        before = data[max(0, start - _LOOK_BACK) : start]
        before = before[len(before.rstrip(self._letters + self._gaps + b"\r\n\\")) :]
        letters = self._bare(before)
        lead = self._bytes(self._alphabets[0][:1].encode() * (-len(letters) % self._width) + letters)
        lead_start, end = start - len(before), _reach(strict, data, start, _SHORT_RUN)
        if end - start > _SHORT_RUN // 2:
            if start >= tried.get(self.name, 0):
                end = self._loose_end(data, start)
                text = self._bytes(self._bare(data[start:end]))
                if _is_text(text[:-8]):
                    return DecodedRun(lead + text, start, end, len(lead), lead_start)
                tried[self.name] = end
            end = _reach(strict, data, start, LONGEST_RUN)
        return DecodedRun(lead + self._bytes(self._bare(data[start:end])), start, end, len(lead), lead_start)


class Escapes:
    """Percent, `\\xNN` and JSON escapes, undone over the whole word that holds one."""

    name = "escaped"
    pattern = rb"%(?:[2-7][0-9A-Fa-f]|0[AaDd])|\\(?:(?:u00|x)[2-7][0-9A-Fa-f]|/)"
    _word = re.compile(rb"""[^\s"']*""")
    _inside = bytes(set(range(256)) - set(b"\"'" + string.whitespace.encode()))

    def run(self, data: bytes, sign: int, tried: dict[str, int]) -> DecodedRun:
        before = data[max(0, sign - 8 * _LOOK_BACK) : sign]
        start = sign - len(before) + len(before.rstrip(self._inside))
        end = _reach(self._word, data, sign, LONGEST_RUN)
        # Quoted-printable is the same code with another escape sign, and its decoder is written in C.
        text = data[start:end].replace(b"=", b"=3D").replace(b"%", b"=")
        if b"\\" in text:
            text = text.replace(b"\\\\\\\\", b"\\").replace(b"\\\\", b"\\").replace(b"\\/", b"/")
            text = text.replace(b"\\u00", b"=").replace(b"\\x", b"=")
        return DecodedRun(binascii.a2b_qp(text), start, end)


def _is_text(data: bytes) -> bool:
    """Whether all of it is UTF-8, which a run that slipped out of alignment is not."""
    try:
        return data.isascii() or bool(codecs.utf_8_decode(data, "strict", False))
    except UnicodeDecodeError:
        return False


def _reach(pattern: re.Pattern[bytes], data: bytes, start: int, most: int) -> int:
    found = pattern.match(data, start, start + most)
    return found.end() if found else start


_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits


def _base64(letters: bytes) -> bytes:
    # msgspec decodes three times as fast as `binascii`.
    return msgspec.convert(letters.replace(b"-", b"+").replace(b"_", b"/").decode(), bytes)


# Text of this many bytes shows in base64 and hex however it is aligned.
SHORTEST_SEEN = 14

ENCODINGS: tuple[Radix | Escapes, ...] = (
    Radix("base64", (_BASE64 + "+/", _BASE64 + "-_"), 4, 4, b".", _base64),
    Radix("hex", ("0123456789abcdef", "0123456789ABCDEF"), 2, 10, b" :.", binascii.a2b_hex),
    Escapes(),
)
