"""Reads a program's arguments as getopt would, so that no table depends on how flags are spelt."""

import re
from collections.abc import Container
from functools import cache

from msgspec import Struct

_REHEARSAL = re.compile(r"--help|--dry-?run(?:=(?:client|server|true))?")
_IN_EARNEST = re.compile(r"--no-dry-?run|--(?:dry-?run|help)=(?:none|false|0)", re.I)
# Options that take no value in any program, so that the next word is not theirs.
_SWITCH = re.compile(
    r"-[aAvy]|-[dfqrRxX]+|--?(?:all(?:-\w+)?|auto-approve|delete|destroy|force[\w-]*|hard|no-[\w-]+|prune|quiet"
    r"|recursive|tags|verbose|volumes|wait|yes)|-.*=.*"
)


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


class AllBut(Struct, frozen=True):
    """The options that take a value, for a program that has fewer switches than such options."""

    switches: frozenset[str]

    def __contains__(self, name: object) -> bool:
        return name not in self.switches and not str(name).startswith("no-")


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


@cache
def whole_words(pattern: str) -> re.Pattern[str]:
    """Finds whole arguments, in any letter case, among ones that stand one to a line. A space parts two."""
    return re.compile("^(?:" + pattern.replace(" ", "\n") + ")$", re.M | re.I)


def rehearses(args: list[str]) -> bool:
    """Whether `--help` or `--dry-run` is given, not as a value or after `--`, and is not undone."""
    found = False
    for before, arg in zip(["", *args], args, strict=False):
        if arg == "--" or _IN_EARNEST.fullmatch(arg):
            return found and arg == "--"
        if _REHEARSAL.fullmatch(arg) and (before[:1] != "-" or _SWITCH.fullmatch(before)):
            found = True
    return found


def read(args: list[str], valued: Container[str] = frozenset(), *, stop: bool = False) -> Options:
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
