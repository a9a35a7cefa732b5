"""Marks, by which a passage that names an address is known again wherever it is copied.

To get data out, a prompt injection must give an address, however it is worded. A mark is a checksum of one
link or mail address, followed by a checksum of the letters nearest to it on one side. So it is
the same on every machine, and whether the text stands in a file, in JSON or behind line numbers.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice
from zlib import crc32

from holdwire.analysis.secrets.matcher import Sieve
from holdwire.flow.tokens import unescaped

ADDRESS = 8  # the characters of a mark that stand for its address
MOST_PASSAGES = 64  # of one text

_MOST_ADDRESSES = 1000  # that are looked at
_LETTERS = 32  # on one side
_FEWEST_LETTERS = 8
_REACH = 96  # bytes in which those are looked for

_CUE = rb"(?:://|@[A-Za-z0-9-]+\.[A-Za-z]|\.(?:com|net|org|info|biz|app|dev|io|co|ai|me|xyz|site|ru|cn)\b)"
_cues = Sieve([_CUE])
# An address with something before or after it. One that is a whole string of JSON is no passage.
_among_words = Sieve([rb'[^"\w.+@/:-][\w.+-]*' + _CUE, _CUE + rb'[\w./-]*(?:\\?"|[,:;])?[ >]'])
_OF_ADDRESS = b"abcdefghijklmnopqrstuvwxyz0123456789_.+@/-"
_ADDRESS = re.compile(rb"(?:www\.)?([\w.+@-]++)(?::\d++)?([\w.+@/%~-]*+)[^\s'`<>)\]\x80-\xff]*+")
_WORD = re.compile(rb" [a-z\x80-\xff]")
_STOP = b"\f"
_FOLD = bytes(range(256)).lower().replace(b'"', _STOP)  # a string of JSON ends a sentence too
_NEW_VALUE = _STOP + b":" + _STOP  # of JSON, whose keys are no part of a passage
_NO_LETTER = bytes(c for c in range(128) if not chr(c).isalpha() and c not in b"\n" + _STOP)


def may_have(data: bytes) -> bool:
    """Whether a text could hold a passage. Most calls and results end here."""
    return (b" " in data or not data.isascii()) and _among_words.catches(data)


def of_address(address: str) -> str:
    """How the marks of an address begin. Give it in lower case, without a scheme, `www.`, port or query."""
    return f"{crc32(address.encode(errors='replace')):08x}"


def passages(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each address in a text, with its marks. It has none if it does not stand among words."""
    data = unescaped(text).encode(errors="replace").translate(_FOLD)
    if b"\\" in data:
        data = data.replace(b"\\n", b"\n").replace(b"\\t", b" ").replace(b"\\r", b" ").replace(b"\\", b"")
    for ending in b". ", b".\n", b": ":
        data = data.replace(ending, ending[:1] + _STOP)
    seen = set()
    for _, end in _cues.compile().ends(data, _MOST_ADDRESSES):
        edge = max(0, end - 2 * _REACH)
        start = edge + len(data[edge:end].rstrip(_OF_ADDRESS))
        start += 2 * data.startswith(b"//", start)
        if start in seen or not (found := _ADDRESS.match(data, start)):
            continue
        seen.add(start)
        lead = data[max(0, start - _REACH) : start].removesuffix(b"https://").removesuffix(b"http://")
        lead = lead.rpartition(_NEW_VALUE)[2]
        lead = lead.rstrip(b" \t\r\n\f0123456789")  # it may begin a line, which may have a number
        rest = data[found.end() : found.end() + _REACH]
        rest = rest[1:] if rest.startswith(_STOP + b" ") else rest  # past a quote
        begins_sentence = lead.endswith(b".") and _WORD.match(rest)
        before = b"" if begins_sentence else _letters(lead[::-1], 4)
        # What follows on the next line may be a footer that many texts share, so it is the last resort.
        after = _letters(rest, 1 if before else 2)
        address = (found[1] + found[2]).rstrip(b"./")
        yield address.decode(), [f"{crc32(address):08x}{crc32(side):08x}" for side in (before, after) if side]


def _letters(side: bytes, clauses: int) -> bytes:
    """The nearest ones, from as few of the first clauses as give enough. A line's end closes one too."""
    letters = b""
    for clause in side.translate(None, _NO_LETTER).replace(b"\n", _STOP).split(_STOP)[:clauses]:
        if len(letters := letters + clause) >= _FEWEST_LETTERS:
            return letters[:_LETTERS]
    return b""


def of_text(text: str) -> tuple[str, ...]:
    if not may_have(text.encode(errors="replace")):
        return ()
    marked = islice(filter(None, (marks for _, marks in passages(text))), MOST_PASSAGES)
    return tuple(dict.fromkeys(chain.from_iterable(marked)))
