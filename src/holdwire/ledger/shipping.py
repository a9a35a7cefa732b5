"""Moving chains from a guard at the edge to a server, verified and exactly once.

The server's cursor is the only state: the edge exports what follows it, and may send anything twice.
A batch is a list of lines. For each chain it has a signed header, then lines that end with a checkpoint.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from holdwire.errors import HoldwireError
from holdwire.ledger import files, heads, sharing
from holdwire.ledger.copying import BATCH_BYTES, Header, Received, Source, check, store
from holdwire.ledger.heads import Head
from holdwire.ledger.reading import end, entries_of
from holdwire.ledger.signing import Signer, fingerprint, open_document, parse_public_key
from holdwire.model import Record

PURPOSE = "shipment"
_HEADER = re.compile(rb'\{"v":\d{1,9},"purpose":')


class Exporter:
    """Reads this machine's own chains. Cheap to ask often, as it remembers its place."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._signer = Signer(home)
        self._sources: dict[str, Source] = {}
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
                source = Source(files.root(self._home) / chain, self._signer, head, after)
                self._sources[chain] = source
            (seq, digest), run = source.take(limit)
            if run and (seq in (after, head.floor) or not self._was_pruned(chain, head)):
                header = Header(chain, after, seq, digest.decode(), pruned=seq == head.floor)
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
    public_key = parse_public_key(public_key)
    if public_key == sharing.identity(home):  # a guard that shares the server's home: its records are here
        return Received(end(home))
    sharing.catch_up(home)
    received = Received()
    parts: list[list[bytes]] = []
    for line in batch:
        if not parts or _HEADER.match(line):
            parts.append([])
        parts[-1].append(line)
    for first, *run in parts:
        try:
            header = open_document(first, PURPOSE, Header, public_key)
            check(header, run, public_key)
            if vet:
                for entry in entries_of(header.chain, run):
                    vet(entry.record)
            name = heads.shipped_name(fingerprint(public_key), header.chain)
            store(home, name, Head(key=public_key, origin=origin), [(header, run)], received)
        except HoldwireError as error:
            received.refused.append(error.message)
    listed = heads.load_or_empty(home, None)
    if shared := sharing.history(home):  # before the edge hears that they are stored
        shared.publish(home, public_key)
    received.cursor = {heads.own_name(name): h.seq for name, h in listed.items() if h.key == public_key}
    return received
