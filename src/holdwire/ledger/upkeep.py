"""The upkeep that stay off the decision path: signing what dead writers left, compressing, pruning."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.ledger import files, heads, index, lines
from holdwire.ledger.chain import Broken, Chain
from holdwire.ledger.signing import Signer

CAP_MB = 4096
LEAST_MB = 32  # a few files, so that the newest records are never the ones to go


def cap_bytes() -> int:
    text = os.environ.get("HOLDWIRE_LEDGER_MAX_MB", "").strip() or str(CAP_MB)
    if not text.isdecimal() or int(text) < LEAST_MB:
        raise HoldwireError(
            f"HOLDWIRE_LEDGER_MAX_MB is `{text}`",
            help=f"give a whole number of megabytes, {LEAST_MB} or more",
        )
    return int(text) << 20


def sign_abandoned(home: Path, signer: Signer) -> None:
    """Sign the chains whose writers died before they could."""
    for name, head in heads.load_or_empty(home, None).items():
        if head.key or files.last_seq(files.root(home) / name) <= head.seq:
            continue
        with contextlib.suppress(OSError, Broken), contextlib.closing(Chain(home, name, signer)) as chain:
            chain.sign()
            chain.anchor(chain.seq, chain.hash)


def tidy(home: Path, signer: Signer, cap: int) -> None:
    """Compress full files and prune past `cap`. Raises `BlockingIOError` while another process is at it."""
    with files.locked(files.root(home), wait=False):
        folders = [files.root(home) / chain for chain in files.chains(home)]
        try:
            for folder in folders:
                _compress(folder)
        finally:  # compressing needs room, and pruning makes it
            _prune(home, signer, folders, cap)


def _compress(folder: Path) -> None:
    for leftover in folder.glob(".*.jsonl.gz.*.tmp"):
        leftover.unlink()
    for first in files.firsts(folder)[:-1]:
        if (path := files.plain(folder, first)).is_file():
            written = path.stat().st_mtime
            write_atomic(files.packed(folder, first), _gzipped(path))
            os.utime(files.packed(folder, first), (time.time(), written))
            path.unlink()


def _gzipped(path: Path) -> Iterator[bytes]:
    """In pieces, because the allocator would keep a whole file's worth of memory for each thread."""
    packer = zlib.compressobj(level=1, wbits=31)
    with open(path, "rb") as file:
        while piece := file.read(files.CHUNK):
            yield packer.compress(piece)
    yield packer.flush()


def _prune(home: Path, signer: Signer, folders: list[Path], cap: int) -> None:
    stock = [
        (files.stored(folder, first).stat(), folder) for folder in folders for first in files.firsts(folder)
    ]
    excess = sum(status.st_size for status, _ in stock) - cap
    # Times only choose the chain. Within it the first file goes, whatever the clock has done.
    for _, folder in sorted(stock, key=lambda item: item[0].st_mtime):
        if excess <= 0:
            return
        with contextlib.suppress(BlockingIOError), contextlib.ExitStack() as stack:
            first, *later = files.firsts(folder)
            if not later:
                stack.enter_context(files.locked(folder, wait=False))
            excess -= _drop(home, signer, folder, first)


def _drop(home: Path, signer: Signer, folder: Path, first: int) -> int:
    """Sign that a file is gone, then remove it. Returns the bytes freed."""
    last = next(filter(lines.seq_of, files.file_backward(folder, first)), b"")
    with heads.editing(home, signer) as listed:
        if (head := listed.get(folder.name)) and (seq := lines.seq_of(last)) > head.floor:
            head.last_floor_hash = head.floor_hash
            head.floor, head.floor_hash = seq, lines.hash_of(last).decode(errors="replace")
            head.gaps = [gap for gap in head.gaps if gap.last > seq]
            if seq > head.seq:
                head.seq, head.hash = head.floor, head.floor_hash
    freed = files.stored(folder, first).stat().st_size
    files.packed(folder, first).unlink(missing_ok=True)
    files.plain(folder, first).unlink(missing_ok=True)
    index.forget(home, folder.name, first)
    return freed
