"""LangChain agents and LangGraph graphs. A hold is an interrupt, where there is a checkpointer."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from holdwire import plain
from holdwire.clients import messages
from holdwire.clients.messages import UNSEEN, Item, Prompt, ToolCall, ToolResult, make_call
from holdwire.clients.results import readable
from holdwire.core.guard import Guard
from holdwire.frameworks.adapter import Adapter, Options
from holdwire.frameworks.conversation import Conversation, said
from holdwire.frameworks.pauses import Pauses
from holdwire.model import Decision

_CHECKPOINTER = "__pregel_checkpointer"
# The dated types are Anthropic's, which defines these tools and leaves it to the client to run them.
_CLIENT_RUN = re.compile(r"function|custom|object|(bash|text_editor|memory|computer)_\d{8}")


class Holdwire(AgentMiddleware):
    """`create_agent(model, tools, middleware=[..., Holdwire(guard)])`. Last, it sees the final arguments."""

    def __init__(self, guard: Guard, **options: Unpack[Options]) -> None:
        super().__init__()
        self._adapter = Adapter(guard, "langchain", **options)
        self._pauses = Pauses(guard)
        self._schemas: dict[str, tuple[BaseTool, Any]] = {}

    def tool_node(self, tools: Sequence[Any], **settings: Any) -> ToolNode:
        """A guarded `ToolNode`, for a graph of your own."""
        key = settings.get("messages_key", "messages")
        self._describe(tools)
        return ToolNode(
            tools,
            wrap_tool_call=lambda request, handler: self.wrap_tool_call(request, handler, key),
            awrap_tool_call=lambda request, handler: self.awrap_tool_call(request, handler, key),
            **settings,
        )

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], Any]) -> Any:
        self._before_model(request)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[Any]]
    ) -> Any:
        self._before_model(request)
        return await handler(request)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any], key: str = ""
    ) -> Any:
        conversation, call, thread = self._open(request, key)
        decision = conversation.check(call)
        if thread is None:
            decision = conversation.ask(decision)
        else:
            decision = self._interrupt(thread, conversation, call, decision)
        if not decision.allowed:
            return _refusal(call, decision)
        with conversation.running(call, (GraphBubbleUp,)):
            result = handler(request)
        return _observe(conversation, call, result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]], key: str = ""
    ) -> Any:
        conversation, call, thread = self._open(request, key)
        decision = await conversation.acheck(call)
        if thread is None:
            decision = await conversation.aask(decision)
        else:
            decision = self._interrupt(thread, conversation, call, decision)
        if not decision.allowed:
            return _refusal(call, decision)
        with conversation.running(call, (GraphBubbleUp,)):
            result = await handler(request)
        return _observe(conversation, call, result)

    def _before_model(self, request: ModelRequest) -> None:
        conversation = self._conversation(_messages(request.state, "messages"), get_config())
        conversation.tell(_history([*filter(None, [request.system_message]), *request.messages]))
        self._describe(request.tools)
        for tool in request.tools:
            if isinstance(tool, dict) and (name := _hosted(tool)):
                self._adapter.admit(name)
                conversation.tell([UNSEEN])

    def _describe(self, tools: Sequence[Any]) -> None:
        for tool in (each for each in tools if isinstance(each, BaseTool)):
            if self._schemas.get(tool.name, (None,))[0] is not tool:
                self._schemas[tool.name] = tool, convert_to_openai_function(tool).get("parameters")
            self._adapter.describe(tool.name, tool.description, self._schemas[tool.name][1], tool.metadata)

    def _conversation(self, history: list[BaseMessage], config: Any) -> Conversation:
        if (thread := config.get("configurable", {}).get("thread_id")) is not None:
            return self._adapter.conversation(str(thread))
        # Without a thread, a run is known by the message that began it.
        began = next((message for message in reversed(history) if message.type == "human"), None)
        return self._adapter.conversation(began.id if began else None)

    def _open(self, request: ToolCallRequest, key: str) -> tuple[Conversation, ToolCall, str | None]:
        """Also gives the thread, if the call can pause in it.

        `key` names the messages in the state of a graph whose model the adapter does not see.
        """
        history, config = _messages(request.state, key or "messages"), request.runtime.config
        conversation = self._conversation(history, config)
        conversation.tell(_history(history))
        self._describe([request.tool])
        # A node's calls share its interrupts in the order that their threads ask, so with several calls
        # one could get another's approval. An agent gives each call a task of its own.
        asking = next((message for message in reversed(history) if isinstance(message, AIMessage)), None)
        alone = not key or (asking is not None and len(asking.tool_calls) == 1)
        settings = config.get("configurable", {})
        thread = str(settings.get("thread_id")) if alone and settings.get(_CHECKPOINTER) else None
        return conversation, _call(request.tool_call), thread

    def _interrupt(
        self, thread: str, conversation: Conversation, call: ToolCall, decision: Decision
    ) -> Decision:
        # A node starts again on each resume or replay, in any process and under any policy. Once asked,
        # always ask, or a rejection goes unread and the tool's own interrupt gets our answer.
        if decision.verdict == "hold":
            self._pauses.add(thread, call, conversation.session)
        elif not self._pauses.get(thread, call):
            return decision
        conversation.pause(call.id, decision)
        answer = interrupt(
            {
                "action_requests": [{"name": call.tool, "args": call.args, "description": decision.message}],
                "review_configs": [{"action_name": call.tool, "allowed_decisions": ["approve", "reject"]}],
            }
        )
        chosen = messages.objects(messages.as_object(answer).get("decisions"))
        approved = [each.get("type") for each in chosen] == ["approve"]
        return conversation.answer(decision, approved, str(chosen[0].get("message") or "") if chosen else "")


def _hosted(tool: dict[str, Any]) -> str:
    """The name of a tool that the provider runs. Others are only described, and come back as calls."""
    if "type" in tool:
        return "" if _CLIENT_RUN.fullmatch(str(tool["type"])) else str(tool["type"])
    return "" if "name" in tool else next(iter(tool), "")


def _refusal(call: ToolCall, decision: Decision) -> ToolMessage:
    return ToolMessage(decision.message, tool_call_id=call.id, name=call.tool, status="error")


def _observe(conversation: Conversation, call: ToolCall, result: Any) -> Any:
    replies = list(_replies(result, call.id))
    for reply in replies:
        more = reply is not replies[-1]
        if (
            shown := conversation.observe(call, readable(reply.content, structured=True), more=more)
        ) is not None:
            reply.content = shown
    if not replies:
        conversation.observe(call, getattr(result, "update", None))
    return result


def _replies(value: Any, id: str) -> Iterator[ToolMessage]:
    """The messages that answer a call, also inside the commands that a tool may return."""
    if isinstance(value, ToolMessage):
        if value.tool_call_id == id:
            yield value
    elif isinstance(value, Command):
        yield from _replies(value.update, id)
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _replies(each, id)


def _messages(state: Any, key: str) -> list[BaseMessage]:
    if not isinstance(state, list):
        state = (state.get(key) if isinstance(state, dict) else getattr(state, key, None)) or []
    calls_only = any(isinstance(each, dict) and each.get("type") == "tool_call" for each in state)
    return [] if calls_only else list(convert_to_messages(state))


def _call(call: Any) -> ToolCall:
    return make_call(call.get("id"), call.get("name"), call.get("args"))


def _history(history: list[BaseMessage]) -> Iterator[Item]:
    for message in history:
        if isinstance(message, AIMessage):
            # A model that the application bound itself may have run a provider's tool.
            for block in message.content_blocks:
                if block["type"] == "server_tool_result":
                    yield Prompt(plain.result(block).text, "untrusted")
            yield from map(_call, message.tool_calls)
        elif isinstance(message, ToolMessage):
            yield ToolResult(message.tool_call_id, readable(message.content, structured=True))
        elif message.name or message.additional_kwargs.get("lc_source"):
            # How graphs pass on another agent's words, and how middleware marks its summaries.
            yield Prompt(str(message.text), "untrusted")
        elif message.type in ("human", "system"):
            yield from said("user" if message.type == "human" else "system", str(message.text))
        else:
            yield Prompt(str(message.text), "untrusted")
