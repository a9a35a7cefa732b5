"""Checking the whole ledger, and naming the first bad record of each chain.

1. The list of chains carries this machine's signature, and every chain on disk is in it.
   No file of records lies outside a chain.
2. Each line follows from the one before, starting from what was pruned.
3. Each checkpoint carries its writer's signature.
4. Each chain reaches the line that the list names, with the same hash.
5. No record has waited long for its signature.
"""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.ledger import files, heads, index, lines, sharing
from holdwire.ledger.reading import entries_of
from holdwire.ledger.signing import BadSignature, own_public_key

OVERDUE_SECONDS = 30  # a live writer signs within a fraction of one


class Damage(Struct, frozen=True):
    message: str
    file: str  # relative to the home
    line: int = 0  # in that file
    chain: str = ""
    seq: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class Audit(Struct):
    ok: bool = True
    records: int = 0
    chains: int = 0
    unsigned: int = 0  # records that no signature covers yet
    problems: list[Damage] = []
    notes: list[str] = []  # what is not tampering: crashes and pruning


class _Checked(Struct, frozen=True):
    """What checking a whole file that ends with a checkpoint came to."""

    lines: int
    hash: bytes
    records: int


def verify(
    home: Path,
    public_key: str | None = None,
    progress: Callable[[int], None] | None = None,
    *,
    quick: bool = False,
) -> Audit:
    """Safe beside live writers. `progress` hears the number of records checked so far.

    A `quick` check does not read again a file that an earlier one found whole, if it has not changed since.
    """
    report = Audit()
    if shared := sharing.history(home):
        try:
            shared.catch_up()
        except HoldwireError as error:
            report.problems.append(Damage(error.message, "HOLDWIRE_DATABASE_URL"))
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # the lock keeps pruning away
            stack.enter_context(files.locked(files.root(home), wait=True, shared=True))
        # A chain is listed before it is made, so looking in this order never meets an unlisted new one.
        present = [chain for chain in files.chains(home) if files.firsts(files.root(home) / chain)]
        if present or heads.path(home).exists():
            _verify_chains(home, present, public_key or own_public_key(home), report, progress, quick)
        for path in files.strays(home):
            report.problems.append(
                Damage("the file is in no chain: it was added", str(path.relative_to(home)))
            )
    report.ok = not report.problems
    return report


def _verify_chains(
    home: Path,
    present: list[str],
    key: str | None,
    report: Audit,
    progress: Callable[[int], None] | None,
    quick: bool,
) -> None:
    if key is None:
        report.problems.append(Damage("the signing key is missing, so nothing can be checked", "keys"))
        return
    try:
        listed = heads.load(home, key)
    except BadSignature as error:
        report.problems.append(Damage(error.message, str(heads.path(home).relative_to(home))))
        return
    notes = index.Index(home) if quick else None
    for chain in sorted({*present, *listed}):
        report.chains += 1
        if chain not in listed:
            message = "the chain is not in the signed list of chains: it was added, or the list was deleted"
            problem: Damage | None = Damage(message, f"ledger/{chain}", chain=chain)
        else:
            problem = _ChainCheck(home, chain, listed[chain], key, report).run(progress, notes)
        if problem:
            report.problems.append(problem)


