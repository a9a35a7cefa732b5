"""Appending records.

A process takes a chain that no other holds and keeps it while it is busy, so an append waits for nobody.
A background thread signs shortly after each write, and the process signs once more when it exits.
"""

import atexit
import contextlib
import json
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path

import msgspec

from holdwire.errors import HoldwireError, Unavailable
from holdwire.home import advice
from holdwire.ledger import files, heads, sharing, upkeep
from holdwire.ledger.chain import Broken, Chain
from holdwire.ledger.lines import RECORD, link
from holdwire.ledger.signing import Signer
from holdwire.model import Acted, Decided, Record
from holdwire.runtime import forks

log = logging.getLogger("holdwire")

OWN_CHAINS = 32  # further writers take turns on one shared chain
SHARED = "shared-"
SIGN_AFTER = 0.2  # seconds from a write to its checkpoint
RELEASE_AFTER = 60.0  # idle seconds until the chain is left to other processes
SWEEP_EVERY = 10.0  # seconds between a busy writer's looks for what dead ones left unsigned
LOOK_EVERY = 0.0005  # seconds between checks that the file is still in place

_encode = msgspec.json.Encoder().encode


def _scrub(body: bytes) -> bytes:
    from holdwire.analysis.secrets import hiding  # late, as readers of the ledger have no use for the scanner

    return hiding.scrub_record(body)


class Ledger:
    """Safe under threads and forks. All ledgers of one home in one process share a writer."""

    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self._shared = sharing.history(self.home)
        folder = self._shared.outage if self._shared else self.home
        self._own = _writers.setdefault(folder, _Writer(folder))
        self._own.cap = upkeep.cap_bytes()
        self._writer = self._shared or self._own

    def append(self, record: Record, scrub: Callable[[bytes], bytes] = _scrub) -> None:
        """Write a record before returning, or raise. `scrub` defaults to redacting known kinds of secret."""
        try:
            body = _encode(record)
        except UnicodeEncodeError:  # half a surrogate pair must not keep a call off the record
            text = json.dumps(msgspec.to_builtins(record), ensure_ascii=False, separators=(",", ":"))
            body = text.encode(errors="replace")
        try:
            try:
                self._writer.add(body := scrub(body))
            except Unavailable:  # the shared database is away, and only a denial may stand without it
                if not (isinstance(record, Decided) and record.verdict == "deny"):
                    raise
                self._own.add(body)
        except OSError as error:
            raise self._unwritable(error) from error

    def checkpoint(self) -> None:
        """Sign all that this process has written, and flush it to the disk."""
        try:
            self._writer.checkpoint()
        except OSError as error:
            raise self._unwritable(error) from error

    def close(self) -> None:
        """Sign and let go of the chain. A later append takes one again."""
        self._own.close()
        if self._shared:
            self._shared.close()

    def _unwritable(self, error: OSError) -> HoldwireError:
        return HoldwireError(
            f"cannot write the ledger in `{files.root(self.home)}`: {(error.strerror or str(error)).lower()}",
            help=advice(error),
        )


