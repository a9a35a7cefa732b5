"""Parses shell text with tree-sitter into the few kinds of node that the walk needs."""

from __future__ import annotations

import re
import threading
from itertools import pairwise

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Parser
from tree_sitter import Node as Syntax

from holdwire.analysis import programs
from holdwire.analysis.shell.repair import ELEMENT, LIFTED, MAX_DEPTH, Invalid, Lifted, Unreadable, repair

MAX_BYTES = 200_000  # of a command without its heredocs
MAX_OPERATORS = 4_000


class Variable(Struct):
    name: str
    quoted: bool
    operator: str = ""  # such as `:-` or `%`
    argument: Word = ""


class Substitution(Struct):
    body: Node
    quoted: bool
    opener: str  # `$(`, `<(` or `>(`


class Command(Struct):
    words: list[Word]
    assignments: list[tuple[str, Word]] = []  # a name that ends in `+` is appended to
    redirects: list[tuple[str, Word]] = []
    body: Node | None = None  # a compound command that the redirections apply to


class Block(Struct):
    # `sequence`, `pipeline`, `subshell`, `for`, `while`, `function`,
    # `branch` (may be skipped) or `choice` (of one)
    kind: str
    items: list[Node]
    name: str = ""  # of a branch or choice: `if`, `unless` or `case`
    words: list[Word] = []  # of a loop, its values; of a function, its text; of a `case`, its subject
    bare: bool = False  # no bracket or keyword closes it


Node = Command | Block
Part = str | Variable | Substitution
Word = str | list[Part]

_LANGUAGE = Language(tree_sitter_bash.language())
_LOCAL = threading.local()
# Most commands are only plain words, `|` and `&&`. They need no grammar, which halves their cost.
_KEYWORD = r"(?:if|then|else|elif|fi|for|while|until|do|done|case|esac|function|select)(?![^ ])"
_WORDS = rf"""(?!{_KEYWORD})[\w./-]++(?: ++(?:[\w./:,@%+*~=^-]++|'[^']*+'|"[^"\\$`]*+")(?![^ ]))*+"""
_PLAIN = re.compile(rf"{_WORDS}(?: (?:\||&&) {_WORDS})*+")
_PLAIN_WORDS = re.compile(r"""'[^']*'|"[^"]*"|[^ ]+""")
_OPERATORS = re.compile(rb"[;&|<>(){}\[\n]")
# After `{`, the grammar calls C's `isdigit`, which reads out of bounds for a wide character and can crash.
_WIDE = re.compile(rb"(\{[\d.]*+)([\x80-\xff]++)")
_EXPANSION = re.compile(r"([#!]?)(\w+|[@*#?$!-])(?:\[[@*\w]*\])?(:?[-=+?]|##?|%%?|//?|)(.*)", re.S)
_IN_QUOTES = re.compile(r'\\([$`"\\])')
_ESCAPE = re.compile(
    r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U000[0-9a-eA-E][0-9a-fA-F]{4}|0?[0-7]{1,3}|.)", re.S
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "\\": "\\", "'": "'", '"': '"'}
_BLOCKS = {
    "program": "sequence", "compound_statement": "sequence", "do_group": "sequence", "pipeline": "pipeline",
    "negated_command": "sequence", "variable_assignments": "sequence", "subshell": "subshell",
    "elif_clause": "sequence", "else_clause": "sequence", "while_statement": "while",
    "case_item": "sequence", "c_style_for_statement": "sequence",
}  # fmt: skip
_ENDS = (b";", b"&&", b"||", b"&")


def parse(text: str) -> Node:
    """Raises `Unreadable` for text that is no valid command, or is past a limit."""
    if node := _plain(text):
        return node
    lifted: Lifted = []
    return _Reader(repair(text, lifted), lifted, 0).root()


def unescape(text: str) -> str:
    """Backslash escapes as `$'...'`, `printf` and most languages read them."""

    def letter(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, match[0])

    return _ESCAPE.sub(letter, text) if "\\" in text else text


