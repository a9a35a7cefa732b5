"""One request and its reply: answers a rewriter's questions from the conversation's session."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from holdwire.analysis.secrets import Secret
from holdwire.clients.messages import Item, ToolCall
from holdwire.core.session import Session
from holdwire.doors.proxy.conversation import Conversation
from holdwire.doors.proxy.conversations import Conversations
from holdwire.doors.proxy.rewrite.base import Rewriter
from holdwire.doors.proxy.settings import ProxySettings
from holdwire.doors.proxy.text import MOST_COMMANDS, SecretFilter, commands
from holdwire.model import Decision
from holdwire.state.holds import Hold
from holdwire.text import shorten

MOST_ALERTS = 20  # for one reply


@dataclass
class Turn:
    settings: ProxySettings
    conversations: Conversations
    conversation: Conversation
    session: Session
    announce: Callable[[str], None]
    thread: str  # the provider's id for the conversation, if it keeps one
    client: str  # the client's own id for its session

    def __post_init__(self) -> None:
        self._reply = self.conversations.reply(self.conversation)
        self._passed: list[tuple[ToolCall, str]] = []
        self._patience = self.settings.hold_seconds
        self._alerts: set[str] = set()
        self._noted = -1  # how much had been said at the last `finish`

    def new_filter(self) -> SecretFilter:
        known = self.session.known_secrets()
        read = [values for values in known if values not in self.session.guard.decoys().known]
        longest = max((marks[0].size for values in read for marks, _ in values.entries.values()), default=0)
        return SecretFilter(known, self._leaked, redact=self.settings.redact_replies, lag=longest)

    def saw(self, items: list[Item]) -> None:
        self.conversation.tell(self.session, items)

    async def check(self, calls: list[ToolCall]) -> list[Decision]:
        session = self.session
        # The provider's ids are not passed on as `call_id`: a relay could repeat one to reuse an approval.
        decided = iter(
            await session.acheck_all((call.tool, call.args) for call in calls if not call.unreadable)
        )
        return [
            session.refuse(call.tool, call.unreadable, "make the call again, whole")
            if call.unreadable
            else next(decided)
            for call in calls
        ]

    async def wait(self, decisions: list[Decision]) -> list[Decision]:
        """File the holds among `decisions`, and wait for their answers while patience lasts."""
        self.conversation.repeatable = True  # so that an approval covers the same request sent again
        started, seconds = time.monotonic(), max(self._patience, 0)

        def tell(hold: Hold) -> None:
            if seconds:
                self.announce(f"`{hold.decision.tool}` waits for `holdwire approve {hold.id}`")

        answered = await asyncio.gather(*(self.session.aask(each, seconds, filed=tell) for each in decisions))
        self._patience -= time.monotonic() - started
        return answered

    def notices(self, calls: list[ToolCall], decisions: list[Decision]) -> list[str]:
        """The notice for each call, or nothing for one that may run."""
        for call, decision in zip(calls, decisions, strict=True):
            if decision.allowed:
                self._passed.append((call, decision.id))
                pending = self.session.find(decision.id)
                sanitised = bool(pending and pending.analysis.declaration.sanitize)
                self.conversations.called(self.conversation, self._reply, call, sanitised)
            else:
                self.announce(decision.message)
        self.conversation.expect(self._passed)
        return ["" if decision.allowed else decision.message for decision in decisions]

    def finish(self, rewriter: Rewriter) -> None:
        """Call this before the client can have the end of the reply, and again when nothing more comes."""
        said = rewriter.said
        if (size := sum(map(len, said))) == self._noted:
            return
        self._noted, self._reply.owed = size, rewriter.owed
        links = rewriter.id, self.thread
        self.conversations.replied(self.conversation, self._reply, said, links, self.client)
        for command in islice((each for text in rewriter.written for each in commands(text)), MOST_COMMANDS):
            decision, facts = self.session.peek("shell", {"command": command}, standing=False)
            if _is_dangerous(decision):
                shown = shorten(str(facts.args.get("command")), 400)
                reason = f"the reply suggests a command: {decision.reason}"
                self.alert("command", reason, rule=decision.rule, command=shown)

    def _leaked(self, secret: Secret) -> None:
        if secret.about.decoy:
            reason = f"the reply holds the decoy from {secret.about.source}"
            self.alert("decoy", reason, decoy=secret.about.decoy)
        else:
            self.alert("secret", f"the reply holds a secret ({secret.kind})")

    def alert(self, kind: str, reason: str, **detail: Any) -> None:
        if (key := f"{reason}{detail}") not in self._alerts and len(self._alerts) < MOST_ALERTS:
            self._alerts.add(key)
            session = self.session
            session.guard.control.act(
                f"alert.{kind}", "proxy", session.agent, session=session.id, reason=reason, **detail
            )
            self.announce(f"alert: {reason}")


def _is_dangerous(decision: Decision) -> bool:
    """Prose that merely fails to parse, or a cap that the session has used up, says nothing of the text."""
    return not decision.allowed and decision.source in ("policy", "flow", "decoy", "containment")
