"""Reads the calls on `tools` out of JavaScript, without running it.

A call is read when its argument is built from literals, constants and the items of a literal list. Everything
else that could reach a tool, or change what a literal means, is a doubt: another use of `tools`, code made
from text, a way to a prototype, or syntax that is not listed here.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from tree_sitter import Language, Node, Parser

from holdwire.analysis import programs

MAX_BYTES = 2_000_000
MAX_STEPS = 100_000
MAX_CALLS = 100
_STEP_SIZE = 20  # characters of a value that cost one step

_VARIABLES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_OPEN_GLOBALS = frozenset({"globalThis", "eval", "Function", "Reflect", "Proxy", "Symbol"})
_OPEN_PROPERTY = re.compile(r"constructor|prototype|prepareStackTrace|caller|callee|__\w+__")
# Globals that may only be called, and only in these ways.
_CALLABLE = {
    "Object": ("keys", "values", "entries"),
    "JSON": ("parse", "stringify"),
    "String": ("", "raw", "fromCharCode", "fromCodePoint"),
}
_SHORT_CIRCUITS = ("&&", "||", "??", "&&=", "||=", "??=")
_EACH = ("map", "forEach")
_KEYED = ("Map", "Set")  # their `forEach` passes a key where a list's passes a number
# Arguments that only name a process which an earlier, judged, call began.
_HANDLES = {("write_stdin", "session_id")}
_KEYWORDS = {"true": True, "false": False, "null": None}
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]+)\}|(.))", re.DOTALL)
_ESCAPED = dict(zip("nrtbfv0", "\n\r\t\b\f\v\0", strict=True)) | dict.fromkeys("\n\u2028\u2029", "")
_PRAGMA = re.compile(rb"\A// @exec:[ -~]*\n")
# Without white space, and with `@` for the call.
_RELAY = re.compile(
    rb"(?:(?:const|let)(\w+)=await@;?)?text\((JSON\.stringify\()?"
    rb"(?(1)\1(?:\.output|\.structuredContent|\.content\[0\]\.text)?|await@)(?(2)\))\);?"
)

Scope = dict[str, Any]  # the variables whose values are known


class Invocation(NamedTuple):
    tool: str
    args: dict[str, Any]
    repeats: bool  # it stands in a loop or a function, so it may run any number of times
    certain: bool = True  # the script has no branch, and no way to end early
    awaited: bool = True  # it ends before the next call begins


class _Computed(Exception):
    """A value that is not known before the script runs."""


class _TooLong(Exception):
    pass


def read(code: str) -> tuple[list[Invocation], list[str]]:
    """The calls that are spelt out, in order, and why there may be others."""
    data = code.encode(errors="replace")
    if len(data) > MAX_BYTES:
        return [], [f"the script is longer than {MAX_BYTES:,} bytes"]
    root = parse(data)
    reader = _Reader()
    try:
        reader.survey(root)
        reader.follow(root, {}, repeats=False)
    except (_TooLong, RecursionError):
        reader.doubts.append("the script has too many parts, or is nested too deep")
    doubts = ["the script is not valid JavaScript"] if root.has_error else reader.doubts
    return reader.calls, list(dict.fromkeys(doubts))


def only_relays(code: str) -> bool:
    """Whether a script makes one call and prints its result, with nothing added, picked out or reshaped."""
    data = code.encode(errors="replace")
    nodes = [parse(data)]
    for node in nodes:
        if _owner(node) == "tools":
            rest = data[: node.start_byte] + b"@" + data[node.end_byte :]
            return _RELAY.fullmatch(b"".join(_PRAGMA.sub(b"", rest).split())) is not None
        nodes += _parts(node)
    return False


def parse(data: bytes) -> Node:
    import tree_sitter_typescript  # most processes never meet a script

    return Parser(Language(tree_sitter_typescript.language_typescript())).parse(data).root_node


class _Use(NamedTuple):
    node: Node
    above: tuple[Node, ...]  # its nearest ancestors, parent first. Asking a node for them walks the tree.


class _Reader:
    def __init__(self) -> None:
        self.calls: list[Invocation] = []
        self.doubts: list[str] = []
        self._uses: defaultdict[str, list[_Use]] = defaultdict(list)
        self._steps = 0
        self._branches = False
        self._awaited: set[Node] = set()
        self._functions: list[Node] = []  # other than one that wraps the whole script

    def _spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS or len(self.calls) > MAX_CALLS:
            raise _TooLong

    # What could go round the calls that are spelt out

    def survey(self, root: Node) -> None:
        self._spend(root.descendant_count // 2)
        pending, subscripts = [_Use(root, (root,) * 5)], []
        while pending:
            node, above = use = pending.pop()
            if node.type in _VARIABLES:
                self._uses[_text(node)].append(use)
            elif node.type == "subscript_expression":
                subscripts.append(_field(node, "index"))
            elif node.type == "await_expression":
                self._awaited.update(_parts(node))
            elif _is(node, "functions") and not _wraps_script(use, root):
                self._functions.append(node)
            self._branches = self._branches or _may_skip(node)
            if not _is_plain(use):
                self._doubt(node)
            if node.type != "string":
                parts = [child for child in node.named_children if child.type != "string_fragment"]
                pending += (_Use(child, (node, *above[:4])) for child in reversed(parts))
        for index in subscripts:
            if index.type != "string" and not self._is_number(index):
                self.doubts.append(f"the script looks up a property by a computed name, `{_shown(index)}`")

    def _doubt(self, node: Node) -> None:
        self.doubts.append(f"the script uses `{_shown(node)}` in a way that could hide a call")

    def _is_number(self, node: Node) -> bool:
        if node.type == "binary_expression":
            operator = _text(_field(node, "operator"))
            return operator in ("-", "*", "%") or (
                operator == "+" and all(map(self._is_number, _parts(node)))
            )
        if node.type == "identifier":
            uses = self._uses[_text(node)]
            self._spend(len(uses))
            changes = [use for use in uses if not _is_read(use)]
            declared = any(
                use.above[0].type in ("variable_declarator", "required_parameter")
                and _is_in(node, use.above[2])
                for use in changes
            )
            return declared and all(map(self._keeps_number, changes))
        return node.type == "number"

    def _keeps_number(self, use: _Use) -> bool:
        parent, parameters, _, arguments, call = use.above
        if parent.type in ("variable_declarator", "augmented_assignment_expression"):
            return _parts(parent)[-1].type == "number"
        if parent.type == "required_parameter" and arguments.type == "arguments":
            is_index = _parts(parameters)[1:] == [parent] and _parts(parent) == [use.node]
            return is_index and _method(call) in _EACH and not any(self._uses.get(name) for name in _KEYED)
        return parent.type == "update_expression"

    # The calls

    def follow(self, node: Node, scope: Scope, *, repeats: bool) -> None:
        self._spend()
        if node.type in ("program", "statement_block"):
            self._spend(len(scope) // 20)
            scope = dict(scope)
            for statement in _parts(node):
                self.follow(statement, scope, repeats=repeats)
                self._declare(statement, node, scope)
        elif unrolled := self._unroll(node, scope):
            name, body, items = unrolled
            for item in items:
                self._spend(len(scope) // 20)
                self.follow(body, scope | {name: item}, repeats=repeats)
        elif body_now := _run_at_once(node):
            self.follow(body_now, scope, repeats=repeats)
        elif node.type != "string":
            for part in _parts(node):
                self.follow(part, scope, repeats=repeats or _is(node, "functions", "loops"))
            if node.type == "call_expression" and _owner(node) == "tools":
                self._call(node, scope, repeats)

    def _declare(self, statement: Node, block: Node, scope: Scope) -> None:
        for declarator in _parts(statement) if statement.type == "lexical_declaration" else ():
            name, given = _field(declarator, "name"), _field(declarator, "value")
            try:
                value = self._value(given, scope)
            except _Computed:
                continue
            if name.type == "identifier" and self._is_constant(name, block, value):
                scope[_text(name)] = value

    def _is_constant(self, name: Node, block: Node, value: Any) -> bool:
        """Whether nothing in the block assigns the name, declares it again, or can change its value."""
        everywhere = self._uses[_text(name)]
        self._spend(len(everywhere))
        uses = [use for use in everywhere if _is_in(use.node, block) and use.node != name]
        if not all(map(_is_read, uses)):
            return False
        if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
            uses = [use for use in uses if not _reads_item(use)]
        return len(uses) < 2 or not isinstance(value, list | dict)

    def _unroll(self, node: Node, scope: Scope) -> tuple[str, Node, list[Any]] | None:
        """The variable, body and items of `for (const x of LIST)` or `LIST.map(x => …)`."""
        if node.type == "for_in_statement" and _text(_field(node, "operator")) == "of":
            name, listed, block = _field(node, "left"), _field(node, "right"), node
        elif _method(node) in _EACH and [part.type for part in _arguments(node)] == ["arrow_function"]:
            listed, [block] = _field(_field(node, "function"), "object"), _arguments(node)
            given = _parameters(block)
            if len(given) not in (1, 2) or any(each.type != "identifier" for each in given):
                return None
            name = given[0]
        else:
            return None
        try:
            items = self._value(listed, scope)
        except _Computed:
            return None
        declared = block != node or node.child_by_field_name("kind") is not None
        if not (declared and name.type == "identifier" and isinstance(items, list)):
            return None
        if _text(_field(node, "kind")) == "var":  # it outlives the loop, so other code can assign it
            return None
        constant = all(self._is_constant(name, block, item) for item in items)
        return (_text(name), _field(block, "body"), items) if constant else None

    def _call(self, node: Node, scope: Scope, repeats: bool) -> None:
        tool, given = _method(node), _arguments(node)
        value: Any = {}
        if given and given[0].type == "object":
            # What is spelt out is judged even beside a part that is not, so that a denial stays one.
            for entry in _parts(given[0]):
                try:
                    value |= self._entry(entry, scope)
                except _Computed:
                    if (tool, _text(_field(entry, "key"))) not in _HANDLES:
                        self.doubts.append(f"the script computes `{_shown(entry)}` for `{tool}`")
        elif given:
            try:
                value = self._value(given[0], scope)
            except _Computed:
                self.doubts.append(f"the script computes the arguments of `{tool}`")
        if len(given) > 1:
            self.doubts.append(f"the script gives `{tool}` more than one argument")
        self._spend(len(str(value)) // _STEP_SIZE)
        args = value if isinstance(value, dict) else {"input": value}
        # An `await` in one of several functions holds up only that function.
        nested = any(_is_in(node, function) for function in self._functions)
        self._spend(len(self._functions) // 20)
        certain = not (repeats or self._branches)
        self.calls.append(Invocation(tool, args, repeats, certain, node in self._awaited and not nested))

    # Values

    def _value(self, node: Node, scope: Scope) -> Any:
        self._spend()
        parts = _parts(node)
        match node.type:
            case "string":
                return _unescaped(_text(node)[1:-1])
            case "template_string":
                return self._template(node, scope, raw=False)
            case "number" | "unary_expression":
                return _number(_text(node))
            case "true" | "false" | "null":
                return _KEYWORDS[node.type]
            case "identifier" | "shorthand_property_identifier" if _text(node) in scope:
                self._spend(len(str(scope[_text(node)])) // _STEP_SIZE)
                return scope[_text(node)]
            case "parenthesized_expression" if parts:
                return self._value(parts[0], scope)
            case "array" if sum(child.type == "," for child in node.children) <= len(parts):
                return [self._value(part, scope) for part in parts]
            case "object":
                return {key: value for part in parts for key, value in self._entry(part, scope).items()}
            case "binary_expression" if _text(_field(node, "operator")) == "+":
                return "".join(_strings([self._value(part, scope) for part in parts]))
            case "call_expression":
                return self._result(node, scope)
        raise _Computed

    def _result(self, call: Node, scope: Scope) -> str:
        """The value of ``String.raw`…` `` or `LIST.join(TEXT)`."""
        given = _field(call, "arguments")
        if (_owner(call), _method(call), given.type) == ("String", "raw", "template_string"):
            return self._template(given, scope, raw=True)
        if _method(call) == "join" and len(_arguments(call)) == 1:
            [separator] = _strings([self._value(_arguments(call)[0], scope)])
            items = _strings(self._value(_field(_field(call, "function"), "object"), scope))
            self._spend(len(separator) * len(items) // _STEP_SIZE)
            return separator.join(items)
        raise _Computed

    def _entry(self, node: Node, scope: Scope) -> dict[str, Any]:
        if node.type == "shorthand_property_identifier":
            return {_text(node): self._value(node, scope)}
        if node.type != "pair" or (key := _field(node, "key")).type not in ("string", "property_identifier"):
            raise _Computed
        name = self._value(key, scope) if key.type == "string" else _text(key)
        return {name: self._value(_field(node, "value"), scope)}

    def _template(self, node: Node, scope: Scope, *, raw: bool) -> str:
        data, at, pieces = node.text or b"", 1, []
        for part in [*(each for each in _parts(node) if each.type == "template_substitution"), None]:
            spelt = data[at : part.start_byte - node.start_byte if part else -1].decode(errors="replace")
            pieces.append(_newlines(spelt) if raw else _unescaped(spelt))
            if part:
                values = [self._value(each, scope) for each in _parts(part)]
                pieces += _strings([str(value) if type(value) is int else value for value in values])
                at = part.end_byte - node.start_byte
        return "".join(pieces)


def _is(node: Node, *groups: str) -> bool:
    return node.type in _kinds(groups)


@cache
def _kinds(groups: tuple[str, ...]) -> frozenset[str]:
    return frozenset(kind for group in groups for kind in programs.listed("code-mode", group))


def _is_plain(use: _Use) -> bool:
    """Whether a node is no way to a tool but a call by name, and no way to the language's own workings."""
    node, (parent, grandparent, *_) = use
    if not _is(node, "plain", "functions", "loops"):
        return False
    if node.type == "comment":
        return node.start_point.row < node.end_point.row or len(_text(node).splitlines()) == 1
    is_key = node.type == "string" and any(node == _field(parent, name) for name in ("key", "index", "name"))
    if not (is_key or node.type.endswith(("identifier", "identifier_pattern"))):
        return True
    name = _text(node).strip("'\"")
    is_callee = parent.type == "member_expression" and _field(grandparent, "function") == parent
    if "\\" in name or _OPEN_PROPERTY.fullmatch(name):
        return False
    if name in _EACH and node.type != "identifier":  # so that these are always a list's own
        return is_callee
    if node.type not in _VARIABLES:
        return True
    if name == "tools":
        return is_callee and _field(grandparent, "arguments").type == "arguments"
    if name in _CALLABLE:
        if not is_callee:
            return "" in _CALLABLE[name] and _field(parent, "function") == node
        method, given = _method(grandparent), _arguments(grandparent)
        # A reviver can put a function under any name.
        revives = method == "parse" and (len(given) != 1 or given[0].type == "spread_element")
        return method in _CALLABLE[name] and not revives
    return name not in _OPEN_GLOBALS


