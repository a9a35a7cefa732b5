"""Passwords that only their surroundings in structured data give away."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from holdwire.analysis.secrets.names import (
    PASSWORD,
    PASSWORD_WORDS,
    TOKEN,
    TOKEN_WORDS,
    is_password_name,
    is_secret_name,
    is_token_name,
)

_LABEL = (
    "(?i:name|key|field|element|selector|locator|path|label|placeholder|description|variable|type|target"
    "|ref|id)"
)
_LABEL_KEY = re.compile(rf"{_LABEL}\Z")
_VALUE_KEY = re.compile(r"(?i)(?:values?|text|string|keys|input|content|data)\Z")
_IDENTIFIER = re.compile(r"[\w-]+")
_MENTION = re.compile(rf"{PASSWORD}(?![a-z])|{TOKEN}(?:\W|input|field|box)*\Z")
_LONGEST_LABEL = 200
_LONGEST_TYPED = 128
# A password box in a browser tool's outline of a page, with the handle that a later call types into.
_BOX = re.compile(
    rb"""(?:uid=([\w-]+) |\[(\d+)\] ?<?)?(?:textbox|input)\b((?:[^\n\\]|\\"){0,300})""",
)
_HANDLE = re.compile(rb"\[ref[=_]([\w-]+)\]")
_HANDLE_KEYS = ("ref", "uid", "index", "element_id", "id", "target", "selector")

_STEMS = sorted(
    {word.rpartition("_")[2] for word in (*PASSWORD_WORDS, *TOKEN_WORDS)}
    | {"secret", "auth", "dsn", "salt", "_url", "_uri"}
)
# What JSON shows if `labelled` may find something in it, or if it holds a command as a list of words.
CUES = (
    rf'{_LABEL}":"(?:[^"\\]|\\.)*(?i:{"|".join(_STEMS)})'.encode(),
    rb'(?:command|cmd|argv|args)":\["',
    rb'(?:PASSWORD|SECRET|TOKEN|KEY)","',
)


def is_label(key: str) -> bool:
    return bool(_LABEL_KEY.search(key[-20:]))


def names_password(label: str) -> bool:
    """Whether a variable's name, or a form field's caption or selector, says that it takes a secret."""
    if len(label) > _LONGEST_LABEL:
        return False
    if _IDENTIFIER.fullmatch(label):
        return is_password_name(label) or is_token_name(label) or is_secret_name(label)
    return bool(_MENTION.search(label))


def labelled(record: Mapping[str, Any]) -> list[str]:
    """The keys that hold a password because another key says so, as in `{name: DB_PASSWORD, value: …}`."""
    keys = value_keys(record)
    labels = (item for key, item in record.items() if isinstance(item, str) and is_label(key))
    return keys if keys and any(map(names_password, labels)) else []


def value_keys(record: Mapping[str, Any]) -> list[str]:
    """The keys under which a value is set or typed. A long `text` is a message, which a record must show."""
    return [
        key
        for key, item in record.items()
        if type(item) in (str, int)
        and _VALUE_KEY.search(key[-20:])
        and (len(str(item)) <= _LONGEST_TYPED or key.lower().endswith("value"))
    ]


def password_boxes(page: bytes) -> Iterator[str]:
    """The handles of the password boxes in a browser tool's outline of a page."""
    for box in _BOX.finditer(page):
        handle = _HANDLE.search(box[3])
        name = box[1] or box[2] or (handle and handle[1])
        if name and _MENTION.search(box[3].decode(errors="replace")):
            yield name.decode()


def typed_into(value: Any, boxes: frozenset[str]) -> Iterator[str]:
    """What arguments type into the boxes that have these handles."""
    if isinstance(value, dict):
        if any(str(value[key]) in boxes for key in _HANDLE_KEYS if key in value):
            yield from (str(value[key]) for key in value_keys(value))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from typed_into(item, boxes)