class _ChainCheck:
    def __init__(self, home: Path, chain: str, head: heads.Head, key: str, report: Audit) -> None:
        self._home, self._folder = home, files.root(home) / chain
        self._chain, self._head, self._report = chain, head, report
        self._key: Callable[[], str] = lambda: head.key or key
        self._walk = lines.ChainWalk(heads.own_name(chain), self._key, head.floor, head.floor_hash.encode())
        self._gaps = {gap.first - 1: gap for gap in head.gaps}  # by the line before
        self._first = self._number = 0  # the file, and how many of its lines have passed
        self._unproven = (head.floor + 1, 1)  # the same two, for the line after the last checkpoint
        self._oldest_unsigned = b""

    def run(self, progress: Callable[[int], None] | None, notes: index.Index | None) -> Damage | None:
        head, walk = self._head, self._walk
        if head.floor:
            self._note(f"records up to {head.floor} were pruned")
        present = files.firsts(self._folder)
        firsts = [first for first in present if first > head.floor]
        for first in firsts:
            last = first == firsts[-1]
            if problem := self._recall_file(notes, first, last) if notes else self._check_file(first, last):
                index.forget(self._home, self._chain, first)  # a disk's fault changes no file's time
                return problem
            if progress:
                progress(self._report.records)
        self._cross_gaps()
        if walk.seq < head.seq:
            cause = "the tail was cut or its file deleted" if firsts else "the chain was deleted"
            return self._problem(f"is missing, with all up to {head.seq}: {cause}")
        unsigned = walk.seq - max(walk.signed, head.seq)
        self._report.unsigned += unsigned
        if firsts and (problem := self._check_end(firsts[-1])):
            return problem
        if unsigned and (problem := self._check_unsigned(unsigned)):
            return problem
        for first in present:
            if first <= head.floor and not self._is_leftover(first):
                return Damage(
                    "the file holds pruned numbers: it was added", self._file(first), 0, self._chain
                )
        return None

    def _check_unsigned(self, count: int) -> Damage | None:
        entry = next(entries_of(self._chain, [self._oldest_unsigned]), None)
        if entry and abs(time.time() - entry.record.time / 1e6) < OVERDUE_SECONDS:
            self._note(f"the last {count} records are not signed yet: their writer runs, or was killed")
            return None
        seq = self._walk.seq - count + 1
        message = (
            f"records {seq} to {self._walk.seq} were never signed, so they may have been changed or cut:"
            " their writer was killed or is stuck; the next one signs them as they are, with a note"
        )
        first, number = self._unproven
        return Damage(message, self._file(first), number, self._chain, seq)

    def _check_end(self, first: int) -> Damage | None:
        if not (rest := files.unfinished(self._folder, first)):
            return None
        # A live writer may be further on by now, and in the middle of another line.
        if not self._walk.is_torn(rest) and files.last_seq(self._folder) <= self._walk.seq:
            return self._problem("was added: it is no ledger line, nor the start of one")
        self._note("the last line is torn: its writer was interrupted before it gave an answer")
        return None

    def _is_leftover(self, first: int) -> bool:
        """Whether a crash left this file just after it was signed off as pruned."""
        head = self._head
        walk = lines.ChainWalk(
            heads.own_name(self._chain), self._key, first - 1, head.last_floor_hash.encode()
        )
        with contextlib.suppress(*files.DAMAGED):
            faults = map(walk.step, files.forward(self._folder, first))
            return not any(faults) and walk.hash == head.floor_hash.encode()
        return False

    def _recall_file(self, notes: index.Index, first: int, last: bool) -> Damage | None:
        """Check a file, unless that was done from the same start and the list of chains fits its end."""
        walk, head, gaps, before = self._walk, self._head, list(self._gaps), self._report.records
        note = notes.note(self._folder, first, "checked", (self._key(), walk.seq, walk.hash, gaps, last))
        if kept := note.read():
            checked = msgspec.json.decode(kept, type=_Checked)
            end = walk.seq + checked.lines
            if end < head.seq or (end, checked.hash) == (head.seq, head.hash.encode()):
                walk.seq, walk.signed, walk.hash = end, end, checked.hash
                self._first, self._number, self._unproven = first, checked.lines, (first, checked.lines + 1)
                self._report.records += checked.records
                return None
        problem = self._check_file(first, last)
        if not problem and walk.signed == walk.seq and gaps == list(self._gaps):
            note.write(msgspec.json.encode(_Checked(self._number, walk.hash, self._report.records - before)))
        return problem

    def _check_file(self, first: int, last: bool) -> Damage | None:
        walk = self._walk
        if first != walk.seq + 1:
            cause = "a file was deleted or cut short" if first > walk.seq else "a file was added or renamed"
            return self._problem(f"should come next, but the next file starts at {first}: {cause}")
        self._first, self._number = first, 0
        if walk.signed == walk.seq:
            self._unproven = (first, 1)
        try:
            for line in files.forward(self._folder, first):
                if problem := self._check_line(line):
                    return problem
            if files.has_other_copy(self._folder, first):
                message = "its compressed copy differs: one was added or edited"
                return Damage(message, self._file(first), 0, self._chain, first)
        except files.DAMAGED:
            return self._problem("cannot be read: the compressed file is damaged")
        if not last and files.unfinished(self._folder, first):
            return self._problem("was edited: it is not a whole line")
        return None

    def _check_line(self, line: bytes) -> Damage | None:
        walk = self._walk
        if self._gaps:
            self._cross_gaps()
        proven = walk.signed
        fault = walk.step(line)
        if fault == lines.FORGED:
            return self._rewritten(proven, f"checkpoint {walk.seq + 1} does not match its signature")
        if fault:
            return self._problem(fault)
        self._number += 1
        if walk.seq == self._head.seq and walk.hash != self._head.hash.encode():
            return self._rewritten(proven, f"record {walk.seq} is not the one in the signed list of chains")
        if walk.signed != walk.seq:
            self._report.records += 1
            if walk.seq == max(proven, self._head.seq) + 1:
                self._oldest_unsigned = line
            return None
        self._unproven = (self._first, self._number + 1)
        mark = lines.checkpoint_of(line)
        if mark.adopted:
            self._note(f"the {mark.adopted} records before {walk.seq} were signed only after a crash")
        if mark.torn:
            self._note(f"a torn line, left by a crash, was dropped before record {walk.seq}")
        return None

    def _cross_gaps(self) -> None:
        walk = self._walk
        while gap := self._gaps.pop(walk.seq, None):
            span = f"records {gap.first} to {gap.last} of `{self._head.origin}`"
            if gap.pruned:
                self._note(f"{span} were pruned there before they were shipped")
            else:
                message = f"{span} were lost or damaged there before they were shipped"
                self._report.problems.append(Damage(message, self._file(0), 0, self._chain, gap.first))
            walk.seq, walk.signed, walk.hash = gap.last, gap.last, gap.hash.encode()

    def _file(self, first: int) -> str:
        return f"ledger/{self._chain}" + (f"/{files.stored(self._folder, first).name}" if first else "")

    def _problem(self, fault: str) -> Damage:
        seq, number = self._walk.seq + 1, self._number + 1 if self._first else 0
        return Damage(f"record {seq} {fault}", self._file(self._first), number, self._chain, seq)

    def _rewritten(self, proven: int, evidence: str) -> Damage:
        first, number = self._unproven
        message = f"record {proven + 1} or one soon after it was rewritten, with its hash: {evidence}"
        return Damage(message, self._file(first), number, self._chain, proven + 1)

    def _note(self, text: str) -> None:
        self._report.notes.append(f"chain {self._chain}: {text}")
