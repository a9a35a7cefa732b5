"""What the server is made of. Services start in this order, and stop in the reverse."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from holdwire.console import site
from holdwire.doors.http import history, immune
from holdwire.doors.http.routes import (
    about,
    assist,
    calls,
    containment,
    edges,
    events,
    fleet,
    holds,
    incidents,
    policy,
)
from holdwire.doors.http.routing import Route
from holdwire.doors.http.server import Server, upkeep
from holdwire.doors.integrations import hub
from holdwire.doors.integrations import routes as integrations


class Part(NamedTuple):
    routes: Sequence[Route] = ()
    service: Callable[[Server], AbstractAsyncContextManager[object]] | None = None
    documented: bool = True  # its routes are in the OpenAPI document


PARTS = (
    Part(about.ROUTES, upkeep),
    Part(integrations.ROUTES, hub.connecting),
    Part(calls.ROUTES),
    Part(containment.ROUTES),
    Part(holds.ROUTES),
    Part(policy.ROUTES),
    Part(events.ROUTES),
    Part(edges.ROUTES, edges.service),
    Part(fleet.ROUTES, history.keeping),
    Part(incidents.ROUTES, immune.defending),
    Part(assist.ROUTES, assist.service),
    Part(site.ROUTES, documented=False),
)