class _Writer:
    def __init__(self, home: Path) -> None:
        self.cap = 0
        self._home = home
        self._chain: Chain | None = None
        self._reset()
        forks.watch(self)

    def after_fork(self) -> None:
        if self._chain:
            self._chain.close(forked=True)
        self._reset()

    def _reset(self) -> None:
        self._chain = None
        self._lock = threading.Lock()  # for the chain's end; never held across a flush by the thread
        self._anchoring = threading.Lock()  # taken before `_lock`
        self._upkeep = threading.Lock()
        self._wake: threading.Event | None = None  # the running thread's own: it ends once that is replaced
        self._dirty = self._untidy = False
        self._look_at = self._sweep_at = 0.0
        self._used = self._is_pooled = False

    def add(self, body: bytes) -> None:
        with self._lock:
            chain = self._chain
            if chain is None or time.monotonic() > self._look_at:
                chain = self._usable_chain()
            try:
                if chain.size >= chain.sign_at:
                    chain.sign()
                seq = chain.seq + 1
                line, digest = link(chain.hash, RECORD % (seq, body))
                chain.write(line, seq, digest)
                if self._is_pooled:
                    with contextlib.suppress(OSError):  # the record is written, and the thread tries again
                        chain.sign()
            except BaseException:
                self._look_at = 0.0
                raise
            finally:
                if not self._dirty:
                    self._schedule(chain)

    def _usable_chain(self) -> Chain:
        if (old := self._chain) and not old.is_intact():
            self._give_up(old)
            chain = self._chain = _take(self._home)
            note = Acted(time.time_ns() // 1000, "ledger.disturbed", "holdwire", old.name)
            line, digest = link(chain.hash, RECORD % (chain.seq + 1, _encode(note)))
            chain.write(line, chain.seq + 1, digest)
        elif old is None:
            self._chain, self._used, self._sweep_at = _take(self._home), True, 0.0
            self._is_pooled = _is_pooled()
        self._look_at = time.monotonic() + LOOK_EVERY
        assert self._chain
        return self._chain

    def _give_up(self, chain: Chain) -> None:
        """Leave a chain whose file was removed or changed, noting how far it should reach."""
        with contextlib.suppress(OSError):
            heads.advance(self._home, Signer(self._home), chain.name, chain.seq, chain.hash)
        self._release(chain)

    def _release(self, chain: Chain) -> None:
        self._chain, self._dirty = None, False
        self._untidy |= chain.rotated
        chain.close()

    def _schedule(self, chain: Chain) -> None:
        """See to it that what was just written gets signed."""
        if not chain.name.startswith(SHARED) and not _exiting and (wake := self._signing_thread()):
            self._dirty = True
            wake.set()
            return
        try:
            with contextlib.suppress(OSError):  # the record is written, and the next writer signs it
                chain.sign()
                chain.anchor(chain.seq, chain.hash)
        finally:
            self._release(chain)

    def _signing_thread(self) -> threading.Event | None:
        """What wakes it, or None if no thread can be started."""
        if self._wake is None:
            wake = self._wake = threading.Event()
            try:
                threading.Thread(target=self._run, args=(wake,), name="holdwire-ledger", daemon=True).start()
            except RuntimeError:
                self._wake = None
            if "multiprocessing.util" in sys.modules:
                _close_with_worker(os.getpid())
        return self._wake

    def _run(self, wake: threading.Event) -> None:
        failing = False
        while wake.wait(RELEASE_AFTER) and self._wake is wake:
            time.sleep(SIGN_AFTER)
            if self._wake is not wake:
                return
            wake.clear()
            try:
                self.checkpoint()
                self._do_upkeep()
                failing = False
            except Exception as error:
                if not failing and not isinstance(error, OSError | HoldwireError):
                    log.error("signing the ledger failed with %s, and is tried again", type(error).__name__)
                failing = True
                wake.set()  # a full disk, say: try again until there is room
        if self._wake is wake:
            self.close()

    def checkpoint(self) -> None:
        with self._anchoring:
            with self._lock:
                self._dirty = False
                if (chain := self._chain) is None:
                    return
                if not chain.is_intact():
                    self._give_up(chain)
                    return
            chain.signer.public_key  # noqa: B018 (loads the library while appends go on)
            with self._lock:
                if chain is not self._chain:
                    return
                chain.sign()
                self._untidy, chain.rotated = self._untidy or chain.rotated, False
                end = chain.seq, chain.hash
            if not chain.anchor(*end):
                with self._lock:
                    if chain is self._chain:
                        chain.sign()
                        self._release(chain)

    def _do_upkeep(self) -> None:
        with self._upkeep:
            if not files.root(self._home).is_dir():
                return
            if self._used and time.monotonic() >= self._sweep_at:
                self._sweep_at = time.monotonic() + SWEEP_EVERY
                upkeep.sign_abandoned(self._home, Signer(self._home))
            if self._untidy:
                self._untidy = False
                try:
                    upkeep.tidy(self._home, Signer(self._home), self.cap)
                except OSError:
                    self._untidy = True
                    raise

    def close(self) -> None:
        """Never raises: what cannot be signed now is signed by the next writer."""
        with self._anchoring, self._lock:
            wake, self._wake, self._sweep_at = self._wake, None, 0.0
            if wake:
                wake.set()
            if chain := self._chain:
                try:
                    with contextlib.suppress(OSError, HoldwireError):
                        if chain.is_intact():
                            chain.sign()
                        chain.anchor(chain.seq, chain.hash)
                finally:
                    self._release(chain)
        with contextlib.suppress(OSError, HoldwireError):
            self._do_upkeep()


def _take(home: Path) -> Chain:
    """A free chain, a new one, or a turn on the shared one."""
    signer = Signer(home)
    while True:
        listed = heads.load_or_empty(home, None)
        busy = 0
        for name in sorted((name for name in listed if listed[name].is_open), key=_is_shared):
            if _is_shared(name) and busy < OWN_CHAINS:
                break
            try:
                if not listed[name].seq:
                    files.make_folder(home, name)
                chain = Chain(home, name, signer, wait=_is_shared(name))
            except BlockingIOError:
                if _is_shared(name):
                    raise
                busy += 1
            except (Broken, FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError):
                continue
            else:
                chain.sign_at = 0 if chain.is_inherited else chain.sign_at
                return chain
        _add_chain(home, signer, listed, SHARED if busy >= OWN_CHAINS else "")


def _is_shared(name: str) -> bool:
    return name.startswith(SHARED)


def _add_chain(home: Path, signer: Signer, tried: dict[str, heads.Head], prefix: str) -> None:
    files.make_folder(home, "")
    with heads.editing(home, signer) as listed:
        if listed.keys() <= tried.keys():  # or else another process has just added one, to try first
            listed[prefix + os.urandom(6).hex()] = heads.Head()


_writers: "weakref.WeakValueDictionary[Path, _Writer]" = weakref.WeakValueDictionary()
_exiting = False


@atexit.register
def _close_all() -> None:
    global _exiting
    _exiting = True
    for writer in list(_writers.values()):
        writer.close()


def _is_pooled() -> bool:
    """A `multiprocessing` pool ends by killing its workers, so they cannot leave signing until later."""
    module = sys.modules.get("multiprocessing.process")
    return module is not None and bool(module.current_process().daemon)


@cache
def _close_with_worker(pid: int) -> None:
    """Once for each process: the workers of `multiprocessing` end without running `atexit`."""
    from multiprocessing.util import Finalize

    Finalize(None, _close_all, exitpriority=-100)
