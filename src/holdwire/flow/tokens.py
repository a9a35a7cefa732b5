"""Text as a stream of whole values, in any script, so that one value can be looked for in another text."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

_KEPT = b"abcdefghijklmnopqrstuvwxyz0123456789@._+-" + bytes(range(128, 256))
_FOLD = bytes(c if c in _KEPT else 32 for c in bytes(range(256)).lower())
_GLUED = re.compile(rb"\.(?=[A-Z][a-z]++[ ,])")  # a full stop without its space
# `re` skips quickly to a pattern's first character, but only if no repeat applies to it.
_ESCAPED = re.compile(r"\\(?<!\\\\)\\*+u([0-9a-fA-F]{4})")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]{0,31}+")
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "IDEOGRAPHIC")


def tokens(text: str) -> list[bytes]:
    """The whole values in a text, in lower case. An address or a host is one token.

    In a script that does not set its words apart, such as Chinese, each character is a token.
    """
    return _folded(text).split()


def _folded(text: str) -> bytes:
    """A text in lower case, with spaces for all that is no part of a token."""
    if text.isascii() and "." not in text and "\\" not in text:  # as most names and values are
        return text.encode().translate(_FOLD).replace(b" -", b"  ")
    text = unescaped(text)
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: _spaced(run[0]), text)
    data = text.encode()
    if b"." in data:
        data = _GLUED.sub(b" ", data)
    # Each replacement keeps the length, which lets Python make it in one pass.
    folded = (data.replace(b"\\n", b"  ") if b"\\" in data else data).translate(_FOLD) + b" "
    folded = folded.replace(b"..", b"  ").replace(b". ", b"  ").replace(b" -", b"  ")
    return folded.replace(b"www.", b"    ")


def stream(text: str) -> bytes:
    """Tokens between single spaces. One stream inside another is a match of whole values."""
    return b" %b " % b" ".join(_folded(text).split())


def lowered(text: str) -> bytes:
    """A text in which each token of this one stands. It is quicker to make than a stream."""
    return text.encode().lower() if text.isascii() and "\\u" not in text else _folded(text)


def unescaped(text: str) -> str:
    """Text with the letters that JSON wrote as `\\u00e9` written out."""
    return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), text) if "\\u" in text else text


def is_plain(value: str) -> bool:
    """Whether a value's tokens stand for it alone. A look-alike must not borrow a real value's origin."""
    if value.isascii():
        return "\\u" not in value
    return unicodedata.is_normalized("NFKC", value) and all(c.isascii() or c.isalnum() for c in value)


@lru_cache(maxsize=1 << 15)
def _spaced(run: str) -> str:
    parts = []
    for script, letters in groupby(unicodedata.normalize("NFKC", run).casefold(), _script):
        if script == "latin":
            parts.append("".join(letters))
        elif script != "invisible":
            word = (" " if script == "unspaced" else "").join(letters)
            parts.append(f" {word} " if script else " ")
    return "".join(parts)


@lru_cache(maxsize=1 << 14)
def _script(character: str) -> str:
    """How a character joins its neighbours. Punctuation and symbols have no script."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character.isascii() or name.startswith(("LATIN", "COMBINING")):
        return "latin"
    if category == "Cf":
        return "invisible"
    if category[0] not in "LMN":
        return ""
    return "unspaced" if name.startswith(_UNSPACED) else "spaced"
