"""Which files of which repositories agents may not change. It is kept in the home, out of their reach."""

import os
from functools import lru_cache

import msgspec
from msgspec import Struct

from holdwire.analysis.globs import matcher
from holdwire.errors import HoldwireError
from holdwire.home import is_lost, witness

FILE = "frozen.json"
VERSION = 1
# What tools make, also inside a folder of tests.
GENERATED = (
    "__pycache__", "*.pyc", ".*_cache", ".hypothesis", "node_modules", ".venv", "venv", ".tox",
    "site-packages", "/target", "/build", "/dist", ".git",
)  # fmt: skip


class Lock(Struct, frozen=True):
    digest: str
    mode: int  # what to restore


class Protection(Struct, frozen=True, omit_defaults=True):
    """One repository's. Paths are relative to its root."""

    globs: tuple[str, ...] = ()  # empty when it is not frozen
    digests: dict[str, str] = {}  # of the frozen files
    tables: dict[str, str] = {}  # of the gates' settings in files that otherwise stay open
    locks: dict[str, Lock] = {}
    halted: tuple[str, ...] = ()  # files that failed the same way three times running

    def freezes(self, path: str) -> bool:
        if path in self.digests:
            return True
        return bool(matcher(self.globs, any_case=True)(path)) and not matcher(GENERATED)(path)


class Stored(Struct, frozen=True):
    version: int
    repositories: dict[str, Protection]


class _Versioned(Struct):
    version: int


def protections(home: str) -> dict[str, Protection]:
    """By root. The file exists only while something is protected."""
    path = f"{home}/{FILE}"
    if "\0" in path:
        return {}
    if not os.access(path, os.F_OK):
        if is_lost(path):
            raise _unusable(path, "is missing")
        return {}
    try:
        status = os.stat(path)
        return _read(path, status.st_ino, status.st_ctime_ns, status.st_size)
    except FileNotFoundError:
        return {}


@lru_cache(maxsize=4)
def _read(path: str, *_version: int) -> dict[str, Protection]:
    with open(path, "rb") as file:
        data = file.read()
    try:
        if (version := msgspec.json.decode(data, type=_Versioned).version) > VERSION:
            raise HoldwireError(
                f"`{path}` has format {version}, newer than this Holdwire reads", help="upgrade Holdwire"
            )
        return msgspec.json.decode(data, type=Stored).repositories
    except ValueError as error:
        raise _unusable(path, f"is damaged: {error}") from error


def _unusable(path: str, problem: str) -> HoldwireError:
    help = f"restore it from a backup, or remove it and `{witness(path)}`, then freeze and lock again"
    return HoldwireError(f"`{path}` {problem}", help)
