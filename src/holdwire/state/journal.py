"""A durable session's memory on disk: notes appended under a file lock, and read by every process.

The file is a header (magic, format version, a random epoch that changes when the file is compacted), then
frames, then an end mark that the next frame overwrites, so that a file cut anywhere is noticed. A frame is
the length and CRC-32 of a list of notes, the CRC-32 of those two, and the list as MessagePack.
"""

import contextlib
import errno
import hashlib
import os
import re
import struct
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from holdwire.errors import HoldwireError
from holdwire.home import advice, open_private, write_atomic, write_once
from holdwire.runtime import locks
from holdwire.state.session_index import SessionIndex
from holdwire.state.storage import News

MAGIC = b"holdwire session 1\n"
HEADER_BYTES = len(MAGIC) + 8
COMPACT_BYTES = 8 << 20
KEPT_DAYS = 90  # after a session's last change
KEPT_OPEN = 32  # files, of the sessions that were used last
_DAY = 24 * 3600
_NAME = re.compile(r"([0-9a-f]{32})|\.([0-9a-f]{32})\.[0-9a-f]{12}\.tmp")  # or one that a crash left staged
_UNREAD = b"unread"
_FRAME = struct.Struct("<III")
_END = b"\0\0\0\0the end\n"  # as long as `_FRAME`, and no frame is empty


def name_of(agent: str, session: str) -> str:
    return hashlib.blake2b(repr((agent, session)).encode(), digest_size=16).hexdigest()


def _unwritable(path: str, error: OSError) -> HoldwireError:
    return HoldwireError(f"cannot write `{path}`: {str(error.strerror).lower()}", help=advice(error))


def _new_header() -> bytes:
    return MAGIC + os.urandom(8)


def _frame(notes: list[Any]) -> bytes:
    body = msgspec.msgpack.encode(notes)
    lead = struct.pack("<II", len(body), zlib.crc32(body))
    return lead + struct.pack("<I", zlib.crc32(lead)) + body


# Open and unlocked files. Whoever removes an entry owns its descriptor, so threads need no lock here.
_idle: dict["FileJournal", int] = {}


def _close_idle(journals: Iterable["FileJournal"]) -> None:
    for journal in journals:
        if (descriptor := _idle.pop(journal, None)) is not None:
            os.close(descriptor)


# A descriptor that parent and child shared would share its lock too.
os.register_at_fork(after_in_child=lambda: _close_idle(list(_idle)))


