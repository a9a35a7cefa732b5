"""Matchers that are written in another notation, and so would never match as they stand.

`lint` and `apply` refuse them. A file with one still loads, and a stop is read as meant where possible.
"""

import re
from collections.abc import Collection
from typing import TypeVar

from msgspec.structs import replace

from holdwire.errors import PolicyError
from holdwire.policy import checks, schema
from holdwire.policy.patterns import PathPattern, host_key, is_glob
from holdwire.policy.reader import YamlFile, quoted
from holdwire.policy.schema import Document, Matchers, many

_Entry = TypeVar("_Entry", bound=Matchers)

_PERMISSION = re.compile(r"([\w*-]+)\((.+)\)")  # as in a coding client's own settings: `Bash(curl:*)`
_FILE_TOOLS = ("read", "write", "edit", "multiedit", "notebookedit", "glob", "grep")
_SEPARATORS = {
    "agent": re.compile(r"\s*[,;|]\s*"),
    "tool": re.compile(r"\s*[,;|]\s*|\s+"),
    "finding": re.compile(r"\s*[,;|]\s*|\s+"),
    "via": re.compile(r"\s*[,;]\s+|(?<=\w)[,|](?=[\w,|-]+$)"),
    "path": re.compile(r"\s*[,;]\s+|\s*\|\s*|,(?=[^,]*[/*]|\.)"),
    "target": re.compile(r"\s*[,;]\s+(?=\S+(?:[,;]\s|$))|\s+\|\s+"),
}
_REGEX = re.compile(r"^\^|\w\$$|\(\?|\(.*\|.*\)|\.\*.*\\\.")
_NAME_REGEX = re.compile(r"\\|_\.[*+]|^\.\*")  # which a path or a command may well hold
_LIST = "is read as one value"


def report(source: YamlFile, document: Document, excused: Collection[tuple[str, str]] = ()) -> None:
    """Report each mistake as an error, but for the `excused` matchers and values."""
    for key, entry in checks.entries(document):
        for field in _SEPARATORS:
            for number, value in enumerate(many(getattr(entry, field))):
                if (field, value) not in excused and (found := _mistake(field, value)):
                    source.report((*key, field, number), f"{quoted(value)} {found[0]}", found[1])


def _mistake(field: str, value: str) -> tuple[str, str] | None:
    """Its cause, and help."""
    if field in ("tool", "via") and (permission := _permission(value)):
        tool, key, inner = permission
        help = f"write `tool: {tool}` and `{key}: '{inner}'`, in a rule of its own"
        return "is in a client's own notation", help
    if field == "via" and value.endswith(":*"):
        return "is in a client's own notation", f"write `{value[:-2]}`"
    is_name = field in ("tool", "agent")
    if (field != "target" and _REGEX.search(value)) or (is_name and _NAME_REGEX.search(value)):
        return "is read as a glob, not a regular expression", "write `*` for any text, and a list for several"
    if field == "via" and re.search(r"\s(?:\||&&|>>?)\s", value):
        return "is more than one command", "name one: `holdwire check COMMAND` shows their effects"
    if field in ("tool", "agent", "via") and re.search(r"\{.*,.*\}", value):
        return "has braces, which are not expanded", "write a list, `[a, b]`"
    if field == "finding" and is_glob(value):
        return "is no glob here", "list the findings: `holdwire policy rules --json` shows them"
    if len(items := _items(field, value)) > 1:
        return _LIST, f"write a list, `[{', '.join(items)}]`, or `[,]` for a real comma"
    return None


def _items(field: str, value: str) -> list[str]:
    if re.search(r"\[[,;|]\]", value):
        return [value]
    return list(filter(None, _SEPARATORS[field].split(value)))


def _permission(value: str) -> tuple[str, str, str] | None:
    """The tool, and the matcher and value that say what the brackets do."""
    if not (found := _PERMISSION.fullmatch(value)):
        return None
    tool, inner = found.groups()
    if inner.startswith("domain:"):
        return tool, "host", inner.removeprefix("domain:")
    if tool.lower() in _FILE_TOOLS:  # there `//` begins at the root, and `/` at the project
        return tool, "path", inner[1:] if inner.startswith("//") else re.sub("^/", "./", inner)
    return tool, "via", inner.removesuffix(":*").removesuffix(" *")


def as_meant(document: Document) -> Document:
    """The document, with each stop's mistakes mended. Nothing that loosens is guessed at."""
    rules = tuple(rule if rule.verdict == "allow" else _mended(rule) for rule in document.rules)
    overrides = tuple(_mended(each) if each.verdict == "deny" else each for each in document.overrides)
    requires, caps = tuple(map(_mended, document.requires)), tuple(map(_mended, document.caps))
    return replace(document, rules=rules, overrides=overrides, requires=requires, caps=caps)


def _mended(entry: _Entry) -> _Entry:
    given = schema.scope(entry)
    permissions = [found for value in given.get("tool", ()) if (found := _permission(value))]
    if permissions and len(permissions) == len(given["tool"]):
        tools, keys, values = zip(*permissions, strict=True)
        if len(set(keys)) == 1 and keys[0] not in given and all(_usable(keys[0], each) for each in values):
            return replace(entry, tool=tools, **{keys[0]: values})
    for field in _SEPARATORS.keys() & given.keys():
        meant = (item for value in given[field] for item in _meant(field, value) if _usable(field, item))
        if (values := tuple(dict.fromkeys([*given[field], *meant]))) != given[field]:
            entry = replace(entry, **{field: values})
    return entry


def _meant(field: str, value: str) -> list[str]:
    if field == "via" and value.endswith(":*"):
        return [value[:-2]]
    mistake = _mistake(field, value)
    return _items(field, value) if mistake and mistake[0] == _LIST else []


def _usable(field: str, value: str) -> bool:
    try:
        if field == "host":
            host_key(value)
        elif field == "path":
            PathPattern(value, broad=True)
    except PolicyError:
        return False
    return bool(value.strip())
