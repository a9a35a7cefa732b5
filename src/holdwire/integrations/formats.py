"""The formats that Holdwire sends: an outbox for each one that has a destination, and a test of each."""

import os
import time

from holdwire.integrations import ocsf, slack, spans, webhook
from holdwire.integrations.destinations import Destinations
from holdwire.integrations.notices import Notice
from holdwire.integrations.outbox import Outbox
from holdwire.integrations.sending import Undelivered
from holdwire.ledger import Entry
from holdwire.model import Decided, Facts

_SAYS = "this is a test, and no agent did anything"


def outboxes(destinations: Destinations) -> dict[str, Outbox]:
    formats = spans.FORMAT, ocsf.FORMAT, webhook.FORMAT, slack.FORMAT
    return {f.name: Outbox(f, where) for f in formats if (where := getattr(destinations, f.name))}


async def try_all(destinations: Destinations) -> dict[str, str]:
    """Send one marked message to each. Gives the problem, or nothing, by integration."""
    id, now = os.urandom(8).hex(), time.time()
    facts = Facts("holdwire", "test")
    call = Decided(int(now * 1e6), id, id, facts, "allow", "test", "", "test", 0, reason=_SAYS)
    notice = Notice(f"test-{id}", "test", now, "A test message", {}, [_SAYS])
    messages = {
        "otlp": spans.span(call),
        "ocsf": ocsf.finding(Entry(f"test-{id}", 0, call, b""), allowed=True),
        "webhook": webhook.message(notice, destinations.console),
        "slack": slack.message(notice, destinations.console),
    }
    problems = {}
    for name, outbox in outboxes(destinations).items():
        try:
            problems[name] = "it was rejected" if await outbox.send([messages[name] or b""]) else ""
        except Undelivered as error:
            problems[name] = error.message
        finally:
            await outbox.sender.close()
    return problems
