"""The structural rules of `rules.yaml`: tree-sitter queries, some of which ask where a value came from."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct
from tree_sitter import Node

from holdwire.repo.checks.source import RULES, SourceFile, ancestors
from holdwire.repo.diagnostic import Diagnostic, Severity

_FUNCTIONS = (
    "function_definition", "function_declaration", "arrow_function", "function_expression",
    "method_definition",
)  # fmt: skip
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_CALLS = ("call", "call_expression")
_CAPTURE = re.compile(r"\$([a-z]+)")


class SyntaxRule(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    language: str
    needs: str  # a pattern without which the query cannot match, so that most files skip it
    query: str  # `@at` is reported, `@value` must come from the origin, and `@fix` is replaced
    message: str
    help: str
    fix: str | None = None
    origin: str = ""
    unless: str = ""  # a pattern in the enclosing function that shows care
    severity: Severity = "error"
    tags: tuple[str, ...] = ()


class Origin(Struct, frozen=True, forbid_unknown_fields=True):
    expression: str  # matches a call's function or a member's object
    decorator: str = "(?!)"  # the parameters of a function with it have this origin
    names: str = "(?!)"  # a variable of such a name says that it has this origin


_ORIGINS = msgspec.convert(RULES["origins"], dict[str, Origin])
_SYNTAX = msgspec.convert(RULES["rules"], list[SyntaxRule])


def check(source: SourceFile) -> Iterator[Diagnostic]:
    flows: dict[str, _Flow] = {}
    for rule in _SYNTAX:
        if rule.language != source.language or not re.search(rule.needs.encode(), source.data):
            continue
        seen = set()
        for match in source.matches(rule.query):
            at = match["at"]
            if rule.origin:
                flow = flows.get(rule.origin) or flows.setdefault(rule.origin, _Flow(source, rule.origin))
                if not flow.reaches(match["value"]):
                    continue
            if at.id in seen or (rule.unless and re.search(rule.unless, source.text(_scope(at)))):
                continue
            seen.add(at.id)
            fix = None
            if rule.fix is not None and (part := match.get("fix")):
                text = _filled(rule.fix, match, source)
                fix = source.fix(f"write `{text}`", *part.byte_range, text)
            yield source.report(
                *at.byte_range, rule.id, rule.message, rule.help, fix, rule.severity, tags=rule.tags
            )


def _filled(template: str, match: dict[str, Node], source: SourceFile) -> str:
    return _CAPTURE.sub(lambda name: source.text(match[name[1]]), template)


def _scope(node: Node) -> Node:
    above = [node, *ancestors(node)]
    return next((each for each in above[1:] if each.type in _FUNCTIONS), above[-1])


def _below(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.named_children


class _Flow:
    """Which names hold a value of one origin. It follows assignments within a function, in their order."""

    def __init__(self, source: SourceFile, name: str) -> None:
        origin = _ORIGINS[name]
        self._source = source
        self._expression = re.compile(origin.expression)
        self._names = re.compile(origin.names)
        self._since: dict[tuple[int, str], int] = {}  # by scope and name: from which offset
        self._present = any(re.search(each.encode(), source.data) for each in msgspec.structs.astuple(origin))
        for match in source.matches(RULES["assignments"][source.language]) if self._present else ():
            if "decorator" in match:
                gains = bool(re.match(origin.decorator, source.text(match["decorator"])))
            else:
                gains = self.reaches(match["value"])
            for node in _below(match["name"]) if gains else ():
                if node.type in _NAMES and source.text(node) not in ("self", "ctx", "context"):
                    key = _scope(match["name"]).id, source.text(node)
                    self._since.setdefault(key, match.get("value", node).end_byte)

    def reaches(self, value: Node) -> bool:
        if not self._present:
            return False
        scopes = [each.id for each in ancestors(value) if each.type in _FUNCTIONS or not each.parent]
        waiting = [value]
        while waiting:
            node = waiting.pop()
            if node.type in _NAMES:
                name = self._source.text(node)
                if self._names.match(name):
                    return True
                if any(self._since.get((scope, name), node.end_byte) <= node.start_byte for scope in scopes):
                    return True
                continue
            head = node.child_by_field_name("function") if node.type in _CALLS else None
            member = node.type in ("attribute", "member_expression")
            written = self._source.text(head or node)[-200:] if head or member else ""
            if head and re.search(RULES["cleaners"], written):
                continue
            if written and self._expression.search(written + "(" * bool(head)):
                return True
            if node.type in ("subscript", "subscript_expression") or member:  # `TABLE[choice]` is the table's
                waiting += node.named_children[:1]
            elif node.type not in _FUNCTIONS:
                waiting += node.named_children[node.type in ("keyword_argument", "pair") :]
        return False