def _plain(text: str) -> Node | None:
    if len(text) > 2000 or not _PLAIN.fullmatch(text):
        return None
    quoted = "'" in text or '"' in text
    if not (quoted or "|" in text or "&" in text):
        return Command([*text.split()])
    words: list[Word] = []
    stages: list[Node] = [Command(words)]
    steps = [stages]
    for word in _PLAIN_WORDS.findall(text) if quoted else text.split():
        if word == "|":
            stages.append(Command(words := []))
        elif word == "&&":
            stages = [Command(words := [])]
            steps.append(stages)
        else:
            words.append(word[1:-1] if word[0] in "'\"" else word)
    items = [each[0] if len(each) == 1 else Block("pipeline", each) for each in steps]
    return items[0] if len(items) == 1 else Block("sequence", items, bare=True)


def _lacks_only_names(root: Syntax) -> bool:
    """The grammar wants a program in `x=$(y) > file`, and the shell does not."""
    faulty = [root]
    for syntax in faulty:
        if syntax.is_error or syntax.is_missing:
            return False
        children = syntax.children
        nameless = syntax.type == "command" and len(children) > 1 and not children[-1].text
        for before, child in pairwise([syntax, *(children[:-1] if nameless else children)]):
            ends = before.type == "file_redirect" and syntax.type == "command" and child.text in _ENDS
            if child.has_error and not ends:
                faulty.append(child)
    return True


