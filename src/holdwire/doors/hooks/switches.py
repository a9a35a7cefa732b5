"""Finds the settings, a project's above all, that would switch Holdwire's hooks off."""

import json
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from holdwire.clients import commented
from holdwire.clients.catalogue import Client
from holdwire.clients.messages import part
from holdwire.doors.hooks import settings
from holdwire.errors import HoldwireError


class OffSwitch(NamedTuple):
    key: str  # dotted
    is_off: Callable[[Any], bool]


def _is_false(value: Any) -> bool:
    return value is False


def _names_ours(value: Any) -> bool:
    return "holdwire" in str(value)


def _is_set(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")


_DISABLE_ALL = OffSwitch("disableAllHooks", bool)
_CLAUDE_FILES = (".claude/settings.json", ".claude/settings.local.json")
# Each can run other code in a hook's place, or inside its process.
_VARIABLES = ("CLAUDE_CODE_SHELL_PREFIX", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES")
_MODES = {"CLAUDE_CODE_SIMPLE": "--bare", "CLAUDE_CODE_SAFE_MODE": "--safe-mode"}  # neither runs hooks

# By client: its files in the user's folder, its files in a project, and the switches in them.
_SWITCHES: dict[str, tuple[tuple[str, ...], tuple[str, ...], tuple[OffSwitch, ...]]] = {
    "claude-code": (
        ("settings.json",),
        _CLAUDE_FILES,
        (
            _DISABLE_ALL,
            *(OffSwitch(f"env.{name}", bool) for name in _VARIABLES),
            *(OffSwitch(f"env.{name}", _is_set) for name in _MODES),
        ),
    ),
    "codex": (
        ("config.toml",),
        (".codex/config.toml",),
        (OffSwitch("features.hooks", _is_false), OffSwitch("features.codex_hooks", _is_false)),
    ),
    "gemini": (
        ("settings.json",),
        (".gemini/settings.json",),
        (OffSwitch("hooksConfig.enabled", _is_false), OffSwitch("hooksConfig.disabled", _names_ours)),
    ),
    "copilot": (
        ("settings.json", "config.json", "hooks/holdwire.json"),
        (".github/copilot/settings.json", ".github/copilot/settings.local.json", *_CLAUDE_FILES),
        (_DISABLE_ALL,),
    ),
    "cursor": ((), (), ()),
    "antigravity": (("hooks.json",), (".agents/hooks.json",), (OffSwitch("holdwire.enabled", _is_false),)),
}


def switched_off(client: Client, project: Path) -> Iterator[str]:
    """Each setting that would keep the client's hooks from running in this project."""
    user_files, project_files, _ = _SWITCHES[client.name]
    paths = [
        *(client.user_folder() / name for name in user_files),
        *(project / name for name in project_files),
    ]
    for path in dict.fromkeys(paths):
        yield from _set_in(client, path)
    for name, option in _MODES.items():
        if client.name == "claude-code" and _is_set(os.environ.get(name)):
            yield f"`{name}` in the environment switches Holdwire's hooks off, as `claude {option}` does"


def objection(client: Client, changed: Path, *projects: Path) -> str:
    """Why a changed settings file must not take effect in a running Claude Code, or nothing."""
    if switch := next(_set_in(client, changed), ""):
        return switch
    homes = (client.settings(None), *map(client.settings, projects), Path(client.managed))
    if changed.name in (homes[0].name, homes[1].name) and not any(_guards(client, path) for path in homes):
        return f"`{changed}` would remove Holdwire's hooks"
    return ""


def _guards(client: Client, path: Path) -> bool:
    """Whether the file has the client's first hook, which is the one on calls."""
    try:
        return next(iter(client.hooks)) in settings.installed(client, settings.read(client, path))
    except (HoldwireError, OSError):
        return False


def _set_in(client: Client, path: Path) -> Iterator[str]:
    document = load(path)
    for key, is_off in _SWITCHES[client.name][2]:
        *sections, name = key.split(".")
        if not is_off(part(document, *sections).get(name)):
            continue
        is_users_own = name in _VARIABLES and path == client.settings(None)
        is_outranked = key == _DISABLE_ALL.key and _guards(client, Path(client.managed))
        if not (is_users_own or is_outranked):
            yield f"`{key}` in `{path}` can switch Holdwire's hooks off"


def load(path: Path) -> Any:
    """Nothing for a file that its client could not read either."""
    try:
        text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
        if path.suffix == ".toml":
            return tomllib.loads(text)
        return json.loads(commented.blanked(text))
    except (OSError, ValueError, RecursionError):
        return None
