"""Reads a program's arguments as getopt would, so that no table depends on how flags are spelt."""

import re
from collections.abc import Container, Sequence
from functools import lru_cache

from msgspec import Struct, json, structs

from holdwire.analysis import programs
from holdwire.analysis.programs import Program, pattern

_DEEPEST_SUBCOMMAND = 50  # arguments
_REHEARSAL = re.compile(r"--help|--dry[-_]?run(?:=(?:client|server|true))?")
_IN_EARNEST = re.compile(r"--no-dry-?run|--(?:dry-?run|help)=(?:none|false|0)", re.I)


class Options(Struct):
    operands: list[str]
    given: list[tuple[str, str]]  # each option without its dashes, and its value

    def has(self, *names: str) -> bool:
        """Whether any of these options was given. A long one may be cut short, as GNU tools allow."""
        for option, _ in self.given if names else ():
            if option in names or (len(option) > 2 and f" {option}" in " " + " ".join(names)):
                return True
        return False

    def values(self, *names: str) -> list[str]:
        return [value for option, value in self.given if option in names and value]

    def value(self, *names: str) -> str:
        found = self.values(*names) if names and self.given else None
        return found[-1] if found else ""


class AllBut(Struct, frozen=True):
    """The options that take a value, for a program that has fewer switches than such options."""

    switches: frozenset[str]

    def __contains__(self, name: object) -> bool:
        return name not in self.switches and not str(name).startswith("no-")


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def rehearses(args: list[str]) -> bool:
    """Whether `--help` or `--dry-run` is given, not as a value or after `--`, and is not undone."""
    found = False
    for before, arg in zip(["", *args], args, strict=False):
        if arg == "--" or _IN_EARNEST.fullmatch(arg):
            return found and arg == "--"
        if _REHEARSAL.fullmatch(arg) and (
            before[:1] != "-" or pattern("options", "switch").fullmatch(before)
        ):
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


def spelt_out(program: str, args: Sequence[str]) -> list[list[str]]:
    """The arguments with the subcommand in full, as `publish` for npm's `pub`. Few programs have any.

    A word after an option may be its value, so there can be several readings.
    """
    if program not in programs.table("subcommands"):
        return []
    readings = []
    for at, word in enumerate(args[:_DEEPEST_SUBCOMMAND]):
        before = args[at - 1] if at else ""
        if word[:1] == "-" or (before[:1] == "-" and before.lstrip("-") in spec_of(program).named):
            continue
        if full := _subcommand(program, word[:100]):
            readings.append([*args[:at], full, *args[at + 1 :]])
        if before[:1] != "-" or "=" in before:
            break
    return readings


@lru_cache(maxsize=256)
def _subcommand(program: str, word: str) -> str:
    listed = (entry.split("|") for entry in programs.table("subcommands")[program].split())
    meanings = {name: entry[0] for entry in listed for name in entry}
    word = re.sub("[A-Z]", r"-\g<0>", word).lower()  # `distTag`
    begun = {meaning for name, meaning in meanings.items() if name.startswith(word)}
    return meanings.get(word) or (begun.pop() if len(begun) == 1 else "")


class Spec:
    """A program's spec, ready for use."""

    def __init__(self, name: str, said: Program) -> None:
        self.name, self.said = name, said
        self.traits, self.named = names(said.traits), names(said.valued)
        self.valued: Container[str] = AllBut(names(said.switches)) if said.switches else self.named
        self._roles = {role: tuple(options.split()) for role, options in said.options.items()}
        self.place = {label: programs.sources(said, label) for label in said.place}

    def read(self, args: list[str], *, stop: bool = False) -> Options:
        return read(args, self.valued, stop=stop)

    def role(self, role: str) -> tuple[str, ...]:
        """The options that have a role."""
        return self._roles.get(role, ())


@lru_cache(maxsize=2048)
def spec_of(name: str, taught: bytes = b"") -> Spec:
    """`taught` is a policy's spec, as JSON. It adds to the built-in one."""
    base = name if name in programs.shipped() else programs.ANY
    if not taught:
        return Spec(name, programs.built_in(base))
    said = json.decode(taught, type=Program)
    return Spec(name, programs.resolved(structs.replace(said, like=f"{said.like} {base}")))
