"""A session as a framework sees it: a history to catch up with, calls to check and results to note."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from holdwire import plain
from holdwire.clients import messages
from holdwire.clients.messages import Item, Prompt, ToolCall, ToolResult
from holdwire.core.session import Session
from holdwire.frameworks.pauses import Questions
from holdwire.model import Decision

# The session whose tool is running here. An agent started now is a subagent, and a model wrote its task.
CALLER: ContextVar[Session | None] = ContextVar("holdwire_caller", default=None)

_REFUSALS = ("Holdwire denied `", "Holdwire held `")
_UNKNOWN = ToolCall("", "")
_ANSWERER = "the application's approval flow"


@dataclass
class _Known:
    told: set[int] = field(default_factory=set)  # items of the history
    checked: set[str] = field(default_factory=set)  # calls whose results are noted as they come
    paused: set[str] = field(default_factory=set)  # calls handed to the framework's approval flow
    suspended: set[str] = field(default_factory=set)  # calls that will be checked again before they run


_KNOWN: WeakKeyDictionary[Session, _Known] = WeakKeyDictionary()


@functools.lru_cache(256)  # every turn brings the same prompts again
def said(role: str, text: str) -> tuple[Item, ...]:
    """A message's text, with any summary or tool output in it marked untrusted."""
    return tuple(messages.read({"role": role, "content": text}))


class Conversation:
    def __init__(self, session: Session, wait: float) -> None:
        self.session = session
        self._wait = wait
        self._questions = Questions(session)
        self._known = _KNOWN.get(session) or _KNOWN.setdefault(session, _Known())

    def tell(self, history: Iterable[Item], *, delegated: bool = False) -> None:
        """Note what is new in the history. Results of calls that were checked here are known already."""
        delegated = delegated or CALLER.get() is not None
        calls: dict[str, ToolCall] = {}
        repeats: Counter[Prompt] = Counter()
        for item in history:
            if isinstance(item, ToolCall):
                # A result must not pass for that of another, more trusted, tool with the same id.
                calls[item.id] = _UNKNOWN if item.id in calls else item
            elif isinstance(item, ToolResult):
                self._tell_result(item, calls.pop(item.id, _UNKNOWN))
            elif isinstance(item, Prompt) and item.text:
                prompt = Prompt(item.text, "untrusted") if delegated and item.role == "user" else item
                repeats[prompt] += 1
                if (key := hash((prompt, repeats[prompt]))) not in self._known.told:
                    self.session.prompt(prompt.text, prompt.role)
                    self._known.told.add(key)

    def _tell_result(self, result: ToolResult, call: ToolCall) -> None:
        if result.id in self._known.checked:
            if result.id in self._known.paused:
                self.reject(result.id)
            return
        text = plain.result(result.value).text
        if (key := hash((result.id, text))) not in self._known.told:
            self.reject(result.id)  # if another process paused it
            if text.startswith(_REFUSALS):  # the call did not run; a tool could forge this, so it is read
                call = _UNKNOWN
            self.session.observe(result.id or "unknown", result.value, tool=call.tool, args=call.args)
            self._known.told.add(key)

    def check(self, call: ToolCall) -> Decision:
        self._known.checked.add(call.id)
        if call.unreadable:
            return self.session.refuse(call.tool, call.unreadable, "send the call again")
        return self.session.check(
            call.tool, self._with_defaults(call), call_id=call.id or None, resumed=self._resumes(call)
        )

    async def acheck(self, call: ToolCall, cwd: str | None = None) -> Decision:
        if call.unreadable:
            return self.check(call)
        self._known.checked.add(call.id)
        return await self.session.acheck(
            call.tool,
            self._with_defaults(call),
            call_id=call.id or None,
            cwd=cwd,
            resumed=self._resumes(call),
        )

    def suspend(self, id: str) -> None:
        """The call has not run, so its next check is not of another. A provider may repeat an id."""
        self._known.suspended.add(id)

    def _resumes(self, call: ToolCall) -> bool:
        try:
            self._known.suspended.remove(call.id)
        except KeyError:
            return False
        return True

    def _with_defaults(self, call: ToolCall) -> dict[str, Any]:
        """So that leaving out an argument evades no rule."""
        definition = self.session.guard.definitions.get(call.tool)
        fields = messages.as_object(definition.schema.get("properties")) if definition else {}
        return call.args | {
            name: default
            for name, schema in fields.items()
            if name not in call.args and (default := messages.as_object(schema).get("default")) is not None
        }

    def pause(self, id: str, decision: Decision) -> None:
        """The framework asks a person. A result in the history before any `answer` means no."""
        self._known.paused.add(id)
        if decision.verdict == "hold":
            self._questions.add(id, decision)

    def defer(self, id: str) -> None:
        """The call's result will come later, by way of the history."""
        self._known.checked.discard(id)

    def answer(self, decision: Decision, approved: bool, note: str = "") -> Decision:
        """A rejection stands even if the call would be allowed by now, as under a looser policy."""
        if (pending := self.session.find(decision.id)) and pending.call_id:
            self._questions.take(pending.call_id)
        decision = self.session.answer(decision, approved, _ANSWERER, note)
        if approved or not decision.allowed:
            return decision
        reason = f"rejected by {_ANSWERER}" + (f": {note}" if note else "")
        return self.session.refuse(decision.tool, reason, "go on without this call", source="human")

    def reject(self, id: str) -> None:
        self._known.paused.discard(id)
        if held := self._questions.take(id):
            self.session.answer(held, False, _ANSWERER)

    def ask(self, decision: Decision) -> Decision:
        """Take a hold to the inbox."""
        return self.session.ask(decision, self._wait)

    async def aask(self, decision: Decision) -> Decision:
        return await self.session.aask(decision, self._wait)

    @contextlib.contextmanager
    def running(self, call: ToolCall, signals: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        """Around a tool. Its error may be shown to the model, unless it is one of the framework's signals."""
        token = CALLER.set(self.session)
        try:
            yield
        except signals:
            self.suspend(call.id)
            raise
        except Exception as error:
            self.observe(call, str(error))
            raise
        finally:
            CALLER.reset(token)

    def observe(self, call: ToolCall, result: Any, *, more: bool = False) -> str | None:
        """Note a result. Gives the text that the model should read in its place, if there is one."""
        self._known.checked.add(call.id)
        self._known.paused.discard(call.id)
        self._known.suspended.discard(call.id)
        shown = self.session.observe(call.id or "unknown", result, tool=call.tool, args=call.args, more=more)
        return None if shown is result else plain.result(shown).text
