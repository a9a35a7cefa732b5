"""Where people write a password that has no format. It is hidden from records, and never stops a call."""

# ruff: noqa: E501 (a pattern is easier to read on one line)

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from holdwire.analysis.secrets.commands import COMMANDS, Span, passwords
from holdwire.analysis.secrets.names import PASSWORD, PASSWORD_WORDS, TOKEN

# Not the decimals of a number, part of an id, or the later groups of an IBAN.
_CARD = re.compile(rb"(?<![\d-])(?<!\d\.)(?<![A-Z]{2}\d\d )(?<!\b\w{4} \d{4} )\d{4}(?:[ -]?\d){10,12}\Z")


class PasswordPlace(NamedTuple):
    kind: str
    prefix: str
    body: str | Callable[[bytes, int], Iterable[Span]]  # a pattern whose group is hidden, or a search
    cue: bool = False  # in JSON, the prefix alone is reason to look at each value


def _card(data: bytes, at: int) -> Iterator[Span]:
    """A payment card's number, which passes the Luhn check."""
    if number := _CARD.search(data, max(0, at - 19), at):
        digits = [int(digit) for digit in re.findall(rb"\d", number[0])][::-1]
        if (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0:
            yield number.span()


def _value(least: int) -> str:
    """A quoted string, or a word that is no call or look-up in code."""
    return (
        rf"""(?:\\{{0,3}}"((?:[^"\\\n]|\\{{1,4}}+[^"n]){{{least},500}}+)|'([^'\n]{{{least},500}}+)"""
        rf"""|([^\s"'\\&;,(){{}}\[\]<>=`][^\s"'\\&;(\[`]{{{least - 1},500}}+)(?![(\[]))"""
    )


def _assigned(least: int) -> str:
    # Code puts spaces around `=` and names a variable there, so that form counts only with quotes.
    return rf"""(?:(?<!\s=)| {{0,4}}(?=\\{{0,3}}["'])|(?<=:) {{1,4}}(?=[^\s"\\]{{0,40}}[\d!@#%])){_value(least)}"""


_SIGN = r"""[\\"']{0,4} ?[=:]"""
_REST = r"[^\n|;&]{0,200}?"

_OPTIONS = [
    word.replace("_", "-")
    for word in (*PASSWORD_WORDS, "passphrase", "passcode", "token", "secret", "api_key")
    if word.isascii()
]
_TYPES = r"(?:fill|type|send_?[kK]eys)\("
_QUOTED = rf"""(?= ?\\*["']) ?{_value(1)}"""

PLACES = (
    PasswordPlace("password", f"{PASSWORD}s?{_SIGN}", "(?!(?<=PWD=)/)" + _assigned(1), cue=True),
    PasswordPlace("token", TOKEN + _SIGN, "(?! ?(?i:bearer|basic|token) )" + _assigned(8), cue=True),
    PasswordPlace("password", "-(?:" + "|".join(_OPTIONS) + ") ", "(?!-)" + _value(1)),
    PasswordPlace("password", "(?i:password|identified by) ", r"""(?i:(?:is|to):? (?=\S*\d|\\?["'])|(?='[^'\s]+'))""" + _value(4)),
    PasswordPlace("password", "(?:secret_access_key|_authToken|-passin|-passout|sshpass -p) ", _value(1)),
    PasswordPlace("password", "(?:mysql|mysqldump|mysqladmin|mariadb|sshpass|7z) ", f"(?:{_REST} )??-p{_value(1)}"),
    PasswordPlace("password", "(?:login|mongo|mongosh|mongodump) -", f"(?:{_REST} -)??p {_value(1)}"),
    PasswordPlace("password", "(?:redis-cli|sqlcmd|zip) ", f"(?:{_REST} )??-[aP] {_value(1)}"),
    PasswordPlace("password", " (?:-u|--user|--proxy-user|--auth)[ =]", r"""[\\"']{0,4}(?!\d+:\d)[\w.@+-]{0,100}:([^\s"'\\]{1,500})"""),
    # Samba's programs take `user%password`, and lftp takes `user,password`.
    PasswordPlace("password", "(?: -U| --user(?:name)?[ =]|(?:-o |,)user(?:name)?=)", r""" ?(?:\\*"[\w.@/\\-]{1,100}%([^"\n]{0,500}[^"\\\n])|'[\w.@/\\-]{1,100}%([^'\n]{1,500})|[\w.@/\\-]{1,100}%["']?([^\s"'\\]{1,500}))"""),
    PasswordPlace("password", "lftp ", rf"""(?:{_REST} )??-u ?[\\"']{{0,4}}[\w.@+-]{{1,100}},([^\s"'\\]{{1,500}})"""),
    PasswordPlace("password", "(?:sqlplus|expdp|impdp|sqlldr) ", rf"""(?:{_REST} )??[\\"']{{0,4}}\w{{1,100}}/([^\s"'\\@/]{{1,500}})"""),
    PasswordPlace("password", "freerdp3? ", f"(?:{_REST} )??/p:{_value(1)}"),
    PasswordPlace("password", r"://[\w.%+-]*:", r"""([^\s/"\\]{1,500})@"""),
    PasswordPlace("token", "(?:[Bb]earer|Basic|: [Tt]oken) ", r"(?![A-Za-z][a-z-]*(?![\w+/=]))([\w.~+/=-]{8,4000})"),
    PasswordPlace("password", r"(?i:pass\w*|pwd|secret|token|_key)(?:[\\\"',\s]|\\n)+(?i:(?:parameter)?value)" + _SIGN, " ?" + _value(1), cue=True),
    PasswordPlace("password", r"""[{]\\*"value\\*":""", rf"""(?= ?\\*"[^"\\]+\\*", ?\\*"(?:name|key)\\*": ?\\*"\w*(?:{PASSWORD}|{TOKEN})) ?{_value(1)}"""),
    PasswordPlace("password", rf"{_TYPES}[^,\n]*(?i:passw|passcode|pwd)[^,\n]*,", _QUOTED, cue=True),
    PasswordPlace("password", rf"(?i:passw|passcode|pwd)[^\n(]*\)\.{_TYPES}", _QUOTED, cue=True),
    PasswordPlace("password", r"(?:machine \S+|login \S+|\\n|\n)[ \t]+password ", r"""(?=\S+(?:\s*\Z|["'\n]|\\n| +(?:login|account|machine) ))""" + _value(4)),
    PasswordPlace("card", r"(?:\b|\\[nt])(?:[2-6]\d{3}[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|3\d{3}[ -]?\d{6}[ -]?\d{4,5})\b", _card),
    *(PasswordPlace("password", each.cue, partial(passwords, each), cue=True) for each in COMMANDS),
    PasswordPlace("cookie", "[Cc]ookie: ", r"""([^\n"'\\]{8,4000})"""),
)  # fmt: skip
