"""Looks into Python and JavaScript for calls that run commands, change files or connect.

One reader walks the tree-sitter trees of both, and works out values as far as they are spelt. It is no
interpreter: what it cannot work out is unknown, and is not judged. Perl, Ruby, PHP and Lua are respelt as
JavaScript, which is near enough for their calls.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from tree_sitter import Language, Node, Parser

from holdwire.analysis import programs
from holdwire.analysis.javascript import parse
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.secrets.matcher import Sieve
from holdwire.analysis.shell import calls, network, tamper
from holdwire.analysis.shell.calls import ITEM, KEY, MODULE
from holdwire.analysis.shell.repair import MAX_DEPTH, Unreadable
from holdwire.analysis.shell.run import MARK, Run
from holdwire.analysis.shell.syntax import unescape

_SLOT = re.compile(r"#\{([^{}]*)\}|(\$\w+)")
_RESPELT = {"::": ".", "->": ".", "=>": ":", " . ": "+", "..": "+", "my": "", "@": "$"}


def follow(run: Run, code: str, language: str, stdin: str, unspelt: Callable[[str], None]) -> str:
    """Add the effects of code, and return what it prints. `unspelt` is told of code that is not spelt out."""
    run.spend(1 + len(code) // 5000)
    notable = _sieve(language == "python").catches(code.encode(errors="replace")) or run.place.state in code
    if not notable and (code.isascii() or not MARK.search(code)):
        return ""

    def read(pinned: dict[str, str]) -> calls.Program:
        program = calls.Program(run, code, language, stdin, pinned)
        with run.within(""):
            _Reader(program, unspelt).read(code)
        return program

    program = read({})
    for name, value in dict.fromkeys(program.skipped):
        read({name: value})
    if program.peer and programs.pattern("code", "hands-over").search(code):
        network.connect(run, program.peer, "", shell=True)
    return program.printed


@cache
def _sieve(python: bool) -> Sieve:
    """Code with none of these words calls nothing that the table knows."""
    triggers = programs.table("triggers")
    words = triggers["all"] + triggers["python" if python else "other"]
    return Sieve([re.escape(word).encode() for word in words])


@lru_cache(maxsize=64)
def _parse(code: str, python: bool) -> Node:
    import tree_sitter_python

    data = code.encode(errors="replace")
    return Parser(Language(tree_sitter_python.language())).parse(data).root_node if python else parse(data)


def _as_javascript(code: str) -> Iterator[str]:
    """Each statement of another language, with its strings, operators and bare calls respelt."""
    statement, depth, bare = "", 0, 0
    for token in [*programs.pattern("code", "token").findall(code), "\0"]:
        depth += (token in "([") - (token in ")]")
        if token == "\0" or (token in ";\n{}" and depth <= 0):
            yield statement + ")" * bare
            statement, depth, bare = "", 0, 0
        elif token[0] != "#":
            quoted = token[0] in "'\"`" and len(token) > 1
            if re.search(r"\w *$" if quoted else r"\beval +$", statement[-20:]) and token.strip(" ("):
                statement, bare = statement + "(", bare + 1
            if quoted and token[0] != "'":
                text = "`" + _SLOT.sub(r"${\1\2}", token[1:-1].replace("`", "\\`")) + "`"
                statement += f"system({text})" if token[0] == "`" else text
            else:
                spelt = re.sub(r"\$ENV\{\W?(\w+)\W?\}", r"$ENV.\1", _RESPELT.get(token, token))
                statement += json.dumps(token[1:-1], ensure_ascii=False) if quoted else spelt


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def _field(node: Node, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None)


class _Reader:
    def __init__(self, program: calls.Program, unspelt: Callable[[str], None]) -> None:
        self.program, self.run, self.unspelt = program, program.run, unspelt
        self.kinds: dict[str, str] = programs.table("nodes")  # the method that reads each kind of node
        self.uncalled: dict[str, Node] = {}  # the functions of a project's script, until something names them
        self.named: set[str] = set()
        program.evaluate = self.read

    def read(self, code: str) -> str:
        self.run.spend(1 + len(code) // 50)
        language, value = self.program.language, ""
        for piece in [code] if language in ("python", "js") else _as_javascript(code):
            if piece.count("(") - piece.count(")") > 10 * MAX_DEPTH:
                raise Unreadable(f"its code is nested more than {MAX_DEPTH} deep")
            root = _parse(piece, language == "python")
            for mark in () if piece.isascii() else MARK.finditer(piece):
                self.run.spend(1 + mark.start() // 50_000)
                at = len(piece[: mark.start()].encode(errors="replace"))
                if not re.search("string|comment", (root.descendant_for_byte_range(at, at + 4) or root).type):
                    self.unspelt(mark[0])
            value = self.value(root)
        return value

    def value(self, node: Node | None) -> str:
        if node is None:
            return ""
        value: str = getattr(self, "_" + self.kinds.get(node.type, "parts"))(node)
        if len(value) > 50_000:
            self.run.spend(len(value) // 10_000)
        return value

    def _parts(self, node: Node) -> str:
        return "".join([self.value(child) for child in node.named_children])

    def _statements(self, node: Node) -> str:
        for child in node.named_children:
            self.value(child)
        return ""

    def _items(self, node: Node) -> str:
        return ITEM.join(filter(None, [self.value(child) for child in node.named_children]))

    def _number(self, node: Node) -> str:
        return _text(node)

    def _string(self, node: Node) -> str:
        raw, text = "r" in _text(node.child(0)).lower(), ""
        for child in node.named_children:
            if child.type in ("interpolation", "template_substitution"):
                text += self.value(child.named_child(0)).replace(MODULE, UNKNOWN) or UNKNOWN
            elif child.type not in ("string_start", "string_end"):
                text += _text(child) if raw else unescape(_text(child))
        if text.startswith(self.run.place.state + "/"):  # whatever is done with it
            tamper.named(self.run, [text])
        return text

    def _pair(self, node: Node) -> str:
        key = _text(_field(node, "key", "name")).strip("'\"`") + KEY
        return ITEM.join(key + item for item in self.value(_field(node, "value")).split(ITEM))

    def _operator(self, node: Node) -> str:
        left, right = self.value(_field(node, "left")), self.value(_field(node, "right"))
        operator = _text(_field(node, "operator"))
        if operator == "%" and "%s" in left:
            fills = iter(right.split(ITEM))
            return re.sub("%s", lambda _: next(fills, UNKNOWN), left)
        listed = ITEM in left or ITEM in right
        return left + ("/" if operator == "/" else "" if operator == "+" and not listed else ITEM) + right

    def _either(self, node: Node) -> str:
        """Both sides of `a if test else b` are its values."""
        values = [self.value(child) for child in node.named_children]
        del values[self.program.language == "python"]
        return ITEM.join(values)

    def _branch(self, node: Node) -> str:
        test = _text(_field(node, "condition", "value")) if self.run.settled else ""
        asked = programs.pattern("code", "asks-arguments").search(test)
        if asked and not self.is_asked(asked[asked.lastindex or 0]):
            return "".join(map(self.value, node.children_by_field_name("alternative")))
        self.program.doubted.update(self.program.names)
        return self._statements(node)

    def is_asked(self, name: str) -> bool:
        """Whether a script's arguments name a subcommand, an option or a function."""
        return name.strip("-").replace("-", "_") in self.run.variables.get("@", "").replace("-", "_")

    def _function(self, node: Node) -> str:
        name = _text(_field(node, "name"))
        if self.run.settled and not (name in self.named or self.is_asked(name)):
            self.uncalled[name] = node
            return ""
        return self._statements(node)

    def _assignment(self, node: Node) -> str:
        left, right = _field(node, "left", "name", "alias"), _field(node, "right", "value")
        if node.type == "as_pattern":
            right = node.named_child(0)
        if left is None or right is None:
            return self._statements(node)
        if self.run.settled and right.type in ("arrow_function", "function_expression"):
            return self._function(node)
        if left.type == "object_pattern":
            dotted, _ = self.reference(right)
            for member in left.named_children if dotted else ():
                name, *alias = re.findall(r"[\w$]+", _text(member)) or [""]
                self.program.names[alias[0] if alias else name] = f"{MODULE}{dotted}.{name}"
            return ""
        value = self.value(right)
        if left.type in ("attribute", "member_expression", "subscript", "subscript_expression"):
            if (variable := calls.ENVIRONMENT.fullmatch(self.reference(left)[0])) and variable[1]:
                self.run.variables[variable[1]] = value
        else:
            self.program.assign(_text(left), value)
        self.value(_field(node, "body"))  # of a loop
        return value

    def _import(self, node: Node) -> str:
        source = _field(node, "module_name", "source")
        module = _text(source).strip("'\"").removeprefix("node:").replace("/", ".")
        waiting = [child for child in node.named_children if child != source]
        for child in waiting:
            name = _text(_field(child, "name") or child)
            if child.type == "wildcard_import":
                starred = programs.table("starred").get(module, "").split()
                self.program.names |= {name: f"{MODULE}{module}.{name}" for name in starred}
            elif child.type in ("dotted_name", "aliased_import", "import_specifier"):
                dotted = f"{module}.{name}".lstrip(".")
                self.program.names[_text(_field(child, "alias")) or name] = MODULE + dotted
            elif child.type == "identifier":
                self.program.names[name] = MODULE + module
            else:
                waiting += child.named_children
        return ""

    def name(self, node: Node | None) -> str:
        """A name that is used. A function that waited for it is followed now."""
        self.named.add(name := _text(node))
        if function := self.uncalled.pop(name, None):
            self._statements(function)
        return name

    def _reference(self, node: Node) -> str:
        dotted, value = self.reference(node)
        return self.program.attribute(dotted, value) if dotted else value

    def reference(self, node: Node | None) -> tuple[str, str]:
        """A dotted name, and the value that it is looked up on, if that is known."""
        program, kind = self.program, node.type if node else ""
        if node is None or self.kinds.get(kind) != "reference":
            value = self.value(node)
        elif kind.endswith(("identifier", "import")):
            value = program.names.get(name := self.name(node), MODULE + name)
        elif kind in ("attribute", "member_expression"):
            dotted, value = self.reference(_field(node, "object"))
            return f"{dotted[-100:]}.{self.name(_field(node, 'attribute', 'property'))}", value
        elif kind.startswith("subscript"):
            dotted, value = self.reference(_field(node, "value", "object"))
            return f"{dotted}.{self.value(_field(node, 'subscript', 'index'))}", value
        else:
            dotted, receiver = self.reference(_field(node, "function", "constructor"))
            given = _field(node, "arguments")
            listed = given.named_children if given and "argument" in given.type else [given]
            value = program.call(dotted, receiver, list(filter(None, map(self.value, listed))))
            if programs.pattern("code", "every-row").search(dotted):
                return dotted, ""  # the next call may delete them
        return (value[1:], "") if value[:1] == MODULE and ITEM not in value else ("", value)
