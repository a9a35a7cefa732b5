"""Evidence: what was measured here. A figure that was not measured is None, and shows as a dash."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from holdwire.console import recent
from holdwire.console.pages.fleet import lacking
from holdwire.console.view import Names, View
from holdwire.doors.replay import kept
from holdwire.fleet.engine import URL
from holdwire.fleet.incidents import Incidents
from holdwire.integrations.states import IntegrationState
from holdwire.ledger.verifying import Audit
from holdwire.server.access import ACT
from holdwire.server.detection import DetectorService
from holdwire.server.hub import hub
from holdwire.server.routes import assist
from holdwire.server.routing import post
from holdwire.server.server import Server

MAX_RECORDS = 2000
MAX_INCIDENTS = 20
FRESH_SECONDS = 600  # how long a verification stands before a visit starts another


class Percentiles(NamedTuple):
    """Of times in microseconds."""

    samples: int
    median: int | None
    p99: int | None


class Verified(NamedTuple):
    time: float
    report: Audit | None  # none when the check itself failed


class Verification(NamedTuple):
    task: asyncio.Task[Verified]


class Component(NamedTuple):
    name: str
    state: str  # on, off or failing
    says: str


def _spread(values: list[int]) -> Percentiles:
    values = sorted(values)
    count = len(values)
    return Percentiles(
        count, values[count // 2] if values else None, values[count * 99 // 100] if count >= 100 else None
    )


async def times(view: View) -> Names:
    lines, incidents = recent.items(view.server, MAX_RECORDS), Incidents(view.server.control)

    def measure() -> Names:
        latest = [incidents.get(each.id) for each in incidents.all()[:MAX_INCIDENTS]]
        since = [{m.action: m.time - each.time for m in reversed(each.timeline)} for each in latest]
        return {
            "decision": _spread([call.micros for call in recent.calls(lines)]),
            "detection": _spread([each["incident.open"] for each in since if "incident.open" in each]),
            "containment": _spread([each["incident.trace"] for each in since if "incident.trace" in each]),
        }

    return await asyncio.to_thread(measure)


async def evaluation(view: View) -> Names:
    return {"evaluation": kept.latest(view.server.control)}


async def cost(view: View) -> Names:
    return {"status": await assist.status(view.server)}


async def _verify(home: Path) -> Verified:
    # In a process of its own, as a large ledger would keep the server from deciding.
    command = (sys.executable, "-P", "-m", "holdwire", "ledger", "verify", "--json")
    environment = {**os.environ, "HOLDWIRE_HOME": str(home)}
    child = await asyncio.create_subprocess_exec(*command, env=environment, stdout=subprocess.PIPE)
    try:
        return Verified(time.time(), msgspec.json.decode((await child.communicate())[0], type=Audit))
    except msgspec.DecodeError:
        return Verified(time.time(), None)
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()


def _verification(server: Server, fresh: float) -> asyncio.Task[Verified]:
    """The one that is running or fresh enough, or else a new one."""
    task = last.task if (last := server.services.get(Verification)) else None
    if task is None or (task.done() and (task.exception() or time.time() - task.result().time >= fresh)):
        task = server.services.offer(Verification(asyncio.create_task(_verify(server.home)))).task
    return task


async def ledger(view: View) -> Names:
    task = _verification(view.server, FRESH_SECONDS)
    return {"verified": task.result() if task.done() else None}


@post("/console/verify", roles=ACT)
async def verify(server: Server) -> None:
    _verification(server, 0)


def _detector(server: Server) -> Component:
    working, says = server.services[DetectorService].state()
    return Component("Detector", "on" if working else "failing", says)


def _store() -> Component:
    if problem := lacking():
        return Component("History", "off", problem.help)
    return Component(
        "History", "on", "in a ClickHouse server" if os.environ.get(URL) else "in embedded ClickHouse"
    )


def _integration(state: IntegrationState, masked: bool) -> Component:
    if not state.on:
        return Component(state.title, "off", state.how)
    counts = {"sent": state.sent, "waiting": state.waiting, "failed": state.failed, "dropped": state.dropped}
    says = [f"{count:,} {name}" for name, count in counts.items() if count or name == "sent"]
    says += [] if masked else [state.destination, state.problem]
    return Component(state.title, "failing" if state.problem else "on", " · ".join(filter(None, says)))


async def parts(view: View) -> Names:
    integrations = [_integration(state, view.masked) for state in hub(view.server).states()]
    return {"parts": [_detector(view.server), _store(), *integrations]}


REGIONS = {f"evidence/{each.__name__}": each for each in (times, evaluation, cost, ledger, parts)}
