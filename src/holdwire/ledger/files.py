"""Where chains lie on disk, how they are locked, and reading their lines while others write.

A chain is a folder under `ledger/`. Each file is named after its first line's number, and only the
last one grows. Lines come without their line feed, and an unfinished line never comes.
No file stays open between reads, because a reader may be part-way through thousands of chains.
"""

import contextlib
import errno
import gzip
import io
import os
import re
import time
import zlib
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from holdwire.ledger.lines import seq_of
from holdwire.runtime import locks

CHUNK = 1 << 16
PACE = 500  # a filter lets one line in so many pass, so that a chain with no match does not hold up a merge
LOCK_PATIENCE = 20.0  # seconds
DAMAGED = (gzip.BadGzipFile, EOFError, zlib.error)
_FILE = re.compile(r"(?!0{12})([0-9]{12})\.jsonl(?:\.gz)?")


def root(home: Path) -> Path:
    return home / "ledger"


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def chains(home: Path) -> list[str]:
    return sorted(name for name in _names(root(home)) if not name.startswith("."))


def firsts(folder: Path) -> list[int]:
    """A chain's files, each as the number of its first line."""
    return sorted({int(found[1]) for name in _names(folder) if (found := _FILE.fullmatch(name))})


def strays(home: Path) -> list[Path]:
    """What is named like a file of records, where no writer would put one."""
    top = root(home)
    return sorted(
        path
        for path in (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        if path.name.lower().endswith((".jsonl", ".jsonl.gz"))
        and not path.name.startswith("._")  # macOS keeps a file's attributes so on foreign disks
        and (path.parent.parent != top or path.parent.name[0] == "." or not _FILE.fullmatch(path.name))
    )


def plain(folder: Path, first: int) -> Path:
    return folder / f"{first:012d}.jsonl"


def packed(folder: Path, first: int) -> Path:
    return folder / f"{first:012d}.jsonl.gz"


def stored(folder: Path, first: int) -> Path:
    """The file under whichever name it has now."""
    return path if (path := plain(folder, first)).exists() else packed(folder, first)


def make_folder(home: Path, chain: str) -> None:
    for folder in (home, root(home), root(home) / chain):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)


_locks: set[int] = set()


def _leave_locks() -> None:
    """A forked child's copies would keep its parent's locks held after the parent has died."""
    while _locks:
        os.close(_locks.pop())


os.register_at_fork(after_in_child=_leave_locks)


def lock(folder: Path, *, wait: bool, shared: bool = False) -> int:
    """A descriptor that holds the folder's lock. Raises `BlockingIOError` while another has it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    _locks.add(descriptor)
    # Polling, because a stopped process must not be able to hang the others for ever.
    deadline, pause = time.monotonic() + LOCK_PATIENCE * wait, 0.0005
    try:
        while not locks.take(descriptor, shared=shared):
            if time.monotonic() >= deadline:
                raise BlockingIOError(errno.EAGAIN, "another process holds the lock", str(folder))
            time.sleep(pause := min(pause * 2, 0.02))
    except BaseException:
        unlock(descriptor)
        raise
    return descriptor


def unlock(descriptor: int) -> None:
    if descriptor in _locks:  # or else it is the parent's
        _locks.remove(descriptor)
        locks.release(descriptor)
        os.close(descriptor)


@contextlib.contextmanager
def locked(folder: Path, *, wait: bool, shared: bool = False) -> Iterator[None]:
    descriptor = lock(folder, wait=wait, shared=shared)
    try:
        yield
    finally:
        unlock(descriptor)


def _read(path: Path, size: int, offset: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)


class _Reopened(io.RawIOBase):
    """A file that is open only during each read."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def readinto(self, buffer: Any) -> int:
        data = _read(self._path, len(buffer), self._offset)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def forward(folder: Path, first: int, offset: int = 0) -> Iterator[bytes]:
    """A file's lines from `offset` on. Raises one of `DAMAGED` for a broken compressed file."""
    size = CHUNK
    # Each read starts at a line's start, because a writer may take an unfinished line back.
    with contextlib.suppress(FileNotFoundError, IsADirectoryError):
        while True:
            data = _read(plain(folder, first), size, offset)
            *lines, rest = data.split(b"\n")
            offset += len(data) - len(rest)
            yield from lines
            if len(data) < size:
                return
            size = CHUNK if lines else size * 4
    with contextlib.suppress(FileNotFoundError), gzip.open(_Reopened(packed(folder, first))) as old:
        old.seek(offset)
        yield from (line.removesuffix(b"\n") for line in old)  # only whole files are compressed


