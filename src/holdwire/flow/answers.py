"""The user's own words in the result of a question, which often repeats the agent's too."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from holdwire.flow.records import MOST_READ, particulars

_KEYS = ("answers", "answer")
_PAIR = re.compile(r'"="([^"]*+)"')  # Claude Code's `"question"="answer"`


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    for item in pending:
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item


def given(args: dict[str, Any], result: Any) -> str:
    """What the user typed or chose. Where that cannot be told from the question, it is left out."""
    if any(args.get(key) for key in _KEYS):  # the agent has answered itself
        return ""
    if isinstance(result, str) and result.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            result = json.loads(result)
    if isinstance(result, dict) and (keys := [key for key in _KEYS if key in result]):
        return "\n".join(_strings(result[keys[0]]))
    text, asked = "\n".join(_strings(result)), list(_strings(args))
    if len(text) > MOST_READ or sum(map(len, asked)) > MOST_READ:
        return ""
    if '"="' in text:
        return "" if any('"=' in own or '="' in own for own in asked) else "\n".join(_PAIR.findall(text))
    options = _strings([value for value in args.values() if isinstance(value, list)])
    if text.strip() in options:
        return text
    echoes = any(own.strip() in text for own in asked if " " in own.strip())
    return "" if echoes or not set(particulars(text)).isdisjoint(particulars("\n".join(asked))) else text
