"""The relay's questions, put to the guard and to the pins."""

import asyncio
import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import psutil
from msgspec import Struct

from holdwire import plain
from holdwire.analysis import secrets
from holdwire.analysis.definitions import INSTRUCTIONS
from holdwire.clients.messages import part
from holdwire.clients.notify import notify
from holdwire.clients.results import UNSEEN, has_media
from holdwire.core import handover, rulings
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.doors.mcp import content
from holdwire.doors.mcp.client import McpClient
from holdwire.doors.mcp.messages import Message
from holdwire.doors.mcp.pins import Pins
from holdwire.doors.mcp.settings import GatewaySettings
from holdwire.model import Decision, Definition
from holdwire.state.holds import Hold
from holdwire.state.memory import settle
from holdwire.state.remarks import alias
from holdwire.text import shorten, visible

# Results that belong to no call are observed under these names. Any other is prose of no known source.
_READS = {"resources/list": "list_resources"}


class ScreenedCall(Struct):
    """A call on its way through the gateway."""

    session: Session
    decision: Decision
    args: Any
    ticket: handover.Ticket | None = None  # a hook decided it, and will observe its result
    notice: str = ""  # what the person was told of its hold


def _note(screened: ScreenedCall, body: Message, more: bool) -> str | None:
    session, decision = screened.session, screened.decision
    _note_media(session, body)
    texts = content.readable(body) or ([] if more else [""])
    shown = [
        session.observe(decision, text, tool=decision.tool, args=screened.args, more=more or n < len(texts))
        for n, text in enumerate(texts, 1)
    ]
    return None if shown == texts else "\n".join(plain.result(each).text for each in shown)


def _note_media(session: Session, body: Message) -> None:
    """The words of a picture, a sound or a file cannot be searched."""
    if has_media(body):
        session.prompt(UNSEEN, "untrusted")


