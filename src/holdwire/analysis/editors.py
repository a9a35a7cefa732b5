"""The file tools of coding clients and MCP servers, which give the same effects as commands."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from holdwire.analysis import shell
from holdwire.analysis.paths import UNKNOWN, in_state
from holdwire.analysis.shell import disk, files, patches, settings
from holdwire.analysis.shell.run import Run
from holdwire.model import Analysis

_PATHS = (
    "file_path", "path", "filePath", "notebook_path", "TargetFile", "AbsolutePath", "target_file",
    "absolute_path",
    "dir_path", "DirectoryPath", "SearchPath", "SearchDirectory", "paths", "include", "source", "filename",
    "file",
)  # fmt: skip
_WHOLE = ("content", "file_text", "CodeContent", "contents", "text")
_NEW = (
    "new_string",
    "new_str",
    "newText",
    "ReplacementContent",
    "new_source",
    "insert_text",
    "code_edit",
    "newString",
)
_OLD = ("old_string", "old_str", "oldText", "TargetContent", "oldString")
_EDITS = ("edits", "ReplacementChunks")
_PATCHES = ("input", "patch", "command", "diff", "patchText")
# Arguments that show a file to be on some service rather than on this machine.
_REMOTE = re.compile(
    r"(?:owner|repo|repository|bucket|channel|url)(?:$|[_A-Z](?!.*(?:ath|ir|oot)$))|(?:file|project|drive)(?:_id|Id)$"
)
_ACTIONS = {
    word: action
    for action, words in {
        "read": "read view cat open",
        "search": "grep search",
        "list": "glob list ls tree find info",
        "write": "write create save append edit replace insert editor multiedit",
        "delete": "delete remove rm",
        "move": "move rename",
        "copy": "copy",
        "patch": "patch",
    }.items()
    for word in words.split()
}
_NOUNS = frozenset(
    {"file", "files", "directory", "dir", "folder", "notebook", "str", "multi", "apply", "grep", "text"}
)


def analyse(a: Analysis, written: shell.Written) -> bool:
    """Add the effects of a tool that works on local files. False for any other tool."""
    action, args = _action(a.call.tool), a.call.args
    if not action:
        return False
    if action == "patch" and (keys := [key for key in _PATCHES if isinstance(args.get(key), str)]):
        patch = "\n".join(args[key] for key in keys)
        shell.follow(a, written, lambda run: patches.apply(_named(run), shell.plain(patch)))
        return not a.declaration.effect
    if args.get("command") == "view" and "editor" in a.call.tool.replace("edit_tool", "editor"):
        action = "read"
    paths = list(_paths(args, action))
    # The file is probably on some service then, but the tool may ignore that argument.
    remote = any(map(_REMOTE.match, args))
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
        for path in (value if isinstance(value, list) else [value]) if key in _PATHS else ():
            # A bare `filename` is as likely a document in some cloud drive, unless it is spelt as a path.
            vague = key in ("filename", "file", "source") and action not in ("move", "copy")
            if isinstance(path, str) and path and (not vague or path[0] in "/~."):
                yield shell.plain(path[:5000]).removeprefix("file://")


def _protect(run: Run, action: str, paths: list[str]) -> None:
    for target in map(run.path, paths):
        if action not in ("read", "search", "list") or in_state(target.value, run.place):
            disk.protect(run, target, "reach")


@lru_cache(maxsize=1024)
def _action(tool: str) -> str:
    words = shell.words_of(tool)
    if len(words) > 1 and _NOUNS.isdisjoint(words):
        return ""
    return next((_ACTIONS[word] for word in words if word in _ACTIONS), "")


def _named(run: Run) -> Run:
    run.via = run.a.call.tool
    return run


def _text(args: dict[str, Any], keys: tuple[str, ...]) -> str | None:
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
            destination = _text(args, ("destination", "new_path", "dest", "target", "to"))
            files.place(run, path, destination or path, deep=True, move=action == "move")
        elif "create" in words and args.keys().isdisjoint(_WHOLE):
            disk.create(run, path)
            disk.protect(run, run.path(path), "create")
        else:
            _write(run, path, args, appending="append" in words or args.get("mode") == "append")


def _write(run: Run, path: str, args: dict[str, Any], *, appending: bool) -> None:
    if not settings.is_file(run, target := run.path(path)) or len(run.a.encoded) > disk.MAX_FILE:
        disk.protect(run, target, "change")  # first, as the text may be too long to judge
    whole = _text(args, _WHOLE)
    if whole is not None:
        disk.write(run, path, whole, whole=not appending)
        return
    listed: list[Any] = next((args[key] for key in _EDITS if isinstance(args.get(key), list)), [])
    for edit in [edit for edit in listed if isinstance(edit, dict)] or [args]:
        disk.write(run, path, _text(edit, _NEW) or "", whole=False, old=_text(edit, _OLD) or "")
