"""What is known about programs, as data: one spec for each, and the tables that they share.

The TOML files beside this module are cut at their `["name name"]` headings, and a section is parsed only
when a command needs it. `docs/commands.md` describes a spec.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

Rows = str | tuple[str, ...]
ANY = "<any>"  # the spec of a program that has none

_HEADING = re.compile(r'\n\["(.+)"\]\n')
_TERM = re.compile(r"!*+(?:@[^\s:=]+[:=](?P<wanted>\S+)|\^|(?![@&])\^?+(?P<words>\S+(?: (?!&$)\S+)*))")
_SHARED_WORDS = re.compile(r"\{([a-z][a-z-]+)\}")


class Program(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a program's words mean."""

    like: str = ""  # specs that this one adds to
    reader: str = ""  # the role of its operands, such as `remove` or `wrapper`
    when: Rows = ()  # the only forms to which the reader applies
    traits: str = ""
    implies: str = ""  # options that it always has
    valued: str = ""  # options that take a value
    switches: str = ""  # or else the only ones that do not
    options: dict[str, str] = {}  # by role, such as `folder` or `script`
    runs: str = ""  # finds a command among its arguments, which stand one to a line
    meant: str = ""  # what must follow its name, where that may be another program's subcommand
    place: dict[str, Rows] = {}  # where each part of the place that it acts on is named
    acts: dict[str, Rows] = {}  # by finding, or `change`
    local: Rows = ()  # it acts on this machine, or on an imitation
    disposable: Rows = ()  # what it destroys is a test's, or the session's own
    production: Rows = ()  # it acts on production, unless it names another place
    sets: dict[str, Rows] = {}  # the next operand is a part of the place from now on
    learns: dict[str, tuple[str, str]] = {}  # a row, and what to find in the result
    makes: dict[str, tuple[str, str]] = {}  # a row, and what in the result shows the next operand to be new
    prints: dict[str, Rows] = {}


def each(rows: Rows) -> tuple[str, ...]:
    return (rows,) if isinstance(rows, str) else tuple(rows)


@cache
def _sections(pattern: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for file in Path(__file__).parent.glob(pattern):
        _, *parts = _HEADING.split(file.read_text("utf-8"))
        for names, body in zip(parts[::2], parts[1::2], strict=True):
            found |= dict.fromkeys(names.split(), body)
    return found


def shipped() -> Mapping[str, str]:
    """The text of each built-in spec, by the program's name."""
    return _sections("specs/*.toml")


@cache
def built_in(name: str) -> Program:
    return resolved(msgspec.convert(tomllib.loads(shipped()[name]), Program))


def resolved(program: Program) -> Program:
    """A spec, with all that it takes from those that it is like. Its own rows come first."""
    for name in program.like.split():
        inherited = msgspec.structs.asdict(built_in(name))
        program = Program(**{key: _joined(key, getattr(program, key), old) for key, old in inherited.items()})
    return program


def faults(program: Program) -> Iterator[str]:
    """What is wrong with a spec that has the right shape."""
    for name in program.like.split():
        if name not in shipped():
            yield f"there is no spec `{name}` to be like"
    if program.reader and not any(f'reader = "{program.reader}"' in text for text in shipped().values()):
        yield f"there is no reader `{program.reader}`"
    whole = [program.runs, program.meant, *(proof for _, proof in program.learns.values())]
    whole += [proof.replace("{}", "name") for _, proof in program.makes.values()]
    words: list[str] = []
    for source in (source for label in program.place for source in sources(program, label)):
        name, _, wanted = ("", "", "") if source.startswith(("=", "^")) else source.partition("#")
        if not (source.startswith(("-", "$", "^", "=")) or source in (".", ".env") or (name and wanted)):
            yield f"`{source}` is no option, variable, operand or file that could name a place"
        whole.append(source[1:] if source.startswith("=") else wanted)
        words += (name or source)[1:].split() if source.startswith(("$", "^")) else ()
    rowed = [*program.acts.values(), *program.sets.values(), *program.prints.values(), program.when]
    rowed += [program.local, program.disposable, program.production]
    rowed += [row for row, _ in (*program.learns.values(), *program.makes.values())]
    for term in (term for rows in rowed for row in each(rows) if row for term in row.split(" & ")):
        if parts := _TERM.fullmatch(term):
            words += (parts["wanted"] or parts["words"] or "").split()
        else:
            yield f"`{term}` is no term: join words by one plain space, and terms by ` & `"
    for text in (*whole, *words):
        try:  # words are joined into one expression, so each has to stand beside others
            groups = re.compile(expanded(f"{text}|{text}") if text in words else text).groups
            if text == program.runs and groups > 1:
                yield f"`{text}` has more than one group"
        except (re.error, KeyError, OverflowError, RecursionError):
            yield f"`{text}` is no regular expression"


def sources(program: Program, label: str) -> tuple[str, ...]:
    """Where one part of the place may be named, in the order in which the program looks."""
    said = program.place[label]
    return tuple(said.split()) if isinstance(said, str) else said


def _joined(key: str, new: Any, old: Any) -> Any:
    if not (new and old) or key in ("like", "reader", "runs", "meant"):
        return new or old
    if key in ("acts", "prints", "sets"):
        return {name: each(new.get(name, ())) + each(old.get(name, ())) for name in new | old}
    if isinstance(new, dict):
        return old | new
    return f"{new} {old}" if key in ("traits", "implies", "valued", "switches") else each(new) + each(old)


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(_sections("tables.toml")[name])


@cache
def listed(section: str, key: str) -> tuple[str, ...]:
    """The words under a table's key, in their order."""
    return tuple(table(section)[key].split())


def key_of(section: str, word: str) -> str:
    """The first key of a table that lists a word, if any."""
    return next((key for key in table(section) if word in listed(section, key)), "")


@cache
def words(name: str) -> frozenset[str]:
    return frozenset(listed("words", name))


@cache
def expanded(text: str) -> str:
    """A pattern in which `{name}` stands for any one of a list in the table `words`."""

    def choices(name: re.Match[str]) -> str:
        return "(?:" + "|".join(expanded(word).lstrip("|") for word in listed("words", name[1])) + ")"

    return _SHARED_WORDS.sub(choices, text)


@cache
def pattern(section: str, key: str) -> re.Pattern[str]:
    """Any of the regular expressions under a table's key."""
    return re.compile(expanded("|".join(each(table(section)[key]))))
