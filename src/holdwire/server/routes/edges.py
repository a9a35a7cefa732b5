"""The server's side of the link to edge guards.

An edge holds only an agent token, so nothing that it sends is obeyed but a request to tighten, for an agent
that the token speaks for. Its holds are kept under its own name, where no call of the server's can use them.
"""

import asyncio
import contextlib
import hashlib
import re
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import msgspec
from msgspec.structs import replace

from holdwire.edge.protocol import (
    VERSION,
    EdgeConfig,
    EdgeReport,
    HoldAnswer,
    Poll,
    PollResponse,
    SessionClaim,
    SessionClaimed,
    Shipment,
    Taken,
)
from holdwire.ledger import sharing, shipping
from holdwire.model import Acted, Decided, Record
from holdwire.server.access import ASK, require_agent, require_valid
from holdwire.server.refusals import Refusal
from holdwire.server.routing import post
from holdwire.server.server import Server
from holdwire.state import STRICTNESS, Mark, planting
from holdwire.state.holds import MAX_LIFETIME, Hold
from holdwire.state.memory import ELSEWHERE
from holdwire.state.tokens import Token
from holdwire.text import shorten

MAX_HOLD_BYTES = 1 << 20
_ABOUT_AN_AGENT = frozenset({"quarantine", "heighten", "restore", "alert.loop"})
_HOLD_ID = re.compile(r"[0-9a-f]{16}")


def _digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="deterministic"), digest_size=16).hexdigest()


class Edges:
    def __init__(self, server: Server, executor: ThreadPoolExecutor) -> None:
        self._server = server
        self._executor = executor  # one thread, so that shipments take turns and leave the loop free
        self._changes = -1
        self._configs: dict[tuple[str, ...], tuple[str, EdgeConfig]] = {}  # by what a token is bound to
        self._alerted: dict[str, str] = {}

    @cached_property
    def _key(self) -> str:
        return sharing.identity(self._server.home)

    def _config_for(self, token: Token) -> tuple[str, EdgeConfig]:
        server = self._server
        if self._changes != server.changes:
            self._changes, self._configs = server.changes, {}
        if token.agents not in self._configs:
            whole = server.guard.containment()
            standings = {agent: s for agent, s in whole.standings.items() if token.speaks_for(agent)}
            decoys = planting.table(server.control).all()
            policy = server.guard.policies.base.text
            config = EdgeConfig(VERSION, self._key, policy, replace(whole, standings=standings), decoys)
            self._configs[token.agents] = _digest(config), config
        return self._configs[token.agents]

    def news(self, token: Token, ask: Poll) -> PollResponse:
        digest, config = self._config_for(token)
        replies = [
            HoldAnswer(hold.id, hold.state == "approved", hold.by, hold.note, hold.source, hold.always)
            for hold in self._server.control.holds.answered(_prefix(token, ask.key))
            if token.speaks_for(hold.agent)
        ]
        return PollResponse(digest, _digest(replies), None if digest == ask.orders else config, replies)

    def take_report(self, token: Token, report: EdgeReport) -> Taken:
        if report.key == self._key:  # a guard on the server's own home
            return Taken([])
        steps = [partial(self._tighten, token, *item) for item in report.agents.items()]
        steps += [partial(self._take_hold, token, report.key, hold) for hold in report.holds]
        refused = []
        for step in steps:
            try:
                step()
            except Refusal as error:
                refused.append(error.message)
        return Taken(refused)

    def _tighten(self, token: Token, agent: str, mark: Mark) -> None:
        require_agent(token, agent)
        control = self._server.control
        with control.database.transaction():
            known = control.agents.get(agent)
            if STRICTNESS[mark.standing] > STRICTNESS[known.standing if known else "normal"]:
                reason = shorten(mark.reason, 2000)
                control.set_standing(agent, mark.standing, _author(token, mark.by), reason, edge=token.name)

    def _take_hold(self, token: Token, key: str, hold: Hold) -> None:
        require_agent(token, hold.agent)
        if not _HOLD_ID.fullmatch(hold.id) or len(msgspec.json.encode(hold)) > MAX_HOLD_BYTES:
            raise Refusal(400, f"the hold `{shorten(hold.id)}` has a bad id or is too large")
        digest, now = _prefix(token, key) + hold.id, time.time()
        control = self._server.control
        if hold.state != "pending":
            control.holds.withdraw(digest, hold.state, _author(token, hold.by))
            return
        lifetime = min(hold.lifetime, MAX_LIFETIME)
        copy = Hold(
            hold.id, hold.agent, hold.session, hold.args, hold.decision, digest, now, now + lifetime,
            hold.cwd, cut=hold.cut, context=hold.context, lifetime=lifetime,
        )  # fmt: skip
        if control.holds.file(copy) is copy:
            control.act("hold.receive", token.name, hold.id, agent=hold.agent)

    def is_elsewhere(self, token: Token, claim: SessionClaim) -> bool:
        """Note in the session's journal here that an edge serves it. Any other note there is another's."""
        require_agent(token, claim.agent)
        if claim.key == self._key:
            return False
        self._server.limits.count_session(token, claim.agent, claim.session)
        journal = self._server.control.database.journal(claim.agent, claim.session, sole_writer=False)
        own, news = [ELSEWHERE, claim.key], journal.lock()
        try:
            notes = news.notes if news else []
            if news and news.lost:
                return True
            if own not in notes:
                journal.unwritten.append(own)
                journal.flush()
        finally:
            journal.unlock()
        return any(note != own for note in notes)

    async def take_shipment(self, token: Token, shipment: Shipment) -> Taken:
        return await asyncio.wrap_future(self._executor.submit(self._store, token, shipment))

    def _store(self, token: Token, shipment: Shipment) -> Taken:
        lines, vet = map(str.encode, shipment.lines), partial(_vet, token) if token.agents else None
        received = shipping.receive(self._server.home, token.name, shipment.key, lines, vet)
        lost = [
            f"records {g.first} to {g.last} of `{g.chain}` are lost" for g in received.gaps if not g.pruned
        ]
        problem = shorten("; ".join([*sorted(received.refused), *lost]), 2000)
        if problem and self._alerted.get(token.id) != problem:  # an edge tries again and again
            self._alerted[token.id] = problem
            self._server.control.act("alert.ledger", "holdwire", token.name, problem=problem)
        return Taken(received.refused, received.cursor, received.diverged)


