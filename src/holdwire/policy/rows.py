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
_WORDS = 8  # of a line, that are numbered
_LONGEST_LITERAL = 100_000
_ANNOTATED = re.compile(r"(\S{1,80}) \(.{1,80}\)")
_DATA_KEY = re.compile(r"[0-9].*[0-9]|@")
_NAME = r"[^\W\d][\w ()./#-]{0,39}"
_PAIR = re.compile(rf"[\s*•-]{{0,12}}({_NAME})\**(?::\**\s|\uff1a|\s=\s)(.*)")
_ASSIGNED = re.compile(r"""(?<![^\s,;|(])([^\W\d][\w.-]{0,39})=("[^"]*"|'[^']*'|[^\s,;|)]*)""")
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


def of_result(result: Any, args: dict[str, Any]) -> list[Row]:
    """A result's rows. The call's own arguments are the fields under `args`, which no result can set."""
    given = {f"args.{path}": value for path, value in of_arguments(args)[0].own.items()}
    found: list[Row] = []
    for part in _parts(result):
        if isinstance(part, dict) and "args" in part:
            part = {key: value for key, value in part.items() if key != "args"}
        rows = [row for row, _ in zip(_rows(part, "", {}, _opened), range(MAX_ROWS), strict=False)]
        _add_sums(rows)
        found += rows
    kept = ({path: value for path, value in row.fields.items() if path[:5] != "args."} for row in found)
    return [Row(row.at, row.own, fields | given) for row, fields in zip(found, kept, strict=True)]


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
            # Escaped, so that the key `a.b` cannot pose as the field `b` of `a`.
            names = (key.replace("\\", "\\\\").replace(".", "\\.") or '""' for key in item)
            pending += zip((f"{path}.{name}" if path else name for name in names), item.values(), strict=True)
        elif isinstance(item, list):
            lists.append((path, item))
        elif item is not None and item != "":
            own[path or "value"] = item
    fields = around | own
    yield Row(at, own, fields)
    for path, items in lists:
        for item in items:
            yield from _rows(item, path, fields, opened)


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
            return [_text(p) if isinstance(p, str) else p for p in parts] + [structured] * (
                structured is not None and structured not in parts
            )
    return [_text(result) if isinstance(result, str) else result]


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
    lines = [line.strip()[:4000] for line in text.split("\n", MAX_ROWS)[:MAX_ROWS]]
    pairs = [_pairs(line) for line in lines]
    rows: list[dict[str, str]] = []
    block: dict[str, str] = {}
    for line, own, cells in zip(lines, pairs, _table(lines, pairs), strict=True):
        if not line or (own and own[0][0] in block):
            block = {}
        if len(own) == 1 and _PAIR.match(line):
            rows += [] if block else [block]
            block.update(own)
        elif line and not _RULE.fullmatch(line):
            rows.append(_numbered(line) | _once(own) | cells)
    listed = ((row, name, value) for row in rows for name, value in row.items() if ", " in value[:80])
    rows += [row | {name: item} for row, name, value in list(listed)[:100] for item in value.split(", ")[:50]]
    first = _numbered(lines[0] or text.strip()[:200])
    first = first if len(lines) == 1 and not pairs[0] else {"word1": first.get("word1", "")}
    return _once([pair for own in pairs for pair in own]) | first | {"rows": rows}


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
    return pairs + [(name, value.strip("\"'")) for name, value in _ASSIGNED.findall(line)]


def _table(lines: list[str], pairs: list[list[tuple[str, str]]]) -> Iterator[dict[str, str]]:
    """Each line's cells under the header above it. A line with too many or too few has none."""
    header: list[str] = []
    split = _SPLITTERS[0]
    for line, own in zip(lines, pairs, strict=True):
        cells: list[str] = []
        if not line or "\r" in line:
            header = header if line else []
        elif header:
            cells = [] if _RULE.fullmatch(line) else [cell.strip() for cell in split(line)]
        elif not own and not _RULE.fullmatch(line):
            for split in _SPLITTERS:
                names = [name.strip() for name in split(line)]
                if len(names) > 1 and all(0 < len(name) <= 40 and number(name) is None for name in names):
                    header = names
                    break
        yield dict(zip(header, cells, strict=True)) if len(cells) == len(header) else {}
