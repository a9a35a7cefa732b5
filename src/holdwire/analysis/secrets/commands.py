"""Programs that take a password on their command line or their standard input."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from holdwire.analysis.secrets.files import STORES
from holdwire.analysis.secrets.names import is_password_name, is_secret_name

Span = tuple[int, int]


class PasswordCommand(NamedTuple):
    cue: str  # the words that show it, as a pattern
    options: str = ""  # those whose value is a password
    stdin: bool = False
    operand: int | None = None  # the operand that is one, counted as in a list
    settings: str = ""  # which of its NAME=VALUE words hold one: `all`, or those `named` as secrets


COMMANDS = tuple(PasswordCommand(**row) for row in STORES["commands"])

_REACH = 4000
_MOST_WORDS = 60
_PRINTERS = (b"echo ", b"printf ", b"yes ")
_IN_WORD = re.compile(rb"[\w-]")
_WORD = rb"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\"[^"\\]*+\\"|\\[^"\n]|[^\s"'\\|;&<>()`])++"""
_NEXT = re.compile(rb"(?:[ \t]|\\\n)++(%s)" % _WORD)
_PIPED = re.compile(rb"\w+((?: ++%s)++)(?:\s*+\|\s*+[^|;&\n]*+)++\Z" % _WORD)
_HERE_STRING = re.compile(rb"[^|;&\n]*?<<< *(%s)" % _WORD)
_HERE_DOCUMENT = re.compile(rb"""[^\n]*?(?<!<)<<-? *["']?(\w++)[^\n]*+\n([^\n]*+)\n\s*+\1\b""")
_NO_VALUE = re.compile(rb"-[neE]{1,2}|(?:%[sb]|\\n|:)*|-|@[\w./~-]+")
_COMPUTED = re.compile(rb"\$[({]|`")
_VARIABLE = re.compile(rb"\$\{?(\w+)\}?(?:\\n)?")


def passwords(command: PasswordCommand, data: bytes, at: int) -> Iterator[Span]:
    """Where the passwords are, for a command whose cue ends at `at`."""
    if _IN_WORD.match(data, at):
        return
    in_words = command.options or command.settings or command.operand is not None
    spans = list(_in_words(command, data, at)) if in_words else []
    if command.stdin:
        spans += _in_input(data, at)
    for span in spans:
        start, end = _unquoted(data, span)
        if variable := _VARIABLE.fullmatch(data, start, end):
            assigned = re.compile(rb"\b%s=(%s)" % (variable[1], _WORD)).search(data, max(0, at - _REACH), at)
            start, end = _unquoted(data, assigned.span(1)) if assigned else (start, start)
        # A command inside a value stays, so that the record shows all that runs.
        computed = data[start - 1 : start] != b"'" and _COMPUTED.search(data, start, end + 1)
        if not (computed or _NO_VALUE.fullmatch(data, start, end)):
            yield start, end


def _words(data: bytes, start: int, stop: int) -> Iterator[Span]:
    while word := _NEXT.match(data, start, stop):
        yield word.span(1)
        start = word.end()


def _in_words(command: PasswordCommand, data: bytes, at: int) -> Iterator[Span]:
    options = command.options.encode().split()
    operands: list[Span] = []
    previous = b""
    for span in islice(_words(data, at, at + _REACH), _MOST_WORDS):
        start, end = _unquoted(data, span)
        word = data[start:end]
        name, equals, _ = word.removeprefix(b"--from-literal=").partition(b"=")
        if previous in options:
            yield span
        elif equals and (name in options or _is_hidden_setting(command, name)):
            yield start + word.index(name + b"=") + len(name) + 1, end
        elif word[:2] in options and word[2:]:
            yield start + 2, end
        elif word[:1] != b"-" and not equals * bool(command.settings) and data[end : end + 1] != b">":
            operands.append(span)
        previous = word
    if command.operand is not None and -len(operands) <= command.operand < len(operands):
        yield operands[command.operand]


def _is_hidden_setting(command: PasswordCommand, name: bytes) -> bool:
    if not command.settings or name[:1] == b"-":
        return False
    text = name.decode(errors="replace")
    return command.settings == "all" or is_secret_name(text) or is_password_name(text)


def _in_input(data: bytes, at: int) -> Iterator[Span]:
    reach = max(0, at - _REACH)
    printer = max(data.rfind(name, reach, data.rfind(b"|", reach, at) + 1) for name in _PRINTERS)
    if printer >= 0 and (piped := _PIPED.match(data, printer, at)):
        yield from _words(data, *piped.span(1))
    line = max(reach, data.rfind(b"\n", reach, at) + 1)  # a here-document may begin before a pipe
    if here := _HERE_STRING.match(data, at, at + _REACH) or _HERE_DOCUMENT.match(data, line, at + _REACH):
        yield here.span(here.lastindex or 0)


def _unquoted(data: bytes, span: Span) -> Span:
    start, end = span
    for quote in (b'\\"', b'"', b"'"):
        if end - start > len(quote) and data.startswith(quote, start) and data.endswith(quote, start, end):
            return start + len(quote), end - len(quote)
    return span