def _may_skip(node: Node) -> bool:
    if node.type == "identifier":
        return _text(node) == "exit"
    operator = node.child_by_field_name("operator")
    return _is(node, "skipping") or (operator is not None and operator.type in _SHORT_CIRCUITS)


def _wraps_script(function: _Use, root: Node) -> bool:
    return _run_at_once(function.above[1]) is not None and root in function.above and len(_parts(root)) == 1


def _is_read(use: _Use) -> bool:
    node, parent = use.node, use.above[0]
    is_value = parent.type != "pair_pattern" and node in (_field(parent, "value"), _field(parent, "right"))
    return is_value or _is(parent, "reading")


def _reads_item(use: _Use) -> bool:
    """Whether this is `list[i]` or `list.length`, as a value."""
    parent = use.above[0]
    is_length = parent.type == "member_expression" and _text(_field(parent, "property")) == "length"
    return (is_length or parent.type == "subscript_expression") and _is_read(_Use(parent, use.above[1:]))


def _run_at_once(node: Node) -> Node | None:
    """The body of `(async () => { … })()`."""
    wrapped = _field(node, "function")
    if node.type == "call_expression" and wrapped.type == "parenthesized_expression":
        for function in _parts(wrapped):
            if function.type == "arrow_function" and not _parameters(function):
                return _field(function, "body") if _text(_field(node, "arguments")) == "()" else None
    return None


