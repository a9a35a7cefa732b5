"""Matches a spec's rows, such as `^volume rm|remove & !--local`, against a command's words.

A row is terms joined by ` & `, all of which must hold. A term is a run of words, each a regular expression
for one whole argument. `^` ties it to the subcommand, where `...` passes up to three words and `$` is the
end. `!` negates a term, and `@` asks about the place.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from holdwire.analysis import programs
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec

_LITERAL = re.compile(r"[\w:|/-]+")
_FLAGS = re.compile(r"-[\w-]+(?:\|-[\w-]+)*")
_LONGEST = 2000


@lru_cache(maxsize=1024)
def gate(spec: Spec) -> Callable[[str], object] | None:
    """A quick test for the words of which a command needs one to fit any row. None if it needs none."""
    said = spec.said
    rows = [row for rows in (*said.acts.values(), *said.sets.values()) for row in programs.each(rows)]
    rows += [row for row, _ in (*said.learns.values(), *said.makes.values())]
    firsts = {row.removeprefix("^").removeprefix("... ").partition(" ")[0] for row in rows}
    return None if any(word[:1] in "!@$" for word in firsts) else matcher(f"({'|'.join(sorted(firsts))})")


@lru_cache(maxsize=4096)
def matcher(word: str) -> Callable[[str], object]:
    """Letter case matters only in an option."""
    if _LITERAL.fullmatch(word):
        choices = frozenset((word if word[0] == "-" else word.lower()).split("|"))
        return choices.__contains__ if word[0] == "-" else lambda arg: arg.lower() in choices
    return re.compile(programs.expanded(word), re.S if word[0] == "-" else re.S | re.I).fullmatch


class Words:
    """A command's arguments, as rows see them."""

    def __init__(self, spec: Spec, args: list[str]) -> None:
        self.spec, self.args = spec, args
        self.words: list[str] = []  # with `--name=value` as two
        self.operands: list[str] = []
        self.doubtful: set[int] = set()  # operands that may be the value of an option before them
        option = ""
        for arg in args:
            if arg[:1] == "-" and arg != "-":
                name, equals, value = arg[:_LONGEST].partition("=")
                self.words += [] if value == "false" else [name, value] if equals else [name]
                option = "" if equals or arg == "--" else arg
                continue
            self.words.append(arg[:_LONGEST])
            vague = option and "vague" in spec.traits and not pattern("options", "switch").fullmatch(option)
            if not (vague or option.lstrip("-") in spec.named):
                self.doubtful.update([len(self.operands)] if option else ())
                self.operands.append(arg[:_LONGEST])
            option = ""
        self.end = 0  # how many operands the subcommand that last fitted took

    def fit(self, rows: programs.Rows) -> bool:
        for row in programs.each(rows):
            self.end = 0
            if not row or all(map(self._holds, row.split(" & "))):
                return True
        return False

    def after(self, term: str) -> list[str] | None:
        """The operands that follow a subcommand, or None if the command has another."""
        reached, operands = {0}, self.operands
        for word in term[1:].split():
            for _ in range(3 if word == "..." else 0):
                reached |= {at + 1 for at in self._past_values(reached) if at < len(operands)}
            reached = self._past_values(reached)
            if word == "$":
                reached &= {len(operands)}
            elif word != "...":
                reached = {at + 1 for at in reached if at < len(operands) and matcher(word)(operands[at])}
            if not reached:
                return None
        return operands[min(reached) :]

    def asks(self, question: str) -> bool:
        """Whether a term about the place holds. Words alone say nothing of it."""
        return False

    def _past_values(self, starts: set[int]) -> set[int]:
        if not self.doubtful:
            return starts
        reached = set(starts)
        for at in sorted(self.doubtful):
            if at in reached:
                reached.add(at + 1)
        return reached

    def _holds(self, term: str) -> bool:
        if term[0] in "!@":
            end, holds = self.end, self.asks(term[1:]) if term[0] == "@" else not self._holds(term[1:])
            self.end = end
            return holds
        if term[0] == "^":
            rest = self.after(term)
            self.end = self.end if rest is None else len(self.operands) - len(rest)
            return rest is not None
        if "getopt" in self.spec.traits and _FLAGS.fullmatch(term):
            return self.spec.read(self.args).has(*(flag.lstrip("-") for flag in term.split("|")))
        first, *others = map(matcher, term.split())
        starts = (at for at, word in enumerate(self.words[: len(self.words) - len(others)]) if first(word))
        return any(all(fits(self.words[n]) for n, fits in enumerate(others, at + 1)) for at in starts)
