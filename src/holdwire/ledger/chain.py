"""The open end of one chain, held under its lock: taking it over, adding lines, signing them."""

import contextlib
import errno
import os
from itertools import pairwise
from pathlib import Path

from holdwire.ledger import files, heads, lines
from holdwire.ledger.signing import Signer

FILE_BYTES = 8 << 20
SIGN_BYTES = 256 << 10  # a busy writer signs this often, which also bounds a shipped batch


class Broken(Exception):
    """The chain does not end as it was signed. To continue it would put a signature on the damage."""


class Chain:
    """Raises `BlockingIOError` while another process holds the chain, and `Broken`."""

    def __init__(self, home: Path, name: str, signer: Signer, *, wait: bool = False) -> None:
        self.name = name
        self.signer = signer
        self.rotated = False
        self._home = home
        self._folder = files.root(home) / name
        self._file = -1
        self._lock = files.lock(self._folder, wait=wait)
        try:
            self._resume()
        except BaseException:
            self.close()
            raise

    def _resume(self) -> None:
        head = heads.load_or_empty(self._home, None).get(self.name)
        if head is None:
            raise Broken
        self.anchored = head.seq
        walk = self._walk_from(head)
        self.seq, self.hash, self.signed = walk.seq, walk.hash, walk.signed
        self._adopted = walk.seq - walk.signed
        firsts = files.firsts(self._folder)
        first = max([head.floor + 1, *firsts])
        # The files that may hold lines not yet on the disk. The open one is always the last.
        self._unflushed = [this for this, following in pairwise(firsts) if following > head.seq + 1]
        if files.packed(self._folder, first).exists():
            first = self.seq + 1
        self._open(first)
        rest = files.unfinished(self._folder, first)
        if not walk.is_torn(rest):
            raise Broken
        self._torn = len(rest)
        if self._torn:
            self.size -= self._torn
            os.ftruncate(self._file, self.size)
        self.sign_at = self.size + SIGN_BYTES

    def _walk_from(self, head: heads.Head) -> lines.ChainWalk:
        later, reached = [], (head.floor, head.floor_hash.encode())
        for line in files.backward(self._folder):
            if (seq := lines.seq_of(line)) <= head.seq:
                reached = (seq, lines.hash_of(line))
                break
            later.append(line)
        known = (head.seq, head.hash.encode())
        after_gap = bool(head.gaps) and head.gaps[-1].last == head.seq
        walk = lines.ChainWalk(heads.own_name(self.name), lambda: head.key or self.signer.public_key, *known)
        if (reached != known and not after_gap) or any(map(walk.step, reversed(later))):
            raise Broken
        return walk

    def _open(self, first: int) -> None:
        path = str(files.plain(self._folder, first))
        file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        status = os.fstat(file)
        old, self._file, self._path = self._file, file, path
        self._inode, self.size = status.st_ino, status.st_size
        self._unflushed.append(first)
        if old >= 0:
            os.close(old)

    def write(self, data: bytes, seq: int, digest: bytes) -> None:
        """Add whole lines that end with line `seq`, or nothing at all."""
        try:
            written = os.write(self._file, data)
            while written < len(data):  # the next write raises the cause
                if not (more := os.write(self._file, data[written:])):
                    raise OSError(errno.EIO, "short write", self._path)
                written += more
            self.seq, self.hash, self.size = seq, digest, self.size + written
        except BaseException:
            with contextlib.suppress(OSError):
                os.ftruncate(self._file, self.size)
            raise

    def sign(self) -> None:
        """End the chain with a checkpoint, unless it does already."""
        if self.seq > self.signed or self._torn:
            seq = self.seq + 1
            body = lines.sign(self.signer, self.name, seq, self.hash, self._adopted, self._torn)
            line, digest = lines.link(self.hash, lines.CHECKPOINT % (seq, body))
            self.write(line, seq, digest)
            self.signed, self._adopted, self._torn = seq, 0, 0
        self.rotate_if_full()
        self.sign_at = self.size + SIGN_BYTES

    @property
    def is_inherited(self) -> bool:
        """Whether its last writer died and left something unsigned."""
        return bool(self._adopted or self._torn)

    def rotate_if_full(self) -> None:
        if self.size >= FILE_BYTES:
            self._open(self.seq + 1)
            self.rotated = True

    def anchor(self, seq: int, digest: bytes) -> bool:
        """Put line `seq` in the list of chains. False when the chain must not be continued."""
        if seq <= self.anchored:
            return True
        # The lines must be on the disk first, or a power cut would look like a cut tail.
        unflushed = self._unflushed[:]
        for first in unflushed:
            with contextlib.suppress(FileNotFoundError), open(files.plain(self._folder, first), "rb") as file:
                os.fsync(file.fileno())
        if unflushed[-1] > self.anchored:
            os.fsync(self._lock)  # the folder, which has a new name in it
        del self._unflushed[: len(unflushed) - 1]
        listed = heads.advance(self._home, self.signer, self.name, seq, digest)
        self.anchored = seq
        return listed

    def is_intact(self) -> bool:
        """Whether the open file is still in its place, as this writer left it."""
        try:
            status = os.stat(self._path)
        except OSError:
            return False
        return status.st_ino == self._inode and status.st_size == self.size

    def close(self, *, forked: bool = False) -> None:
        """A forked child leaves the lock to its parent."""
        if self._file >= 0:
            os.close(self._file)
        if not forked:
            files.unlock(self._lock)
