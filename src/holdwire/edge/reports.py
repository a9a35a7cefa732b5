"""What goes up to the server: holds, quarantines that began here, and the ledger."""

import fcntl
import logging
import os
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import msgspec

from holdwire.edge.client import Client, RequestRefused
from holdwire.edge.mirror import Mirror
from holdwire.edge.protocol import MAX_ITEMS, EdgeReport, Shipment, Taken
from holdwire.ledger import sharing
from holdwire.ledger.copying import BATCH_BYTES
from holdwire.ledger.shipping import Exporter
from holdwire.state import Control
from holdwire.state.holds import Hold, UnknownHold

log = logging.getLogger("holdwire")

_AFRESH = "move `ledger/` and `ledger-heads/` out of this home"


def _checksummed(data: bytes) -> bytes:
    return b"%08x%s" % (zlib.crc32(data), data)


def _cursor_in(stored: bytes) -> dict[str, int] | None:
    """None for a damaged one, which could hold records back for good."""
    if stored != _checksummed(stored[8:]) or not stored[8:]:
        return None
    return msgspec.json.decode(stored[8:], type=dict[str, int])


class Reporter:
    """Each method may be repeated after a failure: the server takes everything once."""

    def __init__(self, control: Control, mirror: Mirror) -> None:
        self._control = control
        self._mirror = mirror
        self._exporter = Exporter(control.home)
        self._open: set[str] = set()  # holds that the server has as pending
        self._generation: bytes | None = None
        self.has_asked = False  # for the server's cursor, since the server was last away

    @cached_property
    def key(self) -> str:
        return sharing.identity(self._control.home)

    def report(self, client: Client) -> None:
        refused = []
        if (generation := self._control.database.generation()) != self._generation:
            marks = iter(self._mirror.unreported().items())
            while agents := dict(islice(marks, MAX_ITEMS)):
                refused += client.post("/v1/edge/report", EdgeReport(self.key, agents=agents), Taken).refused
            self._generation = generation
        for hold in self._changed_holds():
            refused += client.post("/v1/edge/report", EdgeReport(self.key, [hold]), Taken).refused
            (self._open.add if hold.state == "pending" else self._open.discard)(hold.id)
        if refused:
            raise RequestRefused("; ".join(refused[:3]))

    def _changed_holds(self) -> Iterator[Hold]:
        holds = self._control.holds
        for id in holds.pending_ids() ^ self._open:
            try:
                yield holds.get(id)
            except UnknownHold:
                self._open.discard(id)

    def ship(self, client: Client, *, now: bool = False) -> bool:
        """Send one batch. True when more may be waiting.

        The processes on a home take turns, and leave the server's cursor for the next in the lock file.
        """
        with open(os.open(self._mirror.folder / "cursor", os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # a forked child would keep a `flock`
            except (BlockingIOError, PermissionError):
                if not now:  # a process that is ending, or in a hurry, cannot count on the other
                    return False
            cursor = _cursor_in(file.read()) if self.has_asked else None
            batch = [] if cursor is None else self._exporter.after(cursor)
            if cursor is not None and not batch:
                return False
            taken = client.post("/v1/edge/ledger", Shipment(self.key, [*map(bytes.decode, batch)]), Taken)
            file.truncate(os.pwrite(file.fileno(), _checksummed(msgspec.json.encode(taken.cursor)), 0))
            self.has_asked = True
        if retired := self._exporter.retire(taken.cursor, taken.diverged):
            self._go_on_without(retired)
            return True
        if taken.refused and taken.cursor == cursor:  # while other chains move, they go first
            raise RequestRefused(
                "; ".join(taken.refused[:3]), f"use a token for all its agents, or {_AFRESH}"
            )
        return cursor is None or bool(taken.refused) or sum(map(len, batch)) >= BATCH_BYTES

    def _go_on_without(self, chains: list[str]) -> None:
        self._control.ledger.close()  # so that the next record takes another chain
        for chain in chains:
            problem = (
                f"chain `{chain}` went on differently at the server: this home was restored or copied;"
                " what only this home has of that chain is not shipped, and later records are"
            )
            log.warning("%s", problem)
            self._control.act("alert.ledger", "holdwire", chain, problem=problem)
        self._control.ledger.checkpoint()
