"""What the server is made of. Services start in this order, and stop in the reverse."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from holdwire.server import detection, history, hub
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
from holdwire.server.routing import Route, routes_of
from holdwire.server.server import Server, upkeep


class Part(NamedTuple):
    routes: Sequence[Route] = ()
    service: Callable[[Server], AbstractAsyncContextManager[object]] | None = None
    documented: bool = True  # its routes are in the OpenAPI document


API = (
    Part(routes_of(about), upkeep),
    Part(routes_of(integrations), hub.connecting),
    Part(routes_of(calls)),
    Part(routes_of(containment)),
    Part(routes_of(holds)),
    Part(routes_of(policy)),
    Part(routes_of(events)),
    Part(routes_of(edges), edges.service),
    Part(routes_of(fleet), history.keeping),
    Part(routes_of(incidents), detection.defending),
    Part(routes_of(assist), assist.service),
)
