"""Reading YAML into plain data within fixed limits, keeping the place of every value for messages."""

import re
from pathlib import Path
from typing import Any, Literal, NoReturn

import yaml
from msgspec import Struct

from holdwire.errors import PolicyError
from holdwire.text import shorten, visible

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 200_000  # counted with every alias expanded, as is the size

Key = tuple[str | int, ...]  # the way from the top of a file to one value

_QUOTE = "put a value in quotes when it starts with one of * ! @ & % or holds `: `"
_INDENT = "check this line's indent: the keys of one entry start in one column, as do the `-` of one list"
_UNFINISHED = (
    (
        "flow mapping",
        "close the `{{` of line {}, with a comma between keys; quote a value that holds one of , [ ] {{ }}",
    ),
    ("flow sequence", "close the `[` of line {}, with a comma between items"),
    ("quoted scalar", "close the quote of line {}"),
    ("simple key", "line {} needs `: ` after its key, or a deeper indent if it continues a value"),
)
_HINTS = (
    ("\t", "indent with spaces, not tabs"),
    ("\xa0", "replace the no-break space here with a plain one"),
    ("```", "remove the Markdown fence around the policy"),
)
# YAML 1.2's scalars, so that `no`, `on`, `1:30` and dates stay the text that was typed.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


class Problem(Struct, frozen=True):
    """Something wrong with a file. An error refuses it, and a warning does not."""

    file: str
    line: int
    column: int
    message: str
    help: str = ""
    severity: Literal["error", "warning"] = "error"

    @property
    def headline(self) -> str:
        warning = "warning: " if self.severity == "warning" else ""
        return visible(f"{self.file}:{self.line}:{self.column}: {warning}{self.message}")

    def __str__(self) -> str:
        return f"{self.headline}\n  help: {visible(self.help)}" if self.help else self.headline


