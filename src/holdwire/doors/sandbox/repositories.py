"""The parts of a workspace's repositories that make git run a program, and so must not change in a run."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from holdwire.analysis.paths import entries, is_within
from holdwire.doors.sandbox.mounts import Mounts, set_aside
from holdwire.runtime.checkouts import git_folder, read
from holdwire.runtime.git import Repository, Unanswered

_NAMED_PATH = re.compile(r'(?im)^\s*(hookspath|path|worktree)\s*=\s*"?([^"\n]+?)"?\s*$')
# What `init`, `clone`, `remote` and `branch` write. None of it names a program.
_HARMLESS = re.compile(
    r"core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase)"
    r"|user\.(?:name|email)|extensions\.(?:objectformat|refstorage)|branch\..+\.(?:remote|merge)"
    r"|(?:remote|submodule)\..+\.(?:url|fetch|active)"
)
_GIT_SECONDS = 10.0
_SUBMODULE_MODE = (0o160000).to_bytes(4)  # as an index stores it


class Repositories:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._checkouts = list(_checkouts(workspace))
        self._known = set(self._folders(self._checkouts))

    @property
    def outside(self) -> str:
        """Where git keeps the workspace's history, if the workspace is a worktree or a submodule."""
        own, common = own_folder(self._workspace), str(git_folder(Path(self._workspace)))
        if is_within(own, self._workspace):
            return ""
        # An earlier run may have written the claim, so the other side must point back.
        if common != f"{self._workspace}/.git":
            return common
        named = dict(_NAMED_PATH.findall(read(Path(own, "config"))))
        points_back = os.path.realpath(os.path.join(own, named.get("worktree", ""))) == self._workspace
        return own if points_back and "/modules/" in own else ""

    def protect(self, mounts: Mounts, settings: list[str]) -> None:
        """`settings` are the user's own files of git's settings."""
        for checkout in self._checkouts:
            if not os.path.isdir(f"{checkout}/.git"):
                mounts.protect(f"{checkout}/.git", hold_place=False)
            for file in (*settings, f"{git_folder(Path(checkout))}/config", f"{own_folder(checkout)}/config"):
                for key, value in _NAMED_PATH.findall(read(Path(file))):
                    if key.lower() == "hookspath":
                        _protect_hooks(mounts, os.path.join(checkout, os.path.expanduser(value)))
                    elif key.lower() == "path":
                        mounts.protect(os.path.join(os.path.dirname(file), os.path.expanduser(value)), "")
        for folder in self._known:
            mounts.protect(f"{folder}/commondir", "./\n")  # or it could name another folder's settings
            mounts.protect(f"{folder}/config.worktree", "")
            if os.path.exists(f"{folder}/gitdir"):
                mounts.protect(f"{folder}/gitdir")
            else:
                mounts.protect(f"{folder}/config", "")
                _protect_hooks(mounts, f"{folder}/hooks")

    def disarm(self) -> Iterator[str]:
        """Set aside the hooks and unusual settings of the repositories that the run has made."""
        for folder in set(self._folders(list(_checkouts(self._workspace)))) - self._known:
            if any(is_within(folder, top) for top in (self._workspace, *self._known)):
                for path in list(_armed(folder)):
                    set_aside(path)
                    yield path

    def _folders(self, checkouts: list[str]) -> Iterator[str]:
        """Git's own folders for these checkouts, with those of their submodules and other worktrees."""
        found = [own_folder(checkout) for checkout in checkouts]
        found += [os.path.realpath(f"{folder}/{read(Path(folder, 'commondir'))}") for folder in found]
        for folder in found:  # the list grows
            if os.path.lexists(f"{folder}/HEAD") or os.path.lexists(f"{folder}/config"):
                yield folder
                found += _subfolders(f"{folder}/worktrees") + _subfolders(f"{folder}/modules")
            elif "/modules/" in folder:  # a submodule's name may have slashes
                found += _subfolders(folder)


def own_folder(checkout: str) -> str:
    claim = read(Path(checkout, ".git")).removeprefix("gitdir: ").replace("\0", "")
    return os.path.realpath(os.path.join(checkout, claim or ".git"))


def _subfolders(folder: str) -> list[str]:
    return [entry.path for entry in entries(folder) if entry.is_dir(follow_symlinks=False)]


def _checkouts(top: str) -> Iterator[str]:
    """The folder itself, those directly in it, and their submodules: each one that has a `.git`."""
    found = [top, *_subfolders(top)]
    for folder in found:  # the list grows
        if os.path.lexists(f"{folder}/.git"):
            yield folder
            found += [path for path in _submodules(folder) if is_within(path, top) and path not in found]


def _submodules(checkout: str) -> list[str]:
    """The repositories that `git status` enters. Git is asked only if there may be one."""
    own = glob.escape(own_folder(checkout))
    indexes = filter(os.path.isfile, glob.glob(f"{own}/index") + glob.glob(f"{own}/sharedindex.*"))
    with contextlib.suppress(Unanswered, OSError):
        if any(_SUBMODULE_MODE in Path(index).read_bytes() for index in indexes):
            listed = Repository(checkout, lambda: _GIT_SECONDS).run("ls-files", "-z", "--stage")
            names = re.findall(rb"(?:^|\0)160000 [^\t]+\t([^\0]+)", listed)
            return [os.path.realpath(os.path.join(checkout, os.fsdecode(name))) for name in names]
    return []


def _protect_hooks(mounts: Mounts, folder: str) -> None:
    mounts.protect(folder)
    for hook in filter(os.path.islink, glob.glob(f"{glob.escape(folder)}/*")):
        mounts.protect(hook, "")


def _armed(folder: str) -> Iterator[str]:
    hooks = f"{folder}/hooks"
    is_unlisted = os.path.isdir(hooks) and not os.access(hooks, os.R_OK)  # git needs no listing to run one
    has_hook = any(not entry.name.endswith(".sample") for entry in entries(hooks))
    if os.path.islink(hooks) or is_unlisted or has_hook:
        yield hooks
    for file in filter(os.path.lexists, (f"{folder}/config", f"{folder}/config.worktree")):
        try:
            names = Repository("/", lambda: _GIT_SECONDS).run("config", "-zl", "--name-only", "--file", file)
        except Unanswered:
            names = b"unreadable\0"
        if not all(map(_HARMLESS.fullmatch, os.fsdecode(names).split("\0")[:-1])):
            yield file
