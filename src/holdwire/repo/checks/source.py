"""One file as the built-in checks see it. It is parsed only if one of them asks."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import yaml
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from holdwire.repo.diagnostic import Diagnostic, Edit, Fix, Severity
from holdwire.repo.engines.table import SCRIPTS, kind_of
from holdwire.repo.settings import RepoSettings
from holdwire.repo.view import FileTree

RULES: dict[str, Any] = yaml.load(Path(__file__).with_name("rules.yaml").read_bytes(), yaml.CSafeLoader)
PROSE = (".md", ".mdx", ".mdc", ".rst", ".txt", ".adoc")
MAX_DEPTH = 300

_CLOSED = re.compile(rb"""\\.|"(?:\\.|[^"\\])*+"|`[^`]*`|(?<![\w&<])'(?:\\.|[^'\\])*+'""")
_OPENING = re.compile(rb"(?<![\w&<])'")  # no apostrophe, and no lifetime in Rust

Declared = Callable[[str, str], list[frozenset[str]]]  # by language and folder: each manifest's packages


class FileTooLarge(Exception):
    """A file is past a limit of the checks. The message says how."""


@cache
def _grammar(name: str) -> Language:
    if name == "python":
        import tree_sitter_python

        return Language(tree_sitter_python.language())
    import tree_sitter_typescript as scripts

    return Language(scripts.language_typescript() if name == "typescript" else scripts.language_tsx())


@cache
def _query(grammar: str, text: str) -> Query:
    return Query(_grammar(grammar), text)


class SourceFile:
    def __init__(self, path: str, view: FileTree, settings: RepoSettings, declared: Declared) -> None:
        self.path = path
        self.document = view.document(path)
        self.data = self.document.data
        self.view = view
        self.settings = settings
        self.declared = declared
        self.kind = kind_of(self.path)
        self.language = "python" if self.kind in (".py", ".pyi") else "script" if self.kind in SCRIPTS else ""
        # JavaScript is read as TSX, which it is a subset of. In plain TypeScript, `<T>x` is a cast.
        plain = self.kind in (".ts", ".mts", ".cts")
        self._grammar = "python" if self.language == "python" else "typescript" if plain else "tsx"

    @cached_property
    def tree(self) -> Node:
        return Parser(_grammar(self._grammar)).parse(self.data).root_node

    def matches(self, query: str) -> Iterator[dict[str, Node]]:
        for _, captures in QueryCursor(_query(self._grammar, query)).matches(self.tree):
            if captures:
                yield {name: nodes[0] for name, nodes in captures.items()}

    def node_at(self, offset: int) -> Node:
        return self.tree.descendant_for_byte_range(offset, offset + 1) or self.tree

    def before(self, offset: int) -> bytes:
        """The last 200 bytes of the line up to an offset."""
        return self.data[max(offset - 200, 0) : offset].rpartition(b"\n")[2]

    def is_quoted(self, offset: int) -> bool:
        """Whether an offset is in a string that opened on its line. For files that are not parsed."""
        rest = _CLOSED.sub(b"", self.before(offset))
        return b'"' in rest or b"`" in rest or bool(_OPENING.search(rest))

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode(errors="replace")

    def fix(self, title: str, start: int, end: int, text: str, *, safe: bool = False) -> Fix:
        edit = Edit(self.document.span(start, end), text.replace("\n", self.document.newline))
        return Fix(title, (edit,), safe)

    def report(
        self,
        start: int,
        end: int,
        rule: str,
        message: str,
        help: str,
        fix: Fix | None = None,
        severity: Severity = "error",
        *,
        tags: tuple[str, ...] = (),
        subject: str = "",
    ) -> Diagnostic:
        span = self.document.span(start, end)
        return Diagnostic(self.path, span, rule, message, help, fix, severity, tags, subject)


def ancestors(node: Node) -> Iterator[Node]:
    for _ in range(MAX_DEPTH):
        if (parent := node.parent) is None:
            return
        yield (node := parent)
    raise FileTooLarge(f"is nested more than {MAX_DEPTH} deep")
