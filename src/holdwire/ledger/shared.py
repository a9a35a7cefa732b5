"""The one history of replicas that share a database.

1. A record is committed to the database before its call is answered, so no replica's disk matters.
2. Shortly after, any replica adds the waiting records to one chain, and signs it with a key that all derive.
3. Whoever reads the history first copies its new lines into the home's ledger, checking each. So readers and
   `verify` work on files, as ever, and find the same chains and numbers on every replica.

Chains that were written elsewhere, by an edge or by a home that moved in, are published beside that one.
"""

import contextlib
import hashlib
import hmac
import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from holdwire import postgres
from holdwire.errors import HoldwireError, Unavailable
from holdwire.ledger import copying, heads, lines, upkeep
from holdwire.ledger.heads import Head
from holdwire.ledger.signing import Signer, open_document
from holdwire.model import Acted
from holdwire.postgres import Pool
from holdwire.runtime import forks

log = logging.getLogger("holdwire")

PURPOSE = "shared chain"
FOLLOW_SECONDS = 0.05
SIGN_SECONDS = 0.2  # for a process that only writes
BATCH = 200  # records under one checkpoint
_WAITING = """WITH taken AS (DELETE FROM holdwire_records WHERE position = ANY(ARRAY(
        SELECT position FROM holdwire_records ORDER BY position LIMIT $1
    )) RETURNING *) SELECT body, mac FROM taken ORDER BY position"""
_ADD_LINES = """INSERT INTO holdwire_lines
    SELECT coalesce(max(total), 0) + length($5), $1, $2, $3, $4, $5 FROM holdwire_lines"""
_PRUNE = """DELETE FROM holdwire_lines WHERE total = ANY(ARRAY(
        SELECT total FROM holdwire_lines WHERE total < (SELECT max(total) FROM holdwire_lines) - $1
        ORDER BY total LIMIT 100
    )) RETURNING chain, last"""
_LINES = (
    "SELECT seq, hash, last, lines FROM holdwire_lines WHERE chain = $1 AND last > $2 ORDER BY last LIMIT 32"
)


