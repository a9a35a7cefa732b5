"""Metrics, and the state of each integration."""

import asyncio

from starlette.responses import Response

from holdwire.integrations.metrics import exposition
from holdwire.integrations.states import IntegrationState
from holdwire.server.access import READ
from holdwire.server.hub import hub
from holdwire.server.routing import get
from holdwire.server.server import Server


@get("/v1/integrations", roles=READ)
async def integrations(server: Server) -> list[IntegrationState]:
    """Which integrations are on, and how their deliveries go."""
    return hub(server).states()


@get("/metrics", roles=READ, media_type="text/plain")
async def metrics(server: Server) -> Response:
    """Prometheus metrics. Counters start at zero when the server does."""
    found = hub(server)
    sending = [state for state in found.states() if state.on and state.name not in found.served]
    text = await asyncio.to_thread(exposition, list(found.counts.families()), server.control, sending)
    found.served["prometheus"][1].succeed()
    return Response(text, media_type="text/plain; version=0.0.4")
