"""Putting a snapshot's work back. Whatever that would replace is saved first."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from holdwire.home import write_atomic
from holdwire.model import Loss
from holdwire.runtime.git import Repository, git_mode
from holdwire.undo.snapshot import ABSENT, STASH, Entry, GitState, Ref, Snapshot, Work
from holdwire.undo.store import Store
from holdwire.undo.survey import exactly, is_committed, obstacle, status_of, survey

_GIT_SECONDS = 120.0


def missing(store: Store, snapshot: Snapshot) -> Work:
    """The part of a snapshot that is not in the workspace now."""
    work = store.work(snapshot)
    present = (state for state in work.repositories if _is_repository(state.root))
    states = [state for state in map(_missing_from_git, present) if state.staged or state.refs or state.head]
    return Work([entry for entry in work.entries if differs(store, entry)], states)


def changes(work: Work, workspace: str) -> Iterator[tuple[str, str]]:
    """What restoring would do, in words."""

    def shown(path: bytes) -> str:
        return os.path.relpath(path.decode(errors="replace"), workspace)

    for entry in work.entries:
        verb = "delete" if entry.mode == ABSENT else "replace" if os.path.lexists(entry.path) else "create"
        yield verb, shown(entry.path) + "/" * stat.S_ISDIR(entry.mode)
    for state in work.repositories:
        yield from (("stage", shown(staged.path)) for staged in state.staged)
        for ref in filter(None, (*state.refs, state.head)):
            name = ref.message or ref.name.removeprefix(b"refs/heads/")
            yield "stash" if ref.name == STASH else "branch", name.decode(errors="replace")


def restore(store: Store, snapshot: Snapshot, work: Work) -> int | None:
    """Put `work`, a part of a snapshot, in place. Returns the snapshot of what it replaced, if any."""
    workspace = store.workspace
    newer = _replaced(workspace, work)
    saved = store.save(newer, f"holdwire undo {snapshot.id}", keep=snapshot.id) if newer else None
    for entry in work.entries:  # sorted, so a folder comes before its files
        if not entry.blob:
            _place(workspace, entry, store.content(entry))
    blobs = _committed(work.entries)  # only now, as the repository itself may just have come back
    for entry in work.entries:
        if entry.blob in blobs:  # or else its commit has been purged since
            _place(workspace, entry, [blobs[entry.blob]])
    for entry in reversed(work.entries):  # last, as a folder may be read-only
        if stat.S_ISDIR(entry.mode):
            os.chmod(entry.path, stat.S_IMODE(entry.mode))
    for state in work.repositories:
        _restore_git(state)
    return saved


def _replaced(workspace: str, work: Work) -> Work | None:
    paths = [os.fsdecode(entry.path) for entry in work.entries]
    heads = [(state.root, state.head.name) for state in work.repositories if state.head]
    if heads or any(entry.exact for entry in work.entries):  # branches move, so git cannot be relied on
        newer = exactly(workspace, paths)
        for root, name in heads:
            if commit := _open(root).commit(os.fsdecode(name)):
                newer.repositories.append(GitState(root, head=Ref(name, commit)))
        return newer
    losses = [Loss("files", obstacle(path, workspace) or path) for path in paths]
    losses += [Loss("edits", os.fsdecode(each.path)) for state in work.repositories for each in state.staged]
    return survey(workspace, [loss for loss in losses if loss.kind == "edits" or status_of(loss.path)])


def differs(store: Store, entry: Entry) -> bool:
    path = os.fsdecode(entry.path)
    status = None if obstacle(path, store.workspace) else status_of(path)
    if status is None or entry.mode == ABSENT:
        return bool(status) != bool(entry.mode)
    if entry.blob:  # it was no unsaved work, so it mostly only fills a gap
        is_alike = stat.S_IFMT(status.st_mode) == stat.S_IFMT(entry.mode)
        return entry.exact and not (
            is_alike and is_committed(path, status, (git_mode(entry.mode), entry.blob))
        )
    if stat.S_ISDIR(entry.mode):
        return not stat.S_ISDIR(status.st_mode)
    return status.st_mode != entry.mode or not store.matches(entry)


def _place(workspace: str, entry: Entry, content: Iterable[bytes]) -> None:
    path, mode = Path(os.fsdecode(entry.path)), entry.mode
    if blocking := obstacle(str(path), workspace):
        os.unlink(blocking)
    if status := status_of(str(path)):
        if stat.S_ISDIR(status.st_mode):
            shutil.rmtree(path)
        elif not (stat.S_ISREG(status.st_mode) and stat.S_ISREG(mode)):
            path.unlink()
    if mode != ABSENT:
        path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISDIR(mode):
        path.mkdir()
    elif stat.S_ISLNK(mode):
        os.symlink(b"".join(content), path)
    elif stat.S_ISREG(mode):
        write_atomic(path, content, durable=False)
        path.chmod(stat.S_IMODE(mode))


def _is_repository(root: bytes) -> bool:
    """Where one has gone, git would fail or act on the repository around it."""
    return os.path.lexists(root + b"/.git")


def _open(root: bytes) -> Repository:
    repository = Repository(os.fsdecode(root), lambda: _GIT_SECONDS)
    repository.disable_filters()
    return repository


def _committed(entries: list[Entry]) -> dict[str, bytes]:
    """The content of the entries that git has, by blob."""
    blobs: dict[str, bytes] = {}
    for root in filter(_is_repository, {entry.repository for entry in entries if entry.blob}):
        blobs |= _open(root).blobs({entry.blob for entry in entries if entry.repository == root})
    return blobs


def _missing_from_git(state: GitState) -> GitState:
    repository = _open(state.root)
    index = set(repository.run("ls-files", "-z", "--stage").split(b"\0")) if state.staged else set()
    names = {line.partition(b"\t")[2] for line in index}
    staged = []
    for each in state.staged:
        name = each.path[len(state.root) + 1 :]
        line = f"{each.mode} {each.blob} 0\t".encode() + name
        if line not in index if int(each.mode) else name in names:
            staged.append(each)
    stashes = repository.run("stash", "list", "--format=%H").decode().split() if state.refs else []
    refs = []
    for ref in state.refs:
        if ref.name == STASH:
            refs += [ref] if ref.commit not in stashes else []
        elif not repository.run("for-each-ref", "--contains", ref.commit, "refs/heads", failures=(129,)):
            moved = repository.commit(os.fsdecode(ref.name))  # a branch that has moved on stays where it is
            refs.append(Ref(ref.name + f"-undo-{ref.commit[:7]}".encode(), ref.commit) if moved else ref)
    has_moved = state.head and repository.commit(os.fsdecode(state.head.name)) != state.head.commit
    return GitState(state.root, staged, refs, state.pack, state.head if has_moved else None)


def _restore_git(state: GitState) -> None:
    repository = _open(state.root)
    if state.pack:
        repository.run("unpack-objects", given=state.pack)
    if state.staged:
        lines = (
            f"{s.mode} {s.blob}\t".encode() + s.path[len(state.root) + 1 :] + b"\0" for s in state.staged
        )
        repository.run("update-index", "-z", "--index-info", given=b"".join(lines))
    for ref in state.refs:
        if ref.name == STASH:
            repository.run("stash", "store", "--message", os.fsdecode(ref.message), ref.commit)
        else:
            repository.run("update-ref", os.fsdecode(ref.name), ref.commit, "")
    if state.head:
        repository.run("update-ref", "-m", "holdwire undo", os.fsdecode(state.head.name), state.head.commit)
