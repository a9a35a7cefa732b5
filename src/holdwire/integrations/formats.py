"""The formats that Holdwire sends, and an outbox for each one that has a destination."""

from holdwire.integrations import ocsf, slack, spans, webhook
from holdwire.integrations.destinations import Destinations
from holdwire.integrations.outbox import Outbox


def outboxes(destinations: Destinations) -> dict[str, Outbox]:
    formats = spans.FORMAT, ocsf.FORMAT, webhook.FORMAT, slack.FORMAT
    return {f.name: Outbox(f, where) for f in formats if (where := getattr(destinations, f.name))}
