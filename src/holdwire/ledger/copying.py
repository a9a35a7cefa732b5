"""Copying a chain from one ledger to another: reading signed runs of lines, checking and storing them."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.ledger import files, heads, lines, upkeep
from holdwire.ledger.chain import Broken, Chain
from holdwire.ledger.heads import Gap, Head
from holdwire.ledger.signing import Signer

BATCH_BYTES = 512 << 10
MAX_CHAINS = 256  # from one machine
_Seq = Annotated[int, Meta(ge=0, le=10**11)]
Run = tuple[tuple[int, bytes], list[bytes]]  # a line's number and hash, and the lines that follow it


class Header(Struct, frozen=True):
    chain: Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,40}\Z")]
    after: _Seq  # the cursor that was asked for
    seq: _Seq  # the line before the first one sent: the edge has nothing whole from `after` to here
    hash: Annotated[str, Meta(pattern=r"\A([0-9a-f]{64})?\Z")]
    pruned: bool


class Received(Struct):
    cursor: dict[str, int] = {}  # what the server now has on its disk, for the next export
    stored: int = 0  # new records
    gaps: list[Gap] = []
    refused: list[str] = []  # why; nothing was stored of those chains
    diverged: list[str] = []  # those among them that do not continue the server's copy


class Source:
    """One chain's lines after a cursor. It passes over what is damaged, so that later lines still ship."""

    def __init__(self, folder: Path, signer: Signer, head: Head, after: int) -> None:
        self.after, self.floor = after, head.floor
        # Past the floor, line `after` is read once more: it fails the walk, which starts anew from it.
        self._tail = files.Tail(folder, max(after - 1, head.floor))
        self._walk = lines.ChainWalk(
            heads.own_name(folder.name), lambda: head.key or signer.public_key, 0, b""
        )
        self._restart(*((head.floor, head.floor_hash.encode()) if after <= head.floor else (after, b"")))

    def _restart(self, seq: int, digest: bytes) -> None:
        digest = digest if re.fullmatch(rb"[0-9a-f]{64}", digest) else b""
        self._walk.seq, self._walk.hash = self._start = seq, digest
        self._unsigned: list[bytes] = []

    def take(self, limit: int) -> Run:
        """The line before, and unbroken lines from there to a checkpoint."""
        walk, start = self._walk, self._start
        run: list[bytes] = []
        for line in self._tail.lines():
            if walk.step(line):
                self._restart(lines.seq_of(line), lines.hash_of(line))
                if run:
                    break
                start = self._start
                continue
            self._unsigned.append(line)
            limit -= len(line)
            if walk.signed == walk.seq:
                run += self._unsigned
                self._restart(walk.seq, walk.hash)
                self.after = walk.seq
                if limit <= 0:
                    break
        return start, run


def runs(home: Path, name: str, signer: Signer, head: Head, after: int) -> Iterator[Run]:
    """Any chain's signed lines after `after`, in pieces."""
    gaps = [gap for gap in head.gaps if gap.last > after]
    starts = [head, *(replace(head, floor=gap.last, floor_hash=gap.hash) for gap in gaps)]
    for start, last in zip(starts, [*(gap.first for gap in gaps), head.seq], strict=True):
        source = Source(files.root(home) / name, signer, start, after)
        while source.after < last and (run := source.take(BATCH_BYTES))[1] and run[0][0] < last:
            yield run


def check(header: Header, run: list[bytes], public_key: str) -> None:
    walk = lines.ChainWalk(header.chain, lambda: public_key, header.seq, header.hash.encode())
    for line in run:
        if fault := "holds a line feed" if b"\n" in line else walk.step(line):
            raise HoldwireError(f"record {walk.seq + 1} of chain `{header.chain}` {fault}")
    if not run or walk.signed != walk.seq:
        raise HoldwireError(f"the lines of chain `{header.chain}` do not end with a checkpoint")


def _open(home: Path, signer: Signer, new: Head, name: str) -> Chain:
    if name not in heads.load_or_empty(home, None):
        with heads.editing(home, signer) as listed:
            if sum(head.key == new.key for head in listed.values()) >= MAX_CHAINS:
                raise HoldwireError(f"`{new.origin}` has shipped more than {MAX_CHAINS} chains")
            listed.setdefault(name, new)
    files.make_folder(home, name)
    try:
        return Chain(home, name, signer, wait=True)
    except Broken:
        raise HoldwireError(f"the server's copy of chain `{heads.own_name(name)}` is damaged") from None


def store(home: Path, name: str, new: Head, pieces: list[tuple[Header, list[bytes]]], to: Received) -> None:
    """Add lines that `check` has passed to the home's copy of their chain."""
    signer = Signer(home)
    with contextlib.closing(_open(home, signer, new, name)) as chain:
        for header, run in pieces:
            _continue(home, chain, header, run, to)
        chain.anchor(chain.seq, chain.hash)
    if chain.rotated or not pieces[0][0].after:  # a new chain too, as many small ones also fill a disk
        with contextlib.suppress(OSError):  # the next full file tries again
            upkeep.tidy(home, signer, upkeep.cap_bytes())


def _continue(home: Path, chain: Chain, header: Header, run: list[bytes], to: Received) -> None:
    if header.after <= chain.seq < header.seq:
        to.gaps.append(_skip(home, chain, header))
    # With `had` below zero the edge is ahead of the server, and the cursor sends it back.
    if 0 <= (had := chain.seq - header.seq) <= len(run):
        if chain.hash != (lines.hash_of(run[had - 1]) if had else header.hash.encode()):
            to.diverged.append(header.chain)
            raise HoldwireError(f"chain `{header.chain}` was rewritten at or before record {chain.seq}")
        if fresh := run[had:]:
            chain.write(b"\n".join(fresh) + b"\n", header.seq + len(run), lines.hash_of(run[-1]))
            to.stored += len(fresh) - sum(map(lines.is_checkpoint, fresh))
            chain.rotate_if_full()


def _skip(home: Path, chain: Chain, header: Header) -> Gap:
    gap = Gap(header.chain, chain.seq + 1, header.seq, header.hash, header.pruned)
    chain.anchor(chain.seq, chain.hash)
    with heads.editing(home, chain.signer) as listed:
        if head := listed.get(chain.name):
            head.gaps.append(gap)
            head.seq, head.hash = gap.last, gap.hash
    chain.seq, chain.hash = gap.last, gap.hash.encode()
    return gap
