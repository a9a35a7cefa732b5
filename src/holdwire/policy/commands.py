"""The matcher `via`: a program, and then any of its subcommands, operands and options."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence

from holdwire.analysis.programs.options import spelt_out
from holdwire.model import Effect, Facts
from holdwire.policy.patterns import UNKNOWN, Names

# Other ways to give an option, which a stop also matches.
_ALSO = {
    "--force": ("-f", "--force-*", "+?*"),
    "--recursive": ("-r", "-R"),
    "--global": ("-g",),
    "--delete": ("-d", "-D"),
    "--yes": ("-y",),
    "--request": ("-X",),
}
_ALSO |= {short: (long, *others) for long, others in _ALSO.items() for short in others if len(short) == 2}
_VERSIONED = ("python", "pypy", "pip", "php", "ruby", "perl", "node", "lua")
_INTERPRETERS = {*_VERSIONED, "sh", "bash", "dash", "zsh", "source", "."} - {"pip"}


def program(word: str) -> str:
    """A program's name without its folder and version: `python` for `/usr/bin/python3`."""
    name = word.rpartition("/")[2].lower().removesuffix(".exe")
    bare = name.rstrip("0123456789.")
    return bare if bare in _VERSIONED else name


class Via:
    """When `broad`, the words may stand among other options. Otherwise a command must begin with them."""

    def __init__(self, patterns: Iterable[str], broad: bool) -> None:
        split = [words for pattern in patterns if (words := pattern.split())]
        self._broad = broad
        self._names = Names(f"{' '.join(words)}{rest}" for words in split for rest in ("", " *"))
        # Allowing `./bin/tool` must not allow every `tool`.
        self._commands = [(program(name) if broad else name.lower(), rest) for name, *rest in split]
        if broad:
            self._commands += [
                (name, full) for name, rest in self._commands for full in spelt_out(name, rest)
            ]
        self.has_words = any(rest for _, rest in self._commands)
        self._last: tuple[object, dict[str, bool]] = (None, {})

    def covers(self, effect: Effect, facts: Facts) -> bool:
        if effect.via in self._names:
            return True
        asked, known = self._last  # one call may have many effects, and many commands
        if asked is not facts.commands:
            known = {}
            self._last = (facts.commands, known)
        if effect.via not in known:
            known[effect.via] = self._made(effect.via.lower().split(), facts)
        return known[effect.via]

    def _made(self, via: list[str], facts: Facts) -> bool:
        """Whether the commands that could be behind an effect fit: for a stop any, and otherwise all."""
        behind = [
            command
            for command in facts.commands
            if via[:1] == [command[0]] and any(set(via[1:]) <= set(args) for _, args in _readings(command))
        ]
        return bool(behind) and (any if self._broad else all)(map(self._fits, behind))

    def runs(self, facts: Facts) -> bool:
        """Whether some command fits, even one with no effect of its own, such as a script that was read."""
        return any(map(self._fits, facts.commands))

    def _fits(self, command: Sequence[str]) -> bool:
        return any(
            fnmatch.fnmatchcase(ran, name) and (_among if self._broad else _begins)(words, args)
            for ran, args in (_readings(command) if self._broad else [(command[0], command[1:])])
            for name, words in self._commands
        )


def _readings(command: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """The program and its arguments, in any spelling, and the script with its own if it is an interpreter."""
    name, args = program(command[0]), command[1:]
    yield command[0], args
    if name != command[0]:
        yield name, args
    yield from ((name, full) for full in spelt_out(name, args))
    if name in _INTERPRETERS:
        at = next((at for at, arg in enumerate(args) if not arg.startswith("-")), None)
        if at is not None and " " not in args[at]:
            yield program(args[at]), args[at + 1 :]


def _begins(words: list[str], args: Sequence[str]) -> bool:
    return len(args) >= len(words) and all(map(fnmatch.fnmatchcase, args, words))


def _among(words: list[str], args: Sequence[str]) -> bool:
    """Options count wherever they stand, and operands in their order."""
    options = [word for word in words if word.startswith("-")]
    operands = [word.lower() for word in words if not word.startswith("-")]
    if not all(_has_option(option, args) for option in options):
        return False
    leading = bool(words) and not words[0].startswith("-")  # a subcommand
    found, after_option = {0}, False  # how many of the operands may have been given so far
    for arg in args:
        if len(operands) in found or not found:
            break
        if not arg.startswith(("-", "+")) or arg[1:].isdigit():
            unknown = arg == UNKNOWN and not after_option
            fitting = {count + 1 for count in found if unknown or _is(arg, operands[count])}
            # A word after an option may be its value. Past the subcommand, any may come between.
            found = fitting | {count for count in found if count or after_option or not leading}
            after_option = False
        else:
            after_option = "=" not in arg
            attached = arg.partition("=")[2] if arg.startswith("--") else arg[2:]
            if options and attached:
                found |= {count + 1 for count in found if _is(attached, operands[count])}
    return len(operands) in found


def _is(arg: str, operand: str) -> bool:
    return fnmatch.fnmatchcase(arg.lower(), operand)


def _has_option(option: str, args: Sequence[str]) -> bool:
    name, _, value = option.partition("=")
    if value and not any(fnmatch.fnmatchcase(arg.rpartition("=")[2], value) for arg in args):
        return False
    if _given(name, args):
        return True
    return name[1:].isalpha() and all(_given(f"-{letter}", args) for letter in name[1:])  # as `-rf` is


def _given(option: str, args: Sequence[str]) -> bool:
    for wanted in (option, *_ALSO.get(option, ())):
        for arg in args:
            name = arg.partition("=")[0]
            clustered = len(wanted) == 2 and arg[:1] == "-" and arg[1:].isalpha() and wanted[1] in arg
            shortened = len(name) > 4 and name.startswith("--") and wanted.startswith(name)
            whole = wanted[len(name) :][:1] == "-"  # `--force` is no short `--force-with-lease`
            if clustered or (shortened and not whole) or fnmatch.fnmatchcase(name, wanted):
                return True
    return False
