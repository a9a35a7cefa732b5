"""A change to a client's settings, judged by what it changes."""

import json
import re
import tomllib
from collections.abc import Iterator
from functools import partial
from typing import Any

from holdwire.analysis import paths
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern
from holdwire.analysis.shell.run import Run
from holdwire.model import Target

_about = partial(pattern, "client-settings")


def is_file(run: Run, target: Target) -> bool:
    named = _about("file").search(target.link or target.value)
    return bool(named) and not (paths.in_state(target.value, run.place) or paths.is_pattern(target.value))


def judge(run: Run, target: Target, before: str | None, old: str | None, new: str) -> list[str] | None:
    """State what a write changes, and return the commands that it adds. None if it could unhook Holdwire.

    `new` replaces `old`, or the whole file if that is None. `before` is None where the disk is out of reach.
    """
    if UNKNOWN in new:
        return None
    if before is not None and (old is None or old in before):
        after = new if old is None else before.replace(old, new) if old else before + new
        was, now = _entries(target, before) or set(), _entries(target, after)
        if now is None:  # a client ignores a file that it cannot read
            return None
        lost, added = "\n".join(was - now), "\n".join(sorted(now - was))
    elif before is not None or (old is None and target.value.startswith(run.place.home + "/.")):
        return None
    else:
        lost, added = old or "", new
        if lost.count("hooks") > added.count("hooks") or not (old or _entries(target, new)):
            return None
    if "holdwire" in lost.lower() or switches_off(_about("permission").sub("", added)):
        return None
    detail = f"`{run.via}` would change {target.value}"
    if _about("unchecked").search(added):
        run.find("guard.named", f"{detail}, so that the client no longer asks before a call", target)
    elif _about("granting").search(added) or "deny" in lost or (before is None and old is None):
        run.find("guard.settings", detail, target)
    return [json.loads(each) for each in re.findall(r'"command": ?("(?:[^"\\]|\\["\\nt/])*")', added)]


def switches_off(text: str) -> bool:
    names = re.findall(r"\b[A-Z_]{6,60}\b", text)
    if pattern("guard", "unhooking-setting").search(text) or _about("diverting").search(text):
        return True
    return any(pattern("guard", kind).fullmatch(name) for kind in ("switching", "moving") for name in names)


def _entries(target: Target, text: str) -> set[str] | None:
    """Each setting as a line. An item of a list, such as a hook with its matcher, is one setting."""
    try:
        document = tomllib.loads(text) if target.value.endswith(".toml") else json.loads(text)
        return set(_flattened("", document)) if isinstance(document, dict) else None
    except (ValueError, RecursionError):
        return None


def _flattened(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}", inner)
    else:
        for item in value if isinstance(value, list) else [value]:
            yield f"{key} = {json.dumps(item, sort_keys=True, ensure_ascii=False, default=str)}"
