"""The format of a ledger line, and the check that one line follows from the one before.

    {"v":1,"seq":7,"record":{…},"hash":"…"}
    {"v":1,"seq":8,"checkpoint":{"time":…,"signature":"…"},"hash":"…"}

A hash is the SHA-256 of the previous line's hash and this line's bytes up to `,"hash"`.
"""

import copy
import re
import time
from binascii import hexlify
from collections.abc import Callable
from hashlib import sha256

import msgspec
from msgspec import Struct

from holdwire.ledger.signing import Signer, is_signed, newer_format

VERSION = 1
RECORD = b'{"v":1,"seq":%d,"record":%b'
CHECKPOINT = b'{"v":1,"seq":%d,"checkpoint":%b'
FORGED = "is a checkpoint that does not match its signature"
_ENDING = b',"hash":"%b"}'
_ENDING_BYTES = len(_ENDING % bytes(64))
_START = re.compile(rb'\{"v":(\d{1,9}),(?:"seq":(\d{1,18}),"(?:record|(checkpoint))":)?')


class Checkpoint(Struct, omit_defaults=True, forbid_unknown_fields=True):
    time: int
    signature: str
    adopted: int = 0  # records before it that a writer left unsigned when it died
    torn: int = 0  # bytes of that writer's unfinished line, which were dropped


def link(previous: bytes, start: bytes) -> tuple[bytes, bytes]:
    """The whole line that begins with `start`, and its hash."""
    digest = hexlify(sha256(previous + start).digest())
    return b"".join((start, b',"hash":"', digest, b'"}\n')), digest


def seq_of(line: bytes) -> int:
    """A line's number in its chain, or 0 when it is no ledger line."""
    if not (start := _START.match(line)):
        return 0
    if (version := int(start[1])) > VERSION:
        raise newer_format("the ledger", version)
    return int(start[2] or 0)


def hash_of(line: bytes) -> bytes:
    return line[-66:-2]


def body_of(line: bytes) -> bytes:
    start = _START.match(line)
    return line[start.end() : -_ENDING_BYTES] if start else b""


def is_checkpoint(line: bytes) -> bool:
    return bool((start := _START.match(line)) and start[3])


def checkpoint_of(line: bytes) -> Checkpoint:
    return msgspec.json.decode(body_of(line), type=Checkpoint)


def _statement(chain: str, seq: int, previous: bytes, mark: Checkpoint) -> bytes:
    return b"%b %d %b %d %d %d" % (chain.encode(), seq, previous, mark.time, mark.adopted, mark.torn)


def sign(signer: Signer, chain: str, seq: int, previous: bytes, adopted: int, torn: int) -> bytes:
    """The body of the checkpoint that is line `seq`."""
    mark = Checkpoint(time.time_ns() // 1000, "", adopted, torn)
    mark.signature = signer.sign("checkpoint", _statement(chain, seq, previous, mark))
    return msgspec.json.encode(mark)


class ChainWalk:
    """Follows a chain from a known line. `chain` is the name that its writer gave it."""

    def __init__(self, chain: str, public_key: Callable[[], str], seq: int, digest: bytes) -> None:
        self._chain = chain
        self._public_key = public_key  # a function, as most walks of a writer meet no checkpoint
        self.seq = seq
        self.hash = digest
        self.signed = seq  # the last checkpoint

    def step(self, line: bytes) -> str:
        """Move on to `line`, or stay and say what is wrong with it."""
        start, seq = _START.match(line), self.seq + 1
        if not start or not start[2]:
            return "was edited: it is not a ledger line"
        if int(start[2]) != seq:
            return f"was removed or moved: record {int(start[2])} stands in its place"
        digest = hexlify(sha256(self.hash + line[:-_ENDING_BYTES]).digest())
        if line[-_ENDING_BYTES:] != _ENDING % digest:
            return "was edited: it does not match its hash"
        seq_of(line)  # the line is intact, so a newer version is no edit: refuse it
        if start[3]:
            if not self._is_signed(line):
                return FORGED
            self.signed = seq
        self.seq, self.hash = seq, digest
        return ""

    def is_torn(self, rest: bytes) -> bool:
        """Whether an interrupted write of the next line could leave `rest`. A power cut can leave zeros."""
        if rest[:1] not in b"{\0":
            return False
        try:
            msgspec.json.decode(rest)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return True
        return not copy.copy(self).step(rest)  # whole, but for its line feed

    def _is_signed(self, line: bytes) -> bool:
        try:
            mark = checkpoint_of(line)
        except (msgspec.DecodeError, UnicodeError):
            return False
        statement = _statement(self._chain, self.seq + 1, self.hash, mark)
        return is_signed(self._public_key(), "checkpoint", statement, mark.signature)