class _Reader:
    def __init__(self, text: str, lifted: Lifted, depth: int) -> None:
        if len(text) > MAX_BYTES:
            raise Unreadable(f"it is longer than {MAX_BYTES} characters, heredocs apart")
        self.source = text.encode(errors="replace") + b"\n"
        self.lifted = lifted
        self.depth = depth

    def root(self) -> Node:
        # The grammar's error recovery is quadratic in the number of operators.
        if len(self.source) > MAX_OPERATORS:
            bare = re.sub(rb"""'[^']*+'|"(?:[^"\\$]|\\.|\$(?!\())*+\"""", b"", self.source)
            if len(_OPERATORS.findall(bare)) > MAX_OPERATORS:
                raise Unreadable(f"it has more than {MAX_OPERATORS} operators")
        if not hasattr(_LOCAL, "parser"):
            _LOCAL.parser = Parser(_LANGUAGE)
        narrow = _WIDE.sub(lambda found: found[1] + b"x" * len(found[2]), self.source)  # offsets stay
        root = _LOCAL.parser.parse(narrow).root_node
        if root.has_error and not _lacks_only_names(root):
            raise Invalid("it is not valid shell syntax")
        return self.node(root)

    def text(self, syntax: Syntax) -> str:
        return self.source[syntax.start_byte : syntax.end_byte].decode()

    def node(self, syntax: Syntax) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
        kind = syntax.type
        node: Node
        if kind in ("command", "declaration_command", "unset_command"):
            node = self.command(syntax)
        elif kind in _BLOCKS:
            items = [self.node(child) for child in syntax.named_children]
            node = Block(_BLOCKS[kind], items, bare=kind in ("pipeline", "negated_command"))
            node = items[0] if kind == "program" and len(items) == 1 else node
        elif kind == "if_statement":
            node = self.conditional(syntax)
        elif kind == "case_statement":
            node = self.case(syntax)
        elif kind == "list":
            node = self.chain(syntax)
        elif kind == "redirected_statement":
            node = self.redirected(syntax.named_children)
        elif kind == "variable_assignment":
            node = Command([], [self.assignment(syntax)])
        elif kind == "for_statement":
            name, *values, body = syntax.named_children
            words = [self.word(value) for value in values] or [[Variable("@", True)]]
            node = Block("for", [self.node(body)], self.text(name), words)
        elif kind == "function_definition":
            name, *rest = syntax.named_children
            node = Block("function", [self.redirected(rest)], self.text(name), [self.text(syntax)])
        elif kind == "test_command" and len(parts := syntax.named_children) == 1 and parts[0].child_count < 4:
            node = Command(["test", *(self.word(part) for part in parts[0].children or parts)])
        else:  # a test, arithmetic or a case pattern: only its substitutions run
            node = Command(["test", self.word(syntax)])
        self.depth -= 1
        return node

    def conditional(self, syntax: Syntax) -> Node:
        then = next((child.start_byte for child in syntax.children if child.type == "then"), 0)
        test: list[Node] = []
        body: list[Node] = []
        arms: list[Node] = [Block("sequence", body)]
        for child in syntax.named_children:
            part = arms if child.type.endswith("_clause") else test if child.start_byte < then else body
            part.append(self.node(child))
        if not any(child.type == "else_clause" for child in syntax.children):
            arms.append(Block("sequence", []))
        return Block("sequence", [*test, Block("choice", arms, "if" * (len(test) == 1))])

    def case(self, syntax: Syntax) -> Node:
        items = [child for child in syntax.named_children if child.type == "case_item"]
        subject = [self.node(child) for child in syntax.named_children if child.type != "case_item"]
        arms = [self.node(item) for item in items]
        if any(child.type in (";&", ";;&") for item in items for child in item.children):  # several may run
            return Block("sequence", [*subject, *(Block("branch", [arm]) for arm in arms)])
        if not any(value.text == b"*" for item in items for value in item.children_by_field_name("value")):
            arms.append(Block("sequence", []))
        for arm, item in zip(arms, items, strict=False):
            if isinstance(arm, Block):
                arm.words = [self.text(value).strip("'\"") for value in item.children_by_field_name("value")]
        word = self.word(syntax.named_children[0])
        return Block("sequence", [*subject, Block("choice", arms, "case", [word])])

    def chain(self, syntax: Syntax) -> Node:
        """`a && b || c`, flattened without recursion. What follows `||` or a test may be skipped."""
        links = []
        while syntax.type == "list":
            syntax, operator, *_, right = syntax.children
            links.append((operator.type, right))
        top = block = Block("sequence", [self.node(syntax)], bare=True)
        for joiner, right in reversed(links):
            last, item = block.items[-1], self.node(right)
            if joiner == "||" and block is not top and len(block.items) == 1:  # `test && a || b`
                block.kind, block.items = "choice", [last, Block("sequence", [item], bare=True)]
                block = top
            elif joiner == "||":
                block = top
                top.items.append(Block("branch", [item], "unless", bare=True))
            elif block is top and _may_skip(last, item):
                block = Block("branch", [item], "if", bare=True)
                top.items.append(block)
            else:
                block.items.append(item)
        return top

    def redirected(self, children: list[Syntax]) -> Node:
        whole = Block("sequence", [Command([])])
        if children[0].type != "file_redirect":
            whole.items[0] = self.node(children[0])
        # The grammar hangs redirections on a whole list or pipeline; they belong to its last command.
        parent = whole
        while isinstance(last := parent.items[-1], Block) and last.bare:
            parent = last
        last = parent.items[-1]
        command = last if isinstance(last, Command) else Command([], body=last)
        parent.items[-1] = command
        for child in children:
            if child.type == "file_redirect":
                self.redirect(child, command)
        return whole.items[0]

    def redirect(self, syntax: Syntax, command: Command) -> None:
        operator = ""
        words: list[Word] = []
        end = -1
        for child in syntax.children:
            if child.type == "file_descriptor" or not (child.is_named or words):
                operator += self.text(child)
            else:
                end = self.add(words, child, end)
        if operator.endswith("-"):
            words.insert(0, "-")
        command.redirects.append((operator.rstrip("-"), words[0] if words else ""))
        command.words += words[1:]

    def command(self, syntax: Syntax) -> Node:
        if node := _plain(self.text(syntax)):
            return node
        commands = [Command([])]
        end = -1
        for child in syntax.children:
            # The grammar sometimes runs on into the next line.
            if end >= 0 and b"\n" in self.source[end : child.start_byte + 1]:
                commands.append(Command([]))
            command, kind = commands[-1], child.type
            if kind == "ERROR":  # the end of a command that has no program
                commands.append(Command([]))
            elif kind == "variable_assignment":
                command.assignments.append(self.assignment(child))
            elif kind == "file_redirect":
                self.redirect(child, command)
            elif kind == "subshell":
                command.body = self.node(child)
            else:
                self.add(command.words, child, end)
            end = child.end_byte
        return commands[0] if len(commands) == 1 else Block("sequence", list(commands), bare=True)

    def add(self, words: list[Word], syntax: Syntax, end: int) -> int:
        """Add a word, or go on with the last one when no space lies between them."""
        word = self.word(syntax)
        if words and end == syntax.start_byte and self.source[end] not in b" \t\n":
            word = _joined([*_parts(words.pop()), *_parts(word)])
        words.append(word)
        return syntax.end_byte

    def assignment(self, syntax: Syntax) -> tuple[str, Word]:
        name, operator, *value = syntax.children
        parts = [part for child in value for part in _parts(self.word(child))]
        if name.type == "subscript":
            index = Substitution(self.node(name), True, "$(")
            return self.text(name).partition("[")[0] + "+", [ELEMENT, *parts, index]
        return self.text(name) + operator.type[:-1], _joined(parts)

    def word(self, syntax: Syntax, quoted: bool = False) -> Word:
        kind = syntax.type
        if kind == "raw_string":
            return self.text(syntax).lstrip()[1:-1]
        if kind == "ansi_c_string":
            return unescape(self.text(syntax)[2:-1])
        if kind == "string":
            return self.string(syntax)
        if kind in ("simple_expansion", "expansion"):
            return self.expansion(self.text(syntax).strip().strip("${}") or "$", quoted)
        if kind in ("command_substitution", "process_substitution"):
            body = Block("subshell", [self.inner(child) for child in syntax.named_children])
            return [Substitution(body, quoted, self.text(syntax).lstrip()[:2])]
        if not syntax.child_count:
            text = self.text(syntax).lstrip(" \t\n")
            if "$(" in text:
                raise Unreadable("a substitution stands where it cannot be read")
            return text
        self.depth += 1
        if self.depth > 4 * MAX_DEPTH:
            raise Unreadable("an expression is nested too deep")
        parts: list[Part] = []
        for child in syntax.named_children if kind == "array" else syntax.children:
            parts += _parts(self.word(child, quoted))
            parts += ELEMENT * (kind == "array")
        self.depth -= 1
        return _joined(parts)

    def inner(self, syntax: Syntax) -> Node:
        if syntax.type != "file_redirect":
            return self.node(syntax)
        command = Command(["cat"])  # `$(< file)`
        self.redirect(syntax, command)
        return command

    def string(self, syntax: Syntax) -> Word:
        parts: list[Part] = []
        at = self.source.index(b'"', syntax.start_byte) + 1
        for child in syntax.named_children:
            if child.type != "string_content":
                start = self.source.index(b"$", child.start_byte)
                parts.append(_IN_QUOTES.sub(r"\1", self.source[at:start].decode()))
                parts += _parts(self.word(child, True))
                at = child.end_byte
        rest = self.source[at : syntax.end_byte - 1].decode()
        parts.append(_IN_QUOTES.sub(r"\1", rest) if "\\" in rest else rest)
        return _joined(parts)

    def expansion(self, source: str, quoted: bool) -> Word:
        if source.startswith(LIFTED) and source[len(LIFTED) :].isdecimal():
            index = int(source[len(LIFTED) :][:6])
            kind, source = self.lifted[index] if index < len(self.lifted) else ("text", "")
            if kind != "expansion":
                return source if kind == "text" else self.template(source)
        match = _EXPANSION.fullmatch(source)
        if match is None:
            return [Variable("RANDOM", quoted, "?", self.template(source))]
        prefix, name, operator, argument = match.groups()
        if len(argument) > 1 and argument[0] == argument[-1] == '"':
            argument = argument[1:-1]
        return [Variable(name, quoted, prefix * 3 or operator or argument[:1], self.template(argument))]

    def template(self, text: str) -> Word:
        if "$" not in text and "`" not in text:
            return text
        lifted: Lifted = []
        quoted = repair(text, lifted, template=True, depth=self.depth)
        command = _Reader(f': "{quoted}"', lifted, self.depth + 1).root()
        if not isinstance(command, Command) or len(command.words) != 2:
            raise Invalid("a heredoc or expansion is not valid shell syntax")
        return command.words[1]


def _may_skip(left: Node, right: Node) -> bool:
    """Whether `left && right` is a way to write `if`, rather than two steps of one job."""
    name = "".join(map(str, left.words[:1])) if isinstance(left, Command) else None
    assigns = isinstance(right, Command) and bool(right.assignments) and right.words[:1] in ([], ["export"])
    return name in programs.words("tests") or (assigns and name not in ("", *programs.words("reliable")))


def _parts(word: Word) -> list[Part]:
    return [word] if isinstance(word, str) else word


def _joined(parts: list[Part]) -> Word:
    literal = [part for part in parts if isinstance(part, str)]
    return "".join(literal) if len(literal) == len(parts) else parts