def _prefix(token: Token, key: str) -> str:
    return f"edge:{_digest((token.name, key))}:"


def _author(token: Token, by: str) -> str:
    return f"edge {token.name}: {shorten(by, 100)}" if by else f"edge {token.name}"


def _vet(token: Token, record: Record) -> None:
    """Refuse a record about an agent that the token does not speak for."""
    if isinstance(record, Acted):
        agents = [record.subject] if record.action in _ABOUT_AN_AGENT else []
        agents += [str(record.detail["agent"])] if "agent" in record.detail else []
    else:
        agents = [record.facts.agent if isinstance(record, Decided) else record.agent]
    for agent in agents:
        require_agent(token, agent)


@contextlib.asynccontextmanager
async def service(server: Server) -> AsyncIterator[None]:
    with ThreadPoolExecutor(1, "holdwire-shipments") as executor:
        server.services.offer(Edges(server, executor))
        yield


@post("/v1/edge/orders", roles=ASK)
async def orders(server: Server, token: Token, data: Poll) -> PollResponse:
    """For edge guards: the policy, decoys, containment and answers, as soon as they change."""
    deadline = time.monotonic() + data.wait
    await server.watch()
    while True:
        require_valid(server, token)
        news, left = server.services[Edges].news(token, data), deadline - time.monotonic()
        if news.orders or news.replies_digest != data.replies or left <= 0 or server.closing:
            return news
        await server.changed.wait(left)


@post("/v1/edge/report", roles=ASK)
async def report(server: Server, token: Token, data: EdgeReport) -> Taken:
    """For edge guards: holds that wait there, and agents that were contained there."""
    return server.services[Edges].take_report(token, data)


@post("/v1/edge/session", roles=ASK)
async def session(server: Server, token: Token, data: SessionClaim) -> SessionClaimed:
    """For edge guards: a session that is served there, and whether another machine has served it too."""
    return SessionClaimed(server.services[Edges].is_elsewhere(token, data))


@post("/v1/edge/ledger", roles=ASK)
async def ledger(server: Server, token: Token, data: Shipment) -> Taken:
    """For edge guards: signed lines of their ledger, which are verified and stored once."""
    return await server.services[Edges].take_shipment(token, data)
