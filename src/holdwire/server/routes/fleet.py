"""The fleet's history. Each answer carries the receipts of its queries."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from holdwire.fleet import readonly, views
from holdwire.fleet.backtest import Against, Backtest, backtest
from holdwire.fleet.store import QueryReceipt, QueryResult
from holdwire.server.access import READ
from holdwire.server.history import history
from holdwire.server.routing import get, post
from holdwire.server.server import Server

Hours = Annotated[int, Meta(ge=1, le=views.MAX_HOURS)]


class SqlRequest(Struct, frozen=True):
    sql: Annotated[str, Meta(min_length=1, max_length=readonly.MAX_SQL)]
    limit: Annotated[int, Meta(ge=1, le=readonly.MAX_ROWS)] = 1000


class Candidate(Struct, frozen=True):
    text: str
    against: Against = "in-force"


@get("/v1/fleet", roles=READ)
async def summary(server: Server) -> views.HistorySummary:
    """How much history there is."""
    return await history(server).run(views.summary)


@get("/v1/fleet/heatmap", roles=READ)
async def heatmap(server: Server, hours: Hours = 72, synthetic: bool = True) -> views.Heatmap:
    """Calls, stops and risk, by agent and hour."""
    return await history(server).run(views.heatmap, hours, synthetic)


@get("/v1/fleet/risks", roles=READ)
async def risks(
    server: Server,
    hours: Hours = 72,
    limit: Annotated[int, Meta(ge=1, le=views.MAX_PAGE)] = 10,
    synthetic: bool = True,
) -> views.Risks:
    """The rules, agents and tools with the most risk."""
    return await history(server).run(views.top_risks, hours, limit, synthetic)


@post("/v1/fleet/calls", roles=READ)
async def calls(server: Server, data: views.CallFilter) -> views.CallPage:
    """A page of calls, newest first."""
    return await history(server).run(views.calls, data)


@post("/v1/fleet/query", roles=READ)
async def query(server: Server, data: SqlRequest) -> QueryResult[list[Any]]:
    """One read-only SELECT, within limits of rows, time and memory."""
    return await history(server).run(readonly.query, data.sql, data.limit)


@get("/v1/fleet/tables", roles=READ)
async def tables(server: Server) -> dict[str, str]:
    """What each table holds, and its columns."""
    return await history(server).run(readonly.tables)


@get("/v1/fleet/receipts", roles=READ)
async def receipts(server: Server) -> list[QueryReceipt]:
    """The latest queries, newest first."""
    return await history(server).run(views.recent_receipts)


@post("/v1/policy/backtest", roles=READ)
async def try_policy(server: Server, data: Candidate) -> Backtest:
    """Which recorded calls a policy would decide differently. Nothing is put in force."""
    return await history(server).run(backtest, data.text, data.against)
