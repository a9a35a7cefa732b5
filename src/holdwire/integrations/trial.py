"""One marked message to each destination, to show that its address and key are right."""

import os
import time

from holdwire.integrations import ocsf, slack, spans, webhook
from holdwire.integrations.destinations import Destinations
from holdwire.integrations.formats import outboxes
from holdwire.integrations.notices import Notice
from holdwire.integrations.sending import Undelivered
from holdwire.ledger import Entry
from holdwire.model import Decided, Facts

_SAYS = "this is a test, and no agent did anything"


async def try_all(destinations: Destinations) -> dict[str, str]:
    """By integration: the problem, or nothing."""
    id, now = os.urandom(8).hex(), time.time()
    call = Decided(
        int(now * 1e6), id, id, Facts("holdwire", "test"), "allow", "test", "", "test", 0, reason=_SAYS
    )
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
