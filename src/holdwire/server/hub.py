"""The server's service that hands records and holds to each integration that is switched on."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from holdwire.integrations import notices, ocsf, slack, spans, states, webhook
from holdwire.integrations.destinations import Destinations, from_environment
from holdwire.integrations.formats import outboxes
from holdwire.integrations.guild import approvals
from holdwire.integrations.metrics import MetricCounts
from holdwire.integrations.notices import Notice
from holdwire.integrations.sending import DeliveryCounts
from holdwire.ledger import Entry
from holdwire.server.server import Server, leading
from holdwire.state.holds import Hold, UnknownHold

INBOX_SECONDS = 0.25
NEW_HOLDS = 50  # announced in one round


class Hub:
    def __init__(self, server: Server, destinations: Destinations) -> None:
        self.counts = MetricCounts()
        self.outboxes = outboxes(destinations)
        self.guild = approvals.Channel(server.control, destinations.guild) if destinations.guild else None
        self.served = {
            "prometheus": ("/metrics", DeliveryCounts())
        }  # those that are called: where, and how often
        self._server = server
        self._console = destinations.console
        self._announced: set[str] = set()

    def states(self) -> list[states.IntegrationState]:
        found = [states.on(name, *served) for name, served in self.served.items()]
        for name, each in (*self.outboxes.items(), ("guild-approvals", self.guild)):
            if each:
                found.append(states.on(name, each.sender.host, each.tally, each.waiting))
        by_name = {state.name: state for state in found}
        return [by_name.get(name) or states.off(name) for name in states.CATALOGUE]

    def export(self, entries: list[Entry]) -> None:
        traces, findings = self.outboxes.get("otlp"), self.outboxes.get("ocsf")
        for entry in entries:
            origin = self._server.feed.origins[entry.chain] if entry.is_shipped else ""
            if traces and (span := spans.span(entry.record, origin)):
                traces.put(span)
            notice = notices.of_entry(entry)
            if findings and (finding := ocsf.finding(entry, origin)):
                findings.put(finding, urgent=notice is not None)
            if notice:
                self._tell(notice)

    def _tell(self, notice: Notice) -> None:
        urgent = not notice.type.startswith("hold.")
        if outbox := self.outboxes.get("webhook"):
            outbox.put(webhook.message(notice, self._console), urgent=urgent)
        if (outbox := self.outboxes.get("slack")) and notice.type not in slack.QUIET:
            outbox.put(slack.message(notice, self._console), urgent=urgent)

    async def flush(self) -> None:
        await self._server.feed.catch_up()
        await asyncio.gather(*(outbox.drain() for outbox in self.outboxes.values()))

    async def announce_holds(self) -> None:
        """Follow the inbox, not the ledger: a retry, or a hold that its client asks about, is no news."""
        for notice in await asyncio.to_thread(lambda: list(map(notices.of_hold, self._new_holds()))):
            self._tell(notice)

    def _new_holds(self) -> list[Hold]:
        inbox, found = self._server.control.holds, []
        pending = inbox.pending_ids()
        for id in list(pending - self._announced)[:NEW_HOLDS]:
            with contextlib.suppress(UnknownHold):
                found.append(inbox.get(id))
        self._announced = (self._announced & pending) | {hold.id for hold in found}
        return sorted(found, key=lambda hold: hold.created)


def hub(server: Server) -> Hub:
    return server.services[Hub]


@contextlib.asynccontextmanager
async def connecting(server: Server) -> AsyncIterator[None]:
    made = server.services.offer(Hub(server, from_environment()))
    server.feed.subscribe(made.counts.add)
    async with contextlib.AsyncExitStack() as stack:
        for outbox in made.outboxes.values():
            await stack.enter_async_context(outbox.running())
        if made.outboxes:
            server.leader.subscribe(made.export)
            stack.push_async_callback(made.flush)
        if made.outboxes.keys() & {"webhook", "slack"}:
            await stack.enter_async_context(leading(server, INBOX_SECONDS, made.announce_holds))
        if made.guild:
            stack.push_async_callback(made.guild.sender.close)
            await stack.enter_async_context(leading(server, approvals.ROUND_SECONDS, made.guild.round))
        yield
