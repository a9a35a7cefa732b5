"""The policy files in force: the user's, and each workspace's own."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from holdwire.errors import PolicyError
from holdwire.home import write_atomic
from holdwire.policy.compile import Policy, default, holding_all, load, with_repository
from holdwire.policy.kept import LastGood
from holdwire.policy.reader import read_text
from holdwire.policy.trust import is_trusted, records, trust, was_trusted
from holdwire.runtime import forks

log = logging.getLogger("holdwire")

USER_FILE = "policy.yaml"
REPOSITORY_FILE = "holdwire.yaml"
MAX_WORKSPACES = 1024

_Stamp = tuple[int, int, int, int] | None


def edit_file(home: Path, path: Path, change: Callable[[str], str]) -> None:
    """Apply an edit to a policy file, or to a new one. It keeps the trust that it had, and gains none."""
    exists = path.exists()
    before = read_text(path) if exists else default().text
    after = change(before)
    if path.name == REPOSITORY_FILE and (not exists or is_trusted(home, path, before)):
        trust(home, path, after)
    write_atomic(path, after.encode(), 0o644 if path.name == REPOSITORY_FILE else 0o600)


def _stamp(path: Path) -> _Stamp:
    """What changes whenever a file does. None means that there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return (0, 0, 0, 0) if os.path.islink(path) else None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _Workspace(NamedTuple):
    policy: Policy
    watched: tuple[Path, ...]
    stamps: list[_Stamp]


class PolicyFiles:
    """The policy for each workspace. A file that turns bad leaves its last good version in force."""

    def __init__(self, home: Path, path: Path | None = None, *, lasting: bool = False) -> None:
        """`lasting` may start from the last good policy, for a process that no person starts."""
        self._home = home
        self.path = Path(path).expanduser().absolute() if path is not None else home / USER_FILE
        self._lock = forks.lock()
        self._workspaces: dict[str, _Workspace] = {}
        self._errors: dict[Path, PolicyError] = {}
        self._stamp = _stamp(self.path)
        self._kept = LastGood(self.path) if path is None else None
        try:
            self.base = self._load_base()
        except PolicyError as error:
            if not (lasting and self._kept and (kept := self._kept.policy())):
                raise
            self.base, self._errors[self.path] = kept, error

    @property
    def errors(self) -> list[PolicyError]:
        """Why each file that is refused at present was refused."""
        return list(self._errors.values())

    @property
    def paths(self) -> tuple[str, ...]:
        """The user's policy file, and that of each workspace seen so far which has one."""
        found = [str(w.watched[0]) for w in list(self._workspaces.values()) if w.stamps[0]]
        return tuple(dict.fromkeys([str(self.path), *found]))

    def for_workspace(self, workspace: str) -> Policy:
        if not workspace:
            return self.base
        if known := self._workspaces.get(workspace):
            return known.policy
        with self._lock:
            if len(self._workspaces) >= MAX_WORKSPACES:
                self._errors.pop(self._workspaces.pop(next(iter(self._workspaces))).watched[0], None)
            self._workspaces[workspace] = loaded = self._load_workspace(workspace, None)
            return loaded.policy

    def refresh(self) -> bool:
        """Read again the files that changed. True when some policy in force is now another."""
        with self._lock:
            before = self.base
            if (stamp := _stamp(self.path)) != self._stamp or stamp is None or self._unread(self.path):
                self._stamp = stamp
                try:
                    self.base = self._load_base()
                    self._errors.pop(self.path, None)
                except PolicyError as error:
                    if str(error) != str(self._errors.get(self.path)):
                        log.warning("the policy was refused, and its last good version stands: %s", error)
                    self._catch_up()
                    self._errors[self.path] = error
            changed = self.base.version != before.version
            for name, old in list(self._workspaces.items()):
                edited = old.stamps != [_stamp(path) for path in old.watched]
                if self.base is not before or edited or self._unread(old.watched[0]):
                    self._workspaces[name] = new = self._load_workspace(name, old.policy)
                    changed |= new.policy.version != old.policy.version
            return changed

    def _catch_up(self) -> None:
        """A good version may have come and gone since the last look."""
        if self._kept and (text := self._kept.text()) and not self.base.text.startswith(text):
            self.base = self._kept.policy() or self.base

    def _unread(self, path: Path) -> bool:
        """Whether the system refused the file, as it may not the next time."""
        return path in self._errors and isinstance(self._errors[path].__cause__, OSError)

    def _load_base(self) -> Policy:
        if self._kept is None:
            return load(self.path)
        if self._stamp is None:
            self._kept.require_whole(None)
            return default()
        policy = load(self.path)
        self._kept.require_whole(policy.text)
        self._kept.keep(policy.text)
        return policy

    def _load_workspace(self, workspace: str, last: Policy | None) -> _Workspace:
        path = Path(workspace, REPOSITORY_FILE)
        stamp = _stamp(path)
        if stamp is None or path.resolve() == self.path.resolve():
            if path != self.path:
                self._errors.pop(path, None)
            return _Workspace(self.base, (path,), [stamp])
        watched = (path, *records(self._home, path))
        stamps = [stamp, *map(_stamp, watched[1:])]
        try:
            policy = self._with(path, read_text(path))
            self._errors.pop(path, None)
        except PolicyError as error:
            self._errors[path] = error
            policy = self._last_good(path, last)
        return _Workspace(policy, watched, stamps)

    def _with(self, path: Path, text: str) -> Policy:
        trusted = is_trusted(self._home, path, text)
        policy = with_repository(self.base, text, str(path), trusted=trusted)
        policy.lapsed = not trusted and was_trusted(self._home, path)
        return policy

    def _last_good(self, path: Path, last: Policy | None) -> Policy:
        try:
            return self._with(path, last.repository.text if last and last.repository else "")
        except PolicyError:
            # The error quotes the file, which is a stranger's text, so the agent is not shown it.
            reason = f"the workspace's {REPOSITORY_FILE} cannot be loaded, so its rules are unknown"
            return holding_all(self.base, reason, "mend the file: `holdwire policy lint` shows the cause")
