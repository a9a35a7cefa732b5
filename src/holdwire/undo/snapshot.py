"""What one call would have destroyed. These records are stored, as snapshot format 1.

Paths and names are bytes, as they need not be text. Paths are absolute.
"""

from msgspec import Struct

from holdwire.errors import HoldwireError

FORMAT = 1
MAX_BYTES = 256 << 20
MAX_ENTRIES = 100_000
MAX_SECONDS = 10.0

ABSENT = 0  # the mode of a tracked file whose deletion is the unsaved work
STASH = b"refs/stash"


class Unsaved(HoldwireError):
    """The work cannot be saved."""


class Entry(Struct, array_like=True):
    """A file, link or folder. A link's content is where it points."""

    path: bytes
    mode: int
    size: int = 0
    chunks: list[bytes] = []  # the ids of its content in the store
    blob: str = ""  # or git's id for it, when it is committed
    repository: bytes = b""  # which has that blob
    exact: bool = False  # the blob also replaces a file that differs, and does not only fill a gap


class Staged(Struct, frozen=True, array_like=True):
    """A path's entry in git's index, where that differs from the last commit."""

    path: bytes
    mode: str
    blob: str


class Ref(Struct, frozen=True, array_like=True):
    """A branch or a stash."""

    name: bytes
    commit: str
    message: bytes = b""


class GitState(Struct):
    """What one repository would lose, besides files."""

    root: bytes
    staged: list[Staged] = []
    refs: list[Ref] = []
    pack: bytes = b""  # the objects that only these lead to
    head: Ref | None = None  # a branch that is moved back


class Work(Struct):
    entries: list[Entry] = []
    repositories: list[GitState] = []


class Snapshot(Struct, frozen=True):
    """A line in the list of snapshots."""

    id: int
    time: float
    cause: str  # the call, redacted
    size: int
