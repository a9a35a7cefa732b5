"""Live: agents, sessions, the stream of calls, and one call in full."""

import time

from holdwire.console import masking, recent
from holdwire.console.view import Names, View
from holdwire.ledger.searching import not_found
from holdwire.model import Decided, Target
from holdwire.state import STRICTNESS
from holdwire.text import shorten

MAX_AGENTS = 12
MAX_SESSIONS = 8
LOOP_MICROS = 5 * 60 * 10**6  # how long after its last refusal a loop is still shown
_LOOP_RECORDS = 5000


async def banner(view: View) -> Names:
    server, since = view.server, time.time_ns() // 1000 - LOOP_MICROS
    lines = (item for item in recent.items(server, _LOOP_RECORDS) if b'"loop":true' in item[2])
    containment = server.guard.containment()
    loops: dict[tuple[str, str], Decided] = {}
    for call in recent.calls(lines):
        if call.time < since or len(loops) == 3:
            break
        if call.loop and not containment.kills(call.facts.agent, call.session):
            loops.setdefault((call.facts.agent, call.session), masking.call(call))
    return {"loops": list(loops.values()), "hold_mode": containment.hold_mode}


async def agents(view: View) -> Names:
    every = view.server.roster.agents()
    chosen = sorted(every, key=lambda name: -STRICTNESS[every[name].standing])[:MAX_AGENTS]
    # By name, so that a row does not move from under the pointer whenever its agent calls.
    chosen.sort(key=lambda name: (-STRICTNESS[every[name].standing], name))
    return {"agents": {name: every[name] for name in chosen}, "total": len(every)}


async def sessions(view: View) -> Names:
    latest = view.server.roster.sessions(view.get("agent") or None, MAX_SESSIONS)
    return {"sessions": sorted(latest, key=lambda row: -row.first)}


async def calls(view: View) -> Names:
    oldest = next(recent.records(recent.items(view.server)[-1:]), None)
    found, reached = await recent.page(view)
    return {"calls": found, "reached": reached, "oldest": oldest.time if oldest else 0}


def passages(call: Decided | None) -> list[Target]:
    """The targets that untrusted text chose, one for each passage."""
    facts = call.facts if call else None
    aimed = [target for effect in facts.effects for target in effect.targets] if facts else []
    aimed += [finding.target for finding in facts.findings if finding.target] if facts else []
    return list({target.excerpt: target for target in reversed(aimed) if target.excerpt}.values())


async def call(view: View) -> Names:
    id = view.get("id")
    found = await recent.find(view.server, id, view.number("at")) if id else None
    if not (found and found.decision):
        raise not_found(shorten(id, 40), found is not None and found.pruned)
    shown = masking.call(found.decision) if view.masked else found.decision
    return {"call": shown, "answer": found.answer, "passages": passages(shown)}


REGIONS = {f"live/{each.__name__}": each for each in (banner, agents, sessions, calls, call)}
