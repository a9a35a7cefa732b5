"""One snapshot for a whole run: all of the workspace at its start, narrowed at its end to the changes."""

import contextlib
import os
import stat
from pathlib import Path

from holdwire.analysis.paths import is_within
from holdwire.runtime.git import Repository
from holdwire.undo.restore import differs
from holdwire.undo.snapshot import ABSENT, MAX_SECONDS, Entry, GitState, Ref, Work
from holdwire.undo.store import Store
from holdwire.undo.survey import everything, is_output, obstacle, status_of


class Checkpoint:
    def __init__(self, home: Path, workspace: str, git_folder: str, cause: str) -> None:
        """`git_folder` is the checkout's own, which for a worktree or a submodule lies elsewhere."""
        self._home, self._workspace, self._cause = home, workspace, cause
        self._other_worktrees = os.fsencode(f"{workspace}/.git/worktrees/")
        is_apart = not is_within(git_folder, workspace)
        others = (f"{git_folder}/{name}" for name in ("HEAD", "index") if is_apart)
        self._work = everything(workspace, os.path.realpath(home), *others)
        self.branch = ""
        if os.path.lexists(f"{workspace}/.git"):
            repository = Repository(workspace, lambda: MAX_SECONDS)
            ref = repository.run("symbolic-ref", "-q", "HEAD", failures=(1, 128)).strip()
            self.branch = os.fsdecode(ref).removeprefix("refs/heads/")
            if is_apart and ref and (commit := repository.commit("HEAD")):
                self._work.repositories = [GitState(os.fsencode(workspace), head=Ref(ref, commit))]
        folders = (entry.path for entry in self._work.entries if stat.S_ISDIR(entry.mode))
        self._names = {folder: set(os.listdir(folder)) for folder in folders}
        with Store(home, workspace) as store:
            self.id = store.save(self._work, cause)

    def narrow(self) -> dict[str, str]:
        """Keep only what undoes the run. Returns what it did to each path outside `.git`."""
        with Store(self._home, self._workspace) as store:
            changed = [entry for entry in self._work.entries if self._has_changed(store, entry)]
            changed += [Entry(path, ABSENT, exact=True) for path in self._added()]
            changed.sort(key=lambda entry: entry.path)
            self.id = store.save(Work(changed, self._work.repositories), self._cause, narrows=self.id)
        done = {}
        for entry in changed:
            path = os.fsdecode(entry.path)
            if is_within(path, self._workspace) and "/.git/" not in path:
                name = os.path.relpath(entry.path.decode(errors="replace"), self._workspace)
                done[name] = "added" if entry.mode == ABSENT else "changed" if status_of(path) else "deleted"
        return done

    def _has_changed(self, store: Store, entry: Entry) -> bool:
        try:
            return not entry.path.startswith(self._other_worktrees) and differs(store, entry)
        except PermissionError:
            return True

    def _added(self) -> list[bytes]:
        added = []
        for folder, names in self._names.items():
            if not obstacle(os.fsdecode(folder + b"/x"), self._workspace):
                with contextlib.suppress(OSError):
                    added += [folder + b"/" + name for name in set(os.listdir(folder)) - names]
        # New objects do no harm, and taking the undo back needs them.
        kept = (path for path in added if b"/.git/objects/" not in path and b"/.git/worktrees" not in path)
        return [
            path for path in kept if b"/.git/" in path or not is_output(os.fsdecode(path), self._workspace)
        ]
