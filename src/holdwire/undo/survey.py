"""Finding the work among a call's losses that git could not bring back. Nothing is changed."""

import fnmatch
import glob
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from msgspec.structs import replace

from holdwire.analysis.paths import UNKNOWN, is_pattern, is_within
from holdwire.analysis.programs import pattern, words
from holdwire.model import Loss
from holdwire.runtime.git import Repository, git_mode
from holdwire.undo import snapshot
from holdwire.undo.snapshot import ABSENT, STASH, Entry, GitState, Ref, Staged, Unsaved, Work

Committed = tuple[str, str]  # a file's mode and blob in the last commit

_VAGUE = re.compile(rf"{UNKNOWN}|\*\*")
_WILDCARD = re.compile(rf"((?:{UNKNOWN}|\*\*)/?|\*|\?|\[[^]/]+\])")
_BRACKETS = re.compile(r"\[(?:\^|[^]/]*\[:)(?:\[:\w+:\]|\w+:\]|[^]/])*+\]")  # those that `glob` misreads
_CHANGE = re.compile(r":(\d+) (\d+) (\w+) (\w+) (\w+)\0([^\0]+)\0")
_UNWATCHED = re.compile(rb"\0[a-zS] ([^\0]+)")  # assume-unchanged and skip-worktree, in `ls-files -v`
_DIFF = ("diff-index", "-z", "--raw", "--no-renames", "--ignore-submodules", "--ita-invisible-in-index")
_OTHERS = {"untracked": ["--exclude-standard"], "ignored": ["--exclude-standard", "--ignored"], "others": []}
_MOST_PATHSPECS = 50


def survey(workspace: str, losses: Iterable[Loss]) -> Work | None:
    """The work, without the content of its files. None if there is none."""
    found = _Survey(workspace)
    by_repository: dict[tuple[str, str], list[Loss]] = {}
    for loss in dict.fromkeys(losses):
        base = _base(loss.path)
        folder = os.path.dirname(base) if loss.kind == "files" and base == loss.path else base
        by_repository.setdefault((loss.kind, root_of(folder, workspace)), []).append(loss)
    for (kind, root), each in by_repository.items():
        sibling = by_repository.get(("ignored" if kind == "untracked" else "untracked", root), ())
        if kind in ("untracked", "ignored") and {loss.path for loss in each} == {s.path for s in sibling}:
            kind = "others"  # as for `git clean -x`, where one listing serves both
        if kind == "files":
            found.files(root, each)
        elif root:
            found.git(kind, root, each)
        elif any(loss.sweeping for loss in each):
            raise Unsaved(f"no git repository was found at {each[0].path}")
    for (kind, root), each in by_repository.items():
        if kind == "untracked" and root:
            found.unignored(root, each)
    return found.work()


def everything(workspace: str, home: str, *others: str) -> Work:
    """The workspace without Holdwire's home, and further files. If too large, without what git has."""
    try:
        found = _Survey(workspace, skipped=(home,))
        found.whole(others, {})
    except Unsaved:
        found = _Survey(workspace, skipped=(home, f"{workspace}/.git/objects", f"{workspace}/.git/lfs"))
        found.whole(others, found.committed(root_of(workspace, workspace), [workspace]))
    return Work([replace(entry, exact=True) for entry in found.entries()])


def exactly(workspace: str, paths: Iterable[str]) -> Work:
    """What is at these paths now, or that nothing is, whatever git has."""
    found, absent = _Survey(workspace), []
    for path in paths:
        found.add(obstacle(path, workspace) or path, workspace, {}, named=True)
        if not status_of(path) and "/.git/objects/" not in path:
            absent += [] if obstacle(path, workspace) else [Entry(os.fsencode(path), ABSENT)]
    return Work([replace(entry, exact=True) for entry in (*absent, *found.entries())])


def is_output(path: str, workspace: str) -> bool:
    """Whether a build would make it again, so that no snapshot has it."""
    if os.path.isdir(path):
        return _Survey(workspace).is_remade(*os.path.split(path))
    return bool(pattern("undo", "compiled").search(path))


def root_of(folder: str, workspace: str) -> str:
    """The top of the repository around a folder, if that lies in the workspace."""
    while is_within(folder, workspace):
        if os.path.lexists(folder + "/.git"):
            return folder
        folder = os.path.dirname(folder)
    return ""


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def obstacle(path: str, workspace: str) -> str:
    """The file or link that stands where one of a path's folders should be, if any."""
    folder = workspace
    for name in path[len(workspace) :].split("/")[1:-1] if is_within(path, workspace) else ():
        folder += "/" + name
        if (status := status_of(folder)) and not stat.S_ISDIR(status.st_mode):
            return folder
    return ""


