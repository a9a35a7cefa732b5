"""A structured result, taken apart into cells: JSON, Python reprs, YAML, letters, tables and MCP content.

A real parser draws the borders, so text inside one cell cannot pose as another.
"""

import ast
import csv
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from holdwire.flow import words

_DEEPEST = 32
_LONGEST_YAML = 256 * 1024  # its parser is the slowest by far
_YAML = re.compile(r"(?:---\n)?(?:- |[\w-]{1,64}+:\s)")
_REPR = re.compile(r"[\[{(]|\w{1,64}+\(")
_HEADER = re.compile(r"([^\W\d][\w -]{0,30}+)(?:: |：) *+(.*+)")
_BLANK = re.compile(r"\r?\n[ \t\r]*+\n")
_RULE = re.compile(r"[\s|:+-]*+")


class Cell(Struct, frozen=True):
    """One value, with its key and the plain values of the record that it belongs to."""

    key: str
    text: str
    record: dict[str, str]


def cells(text: str) -> list[Cell]:
    """The cells of a result. There are none when it has no structure."""
    found: list[Cell] = []
    pending: list[tuple[str, Any, dict[str, str]]] = [("", _parse(text), {})]
    for key, value, record in pending:
        if type(value) is str:
            found.append(Cell(key, value, record))
        elif isinstance(value, dict):
            if value.get("type") == "text" and isinstance(text := value.get("text", 0), str):
                # An MCP content block wraps the real result. Only the outermost is unwrapped.
                inner = None if "type" in record else _parse(text)
                pending.append(("text", text if inner is None else inner, {"type": "text"}))
                continue
            own = {str(k): str(item) for k, item in value.items() if isinstance(item, (str, int))}
            record = own | {"type": "text"} if "type" in record else own
            pending += [(str(k), item, record) for k, item in value.items()]
            found += [Cell("", name, record) for name in map(str, value) if not name.isidentifier()]
        elif isinstance(value, list):
            pending += [(key, item, record) for item in value]
        elif value is not None:
            found.append(Cell(key, str(value), record))
    return found


def _parse(text: str) -> Any:
    text = text.strip()
    try:
        if _REPR.match(text):
            try:
                return msgspec.json.decode(text)
            except msgspec.DecodeError:
                return _literal(ast.parse(text, mode="eval").body)
        if _YAML.match(text) and len(text) <= _LONGEST_YAML:
            return _yaml(text) or _letter(text)
        return _letter(text) or _table(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError, csv.Error):
        return None


def _literal(node: ast.expr | None) -> Any:
    """The data in a repr. A constructor, such as `Mail(sender='…')`, is a record."""
    match node:
        case ast.Constant(value):
            return str(value) if isinstance(value, int) else value  # too long a number fails here
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(_, items, named):
            return [*map(_literal, items), {str(one.arg): _literal(one.value) for one in named}]
    return None


def _yaml(text: str) -> Any:
    """Built from events, so that neither aliases nor nesting can multiply the work."""
    import yaml

    open_: list[list[Any]] = [[]]
    line = 0
    try:
        for event in iter(getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event, None):
            if type(event) is yaml.ScalarEvent:
                open_[-1].append(event.value)
                continue
            if isinstance(event, yaml.AliasEvent):
                open_[-1].append(None)
            elif isinstance(event, yaml.CollectionStartEvent):
                open_.append([])
                line = event.start_mark.line if len(open_) == 3 and event.start_mark else line
            elif isinstance(event, yaml.SequenceEndEvent):
                items = open_.pop()
                open_[-1].append(items)
            elif isinstance(event, yaml.MappingEndEvent):
                items = open_.pop()
                record = dict(zip(map(str, items[::2]), items[1::2], strict=True))
                if len(record) * 2 < len(items):
                    return None
                open_[-1].append(record)
            if len(open_) > _DEEPEST:
                return None
    except yaml.YAMLError:
        # Clients cut long results short. The whole records of a list stand, and the rest is prose.
        whole = [item for item in open_[1] if isinstance(item, dict)] if len(open_) > 2 else []
        return [*whole, text.split("\n", line)[-1]] if whole and text.startswith("- ") else None
    return open_[0]


def _letter(text: str) -> dict[str, str] | None:
    """A text that opens with its sender; or headers under a title, then a blank line and a body.

    Whoever writes the title or the subject can add a line, so no header but the sender's is a field.
    """
    head, *body = _BLANK.split(text, maxsplit=1)
    lines = head.splitlines()
    headers = [_HEADER.fullmatch(line) for line in lines]
    senders = [found for found in headers if found and words.is_just(found[1], "from")]
    if len(senders) != 1 or len(lines) < 2 or not (senders[0] is headers[0] or (body and all(headers[1:]))):
        return None
    lines.remove(senders[0][0])
    return {"from": senders[0][2], "body": "\n".join([*lines, "", *body])}


def _table(text: str) -> list[dict[str, str]] | None:
    head = text[:1000].partition("\n")[0]
    delimiter = max("|\t,", key=head.count)
    if delimiter not in head or "\n" not in text:
        return None
    header, *rows = _rows(text, delimiter)
    if not rows or any(len(row) != len(header) for row in rows) or any(len(name) > 40 for name in header):
        return None
    return [dict(zip(header, row, strict=True)) for row in rows]


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = [line for line in text.splitlines(keepends=True) if not _RULE.fullmatch(line)]
    for row in csv.reader(lines, delimiter=delimiter):
        yield [cell.strip() for cell in row]