class History:
    def __init__(self, home: Path, pool: Pool) -> None:
        self._home, self._pool = home, pool
        self.signer = Signer(home, pool.derived("signing"))
        self._mac_key = pool.derived("records")
        self._opened: dict[bytes, tuple[bytes, Head]] = {}  # as checking a signature is slow
        self._copied: dict[str, Head] = {}
        self.outage = home / "outage"  # has a ledger of the denials given while the database was away
        self._published: tuple[int, ...] = ()  # the stamp of that ledger
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._copying = threading.Lock()
        self._running = threading.Lock()
        self._written = False
        self._follow_until = 0.0

    def identity(self) -> str:
        """From the database's own key, as two databases may be given one HOLDWIRE_KEY."""
        self._pool.generation()
        return hmac.digest(self._pool.key, b"holdwire identity", "sha256").hex()

    def add(self, body: bytes) -> None:
        """Commit a record, with this thread's transaction if it has one."""
        self._written = True  # also if this fails, for the ledger of the outage
        self._keep_running()
        self._pool.send("INSERT INTO holdwire_records (body, mac) VALUES ($1, $2)", body, self._mac(body))

    def _mac(self, body: bytes) -> bytes:
        return hashlib.blake2b(body, key=self._mac_key, digest_size=16).digest()

    def follow(self) -> None:
        """Keep the home's copy current for another second."""
        self._follow_until = time.monotonic() + 1
        self._keep_running()

    def _keep_running(self) -> None:
        if self._running.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="holdwire-history", daemon=True).start()
            except RuntimeError:  # the process is ending, and the next replica signs
                self._running.release()

    def _run(self) -> None:
        problem = ""
        try:
            while (following := time.monotonic() < self._follow_until) or self._written:
                time.sleep(FOLLOW_SECONDS if following else SIGN_SECONDS)
                try:
                    if following:
                        self.catch_up()
                    elif self._written:
                        self.checkpoint()
                    problem = ""
                except (HoldwireError, OSError) as error:
                    if problem != str(error) and not isinstance(error, Unavailable):
                        log.error("the shared history is not up to date here: %s", error)
                    problem = str(error)
        finally:
            self._running.release()

    def checkpoint(self) -> None:
        """Chain and sign the records that wait, whoever wrote them."""
        self._written = False
        try:
            with self._pool.apart():
                if (stamp := heads.stamp(self.outage)) != self._published:
                    self.publish(self.outage)
                    self._published = stamp
                ((first, last),) = self._pool.ask("SELECT min(position), max(position) FROM holdwire_records")
                for _ in range(first, last + 1, BATCH) if first else ():  # not those that keep coming
                    if self._sign_batch() < BATCH:
                        break
        except Unavailable:
            self._written = True
            raise

    def close(self) -> None:
        """Never raises: what cannot be signed now is signed by the next replica."""
        if self._written:
            with contextlib.suppress(HoldwireError, OSError):
                self.checkpoint()
        self._written = False

    def _sign_batch(self) -> int:
        with self._pool.transaction(postgres.HISTORY):
            if not (rows := self._pool.ask(_WAITING, BATCH)):
                return 0
            key = self.signer.public_key
            ours = (each for each in self._heads().items() if each[1].key == key and not each[1].retired)
            name, head = next(ours, (f"replicas-{os.urandom(6).hex()}", Head(key=key)))
            seq, digest, run = head.seq, head.hash.encode(), []
            for body, mac in rows:
                seq += 1
                genuine = body if hmac.compare_digest(mac, self._mac(body)) else _forged(name)
                line, digest = lines.link(digest, lines.RECORD % (seq, genuine))
                run.append(line)
            mark = lines.sign(self.signer, name, seq + 1, digest, 0, 0)
            line, digest = lines.link(digest, lines.CHECKPOINT % (seq + 1, mark))
            self._pool.send(_ADD_LINES, name, head.seq, head.hash, seq + 1, b"".join((*run, line)))
            self._put(name, replace(head, seq=seq + 1, hash=digest.decode()))
            self._prune()
        return len(rows)

    def _prune(self) -> None:
        for chain, last in dict(sorted(self._pool.ask(_PRUNE, upkeep.cap_bytes()))).items():
            self._put(chain.decode(), replace(self._heads()[chain.decode()], floor=last))

    def _heads(self) -> dict[str, Head]:
        found = {}
        for name, signed in self._pool.ask("SELECT name, head FROM holdwire_chains"):
            known, head = self._opened.get(name, (b"", Head()))
            if known != signed:
                head = open_document(signed, f"{PURPOSE} {name.decode()}", Head, self.signer.public_key)
                self._opened[name] = signed, head
            found[name.decode()] = head
        return found

    def _put(self, name: str, head: Head) -> None:
        signed = self.signer.document(f"{PURPOSE} {name}", head)
        self._opened[name.encode()] = signed, head
        sql = "INSERT INTO holdwire_chains VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET head = $2"
        self._pool.send(sql, name, signed)

    def publish(self, home: Path, key: str | None = None) -> None:
        """Add to the database what a folder's ledger has beyond it: all chains, or those of one key."""
        with self._pool.transaction(postgres.HISTORY) as connection:
            published, signer = self._heads(), Signer(home)
            for name, own in heads.load(home, signer.public_key).items():
                head = published.get(name, Head())
                if key not in (None, own.key) or own.seq <= head.seq:
                    continue
                for (seq, digest), run in copying.runs(home, name, signer, own, head.seq):
                    head = replace(head, seq=seq + len(run), hash=lines.hash_of(run[-1]).decode())
                    connection.ask(_ADD_LINES, name, seq, digest, head.seq, b"\n".join(run) + b"\n")
                head = replace(head, key=own.key or signer.public_key, origin=own.origin, gaps=own.gaps)
                self._put(name, replace(head, floor=max(head.floor, own.floor)))
            self._prune()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """For long work on the history that one replica at a time may do. It waits for the others."""
        connection = self._pool.begin()
        try:
            while not connection.ask("SELECT pg_try_advisory_xact_lock($1)", postgres.INGEST)[0][0]:
                time.sleep(FOLLOW_SECONDS)
            yield
        finally:
            self._pool.end(connection, keep=False)

    def catch_up(self) -> None:
        """Bring every record that is committed into the home's ledger."""
        self.checkpoint()
        with self._copying, self._pool.apart():
            here = heads.load_or_empty(self._home, None)  # first, or another process's copy could be ahead
            problems = []
            for name, head in self._heads().items():
                try:
                    if self._copied.get(name) != head or name not in here:
                        self._copy(name, head, here.get(name, Head()))
                        self._copied[name] = head
                except Unavailable:
                    raise
                except HoldwireError as error:  # the other chains go on
                    problems.append(error)
            if problems:
                raise problems[0]

    def _copy(self, name: str, head: Head, own: Head) -> None:
        at, received = own.seq, copying.Received()
        while at < head.seq and (rows := self._pool.ask(_LINES, name, at)):
            pieces = []
            for seq, digest, last, data in rows:
                pruned = seq <= head.floor or any(gap.pruned and gap.last == seq for gap in head.gaps)
                header = copying.Header(heads.own_name(name), at, seq, digest.decode(), pruned)
                pieces.append((header, data.split(b"\n")[:-1]))
                copying.check(*pieces[-1], head.key)
                at = last
            try:
                copying.store(self._home, name, Head(key=head.key, origin=head.origin), pieces, received)
            except HoldwireError:
                if not received.diverged:
                    raise
                break
        if at < head.seq and head.floor < head.seq and not received.diverged:
            raise HoldwireError(f"the shared database has lost records {at + 1} to {head.seq} of `{name}`")
        went_back = own.seq > head.seq or (own.seq == head.seq and own.hash != head.hash)
        if (went_back or received.diverged) and head.key == self.signer.public_key and not head.retired:
            with self._pool.transaction(postgres.HISTORY):  # so that later records reach every copy
                self._put(name, replace(self._heads()[name], retired=True))
                self.add(_alert(name, "the shared database was restored, and has lost this chain's end"))


def _alert(chain: str, problem: str) -> bytes:
    now = time.time_ns() // 1000
    return msgspec.json.encode(Acted(now, "alert.ledger", "holdwire", chain, {"problem": problem}))


def _forged(chain: str) -> bytes:
    return _alert(chain, "a record was added or changed in the shared database, and is left out")


_histories: "weakref.WeakValueDictionary[Pool, History]" = weakref.WeakValueDictionary()


def history_of(home: Path) -> History:
    pool = postgres.pool_of(home)
    return _histories.get(pool) or _histories.setdefault(pool, History(home.absolute(), pool))
