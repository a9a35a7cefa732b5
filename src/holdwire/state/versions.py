"""The history of the home's policy. `policy.yaml` is the one in force; every text it had is kept here."""

import difflib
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
from holdwire.state import enrolment
from holdwire.state.remarks import alias, remark
from holdwire.state.storage import Storage, Table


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


class Versions:
    def __init__(self, home: Path, database: Storage, act: Callable[..., None]) -> None:
        self.path = home / USER_FILE
        self._kept = LastGood(self.path)
        self._database = database
        self._table = Table(database, "policies", Version, watched=True)
        self._seen = Table(database, "policies-in-force", str, watched=False)
        self._act = act

    def _on_disk(self) -> str | None:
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

    def all(self) -> list[Version]:
        return list(self._table.all().values())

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
            count = len(history)
            if not history or history[-1].text != before:  # the first policy, or an edit made by hand
                count += 1
                self._table.put(str(count), Version(count, before, "file", "", time.time()))
            version = Version(count + 1, text, by, remark(note), time.time())
            self._table.put(str(version.number), version)
            self._act("policy.apply", by, str(version.number), policy=compiled.version, note=note)
            self._seen.put(_name(self.path), compiled.version)
            self._kept.forget()  # or a guard could take a shorter policy for one that was cut
            write_atomic(self.path, text.encode())
            self._kept.keep(compiled.text)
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
