"""Fitting a file's data to its types, with a placed message for everything that does not fit."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from holdwire.policy.reader import Key, YamlFile, quoted
from holdwire.text import did_you_mean, misfit

T = TypeVar("T")

MAX_PROBLEMS = 100
_YES_NO = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
# What people bring from other tools, and what it is called here.
_SYNONYMS = {
    "action": "verdict", "decision": "verdict", "condition": "when", "if": "when", "name": "id",
    "message": "reason", "description": "reason", "block": "deny", "ask": "hold", "permit": "allow",
}  # fmt: skip


def fit(source: YamlFile, kind: type[T]) -> T:
    """The file's data as `kind`. Raises `BadFile` with all its errors."""
    try:
        fitted = msgspec.convert(source.data, kind)
    except msgspec.ValidationError:
        mended = _fit(source, source.data, inspect.type_info(kind), ())
        source.refuse_errors()
        try:
            fitted = msgspec.convert(mended, kind)
        except msgspec.ValidationError as error:
            source.report((), misfit(error, "the file"))
    source.refuse_errors()
    return fitted


def suggest(word: str, choices: list[str]) -> str:
    """Help for an unknown word: the nearest choice, or else all of them."""
    if (synonym := _SYNONYMS.get(word.lower())) in choices:
        return f"did you mean `{synonym}`?"
    return did_you_mean(word[:100], choices) or f"use one of: {', '.join(choices)}"


def _fit(source: YamlFile, value: Any, kind: inspect.Type, key: Key) -> Any:
    """`value`, with harmless differences of spelling evened out."""
    if len(source.problems) >= MAX_PROBLEMS:
        return value
    name = next((f"`{part}`" for part in reversed(key) if isinstance(part, str)), "the file")

    def expected(what: str) -> None:
        found = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(value)) or quoted(value)
        source.report(key, f"expected {what} for {name}, found {found}")

    if getattr(kind, "min_length", None) and value in ("", [], {}):
        source.report(key, f"{name} is empty", "give a value, or leave the key out")
        return value
    match kind:
        case inspect.Metadata():
            return _fit(source, value, kind.type, key)
        case inspect.UnionType():
            if value is None and kind.includes_none:
                return None
            options = [option for option in kind.types if not isinstance(option, inspect.NoneType)]
            options.sort(key=lambda option: _is_list(option) != isinstance(value, list))
            if isinstance(value, str) and value.startswith("$") and isinstance(options[0], inspect.FloatType):
                options.reverse()  # a number, or a source of one
            return _fit(source, value, options[0], key)
        case inspect.StructType() if isinstance(value, dict) or value is None:
            return _fit_struct(source, value or {}, kind, key)
        case inspect.DictType() if isinstance(value, dict):
            return {k: _fit(source, item, kind.value_type, (*key, k)) for k, item in value.items()}
        case inspect.StructType() | inspect.DictType():
            expected("a mapping")
        case inspect.CollectionType() if isinstance(value, list):
            return [_fit(source, item, kind.item_type, (*key, i)) for i, item in enumerate(value)]
        case inspect.CollectionType():
            expected("a list")
        case inspect.LiteralType():
            choices = {str(choice): choice for choice in kind.values if choice != ""}
            word = str(value).lower().removesuffix(".0")
            if word in choices:
                return choices[word]
            if isinstance(value, str | int | float):
                source.report(key, f"unknown value {quoted(value)} for {name}", suggest(word, list(choices)))
            else:
                expected(" or ".join(choices))
        case inspect.BoolType():
            if str(value).lower() in _YES_NO:
                return _YES_NO[str(value).lower()]
            expected("true or false")
        case inspect.IntType() | inspect.FloatType():
            if type(value) not in (int, float) or (kind.ge is not None and value < kind.ge):
                expected("a number" if kind.ge is None else f"a number of {kind.ge} or more")
        case inspect.StrType():
            text = str(value).lower() if type(value) in (int, bool) else value
            if not isinstance(text, str):
                expected("text")
            elif kind.max_length and len(text) > kind.max_length:
                source.report(key, f"{name} is longer than {kind.max_length} characters")
            elif kind.pattern and not re.search(kind.pattern, text):
                expected("letters, digits, `.`, `-` and `_`")
            return text
    return value


def _is_list(kind: inspect.Type) -> bool:
    return isinstance(kind.type if isinstance(kind, inspect.Metadata) else kind, inspect.CollectionType)


def _fit_struct(
    source: YamlFile, value: dict[str, Any], kind: inspect.StructType, key: Key
) -> dict[str, Any]:
    fields = {field.encode_name: field for field in kind.fields}
    fitted, helps = {}, ""
    for name, item in value.items():
        if name not in fields:
            if len(source.problems) < MAX_PROBLEMS:
                help = suggest(name, list(fields))
                helps += help
                source.report((*key, name), f"unknown key {quoted(name)}", help, on_key=True)
        # A blank section is empty. A blank matcher is an error, as it would match everything.
        elif item is not None or fields[name].required or not _may_be_blank(fields[name].type):
            fitted[name] = _fit(source, item, fields[name].type, (*key, name))
    for name, field in fields.items():
        if field.required and name not in value and f"`{name}`?" not in helps:
            help = "begin with `version: 1`" if name == "version" else ""
            source.report(key, f"missing key `{name}`", help)
    return fitted


def _may_be_blank(kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.Metadata):
        return _may_be_blank(kind.type)
    if isinstance(kind, inspect.UnionType):
        return any(map(_may_be_blank, kind.types))
    if isinstance(kind, inspect.CollectionType | inspect.DictType):
        return not kind.min_length
    return isinstance(kind, inspect.StructType)
