"""Arguments and results as rows of named fields, which is how bindings see them.

`{"id": 7, "items": [{"sku": "A"}, {"sku": "B"}]}` has three rows: one with `id`, and one for each item, with
`items.sku` and `id`. Text inside a field can only ever add fields beneath that field's own name.
"""

import ast
import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from holdwire.policy.values import number

MAX_ROWS = 10_000  # of one result; later ones vouch for nothing
_DEEPEST = 32
_MOST_ECHOES = 100  # rows of arguments
_LONGEST_LINE = 4000  # that has cells
_WORDS = 8  # of a line, that are numbered
_LONGEST_LITERAL = 100_000
_ANNOTATED = re.compile(r"(\S{1,80}) \(.{1,80}\)")
_DATA_KEY = re.compile(r"[0-9].*[0-9]|@")
_NAME = r"[^\W\d][\w ()./#-]{0,39}"
_PAIR = re.compile(rf"[\s*•-]{{0,12}}({_NAME})\**(?::\**\s|\uff1a|\s=\s)(.*)")
_ASSIGNS = re.compile(r"(?<![^\s,;|(])([^\W\d][\w.-]{0,39})=")
_ASSIGNED = re.compile(rf"""{_ASSIGNS.pattern}("[^"]*"|'[^']*'|[^\s,;|)]*)""")
_BETWEEN_PAIRS = re.compile(rf"(?:[|;\t·]|,\s|\s\s)\s?(?={_NAME}(?::\s|\uff1a))")
_RULE = re.compile(r"[\s|:+=─-]+")
_SPLITTERS: tuple[Callable[[str], list[str]], ...] = (
    lambda line: line.removeprefix("|").removesuffix("|").split("|"),
    lambda line: line.split("\t"),
    re.compile(r"\s{2,}").split,
    lambda line: next(csv.reader([line], delimiter=";")),
    lambda line: next(csv.reader([line])),
)


class Row(NamedTuple):
    at: str  # the list that it is an item of
    own: dict[str, Any]
    fields: dict[str, Any]  # with those of the rows around it


def of_arguments(args: dict[str, Any]) -> list[Row]:
    """The first row has the arguments that are in no list. Null and empty values are left out."""
    if all(
        type(value) in (str, int, float) and value != "" and "." not in key for key, value in args.items()
    ):
        return [Row("", args, args)]
    return list(_rows(args, "", {}, lambda value: value))


def nested_names(value: Any, at: str = "") -> Iterator[str]:
    """The path of every key inside an argument, also of those with no value: a key alone can carry one."""
    if isinstance(value, list):
        for item in value:
            yield from nested_names(item, at)
    elif isinstance(value, dict):
        for key, item in value.items():
            path = _joined(at, key)
            yield from [path] if at else []
            yield from nested_names(item, path)


def _joined(path: str, key: str) -> str:
    """Escaped, so that the key `a.b` cannot pose as the field `b` of `a`."""
    name = key.replace("\\", "\\\\").replace(".", "\\.") or '""'
    return f"{path}.{name}" if path else name


def of_result(result: Any, args: dict[str, Any]) -> list[Row]:
    """A result's rows. The call's own arguments are the fields under `args`, which no result can set."""
    asked = of_arguments(args)
    given = {f"args.{path}": value for path, value in asked[0].own.items()}
    found: list[Row] = []
    for part in _parts(result):
        if isinstance(part, str):
            part = _text(_without_echoes(part, asked))
        if isinstance(part, dict) and "args" in part:
            part = {key: value for key, value in part.items() if key != "args"}
        rows = [row for row, _ in zip(_rows(part, "", {}, _opened), range(MAX_ROWS), strict=False)]
        _add_sums(rows)
        found += rows
    kept = ({path: value for path, value in row.fields.items() if path[:5] != "args."} for row in found)
    return [Row(row.at, row.own, fields | given) for row, fields in zip(found, kept, strict=True)]


def _without_echoes(text: str, asked: list[Row]) -> str:
    """An agent must not write a result's fields by an argument that the tool repeats."""
    said = (value.strip() for row in asked[:_MOST_ECHOES] for value in row.own.values() if type(value) is str)
    for value in said:
        # A pair that comes several times is the answer to a search for it, and is in `rows` only.
        if "\n" in value or (_pairs(value) and text.count(value) == 1):
            text = text.replace(value, "…")
    return text


def _add_sums(rows: list[Row]) -> None:
    sums: dict[str, float] = {}
    for row in rows[1:] if len(rows) < MAX_ROWS else ():
        for path, value in row.own.items():
            if (amount := number(value)) is not None:
                sums[f"{path}.sum"] = round(sums.get(f"{path}.sum", 0) + amount, 9)
    rows[0].own.update(sums)
    rows[0].fields.update(sums)


def _rows(value: Any, at: str, around: dict[str, Any], opened: Callable[[Any], Any]) -> Iterator[Row]:
    own: dict[str, Any] = {}
    lists: list[tuple[str, list[Any]]] = []
    pending = [(at, value)]
    for path, item in pending:
        if path.count(".") < _DEEPEST and (inner := opened(item)) is not item:
            if isinstance(item, str):
                own[path or "value"] = item
            item = inner
        if isinstance(item, dict):
            pending += [(_joined(path, key), inner) for key, inner in item.items()]
        elif isinstance(item, list):
            lists.append((path, item))
        elif item is not None and item != "":
            own[path or "value"] = item
    fields = around | own
    yield Row(at, own, fields)
    for path, items in lists:
        for item in _flattened(items):
            yield from _rows(item, path, fields, opened)


