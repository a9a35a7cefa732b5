"""Reads `definition_cues.toml`, which says how a poisoned tool definition is worded."""

import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

_PLACEHOLDER = re.compile(r"\{([a-z]+)(?: ([^{}]+))?\}")


class CueRule(Struct, frozen=True, forbid_unknown_fields=True):
    kind: str
    ideas: str
    unless: str = ""


class Cues(Struct, frozen=True, forbid_unknown_fields=True):
    greedy_name: str
    rules: list[CueRule]
    details: dict[str, str]
    by_name: dict[str, str]
    pieces: dict[str, str]
    ideas: dict[str, list[str]]


@cache
def table() -> Cues:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=Cues)


@cache
def pattern(idea: str) -> re.Pattern[str]:
    """Finds any of an idea's wordings."""
    return re.compile(_PLACEHOLDER.sub(_expand, "|".join(table().ideas[idea])))


def _expand(placeholder: re.Match[str]) -> str:
    name, given = placeholder.groups()
    if name == "any":
        return rf"\b(?:{'|'.join(given.split())})\b".replace("~", " ")
    if name == "gap":
        return rf"(?: \S{{1,40}}){{0,{given}}}? "
    return _PLACEHOLDER.sub(_expand, table().pieces[name])
