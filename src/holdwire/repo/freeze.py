"""Freezing tests and settings, locking governance files, and finding out later whether they held.

`analysis/shell/freeze.py` stops the calls that would change them. The digests here catch the rest.
"""

import hashlib
import os
import stat
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from holdwire.analysis import frozen
from holdwire.analysis.frozen import Lock, Protection
from holdwire.analysis.globs import matcher
from holdwire.errors import HoldwireError
from holdwire.home import expect, write_atomic
from holdwire.ledger.files import locked
from holdwire.repo.changes import ChangeSet
from holdwire.repo.diagnostic import Diagnostic, Span
from holdwire.repo.engines.table import SETTINGS, TABLE
from holdwire.repo.settings import load
from holdwire.repo.view import FileTree

_USUAL = (*TABLE.protected["tests"], *sorted(SETTINGS), *TABLE.protected["gates"])


def of(home: Path, root: Path) -> Protection:
    return frozen.protections(str(home)).get(str(root), Protection())


def update(home: Path, root: Path, change: Callable[[Protection], Protection]) -> Protection:
    with locked(home, wait=True):
        changed = change(of(home, root))
        stored = frozen.protections(str(home)) | {str(root): changed}
        if kept := {name: each for name, each in stored.items() if each != Protection()}:
            write_atomic(home / frozen.FILE, msgspec.json.encode(frozen.Stored(frozen.VERSION, kept)))
            expect(home / frozen.FILE)
        else:
            expect(home / frozen.FILE, expected=False)
            (home / frozen.FILE).unlink(missing_ok=True)
    return changed


def protector(home: Path, path: Path) -> str:
    """`frozen` or `locked`, or nothing for a file that is open to change."""
    for root, protection in frozen.protections(str(home)).items():
        for each in (Path(os.path.abspath(path)), path.resolve()):
            name = str(each.relative_to(root)) if each.is_relative_to(root) else ""
            if name in protection.locks or (name and protection.freezes(name)):
                return "locked" if name in protection.locks else "frozen"
    return ""


def _digest(view: FileTree, path: str) -> str | None:
    """Line endings do not count, as git may change them between the index and the working tree."""
    if (data := view.read(path)) is None:
        return None
    return hashlib.sha256(b"%d%b" % (view.is_plain(path), data.replace(b"\r\n", b"\n"))).hexdigest()


def _tables(view: FileTree, path: str) -> str | None:
    """A digest of the gates' part of a pyproject.toml, whose dependencies stay open to change."""
    try:
        tools = tomllib.loads(view.document(path).data.decode()).get("tool", {})
        tables = {name: tools[name] for name in TABLE.protected["tables"] if name in tools}
    except (ValueError, TypeError, RecursionError):
        return None
    return hashlib.sha256(msgspec.json.encode(tables, order="sorted")).hexdigest() if tables else None


def _is_pyproject(path: str) -> bool:
    return path.rpartition("/")[2] == "pyproject.toml"


def freeze(home: Path, root: Path, globs: Sequence[str] = ()) -> Protection:
    """Record the files as they are now. Freezing again accepts what has changed."""
    view = FileTree(root)
    added = (*of(home, root).globs, *_USUAL, *load(view).frozen, *globs)
    wanted = Protection(tuple(dict.fromkeys(added)))
    paths = list(filter(wanted.freezes, view.files))
    # A frozen symlink is only as frozen as what it points at.
    ends = [(root / path).resolve() for path in paths if not view.is_plain(path)]
    linked = tuple(f"/{end.relative_to(root)}" for end in ends if root in end.parents)
    wanted = Protection(tuple(dict.fromkeys(wanted.globs + linked)))
    digests = {path: found for path in filter(wanted.freezes, view.files) if (found := _digest(view, path))}
    tables = {path: found for path in filter(_is_pyproject, view.files) if (found := _tables(view, path))}
    return update(home, root, lambda old: replace(old, globs=wanted.globs, digests=digests, tables=tables))


