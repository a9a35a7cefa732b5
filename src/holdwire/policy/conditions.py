"""Conditions and sums in CEL: checked when they are compiled, and bounded when they run."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from holdwire.errors import PolicyError
from holdwire.model import Facts
from holdwire.policy.reader import quoted
from holdwire.policy.shape import suggest

MAX_LOOPS = 8
MAX_NESTED_LOOPS = 2
MAX_NESTED_ITEMS = 300  # for a loop inside a loop, whose work is the square of this

VARIABLES: dict[str, Callable[[Facts], Any]] = {
    "args": lambda facts: facts.args,
    "agent": lambda facts: facts.agent,
    "tool": lambda facts: facts.tool,
    "context": lambda facts: facts.context,
    "cwd": lambda facts: facts.cwd,
    "labels": lambda facts: facts.labels,
    "effects": lambda facts: [effect.kind for effect in facts.effects],
    "findings": lambda facts: [finding.kind for finding in facts.findings],
    "targets": lambda facts: [target.value for effect in facts.effects for target in effect.targets],
    "hosts": lambda facts: [t.host for effect in facts.effects for t in effect.targets if t.host],
}
_ADDED: dict[str, Callable[..., Any]] = {"lowerAscii": str.lower, "upperAscii": str.upper, "trim": str.strip}
_TYPES = ["int", "uint", "double", "string", "bytes", "bool", "list", "map", "null_type", "type"]
_FUNCTIONS = [
    "size", "contains", "startsWith", "endsWith", "matches", "int", "uint", "double", "string", "bytes",
    "type", "dyn", "duration", "timestamp", "getFullYear", "getMonth", "getDate", "getDayOfWeek",
    "getHours", "getMinutes", *_ADDED,
]  # fmt: skip

_CAUSE = re.compile(r"<input>:\d+:\d+: (?:Syntax error: )?(.*?)(?: expecting .*)?$", re.M)
_STRING = r"""[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(
    rf"""//.*|\.\s*matches\(\s*(?P<regex>{_STRING})\s*\)|{_STRING}
    |(?P<args>(?<![\w.])args\b(?:\.(?P<field>\w+)\b(?!\s*\()|\[["'](?P<index>[^"'\\]+)["']\])?)
    |\.\s*(?P<loop>all|exists|exists_one|existsOne|map|filter)\s*\(\s*(?P<bound>\w+)|(?P<bracket>[()])""",
    re.VERBOSE,
)


class BadCondition(PolicyError):
    """A condition does not compile. `word` is the part of it to point at."""

    def __init__(self, message: str, help: str = "", word: str = "") -> None:
        super().__init__(message, help)
        self.word = word


class Condition:
    """A compiled expression. `arguments` names the arguments that it reads."""

    def __init__(self, text: str) -> None:
        import cel  # late, as it brings a command line of its own, which is slow to import

        self.text = text
        try:
            self._program = cel.compile(text)
        except ValueError as error:
            cause = found[1] if (found := _CAUSE.search(str(error))) else "bad syntax"
            detail = cause.replace("mismatched input '<EOF>'", "it ends too early")
            help = "conditions are CEL, such as `args.amount > 1000 && args.currency == 'EUR'`"
            raise BadCondition(f"cannot parse {quoted(text)}: {detail[:100]}", help) from error
        self.arguments: list[str] = []
        self.all_arguments = self._nested = False
        bound = self._scan(cel.evaluate)
        variables, functions = self._program.variables(), self._program.functions()
        for name in variables:
            if name.isidentifier() and name not in (*VARIABLES, *_TYPES, *bound):
                help = suggest(name, list(VARIABLES))
                help = help if help.endswith("?") else f"for an argument, write `args.{name}`"
                raise BadCondition(f"unknown name {quoted(name)} in a condition", help, name)
        for name in functions:
            if name[0].isalpha() and name not in _FUNCTIONS:
                raise BadCondition(f"unknown function {quoted(name)}", suggest(name, _FUNCTIONS), name)
        self._readers = [(name, VARIABLES[name]) for name in variables if name in VARIABLES]
        self.variables = [name for name, _ in self._readers]
        self.constant = not self._readers
        self._functions = {name: _ADDED[name] for name in functions if name in _ADDED}

    def _scan(self, evaluate: Callable[[str], object]) -> list[str]:
        """Notes the arguments that are read, bounds the loops, and returns the names that they bind."""
        bound: list[str] = []
        open_loops: list[bool] = []
        maps = 0  # each can multiply the size of the last one's result
        for token in _TOKEN.finditer(self.text):
            if name := token["field"] or token["index"]:
                self.arguments.append(name)
            elif token["args"]:
                self.all_arguments = True
            elif token["regex"]:
                try:
                    evaluate(f"''.matches({token['regex']})")
                except (RuntimeError, ValueError) as error:
                    message = f"{quoted(token['regex'])} is not a valid regular expression"
                    raise BadCondition(message, str(error).rpartition("error: ")[2].split(".")[0]) from error
            elif token["bound"]:
                bound.append(token["bound"])
                self._nested |= any(open_loops)
                open_loops.append(True)
                maps += token["loop"] == "map"
                if len(bound) > MAX_LOOPS or sum(open_loops) > MAX_NESTED_LOOPS or maps > 1:
                    help = f"use at most {MAX_LOOPS}, nested at most {MAX_NESTED_LOOPS} deep, with one `map`"
                    raise BadCondition("too many loops in a condition", help)
            elif token["bracket"] == "(":
                open_loops.append(False)
            elif token["bracket"]:
                del open_loops[-1:]
        return bound

    def value(self, facts: Facts) -> Any:
        """The expression's value, or None when it cannot be worked out."""
        context = {name: read(facts) for name, read in self._readers}
        if not self.all_arguments:
            # CEL copies all that it is given, so a large argument that is not read must stay out.
            context["args"] = {name: facts.args[name] for name in self.arguments if name in facts.args}
        try:
            if self._nested and msgspec.json.encode([self.text, context]).count(b",") > MAX_NESTED_ITEMS:
                return None
            return self._program.execute(context | self._functions if self._functions else context)
        except BaseException as error:
            # A panic in the engine is no `Exception`.
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            return None

    def test(self, facts: Facts) -> bool | None:
        """Whether the condition holds, or None when it fails or gives no truth value."""
        value = self.value(facts)
        return value if isinstance(value, bool) else None
