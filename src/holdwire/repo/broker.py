"""The write broker: a write that happens only if the file is still what its writer last saw."""

import hashlib
import os
import re
import time
from pathlib import Path

from msgspec import Struct

from holdwire.analysis import paths
from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.ledger.files import locked
from holdwire.repo import freeze
from holdwire.state import Control

ABSENT = "absent"


class Conflict(HoldwireError):
    """The file is not what the writer expected, and was left alone."""

    def __init__(self, path: str, expected: str, actual: str) -> None:
        super().__init__(
            f"`{path}` is now {actual}, not {expected}", help="read it again, and redo your change on that"
        )
        self.actual = actual


class WriteReceipt(Struct, frozen=True):
    """The ledger has the same fields, in a record whose action is `repo.write`."""

    id: str
    path: str
    before: str
    after: str
    size: int
    time: int  # microseconds since the Unix epoch


def write(
    path: str | os.PathLike[str],
    content: bytes,
    expected: str,
    *,
    by: str = "library",
    control: Control | None = None,
) -> WriteReceipt:
    """Replace a file whose SHA-256 is `expected`, or create one if that is `absent`. Raises `Conflict`."""
    if control is None:
        with Control() as opened:
            return write(path, content, expected, by=by, control=opened)
    expected = expected.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(f"[0-9a-f]{{64}}|{ABSENT}", expected):
        raise HoldwireError(
            f"`{expected[:80]}` is not a SHA-256",
            help=f"give 64 hexadecimal digits, or `{ABSENT}` for a new file",
        )
    real = _open_to_change(Path(path), control.home)
    if expected == ABSENT:
        real.parent.mkdir(parents=True, exist_ok=True)
    elif not real.parent.is_dir():
        raise Conflict(str(real), expected, ABSENT)
    # The lock is on the folder, as a lock on the file would stay with the copy that is replaced.
    with locked(real.parent, wait=True):
        actual = hashlib.sha256(real.read_bytes()).hexdigest() if real.exists() else ABSENT
        if actual != expected:
            raise Conflict(str(real), expected, actual)
        after = hashlib.sha256(content).hexdigest()
        receipt = WriteReceipt(
            os.urandom(8).hex(), str(real), actual, after, len(content), time.time_ns() // 1000
        )
        write_atomic(real, content, 0o644)
        control.act(
            "repo.write", by, receipt.path, id=receipt.id, before=actual, after=after, size=receipt.size
        )
    return receipt


def _open_to_change(path: Path, home: Path) -> Path:
    if "\0" in str(path):
        raise HoldwireError("the path has a null character")
    real = path.resolve()
    target = paths.target(str(path.absolute()), paths.place("", str(home), True))
    if target.zone == "guard" or ".git" in real.parts:
        raise HoldwireError(f"`{path}` belongs to git, Holdwire or its hooks", help="a person can edit it")
    if protector := freeze.protector(home, path):
        raise HoldwireError(f"`{path}` is {protector}", help="`holdwire repo status` shows what is protected")
    if real.exists() and not real.is_file():
        raise HoldwireError(f"`{path}` is not an ordinary file")
    if real.exists() and not real.stat().st_mode & 0o222:
        raise HoldwireError(f"`{path}` is read-only")
    return real