def _flattened(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if item and isinstance(item, list) else [item]


def _parts(result: Any) -> list[Any]:
    """What a result holds, without MCP's envelope."""
    if isinstance(result, str):
        result = _json(result)
    envelope = result if isinstance(result, dict) else {}
    blocks = envelope.get("content", [result] if envelope else result)
    if not (isinstance(blocks, list) and blocks and all(isinstance(block, dict) for block in blocks)):
        blocks = []
    if texts := [b["text"] for b in blocks if b.get("type") == "text" and isinstance(b.get("text"), str)]:
        if envelope.get("isError") or envelope.get("is_error"):
            return [{"isError": True}]
        if all("type" in block for block in blocks) and (blocks[0] is not result or len(envelope) <= 4):
            structured = envelope.get("structuredContent")
            parts = [*map(_json, texts)]
            return parts if structured is None or structured in parts else [*parts, structured]
    return [result]


def _json(text: str) -> Any:
    """The data in JSON or in a Python literal, or else the text itself."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(text)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if len(text) < _LONGEST_LITERAL and "'" in text[:80] and "\\" not in text:
                return msgspec.to_builtins(ast.literal_eval(text.strip()), str_keys=True)
    return text


def _opened(value: Any) -> Any:
    """JSON or lines inside a field are opened, and an object whose keys are identifiers is a list."""
    if isinstance(value, str):
        if annotated := _ANNOTATED.fullmatch(value):
            return {"word1": annotated[1]}
        inner = _json(value)
        return _text(value) if inner is value and "\n" in value.strip() else inner
    if isinstance(value, dict) and value and all(_DATA_KEY.search(key[:80]) for key in value):
        return [{"key": key} | (v if isinstance(v, dict) else {"value": v}) for key, v in value.items()]
    return value


def _text(text: str) -> dict[str, Any]:
    """Lines of text. A name that comes twice is void, as one of the two may be forged in another's value."""
    lines = [line.strip() for line in text.split("\n", MAX_ROWS)[:MAX_ROWS]]
    pairs = [_pairs(line) for line in lines]
    rows: list[dict[str, str]] = []
    block: dict[str, str] = {}
    for line, own, (header, cells) in zip(lines, pairs, _table(lines, pairs), strict=True):
        own = [pair for pair in own if pair[0] not in header]  # a cell's text cannot stand in for a column
        if not line or (own and own[0][0] in block):
            block = {}
        if len(own) == 1 and _PAIR.match(line):
            rows += [] if block else [block]
            block.update(own)
        elif line and not _RULE.fullmatch(line):
            rows.append(_once(own) | _numbered(line[:_LONGEST_LINE]) | cells)
    listed = ((row, name, value) for row in rows for name, value in row.items() if ", " in value[:80])
    rows += [row | {name: item} for row, name, value in list(listed)[:100] for item in value.split(", ")[:50]]
    first = _numbered(lines[0][:_LONGEST_LINE] or text.strip()[:200])
    first = first if len(lines) == 1 and not pairs[0] else {"word1": first.get("word1", "")}
    # The true line that a forged one repeats may have no value, or lie beyond what was read.
    empty = [pair for line in lines if line.endswith(":") for pair in _pairs(f"{line} ") if not pair[1]]
    named = _once([*empty, *(pair for own in pairs for pair in own)]) if len(lines) < MAX_ROWS else {}
    return named | first | {"rows": rows}


def _once(pairs: list[tuple[str, str]]) -> dict[str, str]:
    times = Counter(name for name, _ in pairs)
    return {name: value for name, value in pairs if times[name] == 1}


def _numbered(line: str) -> dict[str, str]:
    words = re.split(r"[|\t]", line) if "|" in line or "\t" in line else line.replace("\uff1a", " ").split()
    bare = filter(None, (word.strip(" :,;.()[]*•\"'") for word in words if word != "-"))
    return {f"word{place}": word for place, word in zip(range(1, _WORDS + 1), bare, strict=False)}


def _pairs(line: str) -> list[tuple[str, str]]:
    """The `name: value` and `name=value` of one line."""
    named = [found for part in _BETWEEN_PAIRS.split(line) if (found := _PAIR.match(part))]
    pairs = [(found[1].strip(), found[2].strip()) for found in named]
    for name, value in _ASSIGNED.findall(line):
        pairs.append((name, value.strip("\"'")))
        # Forged quotes may have swallowed a true pair. It has no value then, and still voids its name.
        pairs += [(inner, "") for inner in _ASSIGNS.findall(value)]
    return pairs


def _table(
    lines: list[str], pairs: list[list[tuple[str, str]]]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Each line's header, and its cells under that. A line with too many or too few has none."""
    header: list[str] = []
    split = _SPLITTERS[0]
    for line, own in zip(lines, pairs, strict=True):
        cells: list[str] = []
        if not line or "\r" in line or len(line) > _LONGEST_LINE:
            header = header if line else []
        elif header:
            cells = [] if _RULE.fullmatch(line) else [cell.strip() for cell in split(line)]
        elif not own and not _RULE.fullmatch(line):
            for split in _SPLITTERS:
                names = [name.strip() for name in split(line)]
                if len(names) > 1 and all(0 < len(name) <= 40 and number(name) is None for name in names):
                    header = names
                    break
        yield header, dict(zip(header, cells, strict=True)) if len(cells) == len(header) else {}
