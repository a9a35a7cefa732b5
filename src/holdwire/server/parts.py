"""What the server is made of. Services start in this order, and stop in the reverse."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from holdwire.server import history, hub, immune
from holdwire.server.routes import (
    about,
    assist,
    calls,
    containment,
    edges,
    events,
    fleet,
    holds,
    incidents,
    integrations,
    policy,
)
from holdwire.server.routing import Route
from holdwire.server.server import Server, upkeep


class Part(NamedTuple):
    routes: Sequence[Route] = ()
    service: Callable[[Server], AbstractAsyncContextManager[object]] | None = None
    documented: bool = True  # its routes are in the OpenAPI document


API = (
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
)
