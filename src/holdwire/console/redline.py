"""What differs between two definitions of a tool: field by field, and word by word."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from typing import Any

CONTEXT = 30  # words and gaps that are kept on each side of a change
MAX_PIECES = 4000  # in a text that is compared. A longer one is shown as replaced whole

Marked = list[tuple[str, str]]  # `ins`, `del` or `span`, each with its text


def changes(old: dict[str, Any], new: dict[str, Any], within: str = "") -> list[tuple[str, Marked]]:
    """The path of each field that differs, with its marked text."""
    found = []
    for name in old | new:
        values = [each[name] for each in (old, new) if name in each]
        if len(values) == 2 and json.dumps(values[0]) == json.dumps(values[1]):
            continue
        if all(isinstance(value, dict) and value for value in values):
            found += changes(old.get(name, {}), new.get(name, {}), f"{within}{name}.")
        else:
            is_prose = all(isinstance(value, str) and value for value in values)
            spelt = str if is_prose else partial(json.dumps, ensure_ascii=False)
            before, after = (spelt(each[name]) if name in each else "" for each in (old, new))
            found.append((f"{within}{name}", [piece for piece in _marked(before, after) if piece[1]]))
    return found


def _marked(before: str, after: str) -> Iterator[tuple[str, str]]:
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    if max(len(old), len(new)) > MAX_PIECES:
        yield from (("del", before), ("ins", after))
        return
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield from (("del", "".join(old[start:end])), ("ins", "".join(new[new_start:new_end])))
        elif end - start > 3 * CONTEXT:
            head = old[start : start + CONTEXT] if start else []
            tail = old[end - CONTEXT : end] if end < len(old) else []
            yield "span", "".join([*head, " … ", *tail])
        else:
            yield "span", "".join(old[start:end])
