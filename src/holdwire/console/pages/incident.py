"""Incidents: the list, and one incident from its chain to its cure."""

import asyncio

from holdwire.assist.alerts import reviews_of
from holdwire.console import masking
from holdwire.console.drawing import Box, Drawing, Line, draw
from holdwire.console.pages.fleet import lacking
from holdwire.console.pages.frame import DemoBanner
from holdwire.console.paging import Paged, paged
from holdwire.console.view import Names, View
from holdwire.fleet.incidents import Edge, Incident, Incidents, IncidentSummary, Outbreak
from holdwire.review import settings
from holdwire.server.routes import assist


async def _listed(view: View) -> Paged:
    """Open ones first, and among those the attacks before the alerts."""

    def text(each: IncidentSummary) -> str:
        return " ".join([each.id, each.title, each.pattern, each.session, *each.agents])

    every = await asyncio.to_thread(Incidents(view.server.control).all)
    every.sort(key=lambda each: (each.state != "open", each.state == "open" and each.response == "alert"))
    chosen = (each for each in every if view.get("incidents_is") in ("", each.state))
    return paged(view, "incidents", map(masking.summary, chosen) if view.masked else chosen, text, 8)


async def _shown(view: View) -> str:
    return view.get("id") or next((each.id for each in (await _listed(view)).items), "")


async def _list(view: View) -> Names:
    return {"incidents": await _listed(view), "chosen": await _shown(view)}


def _is_kept(view: View, incident: Incident) -> bool:
    """Whether the page stays on this incident. In the demo's story, it waits for the story's own."""
    story = view.server.services.get(DemoBanner)
    return not (story and story.playing) or (incident.state, incident.response) == ("open", "quarantine")


async def _outbreak(outbreak: Outbreak, standings: dict[str, str]) -> Drawing:
    boxes = []
    for node in sorted(outbreak.nodes, key=lambda node: node.hop):
        state = standings.get(node.label, "") if node.kind == "agent" else ""
        note = " · ".join(filter(None, (node.kind.replace("source", "patient zero"), state)))
        boxes.append(Box(node.id, node.label, note, f"outbreak-{node.kind} {state}"))
    lines = [Line(edge.start, edge.end, *_drawn(edge)) for edge in outbreak.edges]
    return await draw(boxes, list(dict.fromkeys(lines)))


def _drawn(edge: Edge) -> tuple[str, str]:
    """What a line says, and its look."""
    if edge.kind == "sent":
        return f"sent: {edge.outcome}", "spread" if edge.outcome == "ran" else "refused"
    return f"{edge.kind}: {edge.certainty}", "spread" if edge.certainty == "sure" else edge.certainty


def _outbreak_lists(view: View, outbreak: Outbreak) -> Names:
    readers = [*outbreak.exposed, *outbreak.unsure]
    return {
        "readers": paged(view, "exposed", readers, lambda e: f"{e.agent} {e.session} {e.through}"),
        "left": paged(view, "left", outbreak.left, lambda leak: f"{leak.agent} {leak.destination}"),
    }


def _stages(incident: Incident) -> dict[str, int | None]:
    """When each stage of the response was reached."""
    times = {moment.action: moment.time for moment in reversed(incident.timeline)}
    latest, cure = {moment.action: moment.time for moment in incident.timeline}, incident.cure
    return {
        "Detected": times.get("incident.open"),
        "Traced": times.get("incident.trace"),
        "Cure proven": latest.get("cure.draft") if cure and cure.state in ("proven", "applied") else None,
        "Cured": latest.get("cure.approve") if incident.state == "cured" else None,
    }


async def detail(view: View) -> Names:
    id = await _shown(view)
    if not id:
        return {"incident": None}
    found = Incidents(view.server.control).get(id)
    incident = masking.incident(found) if view.masked else found
    standings: dict[str, str] = {**view.server.guard.containment().standings}
    return {
        "incident": incident,
        "kept": _is_kept(view, incident),
        "reviews": reviews_of(view.server.control, found),
        "steps": paged(view, "steps", incident.steps, lambda step: f"{step.agent} {step.tool}", 12),
        **(_outbreak_lists(view, incident.outbreak) if incident.outbreak else {}),
        "stages": _stages(incident),
        "standings": standings,
        "lacking": lacking(),
        "drawing": incident.outbreak and await _outbreak(incident.outbreak, standings),
    }


async def report(view: View) -> Names:
    id = "" if view.masked else await _shown(view)
    written = await assist.read_report(view.server, id) if id else None
    return {"report": written, "has_model": settings.is_configured(view.server.control.home)}


REGIONS = {"incident/list": _list, "incident/detail": detail, "incident/report": report}