def _base(path: str) -> str:
    """The part of a path that is spelt out."""
    first = None if os.path.lexists(path) else _WILDCARD.search(path)
    return path[: first.start()].rpartition("/")[0] if first else path


def is_committed(path: str, status: os.stat_result, committed: Committed) -> bool:
    """By its bytes, so that no filter or index flag can make changed content look safe."""
    mode, blob = committed
    if mode != git_mode(status.st_mode):
        return False
    digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % status.st_size)
    if stat.S_ISLNK(status.st_mode):
        digest.update(os.readlink(os.fsencode(path)))
    else:
        with open(path, "rb", 0) as file:
            while piece := file.read(1 << 16):
                digest.update(piece)
    return digest.hexdigest() == blob


class _Survey:
    def __init__(self, workspace: str, skipped: tuple[str, ...] = ()) -> None:
        self._workspace = workspace
        self._skipped = skipped
        self._deadline = time.monotonic() + snapshot.MAX_SECONDS
        self._entries: dict[str, Entry] = {}
        self._states: dict[str, GitState] = {}
        self._objects: dict[str, bytes] = {}  # by repository: the ids of those to pack, one to a line
        self._size = 0
        self._replaced: list[str] = []  # the paths that differ in a commit which is checked out
        self._repository = cache(lambda root: Repository(root, self._seconds_left))
        self._others = cache(self._list_others)

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) < 0:
            raise Unsaved(f"finding it takes more than {snapshot.MAX_SECONDS:.0f} seconds")
        return left

    def work(self) -> Work | None:
        for root, objects in self._objects.items():
            self._states[root].pack = self._repository(root).run("pack-objects", "--stdout", given=objects)
        entries = self.entries()
        if self._states or any(not (entry.blob or stat.S_ISDIR(entry.mode)) for entry in entries):
            return Work(entries, list(self._states.values()))
        return None

    def entries(self) -> list[Entry]:
        return [self._entries[path] for path in sorted(self._entries)]

    def whole(self, others: Iterable[str], committed: dict[str, Committed]) -> None:
        for path in (self._workspace, *others):
            self.add(path, self._workspace, committed, named=True)
        root = root_of(self._workspace, self._workspace)
        for path in committed or self.committed(root, [root]):  # also those that look like a build's output
            self.add(path, root, committed, named=True)

    def files(self, root: str, losses: list[Loss]) -> None:
        """Paths that would be deleted or overwritten."""
        if not (paths := [path for loss in losses for path in self._expand(loss.path)]):
            return
        takes_git = any(is_within(root + "/.git", path) for path in paths)
        committed = {} if takes_git else self.committed(root, paths)
        for path in paths:
            self.add(path, root, committed, named=True)

    def committed(self, root: str, paths: list[str]) -> dict[str, Committed]:
        committed: dict[str, Committed] = {}
        if root:
            listed = self._repository(root).run(
                "ls-tree", "-rz", "HEAD", "--", *_pathspecs(paths), failures=(128,)
            )
            for line in os.fsdecode(listed).split("\0")[:-1]:
                mode, _, blob, name = line.replace("\t", " ", 1).split(" ", 3)
                committed[f"{root}/{name}"] = mode, blob
        return committed

    def _expand(self, path: str) -> Iterator[str]:
        """What exists of a path or pattern. A part that is not known until the call runs matches anything."""
        if status_of(path):
            yield path
        if not (is_pattern(path) or UNKNOWN in path):
            return
        rest = _BRACKETS.sub("?", path[len(self._workspace) + 1 :])
        if not _VAGUE.search(rest):
            for name in glob.iglob(rest, root_dir=self._workspace):
                folder, name = os.path.split(f"{self._workspace}/{name}")
                if is_within(folder := os.path.realpath(folder), self._workspace):
                    yield f"{folder}/{name}"
            return
        fits = re.compile(fnmatch.translate(re.sub(rf"(?:{_VAGUE.pattern})/?", "*", rest)), re.I).match
        start = max(_base(path), self._workspace, key=len)
        for folder, folders, files in os.walk(start):
            self._seconds_left()
            below = (folder + "/")[len(self._workspace) + 1 :]
            folders[:] = [name for name in folders if name != ".git" and not self.is_remade(folder, name)]
            matches = {name for name in (*folders, *files) if fits(below + name)}
            yield from (f"{folder}/{name}" for name in matches)
            folders[:] = set(folders) - matches

    def add(self, path: str, root: str, committed: dict[str, Committed], *, named: bool = False) -> None:
        """Add a path, and all below it. A build's output is left out, unless it is `named`."""
        self._seconds_left()
        if path in self._entries or path in self._skipped or not (status := status_of(path)):
            return
        entry = Entry(os.fsencode(path), status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            if not (named or "/.git/" in path) and self.is_remade(*os.path.split(path)):
                for tracked in [each for each in committed if is_within(each, path) and each != path]:
                    self.add(tracked, root, committed)
                return
            for name in os.listdir(path):
                self.add(f"{path}/{name}", root, committed)
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return
        elif path in committed and is_committed(path, status, committed[path]):
            entry.blob, entry.repository = committed[path][1], os.fsencode(root)
        elif named or path in committed or "/.git/" in path or not pattern("undo", "compiled").search(path):
            entry.size = status.st_size
        else:
            return
        self._entries[path] = entry
        self._size += entry.size
        if self._size > snapshot.MAX_BYTES:
            raise Unsaved(f"with {path} it is larger than {snapshot.MAX_BYTES >> 20} MB")
        if len(self._entries) > snapshot.MAX_ENTRIES:
            raise Unsaved(f"it has more than {snapshot.MAX_ENTRIES:,} files")

    def is_remade(self, parent: str, name: str) -> bool:
        folder = f"{parent}/{name}"
        if pattern("undo", "remade").fullmatch(name):
            return True
        if any(os.access(f"{folder}/{marker}", os.F_OK) for marker in words("cache-markers")):
            return not os.path.lexists(folder + "/.git")
        root = pattern("undo", "remade-if-ignored").fullmatch(name) and root_of(parent, self._workspace)
        return bool(root and self._repository(root).ignored([folder]))

    def git(self, kind: str, root: str, losses: list[Loss]) -> None:
        """What a git command would discard."""
        repository = self._repository(root)
        if not (repository.exists and repository.root == root):
            if any(loss.sweeping for loss in losses):
                raise Unsaved(f"git cannot read the repository at {root}")
            return
        paths = [max(_base(loss.path), root, key=len) for loss in losses]
        names = [name for loss in losses for name in loss.names]
        if kind == "edits":
            self._edits(repository, paths)
        elif kind == "output":  # by its name, which only git can confirm
            self._edits(repository, paths)
            unmarked = [path for path in paths if not self.is_remade(*os.path.split(path))]
            for path in repository.untracked(_pathspecs(unmarked), ignored=False) if unmarked else ():
                self.add(path.rstrip("/"), root, {})
        elif kind == "revision":
            self._left_behind(repository, names)
        elif kind == "stash":
            self._stashes(repository)
        elif kind == "branch":
            self._branches(repository, names)
        else:
            self._untracked(root, paths, kind)

    def unignored(self, root: str, losses: list[Loss]) -> None:
        """What is ignored now is untracked once the same call has changed the `.gitignore` above it."""
        folders = [os.path.dirname(p) for p in (*self._entries, *self._replaced) if p.endswith("/.gitignore")]
        paths = [max(_base(loss.path), root, key=len) for loss in losses]
        pairs = (sorted((folder, path), key=len) for folder in folders for path in paths)
        if exposed := [inner for outer, inner in pairs if is_within(inner, outer)]:
            self._untracked(root, exposed, "ignored")

    def _edits(self, repository: Repository, paths: list[str]) -> None:
        root = repository.root
        recurses = "config", "--bool", "submodule.recurse"
        if os.path.exists(root + "/.gitmodules") and repository.run(*recurses, failures=(1,)) == b"true\n":
            raise Unsaved("`submodule.recurse` is set, and the changes in submodules are not saved")
        repository.disable_filters()
        head = _head(repository)
        named = ("--", *_pathspecs(paths))
        questions = (*_DIFF, head, *named), (*_DIFF, "--cached", head, *named), ("ls-files", "-zv", *named)
        with ThreadPoolExecutor() as pool:
            changed, staged, flags = pool.map(lambda question: repository.run(*question), questions)
        for old_mode, _, old_blob, _, _, name in _CHANGE.findall(os.fsdecode(changed)):
            path = f"{root}/{name}"
            if blocking := obstacle(path, root):
                self.add(blocking, root, {}, named=True)
            elif status_of(path):
                self.add(path, root, {path: (old_mode, old_blob)}, named=True)
            else:
                self._entries[path] = Entry(os.fsencode(path), ABSENT)
        if unwatched := [f"{root}/{os.fsdecode(name)}" for name in _UNWATCHED.findall(b"\0" + flags)]:
            self.files(root, [Loss("files", path) for path in unwatched])
        for _, mode, _, blob, change, name in _CHANGE.findall(os.fsdecode(staged)):
            if change != "U":  # a conflict's sides are in commits
                objects = b"" if change == "D" else blob.encode() + b"\n"
                self._state(root, objects).staged.append(Staged(os.fsencode(f"{root}/{name}"), mode, blob))

    def _list_others(self, root: str, kind: str) -> list[str]:
        """For the whole repository, as git lists folders wrongly when it is given a path inside one."""
        listed = self._repository(root).run("ls-files", "-z", "--others", "--directory", *_OTHERS[kind])
        return [f"{root}/{name.rstrip('/')}" for name in os.fsdecode(listed).split("\0")[:-1]]

    def _untracked(self, root: str, paths: list[str], kind: str) -> None:
        for other in self._others(root, kind):
            for path in paths:
                # Given a path in an ignored folder, `git clean -X` may take the whole folder.
                if is_within(other, path) or (kind == "ignored" and is_within(path, other)):
                    self.add(other, root, {})
                elif is_within(path, other):
                    self.add(path, root, {}, named=True)

    def _left_behind(self, repository: Repository, revisions: list[str]) -> None:
        """Going to another commit overwrites the untracked files that it has, and may strand commits."""
        root, head = repository.root, _head(repository)
        for revision in revisions:
            if not (commit := repository.commit(revision)):  # the call may yet make or fetch it
                self._untracked(root, [root], "untracked")
            elif commit != head:
                changes = repository.run("diff-tree", "-r", "-z", head, commit)
                for *_, change, name in _CHANGE.findall(os.fsdecode(changes)):
                    self._replaced.append(path := f"{root}/{name}")
                    if change == "A":
                        self.add(obstacle(path, root) or path, root, {}, named=True)

    def _stashes(self, repository: Repository) -> None:
        listed = repository.run("stash", "list", "--format=%H %gs").splitlines()
        stashes = (line.partition(b" ") for line in reversed(listed))
        self._refs(repository, [Ref(STASH, commit.decode(), message) for commit, _, message in stashes])

    def _branches(self, repository: Repository, names: list[str]) -> None:
        """Those that are named, or all of them if a name is not spelt out."""
        listed = repository.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads")
        branches = [Ref(name, commit.decode()) for commit, name in map(bytes.split, listed.splitlines())]
        if not any(UNKNOWN in name or "@" in name or is_pattern(name) for name in names):
            current = repository.run("symbolic-ref", "-q", "HEAD", failures=(1,)).strip()
            wanted = {current if name == "HEAD" else os.fsencode("refs/heads/" + name) for name in names}
            branches = [branch for branch in branches if branch.name in wanted]
        self._refs(repository, branches)

    def _refs(self, repository: Repository, refs: list[Ref]) -> None:
        """Keep the refs that lead to commits which no other branch, tag or remote does."""
        going = [f"--exclude={os.fsdecode(ref.name).removeprefix('refs/heads/')}" for ref in refs]
        others = ("--not", *going, "--branches", "--remotes", "--tags")
        tips = "".join(ref.commit + "\n" for ref in refs).encode()
        if objects := refs and repository.run("rev-list", "--objects", "--stdin", *others, given=tips):
            stranded = set(objects.split())
            kept = [ref for ref in refs if ref.commit.encode() in stranded]
            self._state(repository.root, objects).refs += kept

    def _state(self, root: str, objects: bytes) -> GitState:
        if objects:
            self._objects[root] = self._objects.get(root, b"") + objects
        return self._states.setdefault(root, GitState(os.fsencode(root)))


def _head(repository: Repository) -> str:
    """The last commit, or before the first one an empty tree."""
    return repository.commit("HEAD") or repository.run("hash-object", "-ttree", "--stdin").decode().strip()


def _pathspecs(paths: list[str]) -> list[str]:
    few = paths if len(paths) <= _MOST_PATHSPECS else [os.path.commonpath(paths)]
    return [":(literal)" + path for path in few]