def _field(node: Node, name: str) -> Node:
    """The node itself where it has no such field, which no test for a field's kind or text then passes."""
    return node.child_by_field_name(name) or node


def _is_in(node: Node, block: Node) -> bool:
    return block.start_byte <= node.start_byte < block.end_byte


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _arguments(call: Node) -> list[Node]:
    given = _field(call, "arguments")
    return _parts(given) if given.type == "arguments" else [given]


def _parameters(function: Node) -> list[Node]:
    if single := function.child_by_field_name("parameter"):
        return [single]
    return [part for each in _parts(_field(function, "parameters")) for part in _parts(each)]


def _callee(call: Node, field: str) -> Iterator[Node]:
    if call.type == "call_expression" and (callee := _field(call, "function")).type == "member_expression":
        yield _field(callee, field)


def _owner(call: Node) -> str:
    return next((_text(node) for node in _callee(call, "object") if node.type == "identifier"), "")


def _method(call: Node) -> str:
    return next(map(_text, _callee(call, "property")), "")


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _shown(node: Node) -> str:
    """Only a name or a kind, as a value that is cut short could be part of a secret."""
    named = _field(node, "key")
    return _text(named)[:200] if named.type.endswith("identifier") else node.type.replace("_", " ")


def _strings(values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise _Computed
    return values


def _number(text: str) -> int | float:
    if not re.fullmatch(r"-?\d[\d_]{0,14}(?:\.\d{1,20})?(?:e\d)?", text, re.ASCII):
        raise _Computed
    value = float(text.replace("_", ""))
    return int(value) if value.is_integer() else value


def _newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unescaped(text: str) -> str:
    def letter(found: re.Match[str]) -> str:
        if found[4]:
            return _ESCAPED.get(found[4], found[4])
        return chr(min(int(found[1] or found[2] or found[3], 16), 0x10FFFF))

    # JavaScript spells a letter past U+FFFF as two escapes.
    return _ESCAPE.sub(letter, _newlines(text)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
