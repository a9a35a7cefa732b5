"""`holdwire fleet incidents`, `trace`, `cure`, `approve`, `rollback` and `close`."""

from typing import Annotated, Any
from urllib.parse import quote

import typer

from holdwire.cli import choices, group, homes, incident_show, output, remote
from holdwire.cli.options import IncidentId, Json, Note, Server
from holdwire.fleet.incidents import Incident, Incidents, IncidentSummary

app = group()


def _path(id: str) -> str:
    return f"/v1/incidents/{quote(id, safe='')}"


def _get(server: str | None, id: str) -> Incident:
    return homes.read(server, _path(id), Incident, lambda own: Incidents(own).get(id))


def _post(server: str, id: str, action: str, **body: Any) -> Incident:
    return homes.operator(server, remote.JOB_SECONDS).post(f"{_path(id)}/{action}", body, Incident)


def _show(incident: Incident, json: bool, *parts: str) -> None:
    if json:
        output.print_json(incident)
    else:
        output.show(incident_show.described(incident, *parts))


@app.command()
def incidents(
    id: Annotated[str, typer.Argument(help="Show this one in full.", autocompletion=choices.incidents)] = "",
    json: Json = False,
    server: Server = None,
) -> None:
    """List the incidents, newest first, or show one."""
    if id:
        return _show(_get(server, id), json, "chain", "outbreak", "cure", "timeline", "next")
    every = homes.read(server, "/v1/incidents", list[IncidentSummary], lambda own: Incidents(own).all())
    rows = ((i.id, output.clock(i.time), i.state, i.response, ", ".join(i.agents), i.title) for i in every)
    headings = "id", "time", "state", "response", "agents", "what"
    return output.listing(json, every, headings, rows, "No incidents. `holdwire serve` runs the detector.")


def _investigate(id: str, budget: int | None = None) -> Incident:
    """Trace on this home's store and, given a budget, draft a cure."""
    from holdwire.fleet import cure, respond

    with homes.acting() as (control, by):
        incident = Incidents(control).get(id)
        with homes.store() as fleet:
            incident = respond.traced(control, fleet, incident.id, by)
            return incident if budget is None else cure.drafted(control, fleet, incident.id, by, budget)


@app.command()
def trace(id: IncidentId, json: Json = False, server: Server = None) -> None:
    """Find patient zero, put exposed agents on heightened watch, and ban the attacker's destinations."""
    _show(_post(server, id, "trace") if server else _investigate(id), json, "outbreak")


@app.command()
def cure(
    id: IncidentId,
    budget: Annotated[
        int | None, typer.Option(min=0, help="How many past calls, besides attacks, it may newly stop.")
    ] = None,
    json: Json = False,
    server: Server = None,
) -> None:
    """Trace an incident, draft a guardrail and prove it. Exits with 1 if a gate fails."""
    from holdwire.fleet.cure import BUDGET

    budget = BUDGET if budget is None else budget
    incident = _post(server, id, "cure", budget=budget) if server else _investigate(id, budget)
    _show(incident, json, "cure", "next")
    if not (incident.cure and incident.cure.state == "proven"):
        raise typer.Exit(1)


@app.command()
def approve(
    id: IncidentId,
    proof: Annotated[str, typer.Option(help="The proof that you reviewed. Without it, you are asked.")] = "",
    json: Json = False,
    server: Server = None,
) -> None:
    """Apply an incident's proven cure as a new policy version, and restore its agents."""
    from holdwire.fleet import cure

    with homes.acting() as (control, by):
        if not proof:
            proof = cure.approvable(incident := _get(server, id)).proof
            output.show(incident_show.described(incident, "cure"), stderr=True)
            typer.confirm("Apply this cure?", abort=True, err=True)
        incident = (
            _post(server, id, "approve", proof=proof) if server else cure.approve(control, id, proof, by)
        )
    _show(incident, json, "latest")


@app.command()
def rollback(id: IncidentId, json: Json = False, server: Server = None) -> None:
    """Take a cure's guardrail out of force, and open its incident again."""
    from holdwire.fleet import cure

    with homes.acting() as (control, by):
        _show(_post(server, id, "rollback") if server else cure.roll_back(control, id, by), json, "latest")


@app.command()
def close(
    id: IncidentId,
    note: Note = "",
    unban: Annotated[bool, typer.Option("--unban", help="Also lift the bans that it made.")] = False,
    json: Json = False,
    server: Server = None,
) -> None:
    """End an incident without a cure, and restore its agents."""
    from holdwire.fleet import respond

    with homes.acting() as (control, by):
        if server:
            incident = _post(server, id, "close", note=note, unban=unban)
        else:
            incident = respond.close(control, id, by, note, unban=unban)
    _show(incident, json, "latest")
