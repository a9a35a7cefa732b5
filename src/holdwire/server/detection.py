"""The detector in the server: it reads the feed, responds in a thread, and traces on the store."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from holdwire import ledger
from holdwire.core import rulings
from holdwire.errors import HoldwireError
from holdwire.fleet import cure, gates, respond, trace
from holdwire.fleet.engine import StoreError, require_extra
from holdwire.fleet.incidents import DETECTOR, Incident, Incidents, WrongState
from holdwire.fleet.watch import OpenOutbreaks, Watch, WatchProgress
from holdwire.ledger import Entry
from holdwire.server.feed import BATCH
from holdwire.server.history import history
from holdwire.server.server import Server, leading

log = logging.getLogger("holdwire")

SAVE_SECONDS = 5
TRACE_SECONDS = 0.5  # between rounds, so that a busy outbreak cannot keep the store busy
RETRY_SECONDS = 10


async def trace_incident(server: Server, id: str, by: str = DETECTOR) -> Incident:
    control = server.control
    incident = await asyncio.to_thread(Incidents(control).get, id)
    outbreak = await history(server).run(trace.outbreak, incident, control.versions.in_force())
    return await asyncio.to_thread(respond.contain, control, incident.id, outbreak, by)


async def draft_cure(server: Server, id: str, by: str = DETECTOR, budget: int = cure.BUDGET) -> Incident:
    await trace_incident(server, id, by)
    case = await asyncio.to_thread(cure.case, server.control, id, budget)
    drafted = await history(server).run(gates.prove, case)
    return await asyncio.to_thread(cure.keep, server.control, id, drafted, by)


class DetectorService:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._term = -1  # of the leader, in which it began
        self._live = False
        self._found = asyncio.Event()
        self._unsaved: WatchProgress | None = None
        self._untraced: set[str] = set()
        self._retry_at = self._saving_since = 0.0
        if server.leader.leads:
            self._begin()
        server.feed.subscribe(self._read)

    def _begin(self) -> None:
        """Go on from where the last detector stopped, on this replica or another."""
        server, term = self._server, self._server.leader.term
        earlier = server.feed.recall()
        # On its first start it reads the latest records, and leaves older history alone.
        start = server.feed.start | {entry.chain: entry.seq - 1 for entry in reversed(earlier)}
        self._live, self._unsaved = False, None
        self._watch = Watch(server.control, start, earlier)
        self._outbreaks = OpenOutbreaks(server.control)
        self._untraced |= {each.id for each in Incidents(server.control).open() if each.response != "alert"}
        self._term = term

    def _read(self, entries: list[Entry]) -> None:
        if self._live and not self._server.leader.leads:  # it reads these from the ledger if it leads again
            self._live = False
            self._found.set()
        if self._live:
            self._watch.read(entries)
            self._untraced |= self._outbreaks.touched(entries)
            if self._watch.detections:
                self._found.set()

    def trace_soon(self, id: str) -> None:
        self._untraced.add(id)

    def state(self) -> tuple[bool, str]:
        """Whether it works, and what it is doing."""
        if not self._server.leader.leads:
            return True, "another replica runs it"
        if self._unsaved and time.monotonic() > self._saving_since + SAVE_SECONDS:
            return False, "its responses cannot be stored; the server's log has the cause"
        if not self._live:
            return True, "reading what was recorded while no server ran"
        waiting = f"; incidents that wait for a trace: {len(self._untraced)}" if self._untraced else ""
        return True, f"reading each record as it is written{waiting}"

    async def detect(self) -> None:
        """Read what was recorded while no server ran, and then respond to the feed."""
        leader = self._server.leader
        if self._term != leader.term:
            self._begin()
        if not self._live:
            missed = ledger.Follower(self._server.home, self._watch.cursor)
            while entries := missed.poll(BATCH):
                self._watch.read(entries)
                await asyncio.sleep(0)
            self._live = True
        while self._live and leader.leads and self._term == leader.term:
            self._found.clear()
            await self._save()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SAVE_SECONDS):
                    await self._found.wait()

    async def _save(self) -> None:
        while self._unsaved or self._watch.moved:
            # It is kept until it is stored, so that a full disk only delays a response.
            if self._unsaved is None:
                self._unsaved, self._saving_since = self._watch.progress(), time.monotonic()
            changed = await asyncio.to_thread(self._commit, self._unsaved)
            self._unsaved = None
            self._untraced.update(each.id for each in changed if each.response != "alert")
            if not self._watch.detections:
                return

    def _commit(self, progress: WatchProgress) -> list[Incident]:
        with self._server.leader.acting() as leads:
            return self._watch.commit(progress) if leads and self._term == self._server.leader.term else []

    async def investigate(self) -> None:
        """Trace each attack, again when it may have grown, and draft its first cure."""
        if not self._untraced or time.monotonic() < self._retry_at:
            return
        try:
            require_extra()
        except StoreError:
            self._untraced.clear()
            return
        for id in list(self._untraced):
            self._untraced.discard(id)
            try:
                incident = await trace_incident(self._server, id)
                self._outbreaks = await asyncio.to_thread(OpenOutbreaks, self._server.control)
                if incident.state == "open" and incident.cure is None:
                    await draft_cure(self._server, id)
            except WrongState:  # a person has ended it meanwhile
                continue
            except HoldwireError as error:
                log.warning("incident %s is not traced or has no cure: %s", id, rulings.explain(error)[0])
                if getattr(error, "status", 0) == 503:
                    self._untraced.add(id)
                    self._retry_at = time.monotonic() + RETRY_SECONDS


@contextlib.asynccontextmanager
async def defending(server: Server) -> AsyncIterator[None]:
    detector = server.services.offer(DetectorService(server))
    # `detect` returns only by failing or when another replica leads, and then starts again.
    async with leading(server, 0.01, detector.detect), leading(server, TRACE_SECONDS, detector.investigate):
        yield
