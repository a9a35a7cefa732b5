"""The judge in the fleet: it reviews alerts, and a call that it condemns becomes an incident."""

import asyncio

from msgspec.structs import replace

from holdwire.fleet import patterns, respond
from holdwire.fleet.detect import Detection
from holdwire.fleet.incidents import DETECTOR, Incident, Incidents, Response
from holdwire.model import PERSONAL_DOORS, Answered, Decided
from holdwire.review.judge import Judge
from holdwire.review.questions import bounded
from holdwire.review.reviews import Review, Reviews
from holdwire.state import Control


def is_due(incident: Incident) -> bool:
    """An alert about a held call is not: that call has its own review, and a person may approve it."""
    return (incident.state, incident.response) == ("open", "alert") and incident.chain[-1].outcome != "held"


def _may_quarantine(control: Control, incident: Incident) -> bool:
    """Not an agent whose guard only observes."""
    last = incident.chain[-1]
    return not (last.outcome == "ran" and last.rule) or not control.containment().hold_mode


async def review(judge: Judge, control: Control, incident: Incident) -> Incident:
    agent = incident.chain[-1].agent
    case = {"alert": incident.title, "agent": agent, "calls": [bounded(step) for step in incident.chain[-5:]]}
    may = await asyncio.to_thread(_may_quarantine, control, incident)
    return await asyncio.to_thread(note, control, await judge.review_alert(incident.id, agent, case, may))


def reviews_of(control: Control, incident: Incident) -> list[Review]:
    """Those of its held calls, and then its own."""
    reviews, held = Reviews(control), [step.call for step in incident.chain if step.outcome != "ran"]
    return [review for subject in (*held, incident.id) if (review := reviews.get(subject))]


def note(control: Control, review: Review) -> Incident:
    """Keep an alert's review, put it in the timeline, and contain if the review says so."""
    incidents = Incidents(control)
    with control.database.transaction():
        incident = incidents.get(review.subject)
        last, done = incident.chain[-1], ""
        if review.outcome == "quarantined" and incident.state != "open":  # closed while the model thought
            review = replace(review, outcome="advised")
        elif review.outcome == "quarantined":
            got_through = any(step.decisive and step.outcome == "ran" for step in incident.chain)
            response: Response = "quarantine" if got_through or last.door in PERSONAL_DOORS else "kill"
            review = replace(review, outcome="killed") if response == "kill" else review
            incident, _ = respond.carry_out(control, incident, response, last, review.says)
            incident, done = replace(incident, response=response), respond.DONE[response]
        Reviews(control).keep(review)
        by = review.author if review.verdict else DETECTOR
        return incidents.save(incident, "incident.judge", by, review.says + done)


def condemned(control: Control, call: Decided, answer: Answered) -> Incident | None:
    step = patterns.step(call, f"{answer.by} judged the call {answer.reason}", decisive=True)
    chain, alone = [replace(step, outcome="denied")], call.door not in PERSONAL_DOORS
    return respond.respond(control, Detection("judged", "quarantine", chain, session_only=alone))
