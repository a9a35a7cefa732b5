"""What each stage checks, and what it compares that with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from holdwire.errors import HoldwireError
from holdwire.repo import git
from holdwire.repo.engines.table import is_setting
from holdwire.repo.view import FileTree

SHARED = ("origin/HEAD", "origin/main", "origin/master")
_SOME = git.Blob("100644", "")  # a file whose blob git has not made


class ChangeSet:
    """`new` is checked. What it replaced is looked up only if there is something to compare."""

    def __init__(
        self,
        new: FileTree,
        paths: list[str],
        base: str,
        differences: Callable[[], list[git.FileDiff]],
        revisions: Sequence[str] = (),
    ) -> None:
        self.new = new
        self.paths = paths  # added, changed or deleted
        self.base = base
        self._differences = cache(differences)
        self._revisions = revisions  # its commits, as `git log` takes them

    def steps(self) -> Iterator[tuple[str, "ChangeSet"]]:
        """Each of its commits, as a change of its own. Only the files that it changed can be read there."""
        root = self.new.root
        for commit, differences in git.log(root, *self._revisions).items() if self._revisions else ():
            yield commit, _of(FileTree(root, _after(differences)), "", differences)

    @cached_property
    def old_paths(self) -> dict[str, str]:
        return {each.path: each.old_path for each in self._differences() if each.path != each.old_path}

    @cached_property
    def old(self) -> FileTree:
        """It keeps today's settings, or turning a rule on would blame the change for every old fault."""
        overlay = dict(self.new.overlay)
        swapped = [each for each in self._differences() if not is_setting(each.path)]
        overlay |= {each.path: None for each in swapped}
        overlay |= {each.old_path: each.old for each in swapped}
        return FileTree(self.new.root, overlay)


def edited(root: Path, paths: list[str]) -> ChangeSet:
    """These files of the working tree, since the last commit."""

    def differences() -> list[git.FileDiff]:
        known = git.committed(root, paths)
        found = {path: git.FileDiff(path, path, known.get(path), _SOME) for path in paths}
        if len(known) < len(paths):  # a file that `git mv` has brought here is not new
            found |= {each.path: each for each in git.diff(root, "--cached", "-M") if each.path in found}
        return list(found.values())

    return ChangeSet(FileTree(root), paths, "HEAD", differences)


def staged(root: Path) -> ChangeSet:
    differences = git.diff(root, "--cached", "-M")
    # Staged files never come from the working tree, where git can be told not to look for changes.
    overlay = _without_edits(root) | _after(differences)
    if git.commit(root, "MERGE_HEAD"):  # what the other branch brings is not this commit's doing
        theirs = {each.path: each for each in git.diff(root, "--cached", "-M", "MERGE_HEAD")}
        differences = [each for each in differences if each.path in theirs]
    return _of(FileTree(root, overlay), "HEAD", differences)


def since(root: Path, base: str, commit: str = "", *, unshared: bool = False) -> ChangeSet:
    """A commit, or else the working tree, since `base`. With no base, everything is new.

    Its commits are those after `base`, or with `unshared` those of them that no remote has.
    """
    revisions = [commit or "HEAD", "--not", *filter(None, [base]), *(["--remotes"] if unshared else [])]
    revisions = revisions if base or unshared else []
    base = base or git.empty_tree(root)
    if not commit:
        added = [git.FileDiff(path, path, None, _SOME) for path in git.untracked(root)]
        return _of(FileTree(root), base, added + git.diff(root, "-M", base), revisions)
    differences = git.diff(root, "-M", base, commit)
    overlay = _without_edits(root, commit) | {each.path: each.new for each in differences}
    return _of(FileTree(root, overlay), base, differences, revisions)


def _of(
    new: FileTree, base: str, differences: list[git.FileDiff], revisions: Sequence[str] = ()
) -> ChangeSet:
    paths = dict.fromkeys(path for each in differences for path in (each.path, each.old_path))
    return ChangeSet(new, list(paths), base, lambda: differences, revisions)


def _after(differences: list[git.FileDiff]) -> dict[str, git.Blob | None]:
    return {each.old_path: None for each in differences} | {each.path: each.new for each in differences}


def _without_edits(root: Path, *commit: str) -> dict[str, git.Blob | None]:
    """The overlay that takes the working tree back to a commit, or else to the index."""
    # Settings that `repo init` has just written count before they are committed.
    added = (path for path in git.untracked(root) if not is_setting(path) and not path.endswith("/"))
    return dict.fromkeys(added) | {each.path: each.old for each in git.diff(root, "--no-renames", *commit)}


def named_base(root: Path, name: str, tip: str = "HEAD") -> str:
    """Where `tip` left the branch or commit that someone named."""
    known = git.commit(root, name) or git.commit(root, f"origin/{name}")
    if base := known and git.fork(root, known, tip):
        return base
    raise HoldwireError(
        f"cannot find where this branch left `{name}`",
        help="fetch it with its history; in GitHub Actions, check out with `fetch-depth: 0`",
    )


def usual_base(root: Path, adopted: str | None, tip: str = "HEAD") -> str:
    """The newest commit that was shared already, or that the gate was set up at, or else the main branch."""
    base = _shared_base(root, adopted, tip, ["@{upstream}"] if tip == "HEAD" else [])
    if base or adopted == "":  # set up before the first commit: everything is the gate's business
        return base
    return git.fork(root, "main", tip) or git.fork(root, "master", tip) or git.commit(root, tip)


def _shared_base(root: Path, adopted: str | None, tip: str, first: Sequence[str]) -> str:
    shared = next(filter(None, (git.fork(root, name, tip) for name in (*first, *SHARED))), "")
    own = git.fork(root, adopted, tip) if adopted else ""
    if shared and own:
        return own if git.fork(root, shared, own) == shared else shared
    return shared or own


def pushed(root: Path, adopted: str | None, lines: Iterable[str]) -> list[ChangeSet]:
    """The commits in what git tells its pre-push hook."""
    tips: dict[str, str] = {}
    for fields in filter(None, map(str.split, lines)):
        if len(fields) < 4:
            raise HoldwireError(f"`{' '.join(fields)}` is not a line of git's pre-push input")
        if tip := git.commit(root, fields[-3]):  # a deletion has none
            tips[tip] = _shared_base(root, adopted, tip, [fields[-1]])
    return [since(root, base, tip, unshared=True) for tip, base in tips.items() if base != tip]
