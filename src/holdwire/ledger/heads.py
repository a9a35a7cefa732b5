"""The signed list of every chain and how far it reaches.

It lies outside `ledger/`, so that a cut tail, a deleted chain or a deleted ledger has a witness.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from holdwire.home import write_atomic
from holdwire.ledger import files
from holdwire.ledger.signing import BadSignature, Signer, open_document

PURPOSE = "list of chains"


class Gap(Struct, frozen=True):
    """Lines that a chain no longer had when it was shipped."""

    chain: str
    first: int
    last: int
    hash: str  # of the last
    pruned: bool  # false: they were lost or damaged


class Head(Struct, omit_defaults=True):
    seq: int = 0
    hash: str = ""
    floor: int = 0  # the last line that was pruned
    floor_hash: str = ""
    last_floor_hash: str = ""  # the one before, by which a file that a crash left behind is checked
    key: str = ""  # these three are for shipped chains
    origin: str = ""
    gaps: list[Gap] = []
    retired: bool = False  # a copy of this home has continued it, so the server takes no more of it from here

    @property
    def is_open(self) -> bool:
        """Whether this machine may add to the chain, and ship it."""
        return not (self.key or self.retired)


def path(home: Path) -> Path:
    return home / "ledger-heads" / "heads.json"


def load(home: Path, public_key: str | None) -> dict[str, Head]:
    """Raises `BadSignature` when the list is not this key's. With `None` it is not checked."""
    try:
        return open_document(path(home).read_bytes(), PURPOSE, dict[str, Head], public_key)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def load_or_empty(home: Path, public_key: str | None) -> dict[str, Head]:
    """A damaged list counts as empty: its chains are never continued, and `verify` names them."""
    try:
        return load(home, public_key)
    except BadSignature:
        return {}


def stamp(home: Path) -> tuple[int, ...]:
    """Differs after a change to the list, and is quick to get."""
    try:
        status = path(home).stat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def is_pruned(home: Path) -> bool:
    """Whether records that were written are known to be gone."""
    return any(head.floor or head.gaps for head in load_or_empty(home, None).values())


@contextlib.contextmanager
def editing(home: Path, signer: Signer) -> Iterator[dict[str, Head]]:
    public_key = signer.public_key  # before the lock, as the first use is slow
    path(home).parent.mkdir(mode=0o700, exist_ok=True)
    with files.locked(path(home).parent, wait=True):
        heads = load_or_empty(home, public_key)
        yield heads
        write_atomic(path(home), signer.document(PURPOSE, heads) + b"\n")


def advance(home: Path, signer: Signer, chain: str, seq: int, digest: bytes) -> bool:
    """Note how far a chain reaches. False when the list does not have that chain, or has retired it."""
    with editing(home, signer) as heads:
        if (head := heads.get(chain)) and seq > head.seq:
            head.seq, head.hash = seq, digest.decode()
    return head is not None and not head.retired


def shipped_name(machine: str, chain: str) -> str:
    return f"{machine}.{chain}"


def is_shipped(chain: str) -> bool:
    return "." in chain


def own_name(chain: str) -> str:
    """The name that a chain has on the machine that wrote it."""
    return chain.rpartition(".")[2]
