"""JSON with comments, as some clients allow in their settings: read it, and edit it around the comments."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|(//[^\r\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[]}])', re.DOTALL)
_BETWEEN = re.compile(r"[\s,:]*")
_value_at = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    start: int  # of its key
    value_start: int
    end: int
    value: Any


def comments(text: str) -> list[str]:
    return list(filter(None, _STRING_OR_COMMENT.findall(text)))


def blanked(text: str) -> str:
    """Plain JSON, with everything in the same place."""
    return _STRING_OR_COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text)


@lru_cache(maxsize=1)  # an edit asks once for each object
def strict(text: str) -> str:
    """`blanked`, and without the trailing commas that VS Code allows."""
    return _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or " ", blanked(text))


def edited(text: str, document: dict[str, Any], indent: str) -> str | None:
    """`text`, an object, changed to hold `document`. None if that would cost a comment."""
    before = comments(text)
    while True:
        plain = blanked(text)
        if not (edits := next(_changes(plain, plain.index("{"), document, indent, 1), None)):
            return text if comments(text) == before else None
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]


def _changes(
    plain: str, at: int, wanted: dict[str, Any], indent: str, depth: int
) -> Iterator[list[tuple[int, int, str]]]:
    """For each difference from the object at `at`, the spans to replace. Only the first can be applied."""
    members, close = _members(plain, at)
    margin = "\n" + indent * depth

    def written(value: Any) -> str:
        return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)

    for key, member in members.items():
        if key not in wanted:
            after, start = plain[member.end :].lstrip(), len(plain[: member.start].rstrip())
            comma = len(plain) - len(after) if after[0] == "," else start - 1
            line = max(plain.rfind("\n", start, member.start), 0)
            alone = plain[line : member.start] == margin and plain.startswith(("\n", ",\n"), member.end)
            yield [
                (line if alone else member.start, member.end, ""),
                *([(comma, comma + 1, "")] if plain[comma] == "," else []),
            ]
        elif isinstance(member.value, dict) and isinstance(wanted[key], dict):
            yield from _changes(plain, member.value_start, wanted[key], indent, depth + 1)
        elif json.dumps(member.value) != json.dumps(wanted[key]):
            yield [(member.value_start, member.end, written(wanted[key]))]
    for key in wanted:
        if key not in members:
            last = max((member.end for member in members.values()), default=at + 1)
            line = plain.rfind("\n", last, close)
            place = line if plain[line:close] == "\n" + indent * (depth - 1) else close
            joint, new = "," if members else "", f"{margin}{written(key)}: {written(wanted[key])}"
            if "," in plain[last:close]:  # a trailing comma
                joint, new = "", new + ","
            yield [(last, last, joint + new)] if place == last else [(last, last, joint), (place, place, new)]


def _members(plain: str, at: int) -> tuple[dict[str, _Member], int]:
    """The members of the object at `at`, and where its closing brace is."""

    def skip(position: int) -> int:
        gap = _BETWEEN.match(plain, position)
        return gap.end() if gap else position

    members, at = {}, skip(at + 1)
    while plain[at] != "}":
        key, end = _value_at(plain, at)
        value, last = _value_at(strict(plain), skip(end))
        members[key], at = _Member(at, skip(end), last, value), skip(last)
    return members, at
