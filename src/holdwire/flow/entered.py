"""Passwords that a call writes or types, where only its effect or the page before it shows what they are."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from holdwire.analysis.secrets import fields
from holdwire.analysis.secrets.files import keeps_secrets, passwords_in
from holdwire.analysis.secrets.hiding import named_passwords
from holdwire.analysis.secrets.names import PASSWORD
from holdwire.model import Analysis, Payload

_SHORTEST = 3
_MOST = 2000
_SECRET_TOOL = re.compile(rf"{PASSWORD}(?![a-z])|(?i:secret|credential)")


def passwords(a: Analysis, boxes: frozenset[str]) -> list[bytes]:
    """`boxes` are the handles of the password boxes on the page that the agent has open."""
    found = _typed(a, boxes) if boxes or _is_for_secrets(a.call.tool) else []
    for payload in a.payloads:
        for target in payload.effect.targets if payload.effect.kind == "write" else ():
            if target.kind == "path" and keeps_secrets(target.value):
                for text in _written(a, payload):
                    found += passwords_in(target.value, text.encode(errors="replace"))
    for inner in a.calls:  # in a script's text, a password may stand far from the name that shows what it is
        found += passwords(inner, boxes)
        named = (text.encode(errors="replace") for text in named_passwords(inner.call.args))
        found += (each for each in named if len(each) >= _SHORTEST)
    if len(found) > 2 * _MOST:  # a record keeps only the start and the end of so long a text
        del found[_MOST:-_MOST]
    return found


@lru_cache(maxsize=1024)
def _is_for_secrets(tool: str) -> bool:
    return bool(_SECRET_TOOL.search(tool))


def _typed(a: Analysis, boxes: frozenset[str]) -> list[bytes]:
    args = a.call.args
    typed = list(fields.typed_into(args, boxes)) if boxes else []
    if _is_for_secrets(a.call.tool):
        typed += (str(args[key]) for key in args if key in ("new", "old", *fields.value_keys(args)))
    return [text.encode(errors="replace") for text in typed if len(text) >= _SHORTEST]


def _written(a: Analysis, payload: Payload) -> list[str]:
    """The texts that go into a file, or are replaced in it."""
    return [payload.text, *(_contents(a.call.args) if payload.effect.via in ("", a.call.tool) else ())]


def _contents(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _contents(item, name.lower())
    elif isinstance(value, list):
        for item in value:
            yield from _contents(item, key)
    elif isinstance(value, str) and key.startswith(("old", "content")):
        yield value
