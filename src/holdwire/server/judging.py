"""The server's part in judging: it puts alerts to the judge, and opens incidents for condemned calls."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator

from holdwire.assist import alerts
from holdwire.fleet.incidents import Incident, Incidents
from holdwire.ledger import Entry
from holdwire.model import Acted, Answered, Decided
from holdwire.review.judge import Judge
from holdwire.runtime.recent import Recent
from holdwire.server.detection import DetectorService
from holdwire.server.server import Server, repeating

LOOK_SECONDS = 0.1
MAX_WAITING = 2000
AT_ONCE = 4  # alerts, so that they leave room for the held calls, which an agent waits on


class _Watch:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._judge = judge if (judge := server.guard.judge) and judge.powers.judge else None
        self._held: Recent[tuple[str, str], Decided] = Recent(MAX_WAITING)
        self._condemned: deque[tuple[Decided, Answered]] = deque(maxlen=MAX_WAITING)
        self._alerts: Recent[str, None] = Recent(MAX_WAITING)

    def read(self, entries: list[Entry]) -> None:
        for entry in entries:
            record = entry.record
            if isinstance(record, Decided):
                if record.verdict == "hold":
                    self._held[entry.chain, record.id] = record
            elif isinstance(record, Answered):
                call = self._held.pop((entry.chain, record.id), None)
                if call and record.verdict == "deny" and record.source in ("model", "quorum"):
                    self._condemned.append((call, record))
            elif self._judge and isinstance(record, Acted) and _is_alert(record) and not entry.is_shipped:
                self._alerts[record.subject] = None

    async def open_incidents(self) -> None:
        while self._condemned:
            call, answer = self._condemned.popleft()
            self._trace(await asyncio.to_thread(alerts.condemned, self._server.control, call, answer))

    async def review_alerts(self) -> None:
        while self._judge and self._alerts:
            ids = [self._alerts.popitem(last=False)[0] for _ in range(min(AT_ONCE, len(self._alerts)))]
            await asyncio.gather(*(self._review(self._judge, id) for id in ids))

    async def _review(self, judge: Judge, id: str) -> None:
        control = self._server.control
        incident = await asyncio.to_thread(Incidents(control).get, id)
        if alerts.is_due(incident):
            self._trace(await alerts.review(judge, control, incident))

    def _trace(self, incident: Incident | None) -> None:
        if incident and incident.response != "alert":
            self._server.services[DetectorService].trace_soon(incident.id)


def _is_alert(record: Acted) -> bool:
    return record.action in ("incident.open", "incident.join") and record.detail.get("response") == "alert"


@contextlib.asynccontextmanager
async def watching(server: Server) -> AsyncIterator[None]:
    """It runs without a model too, because another guard on this home, or at an edge, may have one."""
    watch = _Watch(server)
    server.leader.subscribe(watch.read)
    async with repeating(LOOK_SECONDS, watch.open_incidents), repeating(LOOK_SECONDS, watch.review_alerts):
        yield
