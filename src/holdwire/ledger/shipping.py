"""Moving chains from a guard at the edge to a server, verified and exactly once.

The server's cursor is the only state: the edge exports what follows it, and may send anything twice.
A batch is a list of lines. For each chain it has a signed header, then lines that end with a checkpoint.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from holdwire.errors import HoldwireError
from holdwire.ledger import files, heads, lines, upkeep
from holdwire.ledger.chain import Broken, Chain
from holdwire.ledger.heads import Gap, Head
from holdwire.ledger.reading import end, entries_of
from holdwire.ledger.signing import Signer, fingerprint, open_document, parse_public_key
from holdwire.model import Record

PURPOSE = "shipment"
BATCH_BYTES = 512 << 10
MAX_CHAINS = 256  # from one machine
_HEADER = re.compile(rb'\{"v":\d{1,9},"purpose":')
_Seq = Annotated[int, Meta(ge=0, le=10**11)]


class _Header(Struct, frozen=True):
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


class Exporter:
    """Reads this machine's own chains. Cheap to ask often, as it remembers its place."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._signer = Signer(home)
        self._sources: dict[str, _Source] = {}
        self._turn = 0

    @property
    def public_key(self) -> str:
        return self._signer.public_key

    def after(self, cursor: dict[str, int], limit: int = BATCH_BYTES) -> list[bytes]:
        """Signed lines after the server's cursor, up to the first checkpoint past `limit` bytes."""
        own = [item for item in heads.load_or_empty(self._home, None).items() if item[1].is_open]
        self._turn = (self._turn + 1) % max(len(own), 1)  # so that a busy chain starves no other
        batch: list[bytes] = []
        for chain, head in own[self._turn :] + own[: self._turn]:
            after = cursor.get(chain, 0)
            source = self._sources.get(chain)
            if source is None or (source.after, source.floor) != (after, head.floor):
                source = _Source(files.root(self._home) / chain, self._signer, head, after)
                self._sources[chain] = source
            (seq, digest), run = source.take(limit)
            if run and (seq in (after, head.floor) or not self._was_pruned(chain, head)):
                header = _Header(chain, after, seq, digest.decode(), pruned=seq == head.floor)
                batch += [self._signer.document(PURPOSE, header), *run]
                if (limit := limit - sum(map(len, run))) <= 0:
                    break
        return batch

    def retire(self, cursor: dict[str, int], diverged: list[str]) -> list[str]:
        """End the chains that went on differently at the server, so that later records go to new ones."""
        ending = [
            chain
            for chain, head in heads.load_or_empty(self._home, None).items()
            if head.is_open and (chain in diverged or self._is_behind(chain, head, cursor.get(chain, 0)))
        ]
        if ending:
            with heads.editing(self._home, self._signer) as listed:
                for chain in listed.keys() & ending:
                    listed[chain].retired = True
        return ending

    def _is_behind(self, chain: str, head: Head, seq: int) -> bool:
        return seq > head.seq and seq > files.last_seq(files.root(self._home) / chain)

    def _was_pruned(self, chain: str, head: Head) -> bool:
        """Whether files went while they were being read, which must not be reported as a loss."""
        return heads.load_or_empty(self._home, None).get(chain, head).floor != head.floor


class _Source:
    """One chain's lines after a cursor. It passes over what is damaged, so that later lines still ship."""

    def __init__(self, folder: Path, signer: Signer, head: Head, after: int) -> None:
        self.after, self.floor = after, head.floor
        # Past the floor, line `after` is read once more: it fails the walk, which starts anew from it.
        self._tail = files.Tail(folder, max(after - 1, head.floor))
        self._walk = lines.ChainWalk(folder.name, lambda: signer.public_key, 0, b"")
        self._restart(*((head.floor, head.floor_hash.encode()) if after <= head.floor else (after, b"")))

    def _restart(self, seq: int, digest: bytes) -> None:
        digest = digest if re.fullmatch(rb"[0-9a-f]{64}", digest) else b""
        self._walk.seq, self._walk.hash = self._start = seq, digest
        self._unsigned: list[bytes] = []

    def take(self, limit: int) -> tuple[tuple[int, bytes], list[bytes]]:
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


def receive(
    home: Path,
    origin: str,
    public_key: str,
    batch: Iterable[bytes],
    vet: Callable[[Record], None] | None = None,
) -> Received:
    """Verify and store a batch, flushed to the disk. An empty one only asks for the cursor.

    Chains are kept by the key that signed them. `origin` is the name by which people know the sender.
    `vet` raises for a record that the sender may not make, which refuses its chain.
    """
    public_key, signer = parse_public_key(public_key), Signer(home)
    if public_key == signer.public_key:  # a guard that shares the server's home: its records are here
        return Received(end(home))
    received = Received()
    runs: list[list[bytes]] = []
    for line in batch:
        if not runs or _HEADER.match(line):
            runs.append([])
        runs[-1].append(line)
    for first, *run in runs:
        try:
            header = open_document(first, PURPOSE, _Header, public_key)
            _check(header, run, public_key)
            if vet:
                for entry in entries_of(header.chain, run):
                    vet(entry.record)
            _store(home, signer, Head(key=public_key, origin=origin), header, run, received)
        except HoldwireError as error:
            received.refused.append(error.message)
    listed = heads.load_or_empty(home, None)
    received.cursor = {heads.own_name(name): h.seq for name, h in listed.items() if h.key == public_key}
    return received


def _check(header: _Header, run: list[bytes], public_key: str) -> None:
    walk = lines.ChainWalk(header.chain, lambda: public_key, header.seq, header.hash.encode())
    for line in run:
        if fault := "holds a line feed" if b"\n" in line else walk.step(line):
            raise HoldwireError(f"record {walk.seq + 1} of chain `{header.chain}` {fault}")
    if not run or walk.signed != walk.seq:
        raise HoldwireError(f"the lines of chain `{header.chain}` do not end with a checkpoint")


def _open(home: Path, signer: Signer, new: Head, chain: str) -> Chain:
    name = heads.shipped_name(fingerprint(new.key), chain)
    if name not in heads.load_or_empty(home, None):
        with heads.editing(home, signer) as listed:
            if sum(head.key == new.key for head in listed.values()) >= MAX_CHAINS:
                raise HoldwireError(f"`{new.origin}` has shipped more than {MAX_CHAINS} chains")
            listed.setdefault(name, new)
    files.make_folder(home, name)
    try:
        return Chain(home, name, signer, wait=True)
    except Broken:
        raise HoldwireError(f"the server's copy of chain `{chain}` is damaged") from None


def _store(home: Path, signer: Signer, new: Head, header: _Header, run: list[bytes], to: Received) -> None:
    with contextlib.closing(_open(home, signer, new, header.chain)) as chain:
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
        chain.anchor(chain.seq, chain.hash)
    if chain.rotated or not header.after:  # a new chain too, as many small ones also fill a disk
        with contextlib.suppress(OSError):  # the next full file tries again
            upkeep.tidy(home, signer, upkeep.cap_bytes())


def _skip(home: Path, chain: Chain, header: _Header) -> Gap:
    gap = Gap(header.chain, chain.seq + 1, header.seq, header.hash, header.pruned)
    chain.anchor(chain.seq, chain.hash)
    with heads.editing(home, chain.signer) as listed:
        if head := listed.get(chain.name):
            head.gaps.append(gap)
            head.seq, head.hash = gap.last, gap.hash
    chain.seq, chain.hash = gap.last, gap.hash.encode()
    return gap