class BadFile(PolicyError):
    """A file has errors. The message is the first of them."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = sorted(problems, key=lambda problem: (problem.line, problem.column))
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        super().__init__(self.problems[0].headline + more, visible(self.problems[0].help))

    def __reduce__(self) -> tuple[type["BadFile"], tuple[list[Problem]]]:
        return BadFile, (self.problems,)


def quoted(value: object) -> str:
    return f"`{shorten(str(value), 80)}`"


def read_text(path: Path) -> str:
    """A file's text. Never blocks on a pipe or device, and never reads past the size limit."""
    try:
        if path.exists() and not path.is_file():
            raise PolicyError(f"cannot read `{path}`: it is not a regular file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise PolicyError(f"`{path}` is larger than {MAX_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise PolicyError(f"cannot read `{path}`: {str(error.strerror).lower()}") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadFile([Problem(str(path), line, 1, "the text is not UTF-8", "save it as UTF-8")]) from error


def normalise(text: str) -> str:
    """The same text however an editor saved it."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


class YamlFile:
    """One YAML file: its data, where each value stands, and the problems found so far."""

    def __init__(self, text: str, name: str) -> None:
        self.text = normalise(text)
        self.name = name
        self.problems: list[Problem] = []
        self.values: dict[Key, Any] = {}  # the parser's event for each value
        self.keys: dict[Key, Any] = {}
        self.ends: dict[Key, int] = {}  # where each value's last character is, comments aside
        self._end = 0
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = self._size = 0
        self.data = self._read()

    def report(
        self,
        key: Key,
        message: str,
        help: str = "",
        *,
        on_key: bool = False,
        warning: bool = False,
        word: str = "",
    ) -> None:
        """Note a problem with the value at `key`, with its key, or with one word inside the value."""
        while key and key not in self.values:
            key = key[:-1]
        event = (self.keys.get(key) if on_key else None) or self.values.get(key)
        line, column = _place(event.start_mark) if event else (1, 1)
        if event and word:
            start = event.start_mark.index
            whole_word = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
            if found := whole_word.search(self.text, start, event.end_mark.index):
                line += self.text.count("\n", start, found.start())
                column = found.start() - self.text.rfind("\n", 0, found.start())
        severity: Literal["error", "warning"] = "warning" if warning else "error"
        self.problems.append(Problem(self.name, line, column, message, help, severity))

    def refuse_errors(self) -> None:
        if errors := [problem for problem in self.problems if problem.severity == "error"]:
            raise BadFile(list(dict.fromkeys(errors)))

    def _fail(self, mark: Any, message: str, help: str = "") -> NoReturn:
        raise BadFile([Problem(self.name, *_place(mark), message, help)])

    def _read(self) -> Any:
        if len(self.text) > MAX_BYTES:
            self._fail(None, f"the text is larger than {MAX_BYTES >> 20} MiB")
        self._events = yaml.parse(self.text.encode(errors="surrogatepass"), Loader=yaml.CSafeLoader)
        documents: list[Any] = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    first = next(self._events)
                    if getattr(first, "value", None) == "":
                        continue
                    if documents:
                        self._fail(event.start_mark, "a second document begins", "remove this `---`")
                    documents.append(self._value(first, ()))
        except yaml.MarkedYAMLError as error:
            self._fail(error.problem_mark, f"not valid YAML: {error.problem}", _advice(self.text, error))
        except yaml.reader.ReaderError as error:
            line_number = self.text.encode(errors="surrogatepass").count(b"\n", 0, error.position) + 1
            raise BadFile([Problem(self.name, line_number, 1, f"not valid YAML: {error.reason}")]) from error
        return documents[0] if documents else None

    def _spend(self, event: Any, count: int, size: int) -> None:
        self._count += count
        self._size += size
        if self._count > MAX_VALUES or self._size > 2 * MAX_BYTES:
            self._fail(event.start_mark, "too many values, counting each use of an alias")

    def _value(self, event: Any, key: Key) -> Any:
        self.values[key], end = event, event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._fail(event.start_mark, f"unknown alias {quoted(f'*{event.anchor}')}", _QUOTE)
            value, count, size = self._anchors[str(event.anchor)]
            self._spend(event, count, size)
            self._end = self.ends[key] = end
            return value
        if event.tag:
            self._fail(event.start_mark, f"{quoted(event.tag)} reads as a YAML tag", _QUOTE)
        if len(key) > MAX_DEPTH:
            self._fail(event.start_mark, f"nested more than {MAX_DEPTH} levels deep")
        count, size = self._count, self._size
        if isinstance(event, yaml.ScalarEvent):
            self._spend(event, 1, len(event.value))
            value = event.value if event.style else _plain(event.value)
            self._end = end
        else:
            self._spend(event, 1, 0)
            value = self._mapping(key) if isinstance(event, yaml.MappingStartEvent) else self._list(key)
        self.ends[key] = self._end
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - count, self._size - size)
        return value

    def _list(self, key: Key) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(event, (*key, len(items))))
        self._close(event)
        return items

    def _close(self, event: Any) -> None:
        if event.end_mark.index > event.start_mark.index:  # a bracket, not the end of an indented block
            self._end = event.end_mark.index

    def _mapping(self, key: Key) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent) or event.tag:
                self._fail(event.start_mark, "a key must be plain text", _QUOTE)
            self._spend(event, 1, len(event.value))
            inner = (*key, event.value)
            first, self.keys[inner] = self.keys.get(inner), event
            repeated = event.value in items
            items[event.value] = self._value(next(self._events), inner)
            if repeated and first:
                help = f"it is already set on line {first.start_mark.line + 1}"
                self.report(inner, f"duplicate key {quoted(event.value)}", help, on_key=True)
        self._close(event)
        merged = items.pop("<<", [])
        for shared in merged if isinstance(merged, list) else [merged]:
            if not isinstance(shared, dict):
                self._fail(self.keys[(*key, "<<")].start_mark, "`<<` takes a mapping or a list of them")
            items = shared | items
        return items


def _advice(text: str, error: yaml.MarkedYAMLError) -> str:
    line, column = _place(error.problem_mark)
    lines = text.split("\n")[:line]
    before, context = lines[-1][: column - 1], error.context or ""
    if hints := [help for sign, help in _HINTS if sign in "".join(lines[-2:])]:
        return hints[0]
    for words, help in _UNFINISHED:
        if words in context and "escape" not in str(error.problem):
            return help.format(_place(error.context_mark)[0])
    # A key that is indented too far reads as more of the value above it, up to its colon.
    is_key = "mapping values" in str(error.problem) and ":" not in before
    return _INDENT if is_key or ("block" in context and not before.strip()) else _QUOTE


def _place(mark: Any) -> tuple[int, int]:
    return (mark.line + 1, mark.column + 1) if mark else (1, 1)


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] or number[3] else int(text)
    return _WORDS.get(text.lower(), text)
