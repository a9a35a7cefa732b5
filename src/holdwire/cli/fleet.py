"""`holdwire fleet`."""

import sys
import time
from typing import Annotated, Any

import msgspec
import typer

from holdwire import home, ledger, plain
from holdwire.cli import group, homes, incidents, output, remote
from holdwire.cli.options import Json, Server
from holdwire.errors import HoldwireError
from holdwire.fleet import readonly, views
from holdwire.fleet.access import rebuild_store
from holdwire.fleet.store import QueryResult

app = group()
app.add_typer(incidents.app)

_SHADES = "░▒▓█"


@app.command()
def load(
    rows: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="How many calls.")] = 1_000_000,
    json: Json = False,
) -> None:
    """Add synthetic history, labelled as such. `holdwire fleet rebuild` removes it."""
    from holdwire.fleet import synthetic

    started, plan = time.perf_counter(), synthetic.plan(rows)
    with homes.store() as fleet, output.progress() as bar:
        task = bar.add_task("synthetic calls", total=rows)
        for first in plan.chunks:
            bar.advance(task, fleet.run(synthetic.load, plan, first))
    seconds = time.perf_counter() - started
    text = f"added {rows:,} synthetic calls over the last {synthetic.HOURS} hours in {seconds:.1f} s"
    output.report(json, {"rows": rows, "synthetic": True, "elapsed_ms": round(seconds * 1000)}, text)


def _tables(server: str | None) -> dict[str, str]:
    if server:
        return remote.reader(server).get("/v1/fleet/tables", dict[str, str])
    with homes.store() as fleet:
        return fleet.run(readonly.tables)


def _answer(server: str | None, sql: str, limit: int) -> tuple[QueryResult[list[Any]], int]:
    """The query's answer, and how many of the store's calls are synthetic."""
    if server:
        client = remote.reader(server)
        answer = client.post("/v1/fleet/query", {"sql": sql, "limit": limit}, QueryResult[list[Any]])
        return answer, client.get("/v1/fleet", views.HistorySummary).synthetic
    with homes.store() as fleet:
        return fleet.run(readonly.query, sql, limit), fleet.run(views.summary).synthetic


@app.command()
def query(
    sql: Annotated[
        str, typer.Argument(help="One SELECT, or - to read it. Without it, lists the tables.")
    ] = "",
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=10_000, help="The most rows to show.")
    ] = 1000,
    json: Json = False,
    server: Server = None,
) -> None:
    """Run read-only SQL on the fleet's history."""
    sql = plain.text(sys.stdin.buffer.read() if sql == "-" else sql)
    if not sql.strip():
        tables = _tables(server)
        return output.listing(json, tables, ("table", "holds"), tables.items())
    answer, synthetic = _answer(server, sql, limit)
    if json:
        return output.print_json(msgspec.structs.asdict(answer) | {"synthetic_calls_in_store": synthetic})
    output.table([column.name for column in answer.columns], answer.rows)
    notes = [output.cost([answer.receipt])]
    if answer.cut:
        notes.append(f"only the first {limit:,} rows are shown")
    if synthetic:
        notes.append(f"the store holds {synthetic:,} synthetic calls, which `WHERE NOT synthetic` leaves out")
    return output.warn("; ".join(notes))


@app.command()
def heatmap(
    hours: Annotated[int, typer.Option(help="How far back to look.")] = 72,
    synthetic: Annotated[bool, typer.Option(help="Include synthetic history.")] = True,
    json: Json = False,
    server: Server = None,
) -> None:
    """Show risk by agent and hour, and the top risks."""
    if server:
        client = remote.reader(server)
        heat = client.get("/v1/fleet/heatmap", views.Heatmap, hours=hours, synthetic=synthetic)
        top = client.get("/v1/fleet/risks", views.Risks, hours=hours, synthetic=synthetic)
    else:
        with homes.store() as fleet:
            heat = fleet.run(views.heatmap, hours, synthetic)
            top = fleet.run(views.top_risks, hours, synthetic=synthetic)
    if json:
        output.print_json({"heatmap": heat, "top_risks": top})
        return
    if not heat.agents:
        output.say(f"no calls in the last {hours} hours; `holdwire fleet load` adds synthetic ones")
        return
    most = max(max(band.risk) for band in heat.agents)
    names = [output.labelled(band.agent, band.synthetic) for band in heat.agents]
    width = min(40, max(map(len, names)))
    output.say(
        f"an hour to a column, from {output.clock(heat.since)}: · calls, {_SHADES} risk up to {most:,}"
    )
    for name, band in zip(names, heat.agents, strict=True):
        cells = (
            _SHADES[(risk * len(_SHADES) - 1) // most] if risk else "·" if calls else " "
            for calls, risk in zip(band.calls, band.risk, strict=True)
        )
        output.say(f"{' '.join(name.split()):<{width}.{width}} {''.join(cells)} {sum(band.calls):>10,}")
    if heat.more:
        output.say("and agents with less risk")
    if top.risks:
        output.say()
        output.table(
            ("risk", "rule", "agent", "tool", "stopped", "waiting", "would stop", "approved"),
            (
                (
                    r.risk, r.rule, output.labelled(r.agent, r.synthetic), r.tool,
                    r.denials, r.holds, r.would, r.approved,
                )
                for r in top.risks
            ),
        )  # fmt: skip
    output.warn(output.cost(heat.receipts + top.receipts))


@app.command()
def rebuild(
    yes: Annotated[bool, typer.Option("--yes", help="Even if the ledger has been pruned.")] = False,
    json: Json = False,
) -> None:
    """Empty the store and fill it again from the ledger. Synthetic history goes."""
    where = home.open_home()
    follower = ledger.Follower(where)
    follower.poll(1)
    if follower.gaps and not yes:
        raise HoldwireError(
            "the ledger has been pruned, so the store may hold the only copy of its oldest records",
            "add --yes to rebuild without them",
        )
    records = rebuild_store(where, output.warn)
    output.report(json, {"records": records}, f"rebuilt the store from {records:,} records of the ledger")
