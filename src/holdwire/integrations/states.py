"""How each integration is doing, for the console and the terminal."""

from msgspec.structs import asdict, replace

from holdwire.integrations.sending import DeliveryCounts

# By name: its title, and how it is switched on.
CATALOGUE = {
    "prometheus": ("Prometheus", "scrape /metrics with a viewer's token"),
    "otlp": ("OpenTelemetry", "set HOLDWIRE_OTLP_URL"),
    "ocsf": ("OCSF", "set HOLDWIRE_OCSF_URL"),
    "webhook": ("Webhook", "set HOLDWIRE_WEBHOOK_URL and HOLDWIRE_WEBHOOK_SECRET"),
    "slack": ("Slack", "set HOLDWIRE_SLACK_URL"),
    "guild-check": ("Guild's agents", "start the server with --guild-port"),
    "guild-approvals": (
        "Approvals in Guild",
        "set HOLDWIRE_GUILD_KEY, HOLDWIRE_GUILD_WORKSPACE and HOLDWIRE_GUILD_APPROVERS",
    ),
}


class IntegrationState(DeliveryCounts, kw_only=True):
    name: str
    title: str
    how: str
    on: bool = False
    destination: str = ""  # a host only: the rest of an address can be a secret
    waiting: int = 0


def off(name: str) -> IntegrationState:
    title, how = CATALOGUE[name]
    return IntegrationState(name=name, title=title, how=how)


def on(name: str, destination: str, tally: DeliveryCounts, waiting: int = 0) -> IntegrationState:
    return replace(off(name), on=True, destination=destination, waiting=waiting, **asdict(tally))
