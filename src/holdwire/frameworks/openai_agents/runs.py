"""Which conversation a run belongs to. The SDK names none, and a resumed run keeps only its calls' ids."""

import os
import weakref
from typing import Any

from holdwire.clients.messages import ToolCall
from holdwire.frameworks.adapter import Adapter
from holdwire.frameworks.conversation import Conversation
from holdwire.frameworks.pauses import Pauses
from holdwire.model import Decision
from holdwire.runtime.recent import Recent

_REASONS = 1024
_LATEST = 64  # calls of a resumed run's history in which to look for the one that was paused


class Runs:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self._pauses = Pauses(adapter.guard)
        self._running: dict[int, Conversation] = {}
        self.offered: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()  # this turn
        self._reasons: Recent[str, str] = Recent(_REASONS)

    def conversation(self, context: Any) -> Conversation:
        # A run's contexts are many, but they share one count of usage.
        return self._running.get(id(context.usage)) or self._bind(
            context, self.adapter.conversation(os.urandom(8).hex())
        )

    def _bind(self, context: Any, conversation: Conversation) -> Conversation:
        key = id(context.usage)
        if key not in self._running:
            weakref.finalize(context.usage, self._running.pop, key, None)
        self._running[key] = conversation
        return conversation

    def pause(self, context: Any, call: ToolCall, decision: Decision) -> None:
        """The SDK is about to ask a person about this call."""
        conversation = self.conversation(context)
        conversation.pause(call.id, decision)
        self._reasons[call.id] = "" if decision.allowed else decision.message
        self._pauses.add(self.adapter.agent, call, conversation.session)

    def reason(self, id: str) -> str:
        return self._reasons.get(id, "")

    def take_up(self, context: Any, call: ToolCall) -> bool:
        """Whether a person was asked about this very call. If so, the run goes on in its conversation."""
        if not (paused := self._pauses.get(self.adapter.agent, call)):
            return False
        self._pauses.remove(self.adapter.agent, call)
        conversation = self.adapter.entered()
        if conversation is None or conversation.session.id != paused.session:
            conversation = self.adapter.of(paused.agent, paused.session)
        self._bind(context, conversation)
        return True

    def resume(self, context: Any, calls: list[ToolCall]) -> Conversation:
        """The conversation of a run whose history has these calls, of which one may have been rejected."""
        if id(context.usage) not in self._running:
            for call in calls[-_LATEST:]:
                self.take_up(context, call)
        return self.conversation(context)
