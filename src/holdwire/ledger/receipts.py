"""Receipts: one decision, checked against its chain and then signed on its own.

A receipt holds no other record, nor any hash from which one could be guessed.
"""

import time
from pathlib import Path

from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.ledger import files, heads, lines, upkeep
from holdwire.ledger.reading import Entry, find
from holdwire.ledger.searching import not_found
from holdwire.ledger.signing import Signer, open_document, parse_public_key
from holdwire.model import Decided

PURPOSE = "receipt"
PATIENCE = 5.0  # seconds to wait for a live writer's checkpoint


class DecisionReceipt(Struct, frozen=True):
    record: Decided
    chain: str
    seq: int
    issued: int  # microseconds since the Unix epoch
    origin: str = ""  # the guard that shipped the record, if one did


def issue(home: Path, id: str) -> bytes:
    """The signed receipt for a decision, as JSON."""
    entry = find(home, id)
    if entry is None or not isinstance(entry.record, Decided):
        raise not_found(id, heads.is_pruned(home))
    signer = Signer(home)
    deadline = time.monotonic() + PATIENCE
    while not (head := _signed_under(home, signer, entry)):
        if time.monotonic() > deadline:
            raise HoldwireError(f"decision `{id}` is not signed yet", help="try again in a moment")
        upkeep.sign_abandoned(home, signer)
        time.sleep(0.05)
    receipt = DecisionReceipt(entry.record, entry.chain, entry.seq, time.time_ns() // 1000, head.origin)
    return signer.document(PURPOSE, receipt)


def check(receipt: bytes, public_key: str) -> DecisionReceipt:
    """Needs no ledger and no home. Raises `BadSignature`."""
    return open_document(receipt, PURPOSE, DecisionReceipt, parse_public_key(public_key))


def _signed_under(home: Path, signer: Signer, entry: Entry) -> heads.Head | None:
    """The head of the entry's chain, once the hashes lead from the entry to a signature."""
    changed = HoldwireError(
        f"record {entry.seq} of chain `{entry.chain}` cannot be proved: the ledger was changed",
        help="`holdwire ledger verify` says where",
    )
    head = heads.load(home, signer.public_key).get(entry.chain)
    if head is None:
        raise changed
    folder, before = files.root(home) / entry.chain, entry.seq - 1
    known = {head.floor: head.floor_hash} | {gap.last: gap.hash for gap in head.gaps}
    later = files.Tail(folder, before - (before not in known)).lines()
    previous = known[before].encode() if before in known else lines.hash_of(next(later, b""))
    walk = lines.ChainWalk(
        heads.own_name(entry.chain), lambda: head.key or signer.public_key, before, previous
    )
    for line in later:
        if walk.step(line) or (walk.seq == entry.seq and line != entry.line):
            raise changed
        if walk.signed == walk.seq or (walk.seq, walk.hash) == (head.seq, head.hash.encode()):
            return head
    if head.seq >= entry.seq:
        raise changed
    return None
