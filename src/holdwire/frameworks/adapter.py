"""What every adapter is given, and how it finds the conversation that a call belongs to."""

import hashlib
import os
from collections.abc import Collection, Mapping
from typing import Any, TypedDict, Unpack

from holdwire.clients.messages import as_object
from holdwire.core.guard import Guard
from holdwire.core.session import ENTERED, MAX_NAME
from holdwire.errors import HoldwireError
from holdwire.frameworks.conversation import CALLER, Conversation
from holdwire.model import Definition


class Options(TypedDict, total=False):
    agent: str  # the name that rules and containment go by
    cwd: str | os.PathLike[str]
    context: Mapping[str, Any]  # for every session that the adapter opens itself
    wait: float  # seconds that a hold in the inbox waits for its answer
    unguarded: Collection[str]  # tools that may be offered although their calls cannot be checked


class Adapter:
    def __init__(self, guard: Guard, door: str, **options: Unpack[Options]) -> None:
        if not isinstance(guard, Guard):
            raise HoldwireError(f"`{guard!r}` is not a guard", help="pass `holdwire.Guard()`")
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(Options.__annotations__)
            raise HoldwireError(f"unknown option `{min(unknown)}`", help=f"the options are {known}")
        self.guard = guard
        self.door = door
        self.agent = options.get("agent", door)
        self.cwd = options.get("cwd")
        self.context = options.get("context")
        self.wait = options.get("wait", 0.0)
        unguarded = options.get("unguarded", ())
        self._unguarded = {unguarded} if isinstance(unguarded, str) else set(unguarded)

    def conversation(self, id: str | None, cwd: str = "") -> Conversation:
        """The caller's for a subagent, or else the one entered by `with`, or else the one named `id`."""
        if id and len(id) > MAX_NAME:
            id = hashlib.sha256(id.encode()).hexdigest()
        return self.entered() or self.of(self.agent, id, cwd)

    def entered(self) -> Conversation | None:
        for session in (CALLER.get(), *reversed(ENTERED.get())):
            if session and session.guard is self.guard:
                return Conversation(session, self.wait)
        return None

    def of(self, agent: str, id: str | None, cwd: str = "") -> Conversation:
        session = self.guard.session(agent, self.cwd or cwd, id, context=self.context, door=self.door)
        return Conversation(session, self.wait)

    def describe(
        self, tool: str, description: str | None, schema: Any, annotations: dict[str, Any] | None = None
    ) -> None:
        self.guard.definitions[tool] = Definition(description or "", as_object(schema), annotations or {})

    def admit(self, tool: str) -> None:
        """Refuse a tool whose calls never pass through the adapter, unless its owner accepts that."""
        if tool not in self._unguarded:
            raise HoldwireError(
                f"the tool `{tool}` runs where Holdwire cannot check its calls",
                help=f"use a function tool in its place, or accept that with `unguarded=[{tool!r}]`",
            )
