"""Notes on files of records, which spare a later reader those files: their ids, their stops, their check.

A reader that has been through a whole file leaves a note, so writers pay nothing and any note can be deleted.
Each note carries a MAC over itself and the file's inode, size and change time. Whoever edits or replaces
the file, or the note, makes it void.
"""

import contextlib
import hmac
import os
import time
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from holdwire import home as homes
from holdwire.errors import HoldwireError
from holdwire.ledger import files

FOLDER = "ledger-index"
FORMAT = 1
LEAST_BYTES = 64 << 10  # a smaller file is read as quickly as its note
SETTLED_SECONDS = 2  # file times are coarse, so a fresher one may not change with the next write
_ID_LETTERS = 8


class _Record(Struct, gc=False):
    id: str = ""
    subject: str = ""
    verdict: str = ""
    would: str | None = None
    by: str | None = None  # answers and actions have one


class _Line(Struct, gc=False):
    record: _Record


_decode = msgspec.json.Decoder(_Line).decode


def _record(line: bytes) -> _Record:
    try:
        return _decode(line).record
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _Record()


def _start(id: str) -> bytes:
    return b"\n" + id[:_ID_LETTERS].encode(errors="replace")


def forget(home: Path, chain: str, first: int) -> None:
    for path in (home / FOLDER / chain).glob(f"{first}.*"):
        with contextlib.suppress(OSError):
            path.unlink()


class Index:
    def __init__(self, home: Path) -> None:
        self._home = home

    @cached_property
    def _key(self) -> bytes:
        """Empty for another user's home, where a reader must leave no file."""
        with contextlib.suppress(OSError, HoldwireError):
            if self._home.stat().st_uid == os.geteuid():
                return homes.key(self._home, "index")
        return b""

    def note(self, folder: Path, first: int, kind: str, about: object = None) -> "Note":
        """Ask for it before reading the file. `about` is whatever else it depends on."""
        found = []
        for file in files.plain(folder, first), files.packed(folder, first):
            with contextlib.suppress(OSError):
                found.append(file.stat())
        key = b""
        is_settled = all(time.time() - each.st_ctime >= SETTLED_SECONDS for each in found)
        if is_settled and sum(each.st_size for each in found) >= LEAST_BYTES and self._key:
            stamps = [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
            key = hmac.digest(
                self._key, repr((FORMAT, folder.name, first, kind, stamps, about)).encode(), "sha256"
            )
        return Note(self._home / FOLDER / folder.name / f"{first}.{kind}", key)

    def with_id(self, folder: Path, id: str) -> Iterator[bytes]:
        """A chain's lines, last first, less the files in which no id starts with `id`."""
        for first in reversed(files.firsts(folder)):
            note = self.note(folder, first, "ids")
            if (ids := note.read()) is not None and _start(id) not in ids:
                continue
            if ids is not None or not note.can_be_kept:
                yield from files.file_backward(folder, first)
                continue
            starts = set()
            for line in files.file_backward(folder, first):
                record = _record(line)
                starts.add(_start(record.id or record.subject))
                yield line
            note.write(b"".join(starts))

    def stops(self, folder: Path) -> Iterator[bytes]:
        """A chain's stops, answers and actions, last first, and now and then another line."""
        for first in reversed(files.firsts(folder)):
            note = self.note(folder, first, "stops")
            if (packed := note.read()) is not None:
                yield from zlib.decompress(packed).split(b"\n")
                continue
            stops = []
            for number, line in enumerate(files.file_backward(folder, first)):
                record = _record(line)
                if is_stop := record.by is not None or (record.would or record.verdict) not in ("", "allow"):
                    stops.append(line)
                if is_stop or not number % files.PACE:
                    yield line
            note.write(zlib.compress(b"\n".join(stops), 1))


class Note:
    def __init__(self, path: Path, key: bytes) -> None:
        self._path, self._key = path, key
        self.can_be_kept = bool(key)

    def read(self) -> bytes | None:
        with contextlib.suppress(OSError):
            if self.can_be_kept:
                data = self._path.read_bytes()
                if hmac.compare_digest(data[:32], hmac.digest(self._key, body := data[32:], "sha256")):
                    return body
        return None

    def write(self, body: bytes) -> None:
        with contextlib.suppress(OSError):
            if self.can_be_kept:
                homes.write_atomic(self._path, hmac.digest(self._key, body, "sha256") + body, durable=False)