class FileJournal:
    """Only a few journals keep their files open between calls, however many sessions live."""

    __slots__ = (
        "_compact_at",
        "_descriptor",
        "_header",
        "_index",
        "_inode",
        "_offset",
        "_size",
        "_unborn",
        "path",
        "unwritten",
    )  # fmt: skip

    def __init__(self, path: str, index: SessionIndex) -> None:
        self.path = path
        self._index = index
        self.unwritten: list[Any] = []
        self._header = b""
        self._offset = 0  # where the next frame goes
        self._size = self._inode = -1  # of the file, as it was last seen
        self._descriptor = -1
        self._unborn = False
        self._compact_at = COMPACT_BYTES

    def lock(self) -> News | None:
        while True:
            kept = _idle.pop(self, None)
            self._descriptor = self._open() if kept is None else kept
            try:
                if kept is None:
                    self._inode = os.fstat(self._descriptor).st_ino
                locks.take(self._descriptor, wait=True)
                status = os.stat(self.path)
                if status.st_ino == self._inode:  # otherwise it was compacted meanwhile
                    if kept is not None and status.st_size == self._size:
                        return None
                    return self._read(status.st_size)
            except FileNotFoundError:
                pass
            except BaseException:
                self._close()
                raise
            self._close()

    def _open(self) -> int:
        try:
            if not self._header:
                self._unborn = True
                self._begin()
                self._unborn = False
            return open_private(self.path)
        except OSError as error:
            raise _unwritable(self.path, error) from error

    def _begin(self) -> None:
        """A new file appears whole, and only then joins the index. So an empty or missing one is a loss."""
        name = self.path[-32:]
        if name not in self._index:
            if not os.access(self.path, os.F_OK):
                write_once(self.path, _new_header() + _END, durable=False)
            self._index.enter(name)

    def miss(self) -> None:
        if self._unborn:
            with contextlib.suppress(OSError):  # an empty file takes no room
                os.close(open_private(self.path, os.O_TRUNC))

    def expect(self) -> bool:
        """Whether the file now reads as one that has lost notes, as it will until the next `flush`."""
        try:
            return bool(os.pwrite(self._descriptor, b"?", self._size))
        except OSError:
            return False

    def _close(self) -> None:
        if (descriptor := self._release()) >= 0:
            os.close(descriptor)

    def _release(self) -> int:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            locks.release(descriptor)
        return descriptor

    def unlock(self) -> None:
        if (descriptor := self._release()) < 0:
            return
        _idle[self] = descriptor
        if len(_idle) > KEPT_OPEN:
            _close_idle(list(_idle)[: KEPT_OPEN // 4])

    def forget(self) -> None:
        self._header, self._size = _UNREAD, -1

    def _read(self, size: int) -> News | None:
        header = os.pread(self._descriptor, HEADER_BYTES, 0)
        if size == self._size and header == self._header:
            return None
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise self._damaged("is damaged, or was written by a newer Holdwire")
        if size < HEADER_BYTES or (header == self._header and size < self._offset):
            return News([], anew=False, lost=True)  # what this process remembers is more than is left
        anew = header != self._header
        start = HEADER_BYTES if anew else self._offset
        data = os.pread(self._descriptor, size - start, start)
        notes: list[Any] = []
        at = 0
        while at + _FRAME.size <= len(data) and not data.startswith(_END, at):
            length, checksum, lead_checksum = _FRAME.unpack_from(data, at)
            if zlib.crc32(data[at : at + 8]) != lead_checksum:
                raise self._damaged("is damaged")
            body = data[at + _FRAME.size : at + _FRAME.size + length]
            if len(body) < length:
                break
            if zlib.crc32(body) != checksum:
                raise self._damaged("is damaged")
            notes += msgspec.msgpack.decode(body)
            at += _FRAME.size + length
        anew = anew and bool(self._header)  # at the first look, nothing is known
        self._header, self._offset, self._size = header, start + at, size
        return News(notes, anew, lost=data[at:] != _END)

    def _damaged(self, problem: str) -> HoldwireError:
        return HoldwireError(f"the session's memory `{self.path}` {problem}", help="start a new session")

    def flush(self) -> bool:
        data = _frame(self.unwritten) + _END
        try:
            if os.pwrite(self._descriptor, data, self._offset) < len(data):
                raise OSError(errno.ENOSPC, "the disk is full")
        except OSError as error:
            # It is left without its end, which tells any other process that notes are missing.
            os.ftruncate(self._descriptor, self._offset)
            self._size = self._offset
            raise _unwritable(self.path, error) from error
        self._size = self._offset + len(data)
        self._offset = self._size - len(_END)
        self.unwritten.clear()
        return self._offset > self._compact_at

    def rewrite(self, notes: Iterable[Any]) -> None:
        header = _new_header()
        data = header + _frame(list(notes)) + _END
        try:
            write_atomic(Path(self.path), data)
        except OSError as error:
            raise _unwritable(self.path, error) from error
        self._header, self._offset, self._size = header, len(data) - len(_END), len(data)
        self._compact_at = max(COMPACT_BYTES, 2 * len(data))
        self.unwritten.clear()


class SoleJournal(FileJournal):
    """For a server. It locks its file only if the size has changed, or there is something to write."""

    __slots__ = ("_is_locked",)

    def lock(self) -> News | None:
        try:
            self._is_locked = not self._offset or os.stat(self.path).st_size != self._size
        except OSError:
            self._is_locked = True
        return super().lock() if self._is_locked else None

    def unlock(self) -> None:
        if self._is_locked:
            super().unlock()

    def flush(self) -> bool:
        if self._is_locked:
            return super().flush()
        self._is_locked = True
        try:
            missed = super().lock()
        except BaseException:
            self._is_locked = False
            raise
        if missed:  # another writer came in between, so the notes wait until all has been read again
            self.forget()
            return False
        return super().flush()


class Journals:
    """The folder of journals. Once a day, in the background, those of long-finished sessions are removed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = SessionIndex(f"{folder}-begun")
        self._prefix = f"{folder}/"
        self._look_at = 0.0

    def of(self, agent: str, session: str, sole_writer: bool) -> FileJournal:
        if time.monotonic() > self._look_at:
            self._look_at = time.monotonic() + 3600
            threading.Thread(target=self.sweep, name="holdwire-sweep", daemon=True).start()
        kind = SoleJournal if sole_writer else FileJournal
        return kind(self._prefix + name_of(agent, session), self._index)

    def begun(self) -> Iterator[bytes]:
        """The last eight bytes of the name of each session that has existed."""
        return iter(self._index)

    def read_all(self) -> Iterator[tuple[bytes, News]]:
        """Each journal's name and notes. One that is damaged is left out, and so counts as lost."""
        for path in self._folder.glob("[0-9a-f]" * 32):
            journal = FileJournal(str(path), self._index)
            with contextlib.suppress(HoldwireError):
                news = journal.lock()
                journal.unlock()
                if news:
                    yield bytes.fromhex(path.name), news

    def close(self) -> None:
        _close_idle([each for each in list(_idle) if each.path.startswith(self._prefix)])

    def sweep(self) -> None:
        stamp = self._folder.with_suffix(".swept")
        with contextlib.suppress(OSError):  # another process may be sweeping too
            last = stamp.stat().st_mtime if stamp.exists() else None
            if last is not None and 0 <= time.time() - last < _DAY:
                return
            stamp.touch(0o600)
            if last is not None:  # age counts up to the last sweep, so one jump of the clock removes nothing
                for entry in os.scandir(self._folder):
                    is_old = entry.stat().st_mtime < min(last, time.time()) - KEPT_DAYS * _DAY
                    if is_old and self._is_journal(entry.name):
                        os.unlink(entry)

    def _is_journal(self, name: str) -> bool:
        """The folder may have been there before Holdwire, with other people's files in it."""
        found = _NAME.fullmatch(name)
        return found is not None and (found[1] or found[2]) in self._index