def accept(home: Path, root: Path, paths: Sequence[str]) -> None:
    """Record a few files again, which Holdwire itself has changed at a person's word."""

    def refresh(old: Protection) -> Protection:
        now = old.digests | {path: _digest(FileTree(root), path) for path in filter(old.freezes, paths)}
        return replace(old, digests={path: digest for path, digest in now.items() if digest})

    update(home, root, refresh)


def halt(home: Path, root: Path, paths: Sequence[str], halted: bool) -> None:
    def change(old: Protection) -> Protection:
        others = tuple(path for path in old.halted if path not in paths)
        return replace(old, halted=(*others, *paths) if halted else others)

    update(home, root, change)


def unfreeze(home: Path, root: Path) -> None:
    update(home, root, lambda old: Protection(locks=old.locks))


def lock(home: Path, root: Path, paths: Sequence[str] = ()) -> list[str]:
    """Make files read-only and record them. Without paths, the usual governance files."""
    view = FileTree(root)
    usual = matcher(TABLE.protected["governance"])
    chosen = list(paths or filter(view.is_plain, filter(usual, view.files)))
    if stray := next((path for path in chosen if not view.is_plain(path)), None):
        raise HoldwireError(f"`{stray}` is not a file")

    def add(old: Protection) -> Protection:
        locks = dict(old.locks)
        for path in chosen:
            mode = locks[path].mode if path in locks else stat.S_IMODE((root / path).stat().st_mode)
            locks[path] = Lock(_digest(view, path) or "", mode)
        return replace(old, locks=locks)

    locks = update(home, root, add).locks
    for path in chosen:
        (root / path).chmod(locks[path].mode & ~0o222)
    return chosen


def unlock(home: Path, root: Path, paths: Sequence[str] = ()) -> list[str]:
    locks = of(home, root).locks
    chosen = list(paths or locks)
    if stray := next((path for path in chosen if path not in locks), None):
        raise HoldwireError(f"`{stray}` is not locked", help="`holdwire repo status` lists the locked files")
    for path in filter(FileTree(root).is_plain, chosen):
        (root / path).chmod(locks[path].mode)
    update(
        home, root, lambda old: replace(old, locks={p: v for p, v in old.locks.items() if p not in chosen})
    )
    return chosen


def broken(home: Path, change: ChangeSet, *, whole: bool) -> list[Diagnostic] | None:
    """What differs from the record: in the change, and with `whole` in all the working tree.

    None if nothing is frozen or locked.
    """
    root = change.new.root
    protection = of(home, root)
    if not (protection.globs or protection.locks):
        return None
    found = list(differences(protection, change.new, change.paths))
    return list(dict.fromkeys(found + (in_working_tree(protection, root) if whole else [])))


def in_working_tree(protection: Protection, root: Path) -> list[Diagnostic]:
    view = FileTree(root)
    recorded = (*protection.digests, *protection.tables, *protection.locks)
    return list(differences(protection, view, list(dict.fromkeys([*recorded, *view.files]))))


def differences(protection: Protection, view: FileTree, paths: list[str]) -> Iterator[Diagnostic]:
    for path in paths:
        kind, command, what = "frozen", "freeze", "the file was"
        if path in protection.locks:
            kind, command = "locked", "lock"
            recorded, now = protection.locks[path].digest, _digest(view, path)
        elif protection.freezes(path):
            recorded, now = protection.digests.get(path, ""), _digest(view, path)
        elif protection.globs and _is_pyproject(path):
            what = "the gates' settings in this file were"
            recorded, now = protection.tables.get(path, ""), _tables(view, path)
        else:
            continue
        if (recorded or None) != now:
            how = "deleted" if now is None else "changed" if recorded else "added"
            help = f"undo that; a person accepts it with `holdwire repo {command}`"
            yield Diagnostic(path, Span(), f"{command}.broken", f"{what} {how} while {kind}", help)