class Screener:
    """One server's screener. A failure stops the call, or withholds the tools."""

    def __init__(
        self,
        guard: Guard,
        client: McpClient,
        server: str,
        settings: GatewaySettings,
        warn: Callable[[str], None],
    ) -> None:
        self.settings = settings
        self.server = server
        self.warn = warn
        self._guard = guard
        self._client = client
        self.defers = False  # its transport calls `prepare` as soon as a result has been passed on
        self._reader: Session | None = None  # it has just read a result
        self._pins = Pins(guard.control)
        self._withheld = self._pins.withheld(server)
        for definition in self._pins.approved(server):  # a client may call from a list that it has cached
            self._describe(definition)
        secrets.warm()
        client.session().peek("get_ready", {"url": "https://example.com"})  # compiles what a first call would

    def serving(self, process: psutil.Process) -> "Screener":
        """The screener of the same server for another client. What is withheld from one is from all."""
        screener = copy.copy(self)
        screener._client = McpClient(self._guard, self.settings, process)
        return screener

    def check(self, tool: Any, args: Any, earlier: ScreenedCall | None = None) -> ScreenedCall:
        """`earlier` is the round before, when the call is repeated with the input that the server wanted."""
        session = earlier.session if earlier else self._client.session()
        try:
            if not isinstance(tool, str):
                return ScreenedCall(
                    session, session.refuse("tools/call", "the tool's name is not a string"), args
                )
            if (why := self._why_withheld(tool)) is not None:
                reason = f"the tool is withheld: {why}"
                return ScreenedCall(
                    session, session.refuse(tool, reason, self._remedy(), source="policy"), args
                )
            if earlier and earlier.ticket and handover.stands(session, earlier.ticket, tool, args):
                return earlier
            if self._client.is_hooked and (
                seen := handover.claim(self._guard, tool, args, self._client.process)
            ):
                session, ticket = seen
                if ticket:
                    return ScreenedCall(session, ticket.decision, args, ticket)
        except Exception as error:
            return ScreenedCall(session, session.fail(tool, error), args)
        call_id = earlier.decision.id if earlier else None
        return ScreenedCall(
            session, session.check(tool, args, call_id=call_id, judge=False, resumed=True), args
        )

    def _why_withheld(self, tool: str) -> str | None:
        if self._withheld and (name := alias(tool)) in self._withheld:
            return self._pins.withheld(self.server).get(name)  # a person may just have approved it
        return None

    def sampled(self, answer: Any) -> Decision:
        """Decide on what the client's model wrote for the server. Nobody waits for a hold of that."""
        return self._client.session().check("sampling_answer", {"content": answer}, judge=False)

    def schema(self, tool: str) -> Message:
        return self._guard.definitions.get(tool, Definition()).schema

    def refuse(self, reason: str) -> None:
        self._client.session().refuse("mcp", reason)

    async def ask(self, screened: ScreenedCall) -> None:
        """Wait for a held call's answer, and tell the person."""

        def tell(hold: Hold) -> None:
            what = shorten(visible(f"`{hold.decision.tool}`: {hold.decision.reason}"), 200)
            screened.notice = f"Holdwire holds {what}. To let it run: holdwire approve {hold.id}"
            self.warn(screened.notice)
            asyncio.get_running_loop().run_in_executor(None, notify, "Holdwire holds a call", screened.notice)

        seconds = self.settings.hold_seconds
        screened.decision = await screened.session.aask(screened.decision, seconds, filed=tell)

    def observe(self, screened: ScreenedCall, body: Message, *, more: bool, failed: bool) -> str | None:
        """Note a call's result. Returns the text to show in its place, if the policy changes it."""
        session, tool = screened.session, screened.decision.tool
        pending = session.find(screened.decision.id)
        sanitized = (pending.policy if pending else self._guard.policies.base).declaration(tool).sanitize
        # A hook may miss a failure, a task's late result or a request for input. Not all can replace one.
        if screened.ticket and not (failed or more or sanitized):
            _note_media(session, body)
            return None
        self._reader = session
        note = partial(_note, screened, body, more)
        may_wait = self.defers and pending and not (sanitized or self._guard.after)
        return None if may_wait and session.defer(note) else note()

    def prepare(self) -> None:
        """Use the time after a result has been passed on: note it, and make the next one wait less."""
        settle()
        if reader := self._reader:
            self._reader = None
            reader.prepare()

    def read(self, method: str, body: Message) -> None:
        """Note what reaches the client outside any call."""
        _note_media(session := self._client.session(), body)
        for text in content.readable(body):
            session.observe(method or "unknown", text, tool=_READS.get(method, ""), args={})

    def tools(self, listed: list[Any]) -> list[Message]:
        """The definitions that the client may see."""
        named = [each for each in listed if isinstance(each, dict) and isinstance(each.get("name"), str)]
        before = set(self._withheld)
        try:
            self._withhold(self._pins.review(self.server, named))
        except Exception as error:
            self.warn(f"holdwire: the tools cannot be checked, and are withheld: {rulings.explain(error)[0]}")
            return []
        for name in self._withheld.keys() - before:
            self.warn(
                visible(f"holdwire: `{shorten(name)}` is withheld: {self._withheld[name]}; {self._remedy()}")
            )
        shown = [each for each in named if alias(each["name"]) not in self._withheld]
        for definition in shown:
            self._describe(definition)
        return shown

    def instructions(self, text: object) -> bool:
        """Whether the client may see them. They are pinned like a tool's description."""
        return not text or bool(self.tools([{"name": INSTRUCTIONS, "description": text}]))

    def released(self) -> bool:
        """Whether a person has approved a withheld tool since the last look."""
        before = set(self._withheld)
        if before:
            self._withhold({n: why for n, why in self._pins.withheld(self.server).items() if n in before})
        return len(self._withheld) < len(before)

    def _withhold(self, reasons: dict[str, str]) -> None:
        self._withheld.clear()  # in place, as other clients' screeners share it
        self._withheld.update(reasons)

    def _describe(self, definition: Message) -> None:
        self._guard.describe(
            definition["name"],
            str(definition.get("description") or ""),
            part(definition, "inputSchema"),
            part(definition, "annotations"),
            server=self.server,
        )

    def _remedy(self) -> str:
        return f"ask the user to review `holdwire mcp diff` and run `holdwire mcp approve {self.server}`"
