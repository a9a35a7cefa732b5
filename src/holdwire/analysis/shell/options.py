"""Reads a program's arguments as getopt would, so that no table depends on how flags are spelt."""

import re
from functools import cache

from msgspec import Struct


class Options(Struct):
    operands: list[str]
    given: list[tuple[str, str]]  # each option without its dashes, and its value

    def has(self, *names: str) -> bool:
        """Whether any of these options was given. A long one may be cut short, as GNU tools allow."""
        for option, _ in self.given:
            if option in names or (len(option) > 2 and f" {option}" in " " + " ".join(names)):
                return True
        return False

    def values(self, *names: str) -> list[str]:
        return [value for option, value in self.given if option in names and value]

    def value(self, *names: str) -> str:
        found = self.values(*names)
        return found[-1] if found else ""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def whole_words(pattern: str) -> re.Pattern[str]:
    """Finds whole arguments, in any letter case, among ones that stand one to a line. A space parts two."""
    return re.compile("^(?:" + pattern.replace(" ", "\n") + ")$", re.M | re.I)


def read(args: list[str], valued: frozenset[str] = frozenset(), *, stop: bool = False) -> Options:
    """`valued` names the options that take a value. With `stop`, the first operand ends the options."""
    operands: list[str] = []
    given: list[tuple[str, str]] = []
    rest = iter(args)
    for arg in rest:
        if arg[:1] != "-" or arg == "-":
            operands.append(arg)
            if stop:
                operands += rest
        elif arg == "--":
            operands += rest
        elif arg[1] == "-":
            name, equals, value = arg[2:].partition("=")
            given.append((name, next(rest, "") if not equals and name in valued else value))
        else:
            for at, letter in enumerate(arg[1:40], 2):
                if letter in valued:
                    given.append((letter, arg[at:] or next(rest, "")))
                    break
                given.append((letter, ""))
    return Options(operands, given)
