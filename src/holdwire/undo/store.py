"""The snapshots of one home: a SQLite file in which all content, paths and commands are encrypted.

Content is cut into chunks, each stored once under a keyed hash. `PRAGMA user_version` is the format.
"""

import hashlib
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from msgspec import msgpack

from holdwire import home
from holdwire.errors import HoldwireError
from holdwire.state.seal import seal, unseal
from holdwire.undo.snapshot import FORMAT, MAX_SECONDS, Entry, Snapshot, Work

MAX_TOTAL = 2 << 30
MAX_AGE = 14 * 24 * 3600
_CHUNK = 1 << 20

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chunks (id BLOB PRIMARY KEY, sealed BLOB);
CREATE TABLE IF NOT EXISTS snapshots (
    id INTEGER PRIMARY KEY AUTOINCREMENT, workspace BLOB, time REAL, size INTEGER, work BLOB, cause BLOB);
CREATE TABLE IF NOT EXISTS uses (snapshot INTEGER, chunk BLOB, PRIMARY KEY (snapshot, chunk)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_chunk ON uses (chunk);
CREATE INDEX IF NOT EXISTS by_time ON snapshots (time);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Store:
    """One workspace's view of the file. Use it in a `with`, and in one thread."""

    def __init__(self, folder: Path, workspace: str) -> None:
        self.workspace = workspace
        self._path = folder / "undo.db"
        self._key = home.key(folder, "undo")
        self._name = self._digest(os.fsencode(workspace))

    def __enter__(self) -> Self:
        if not self._path.exists():  # closing any descriptor of it would drop this process's locks
            home.write_once(self._path, b"", durable=False)
        try:
            self._db = sqlite3.connect(self._path, timeout=MAX_SECONDS)
            if not (version := self._value("PRAGMA user_version")):
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        if version > FORMAT:
            self._db.close()
            raise HoldwireError(f"`{self._path}` has the newer format {version}", help="upgrade Holdwire")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error):
            raise self._unusable(error) from error

    def _unusable(self, cause: object) -> HoldwireError:
        return HoldwireError(f"cannot use `{self._path}`: {cause}", help="if it is damaged, move it away")

    def save(self, work: Work, cause: str, *, keep: int = 0, narrows: int = 0) -> int:
        """Read the work's files and store it all, or nothing. The snapshot `keep` is not pushed out.

        Work that `narrows` a snapshot has its content from there, and takes its place.
        """
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            for entry in work.entries:
                if not (entry.blob or narrows):
                    entry.chunks = [self._put(chunk) for chunk in _chunks(entry.path, entry.mode)]
            manifest = self._put(msgpack.encode(work))
            size = sum(each.size for each in work.entries) + sum(len(each.pack) for each in work.repositories)
            # The same work again, as when a held call is approved, only becomes the latest.
            same = "SELECT id FROM snapshots JOIN uses ON id = snapshot WHERE chunk = ? AND workspace = ?"
            id = self._value(f"{same} AND work = chunk", manifest, self._name) or None
            row = id, self._name, time.time(), size, manifest, seal(self._key, cause)
            id = db.execute("REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?, ?)", row).lastrowid or 0
            used = {manifest, *(chunk for entry in work.entries for chunk in entry.chunks)}
            db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", [(id, chunk) for chunk in used])
            if narrows and narrows != id:
                self._drop(narrows)
            self._trim(id, keep)
        return id

    def snapshots(self) -> list[Snapshot]:
        """Newest first."""
        with self._db:
            self._trim()
        query = "SELECT id, time, cause, size FROM snapshots WHERE workspace = ? ORDER BY time DESC"
        rows = self._db.execute(query, (self._name,))
        return [Snapshot(id, when, self._open(cause), size) for id, when, cause, size in rows]

    def work(self, snapshot: Snapshot) -> Work:
        query = "SELECT sealed FROM chunks JOIN snapshots ON work = chunks.id WHERE snapshots.id = ?"
        return msgpack.decode(self._open(self._value(query, snapshot.id)), type=Work)

    def content(self, entry: Entry) -> Iterator[bytes]:
        for id in entry.chunks:
            yield self._open(self._value("SELECT sealed FROM chunks WHERE id = ?", id))

    def matches(self, entry: Entry) -> bool:
        """Whether the file or link at an entry's path has the content that was saved."""
        return [self._digest(chunk) for chunk in _chunks(entry.path, entry.mode)] == entry.chunks

    def _put(self, chunk: bytes) -> bytes:
        id = self._digest(chunk)
        if not self._value("SELECT 1 FROM chunks WHERE id = ?", id):
            self._db.execute("INSERT INTO chunks VALUES (?, ?)", (id, seal(self._key, chunk)))
        return id

    def _trim(self, *kept: int) -> None:
        """Drop the oldest snapshots of any workspace, while they are too old or the file is too large."""
        oldest = f"SELECT id, time FROM snapshots WHERE id NOT IN ({','.join('?' * len(kept))}) ORDER BY time"
        while row := self._db.execute(f"{oldest} LIMIT 1", kept).fetchone():
            pages = self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")
            if row[1] > time.time() - MAX_AGE and pages * self._value("PRAGMA page_size") <= MAX_TOTAL:
                return
            self._drop(row[0])

    def _drop(self, id: int) -> None:
        self._db.execute(
            "DELETE FROM chunks WHERE id IN (SELECT chunk FROM uses WHERE snapshot = :id)"
            " AND NOT EXISTS (SELECT 1 FROM uses WHERE chunk = chunks.id AND snapshot != :id)",
            {"id": id},
        )
        self._db.execute("DELETE FROM uses WHERE snapshot = ?", (id,))
        self._db.execute("DELETE FROM snapshots WHERE id = ?", (id,))

    def _value(self, query: str, *values: object) -> Any:
        """The first value of the first row, if there is one."""
        return next(iter(self._db.execute(query, values).fetchone() or ()), None)

    def _digest(self, data: bytes) -> bytes:
        return hashlib.blake2b(data, key=self._key, digest_size=20).digest()

    def _open(self, sealed: bytes | None) -> Any:
        if (value := unseal(self._key, sealed or b"")) is None:
            raise self._unusable("a part of this snapshot is missing or has been changed")
        return value


def _chunks(path: bytes, mode: int) -> Iterator[bytes]:
    if stat.S_ISLNK(mode):
        yield os.readlink(path)
    elif stat.S_ISREG(mode):
        with open(path, "rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")
