"""Asking git."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from holdwire.errors import HoldwireError
from holdwire.runtime.git import read_batch

_ID = re.compile("[0-9a-f]{40,64}")
_RAW = ("--raw", "-z", "--no-abbrev", "--ignore-submodules")
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")


class Blob(NamedTuple):
    mode: str
    id: str


class FileDiff(NamedTuple):
    """One file of a diff. A side that has no such file, or only a submodule, is None."""

    old_path: str
    path: str
    old: Blob | None
    new: Blob | None


def start(root: Path, *args: str) -> "subprocess.Popen[bytes]":
    # A repository's own configuration can name a file system monitor, which git would run.
    command = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "--no-optional-locks", *args]
    if args[0] == "check-ignore":  # which takes no pathspec settings
        command.remove("--literal-pathspecs")
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, cwd=root, stdin=pipe, stdout=pipe, stderr=pipe)
    except FileNotFoundError as error:
        raise HoldwireError(f"cannot run `git` in `{root}`", help="install git") from error


def run(root: Path, *args: str, input: bytes = b"", check: bool = True) -> bytes:
    process = start(root, *args)
    output, errors = process.communicate(input)
    if process.returncode and check:
        cause = errors.decode(errors="replace").strip().removeprefix("fatal: ")
        raise HoldwireError(f"`git {args[0]}` failed: {cause}")
    return output


def ask(root: Path, *args: str) -> str:
    """A one-line answer, or nothing if git has none."""
    return os.fsdecode(run(root, *args, check=False)).removesuffix("\n")


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def root_of(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def require_root(folder: Path) -> Path:
    if root := root_of(folder):
        return root
    raise HoldwireError(
        f"`{folder}` is not in a git repository",
        help="run `git init` and commit what is there, so that the gate can tell what is new",
    )


def commit(root: Path, name: str) -> str:
    """The id of a commit, or nothing if there is none of that name."""
    return ask(root, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")


def fork(root: Path, name: str, tip: str) -> str:
    """Where `tip` left a branch or commit, or nothing if git cannot tell."""
    return ask(root, "merge-base", "--end-of-options", name, tip)


def empty_tree(root: Path) -> str:
    return ask(root, "hash-object", "-t", "tree", "--stdin")


def untracked(root: Path) -> list[str]:
    return split(run(root, *_UNTRACKED))


def listings(root: Path) -> Iterator[list[str]]:
    """The tracked files, and then the others that are not ignored, which git looks for meanwhile."""
    with start(root, *_UNTRACKED) as others:
        yield split(run(root, "ls-files", "-z", "--deduplicate"))
        yield split(others.communicate()[0])


def diff(root: Path, *args: str) -> list[FileDiff]:
    fields = iter(split(run(root, "diff", *_RAW, *args, "--")))
    return [_difference(header, fields) for header in fields]


def log(root: Path, *revisions: str) -> dict[str, list[FileDiff]]:
    """What each commit changed, oldest first."""
    options = ("--format=%H", "--no-show-signature", "--reverse", "--root", "--diff-merges=first-parent")
    fields = iter(split(run(root, "log", *options, *_RAW, "-M", *revisions, "--")))
    found: dict[str, list[FileDiff]] = {}
    differences: list[FileDiff] = []
    for header in map(str.lstrip, fields):
        if header.startswith(":"):
            differences.append(_difference(header, fields))
        else:
            found[header] = differences = []
    return found


def _difference(header: str, fields: Iterator[str]) -> FileDiff:
    old_mode, mode, old_id, id, status = header[1:].split()
    old_path = next(fields)
    path = next(fields) if status[0] in "RC" else old_path
    return FileDiff(old_path, path, _blob(old_mode, old_id), _blob(mode, id))


def _blob(mode: str, id: str) -> Blob | None:
    return None if mode in ("000000", "160000") else Blob(mode, id)


def committed(root: Path, paths: Collection[str]) -> dict[str, Blob | None]:
    """What the last commit has at these paths. An agent's edits ask again and again, so it is remembered."""
    try:
        head = (root / ".git/HEAD").read_text().strip()
        if head.startswith("ref: "):
            head = (root / ".git" / head[5:]).read_text().strip()
    except (OSError, ValueError):  # a packed reference, a work tree or no commit yet, which git must work out
        head = ""
    if _ID.fullmatch(head):
        return _remembered(root, head, tuple(paths))
    return _entries(root, "HEAD", tuple(paths))


def _entries(root: Path, revision: str, paths: tuple[str, ...]) -> dict[str, Blob | None]:
    listed = split(run(root, "ls-tree", "-z", revision, "--", *paths, check=False))
    rows = (row.partition("\t") for row in listed)
    return {path: _blob(*header.split()[::2]) for header, _, path in rows}


_remembered = lru_cache(maxsize=256)(_entries)


def contents(root: Path, ids: Collection[str]) -> dict[str, bytes]:
    found = read_batch(run(root, "cat-file", "--batch", input="\n".join(ids).encode()))
    if lost := next((id for id in ids if id not in found), None):
        raise HoldwireError(f"git has no object `{lost}`", "fetch it, or check the repository: `git fsck`")
    return found


def ignored(root: Path, paths: Collection[str]) -> list[str]:
    listed = os.fsencode("".join(f"./{path}\0" for path in paths))
    return [path[2:] for path in split(run(root, "check-ignore", "-z", "--stdin", input=listed, check=False))]
