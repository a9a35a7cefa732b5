"""How each integration is doing, for the console and the terminal."""

from msgspec import Struct
from msgspec.structs import asdict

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


class IntegrationState(Struct, frozen=True):
    name: str
    title: str
    how: str
    on: bool = False
    destination: str = ""  # a host only: the rest of an address can be a secret
    waiting: int = 0
    sent: int = 0
    failed: int = 0
    dropped: int = 0
    last: float = 0
    problem: str = ""


def off(name: str) -> IntegrationState:
    return IntegrationState(name, *CATALOGUE[name])


def on(name: str, destination: str, tally: DeliveryCounts, waiting: int = 0) -> IntegrationState:
    return IntegrationState(name, *CATALOGUE[name], True, destination, waiting, **asdict(tally))