def _pieces_backward(path: Path, end: int) -> Iterator[bytes]:
    """What lies between the line feeds before `end`, last first. The first piece is the unfinished line."""
    rest, size = b"", 4096
    while end:
        start = max(0, end - size)
        rest, *pieces = (_read(path, end - start, start) + rest).split(b"\n")
        yield from reversed(pieces)
        end, size = start, max(CHUNK, len(rest))
    yield rest


def unfinished(folder: Path, first: int) -> bytes:
    """What follows the file's last whole line."""
    path = plain(folder, first)
    try:
        return next(_pieces_backward(path, path.stat().st_size))
    except (FileNotFoundError, IsADirectoryError):
        return b""


def has_other_copy(folder: Path, first: int) -> bool:
    """Whether a file lies there both plain and compressed, as a crash can leave it, and the two differ."""
    try:
        with open(plain(folder, first), "rb") as file, gzip.open(packed(folder, first)) as copy:
            data = file.read()
            return copy.read(len(data) + 1) != data
    except (FileNotFoundError, IsADirectoryError):
        return False


def file_backward(folder: Path, first: int) -> Iterator[bytes]:
    path, given = plain(folder, first), b""
    try:
        pieces = _pieces_backward(path, path.stat().st_size)
        next(pieces)
        for given in pieces:
            yield given
    except (FileNotFoundError, IsADirectoryError):  # it is compressed, perhaps only since the last read
        lines: list[bytes] = []
        with contextlib.suppress(*DAMAGED):
            lines.extend(takewhile(lambda line: not given or line != given, forward(folder, first)))
        yield from reversed(lines)


def backward(folder: Path) -> Iterator[bytes]:
    """A chain's lines, last first."""
    for first in reversed(firsts(folder)):
        yield from file_backward(folder, first)


def last_seq(folder: Path) -> int:
    return next(filter(None, map(seq_of, backward(folder))), 0)


class Watched:
    """Tells whether names may have come or gone in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.seen: int | None = None  # the folder's time, once no change can hide behind it

    def has_changed(self) -> bool:
        try:
            modified = os.stat(self._folder).st_mtime_ns
        except (FileNotFoundError, NotADirectoryError):
            return False
        if modified == self.seen:
            return False
        # File times are coarse, so a fresh one may not change again with the next file.
        self.seen = modified if abs(time.time_ns() - modified) > 2e9 else None
        return True


class Tail:
    """Reads a chain's lines after `seq`, and remembers its place. It passes over what is damaged."""

    def __init__(self, folder: Path, seq: int) -> None:
        self.seq = seq
        self._folder = folder
        self._first = self._offset = 0
        self._watched = Watched(folder)
        self._path = ""

    def lines(self) -> Iterator[bytes]:
        """The lines that are there now. `seq` is that of the one last given."""
        if not self._watched.has_changed() and not self._has_grown():
            return
        seen, self._watched.seen = self._watched.seen, None  # so that a reader who stops early misses nothing
        # The listing comes first: a file that has a successor in it is complete.
        listed = firsts(self._folder)
        start = max((first for first in listed if first <= self.seq + 1), default=0)
        for first in [first for first in listed if first >= max(start, self._first)]:
            if first != self._first:
                self._first, self._offset, self._path = first, 0, str(plain(self._folder, first))
            with contextlib.suppress(*DAMAGED):
                for line in forward(self._folder, first, self._offset):
                    seq = seq_of(line)
                    self._offset += len(line) + 1
                    if seq > self.seq:
                        self.seq = seq
                        yield line
        self._watched.seen = seen

    def _has_grown(self) -> bool:
        try:
            return os.stat(self._path).st_size > self._offset
        except FileNotFoundError:
            return False
