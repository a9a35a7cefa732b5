"""CrewAI. Its hooks are global and it swallows their errors, so every failure here is made a refusal."""

import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, Self, Unpack

from crewai.execution import get_execution_uuid
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, register, unregister

from holdwire.clients import messages
from holdwire.clients.messages import Item, Prompt, ToolCall, make_call
from holdwire.core import rulings
from holdwire.core.guard import Guard
from holdwire.frameworks.adapter import Adapter, Options
from holdwire.frameworks.conversation import Conversation, said


class _Open(NamedTuple):
    """A call between its two hooks."""

    owner: object
    conversation: Conversation | None
    name: str  # as the hooks have it
    call: ToolCall
    refusal: str = ""


_OPEN: ContextVar[tuple[_Open, ...]] = ContextVar("holdwire_crewai", default=())


class Protection:
    """In force until `close`, or the end of a `with` block."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._schemas: dict[Any, Any] = {}
        self._hooks = {
            InterceptionPoint.PRE_MODEL_CALL: self._before_model,
            InterceptionPoint.PRE_TOOL_CALL: self._before_tool,
            InterceptionPoint.POST_TOOL_CALL: self._after_tool,
        }
        for point, hook in self._hooks.items():
            register(point, hook)

    def close(self) -> None:
        for point, hook in self._hooks.items():
            unregister(point, hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _conversation(self, context: Any) -> tuple[Conversation, bool]:
        """One kickoff is one conversation. Also says whether a tool, such as delegation, began this task."""
        owner = context.task or context.agent
        conversation = self._adapter.conversation(get_execution_uuid() or (str(owner.id) if owner else None))
        return conversation, any(
            each.conversation and each.conversation.session is conversation.session for each in _OPEN.get()
        )

    def _before_model(self, context: Any) -> None:
        if context.executor is None or context.iterations:
            return
        try:
            conversation, delegated = self._conversation(context)
            conversation.tell(_opening(context), delegated=delegated)
            for tool in getattr(context.executor, "tools", None) or ():
                self._describe(getattr(tool, "_original_tool", None) or tool)
        except Exception as error:
            raise HookAborted(rulings.explain(error)[0], "holdwire") from error

    def _describe(self, tool: Any) -> None:
        description = str(tool.description).rpartition("Tool Description: ")[2]
        self._adapter.describe(tool.name, description, self._schema(tool.args_schema))

    def _before_tool(self, context: Any) -> bool | None:
        # Hooks get the name as it is rewritten for the model. Policies use the one that its author gave.
        tool = getattr(context.tool, "_original_tool", None) or context.tool
        call = make_call(os.urandom(8).hex(), getattr(tool, "name", context.tool_name), context.tool_input)
        conversation: Conversation | None
        try:
            conversation, _ = self._conversation(context)
            if tool:
                self._describe(tool)
            decision = conversation.ask(conversation.check(call))
            refusal = "" if decision.allowed else decision.message
        except Exception as error:
            conversation, refusal = None, f"Holdwire could not check this: {rulings.explain(error)[0]}"
        _OPEN.set((*_OPEN.get(), _Open(self, conversation, context.tool_name, call, refusal)))
        return False if refusal else None

    def _after_tool(self, context: Any) -> str | None:
        calls = _OPEN.get()
        opened = next((each for each in reversed(calls) if each.owner is self), None)
        # An earlier hook may have stopped this call before it was seen here.
        if opened is None or opened.name != context.tool_name:
            return None
        _OPEN.set(tuple(each for each in calls if each is not opened))
        if opened.refusal or opened.conversation is None:
            return opened.refusal
        raw = context.raw_tool_result
        return opened.conversation.observe(
            opened.call, raw if isinstance(raw, dict | list) else context.tool_result
        )

    def _schema(self, model: Any) -> Any:
        if model and model not in self._schemas:
            self._schemas[model] = model.model_json_schema()
        return self._schemas.get(model)


def protect(guard: Guard, **options: Unpack[Options]) -> Protection:
    """Guard every crew, flow and agent in this process."""
    return Protection(Adapter(guard, "crewai", **options))


def _opening(context: Any) -> Iterator[Item]:
    """What an agent reads before its first step."""
    agent, task = context.agent, context.task
    yield from said("system", f"{agent.role}\n{agent.goal}\n{agent.backstory}".strip())
    if task is None:
        for message in context.messages:
            if message.get("role") != "system":
                yield from messages.read(message)
        return
    yield from said("user", f"{task.description}\n{task.expected_output}".strip())
    yield Prompt(task.prompt_context or "", "untrusted")  # what earlier tasks' agents wrote
    if any(getattr(owner, name, None) for owner in (agent, context.crew) for name in ("memory", "knowledge")):
        # What is recalled is written into the task's message.
        for message in context.messages:
            if message.get("role") == "user":
                yield Prompt(str(message.get("content")).replace(task.description, ""), "untrusted")
