"""The file tools of coding clients and MCP servers, which give the same effects as commands."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from holdwire.analysis import shell
from holdwire.analysis.paths import UNKNOWN, in_state
from holdwire.analysis.programs import key_of, listed, pattern
from holdwire.analysis.secrets import is_secret_file
from holdwire.analysis.shell import disk, files, patches, settings
from holdwire.analysis.shell.run import Run
from holdwire.model import Analysis


def analyse(a: Analysis, written: shell.Written) -> bool:
    """Add the effects of a tool that works on local files. False for any other tool."""
    action, args = _action(a.call.tool), a.call.args
    if not action:
        return False
    if action == "patch" and (
        keys := [key for key in listed("editors", "patches") if isinstance(args.get(key), str)]
    ):
        patch = "\n".join(args[key] for key in keys)
        shell.follow(a, written, lambda run: patches.apply(_named(run), shell.plain(patch)))
        return not a.declaration.effect
    if args.get("command") == "view" and "editor" in a.call.tool.replace("edit_tool", "editor"):
        action = "read"
    paths = list(_paths(args, action))
    if a.call.tool in listed("editors", "searchers") and (paths or a.by_client or a.call.tool != "grep"):
        paths = _searched(a, paths)
    # The file is probably on some service then, but the tool may ignore that argument.
    remote = any(map(pattern("editors", "remote").match, args))
    if remote and not any(path[0] in "/~" for path in paths):
        shell.follow(a, written, lambda run: _protect(_named(run), action, paths))
        return False
    if paths:
        shell.follow(a, written, lambda run: _apply(_named(run), action, paths, args))
    return bool(paths) and not remote and a.declaration.effect in (None, *(e.kind for e in a.facts.effects))


def save(a: Analysis, written: shell.Written, paths: list[str]) -> None:
    """Add the effects of another tool's saving its result, whose content is unknown, at these paths."""

    def write(run: Run) -> None:
        for path in paths:
            disk.write(_named(run), shell.plain(path[:5000]), UNKNOWN)

    shell.follow(a, written, write)


def _paths(args: dict[str, Any], action: str) -> Iterator[str]:
    for key, value in args.items():
        for path in (
            (value if isinstance(value, list) else [value]) if key in listed("editors", "paths") else ()
        ):
            vague = key in listed("editors", "vague-paths") and action not in ("move", "copy")
            if isinstance(path, str) and path and (not vague or path[0] in "/~."):
                yield shell.plain(path[:5000]).removeprefix("file://")


def _searched(a: Analysis, paths: list[str]) -> list[str]:
    """The paths that a client's search reads."""
    glob = _text(a.call.args, "filters") or ""
    folders = [path for path in paths if path != glob] or ["."]
    if not re.fullmatch(r"(?:\*\*/)?\*\.\w+", glob):  # any other may pick files by more than their ending
        return list(dict.fromkeys([*folders, *paths]))
    ending = "/**/" + glob.removeprefix("**/")
    return [path if is_secret_file(path) or disk.is_aimed(path) else path + ending for path in folders]


def _protect(run: Run, action: str, paths: list[str]) -> None:
    for target in map(run.path, paths):
        if action not in ("read", "search", "list") or in_state(target.value, run.place):
            disk.protect(run, target, "reach")


@lru_cache(maxsize=1024)
def _action(tool: str) -> str:
    words = shell.words_of(tool)
    if len(words) > 1 and set(words).isdisjoint(listed("editors", "nouns")):
        return ""
    return next(filter(None, (key_of("editor-actions", word) for word in words)), "")


def _named(run: Run) -> Run:
    run.via = run.a.call.tool
    return run


def _text(args: dict[str, Any], holds: str) -> str | None:
    keys = listed("editors", holds)
    return next((shell.plain(args[key]) for key in keys if isinstance(args.get(key), str)), None)


def _apply(run: Run, action: str, paths: list[str], args: dict[str, Any]) -> None:
    words = shell.words_of(run.via)
    for path in paths:
        if action in ("read", "search"):
            disk.read(run, [path], deep=action == "search" and disk.is_aimed(path))
        elif action == "list":
            run.effect("read", run.path(path))
        elif action == "delete":
            disk.delete(run, path, deep="file" not in words or bool(args.get("recursive")))
        elif action in ("move", "copy"):
            destination = _text(args, "destinations")
            files.place(run, path, destination or path, deep=True, move=action == "move")
        elif "create" in words and args.keys().isdisjoint(listed("editors", "whole")):
            disk.create(run, path)
            disk.protect(run, run.path(path), "create")
        else:
            _write(run, path, args, appending="append" in words or args.get("mode") == "append")


def _write(run: Run, path: str, args: dict[str, Any], *, appending: bool) -> None:
    if not settings.is_file(run, target := run.path(path)) or len(run.a.encoded) > disk.MAX_FILE:
        disk.protect(run, target, "change")  # first, as the text may be too long to judge
    whole = _text(args, "whole")
    if whole is not None:
        disk.write(run, path, whole, whole=not appending)
        return
    edits: list[Any] = next(
        (args[k] for k in listed("editors", "edits") if isinstance(args.get(k), list)), []
    )
    for edit in [edit for edit in edits if isinstance(edit, dict)] or [args]:
        disk.write(run, path, _text(edit, "new") or "", whole=False, old=_text(edit, "old") or "")
