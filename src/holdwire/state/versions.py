"""The history of the home's policy. `policy.yaml` is the one in force; every text it had is kept here.

Among replicas the latest version is the one in force, and each keeps its own file the same as that.
"""

import contextlib
import difflib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from holdwire import policy
from holdwire.errors import HoldwireError, PolicyError
from holdwire.home import write_atomic
from holdwire.policy.compile import EMPTY, digest
from holdwire.policy.files import USER_FILE
from holdwire.policy.kept import LastGood
from holdwire.policy.lint import require_sound
from holdwire.policy.reader import normalise
from holdwire.state import enrolment
from holdwire.state.remarks import alias, remark
from holdwire.state.storage import Storage, Table

log = logging.getLogger("holdwire")

REFUSED = "never in force: the file had an error"


class Version(Struct, frozen=True):
    number: int
    text: str
    by: str
    note: str
    time: float


class Outdated(HoldwireError):
    """The policy is no longer the one that a change was previewed against."""


def diff(before: str, after: str, name: str = "policy.yaml") -> str:
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm=""))


def base_of(text: str) -> str:
    """Stands for the text that a preview was made against."""
    return digest(text)[:16]


def _name(path: Path) -> str:
    return alias(ascii(str(path)))


def _storable(text: str) -> str:
    """A file's text. It is changed only if it holds a secret, for which it was never in force."""
    return text if alias(text) == text else remark(text)


def _written(path: Path, after: float) -> float:
    """When a file got its text. One that was moved or copied into place may carry an earlier date."""
    try:
        status = path.stat()
    except OSError:
        return time.time()
    return status.st_mtime if after <= status.st_mtime <= time.time() else max(after, status.st_ctime)


class Versions:
    def __init__(self, home: Path, database: Storage, act: Callable[..., None]) -> None:
        self.path = home / USER_FILE
        self._kept = LastGood(self.path)
        self._database = database
        self._table = Table(database, "policies", Version, watched=True)
        self._seen = Table(database, "policies-in-force", str, watched=False)
        self._act = act
        self._taken = home / "policy.shared"  # the digest of the last version that the file was the same as
        self._followed = b""

    def follow(self) -> None:
        """Put a version that another replica has added in this home's file."""
        if not self._database.shared or self._database.generation() == self._followed:
            return
        with self._database.transaction(durable=False):
            taken = ""
            with contextlib.suppress(FileNotFoundError):
                taken = self._taken.read_text("utf-8")
            history = list(self._table.all().values())
            if history and digest(normalise(history[-1].text)) != taken:
                self._take(history[-1].text, taken)
            self._followed = self._database.generation()

    def _take(self, text: str, taken: str) -> None:
        compiled, own = policy.parse(text, "the shared policy"), self._read()
        if own is None or normalise(own) != compiled.text:
            if own is not None and digest(normalise(own)) != taken:
                write_atomic(aside := self.path.with_suffix(".replaced.yaml"), own.encode())
                log.warning("the shared policy is in force, and this home's own is now `%s`", aside)
            self._write(text, compiled)
        write_atomic(self._taken, digest(normalise(text)).encode())

    def _write(self, text: str, compiled: policy.Policy) -> None:
        self._seen.put(_name(self.path), compiled.version)
        self._kept.forget()  # or a guard could take a shorter policy for one that was cut
        write_atomic(self.path, text.encode())
        self._kept.keep(compiled.text)

    def _on_disk(self) -> str | None:
        self.follow()
        return self._read()

    def _read(self) -> str | None:
        try:
            return self.path.read_text("utf-8-sig", errors="replace")
        except FileNotFoundError:
            return None

    def _accepted(self) -> str | None:
        """The file's text, if there is a file. Raises if guards refuse it."""
        self._kept.require_whole(text := self._on_disk())
        if text is not None and text != self._kept.text():
            policy.parse(text, str(self.path))
        return text

    def source(self) -> str:
        """Where the policy comes from, or why its file is refused."""
        try:
            return "built-in" if self._accepted() is None else str(self.path)
        except PolicyError as error:
            return f"refused: {error.message}"

    def in_force(self) -> str:
        try:
            return self._accepted() or EMPTY
        except PolicyError:
            return kept.text if (kept := self._kept.policy()) else EMPTY

    def text(self) -> str:
        """The policy to show and to edit: that in force, or a change by hand that still has an error."""
        text = self._on_disk()
        try:
            self._kept.require_whole(text)
        except PolicyError:
            return self._kept.text() or EMPTY
        return EMPTY if text is None else _storable(text)

    def notice(self, path: Path, version: str) -> None:
        """Record that the policy from a file is now another, once for all the guards that load it."""
        name = _name(path)
        with self._database.transaction(durable=False):
            if (was := self._seen.get(name)) != version:
                self._seen.put(name, version)
                if was:
                    self._act("policy.change", "file", str(path), policy=version, was=was)
                if path == self.path:
                    self.all()

    def all(self) -> list[Version]:
        """Oldest first. An edit to the file that is in force, and is not among them yet, is added."""
        with self._database.transaction(durable=False):
            history, text = list(self._table.all().values()), self.in_force()
            file = self.path if text == self.text() else self._kept.path
            if file.exists():
                is_new = not history or normalise(history[-1].text) != text
            else:  # the built-in rules, or a broken file with no good one before it
                is_new = file == self.path and bool(history) and history[-1].text != text
            if is_new:
                self._add(history, text, "file", "", _written(file, history[-1].time if history else 0))
        return history

    def _add(self, history: list[Version], text: str, by: str, note: str, at: float) -> Version:
        history.append(version := Version(len(history) + 1, text, by, note, at))
        self._table.put(str(version.number), version)
        if self._database.shared:
            self._followed = b""  # so that the file is put back if this is not committed
            write_atomic(self._taken, digest(normalise(text)).encode())
        return version

    def get(self, number: int) -> Version:
        if version := self._table.get(str(number)):
            return version
        raise HoldwireError(
            f"there is no policy version {number}", help="`holdwire policy versions` lists them"
        )

    def apply(self, text: str, by: str, note: str = "") -> Version:
        """Put a policy in force for every guard on this home. A bad one is refused."""
        enrolment.require_own_policy(self.path.parent)
        compiled = policy.parse(text, self.path.name)
        with self._database.transaction():
            history, before = self.all(), self.text()
            if not history or normalise(history[-1].text) != before:  # the built-in rules, or a broken edit
                why = "" if before == self.in_force() else REFUSED
                self._add(history, before, "file", why, _written(self.path, 0))
            version = self._add(history, text, by, remark(note), time.time())
            self._act("policy.apply", by, str(version.number), policy=compiled.version, note=note)
            self._write(text, compiled)
        return version

    def submit(self, text: str, by: str, note: str = "", base: str = "") -> Version:
        """Apply a text that a person wrote. With `base`, only over the text that has that `base_of`."""
        with self._database.transaction():
            self._require_base(base)
            require_sound(text, self.path.name, self.in_force())
            return self.apply(text, by, note)

    def roll_back(self, number: int, by: str, base: str = "") -> Version:
        with self._database.transaction():
            self._require_base(base)
            return self.apply(self.get(number).text, by, f"back to version {number}")

    def _require_base(self, base: str) -> None:
        if base and base != base_of(self.text()):
            help = "look at it again, as this would undo that change; in the editor, copy your edit first"
            raise Outdated("the policy has changed since you began", help)
