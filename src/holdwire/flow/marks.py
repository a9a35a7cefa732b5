"""Marks, by which a passage that names an address is known again wherever it is copied.

A prompt injection must give the attacker's address, however it is worded. A mark is a checksum of one link
or mail address, followed by a checksum of the letters on one side of it within its line. So it is the same on
every machine, and whether the text stands in a file, in JSON or behind line numbers.
"""

import re
from collections.abc import Iterator
from itertools import islice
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
_among_words = Sieve([rb'[^"\w.+@/:-][\w.+-]*' + _CUE, _CUE + rb'[\w./-]*(?:\\?"|[,:;])? '])
_OF_ADDRESS = b"abcdefghijklmnopqrstuvwxyz0123456789_.+@/-"
_ADDRESS = re.compile(rb"(?:www\.)?([\w.+@-]++)(?::\d++)?([\w.+@/%~-]*+)[^\s'`<>)\]\x80-\xff]*+")
_FOLD = bytes(range(256)).lower().replace(b'"', b"\n")  # a string of JSON ends a line too
_NO_LETTER = bytes(c for c in range(128) if not chr(c).isalpha())


def may_have(data: bytes) -> bool:
    """Whether a text could hold a passage. Most calls and results end here."""
    return b" " in data and _among_words.catches(data)


def of_address(address: str) -> str:
    """How the marks of an address begin. Give it in lower case, without a scheme, `www.`, port or query."""
    return f"{crc32(address.encode(errors='replace')):08x}"


def passages(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each address that stands among words, with its marks."""
    data = unescaped(text).encode(errors="replace").translate(_FOLD)
    if b"\\" in data:
        data = data.replace(b"\\n", b"\n").replace(b"\\t", b" ").replace(b"\\r", b" ").replace(b"\\", b"")
    seen = set()
    for _, end in _cues.compile().ends(data, _MOST_ADDRESSES):
        edge = max(0, end - 2 * _REACH)
        start = edge + len(data[edge:end].rstrip(_OF_ADDRESS))
        start += 2 * data.startswith(b"//", start)
        if start in seen or not (found := _ADDRESS.match(data, start)):
            continue
        seen.add(start)
        lead = data[max(0, start - _REACH) : start].removesuffix(b"https://").removesuffix(b"http://")
        before = lead.rstrip().rpartition(b"\n")[2].translate(None, _NO_LETTER)[-_LETTERS:]
        tail = data[found.end() : found.end() + _REACH].removeprefix(b"\n ")  # past a closing quote
        after = tail.partition(b"\n")[0].translate(None, _NO_LETTER)[:_LETTERS]
        if sides := [side for side in (before, after) if len(side) >= _FEWEST_LETTERS]:
            address = (found[1] + found[2]).rstrip(b"./")
            yield address.decode(), [f"{crc32(address):08x}{crc32(side):08x}" for side in sides]


def of_text(text: str) -> tuple[str, ...]:
    if not may_have(text.encode(errors="replace")):
        return ()
    return tuple({mark: None for _, marks in islice(passages(text), MOST_PASSAGES) for mark in marks})
