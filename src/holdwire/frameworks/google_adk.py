"""Google's Agent Development Kit. A hold is a request for confirmation."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Unpack

from google.adk.models import LlmRequest
from google.adk.plugins.base_plugin import BasePlugin

from holdwire.clients.messages import UNSEEN, Item, Prompt, ToolCall, ToolResult, make_call
from holdwire.clients.results import readable
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.frameworks.adapter import Adapter, Options
from holdwire.frameworks.conversation import CALLER, Conversation, said

# Between a call's two callbacks, which share a task: its conversation, the call, and the caller before it.
_RUNNING: ContextVar[tuple[tuple[Any, Conversation, ToolCall, Session | None], ...]] = ContextVar(
    "holdwire_adk", default=()
)


class Holdwire(BasePlugin):
    """`App(name=..., root_agent=..., plugins=[Holdwire(guard)])`."""

    def __init__(self, guard: Guard, **options: Unpack[Options]) -> None:
        super().__init__("holdwire")
        self._adapter = Adapter(guard, "google-adk", **options)

    async def before_agent_callback(self, *, agent: Any, callback_context: Any) -> None:
        conversation = self._conversation(callback_context)
        # The template only: what is filled in from the state may be another agent's output.
        for name in ("global_instruction", "static_instruction", "instruction"):
            if isinstance(text := getattr(agent, name, None), str):
                conversation.tell(said("system", text))
        if getattr(agent, "code_executor", None):
            self._adapter.admit("code_executor")
            conversation.tell([UNSEEN])

    async def before_model_callback(self, *, callback_context: Any, llm_request: Any) -> None:
        for offered in llm_request.tools_dict.values():
            self._describe(offered)
        hosted = [
            name
            for tool in llm_request.config.tools or ()
            for name, value in tool
            if value is not None and name not in ("function_declarations", "computer_use")
        ]
        hosted += [
            name
            for name, tool in llm_request.tools_dict.items()
            if not getattr(tool, "include_plugins", True)
        ]
        for name in hosted:
            self._adapter.admit(name)
            self._conversation(callback_context).tell([UNSEEN])

    def _describe(self, tool: Any) -> None:
        self._adapter.describe(tool.name, tool.description, _schema(tool), _annotations(tool))

    async def before_tool_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Any
    ) -> dict[str, Any] | None:
        conversation = self._conversation(tool_context)
        conversation.tell(_history(tool_context.session.events))
        self._describe(tool)
        call = make_call(tool_context.function_call_id, tool.name, tool_args)
        decision = await conversation.acheck(call)
        if confirmation := tool_context.tool_confirmation:
            decision = conversation.answer(decision, confirmation.confirmed is True)
        elif decision.verdict == "hold" and call.id and CALLER.get() is None:  # a subagent cannot pause
            tool_context.request_confirmation(hint=decision.message)
            tool_context.actions.skip_summarization = True
        else:
            decision = await conversation.aask(decision)
        if not decision.allowed:
            return {"error": decision.message}
        _RUNNING.set((*_RUNNING.get(), (tool_context, conversation, call, CALLER.get())))
        CALLER.set(conversation.session)
        return None

    async def after_tool_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Any, result: Any
    ) -> dict[str, Any] | None:
        shown = _finish(tool_context, readable(result, structured=True), tool.is_long_running)
        return None if shown is None else {"result": shown}

    async def on_tool_error_callback(
        self, *, tool: Any, tool_args: dict[str, Any], tool_context: Any, error: Exception
    ) -> None:
        _finish(tool_context, str(error), False)

    def _conversation(self, context: Any) -> Conversation:
        session = context.session
        return self._adapter.conversation(f"{session.app_name}/{session.user_id}/{session.id}")


def _finish(tool_context: Any, result: Any, more: bool) -> str | None:
    running = _RUNNING.get()
    if not running or running[-1][0] is not tool_context:  # the call was stopped
        return None
    _, conversation, call, caller = running[-1]
    _RUNNING.set(running[:-1])
    CALLER.set(caller)
    shown = conversation.observe(call, result, more=more)
    if more:
        conversation.defer(call.id)
    return shown


def _schema(tool: Any) -> Any:
    request = LlmRequest()
    request.append_tools([tool])
    if not request.config.tools:
        return None
    [declared] = request.config.tools[0].function_declarations
    return declared.parameters_json_schema or (
        declared.parameters and declared.parameters.json_schema.model_dump(mode="json", exclude_none=True)
    )


def _annotations(tool: Any) -> dict[str, Any]:
    hints = getattr(getattr(tool, "raw_mcp_tool", None), "annotations", None)
    return dict(hints.model_dump(by_alias=True)) if hints else {}


def _history(events: list[Any]) -> Iterator[Item]:
    begun: set[str] = set()
    for event in events:
        # An invocation begins with the user's message. Later ones in that role are agents' tasks.
        typed = event.author == "user" and event.invocation_id not in begun
        begun.add(event.invocation_id)
        remote = any(key.startswith("a2a:") for key in event.custom_metadata or ())
        for part in (event.content and event.content.parts) or ():
            if call := part.function_call:
                yield make_call(call.id, call.name, call.args)
            elif (reply := part.function_response) and not reply.name.startswith("adk_"):
                data = reply.response or {}
                data = data["result"] if data.keys() == {"result"} else data
                yield ToolResult(reply.id or "", readable(data, structured=True))
            elif part.text and typed:
                yield from said("user", part.text)
            elif part.text and (remote or event.author == "user"):
                yield Prompt(part.text, "untrusted")
