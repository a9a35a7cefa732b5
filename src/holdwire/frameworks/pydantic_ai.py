"""Pydantic AI. A hold is a deferred call, where the agent can return those."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack, get_args

from pydantic_ai import DeferredToolRequests, RunContext, ToolDefinition, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.toolsets import WrapperToolset

from holdwire.clients.messages import UNSEEN, Item, Prompt, ToolCall, ToolResult, make_call
from holdwire.core.guard import Guard
from holdwire.frameworks.adapter import Adapter, Options
from holdwire.frameworks.conversation import Conversation, said

_HINTS = {"read_only": "readOnlyHint", "destructive": "destructiveHint", "open_world": "openWorldHint"}


class Holdwire(AbstractCapability):
    """`Agent(model, capabilities=[Holdwire(guard)])`.

    `pause` says whether runs can defer a call. By default they can if the agent's `output_type` allows it.
    """

    def __init__(self, guard: Guard, *, pause: bool | None = None, **options: Unpack[Options]) -> None:
        self.adapter = Adapter(guard, "pydantic-ai", **options)
        self._pause = pause

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        # Other capabilities' hooks can change a call's arguments, and they all run before the toolset.
        return _Guarded(toolset, self)

    async def before_model_request(self, ctx: RunContext, request_context: Any) -> Any:
        conversation = self.conversation(ctx)
        conversation.tell(_history(request_context.messages))
        conversation.tell(said("user", _text(ctx.prompt)))  # on a resume it stands beside results
        for offered in request_context.model_request_parameters.function_tools:
            _describe(self.adapter, offered)
        for tool in request_context.model_request_parameters.native_tools:
            if tool.kind != "tool_search":
                self.adapter.admit(tool.kind)
                conversation.tell([UNSEEN])
        return request_context

    async def after_tool_validate(
        self, ctx: RunContext, *, call: Any, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        """The application runs an external tool, so this is the last sight of its call."""
        if tool_def.kind == "external":
            conversation = self.conversation(ctx)
            _describe(self.adapter, tool_def)
            conversation.defer(call.tool_call_id)  # an earlier call may have had this id
            # Without an id, the result is read from the history when the application sends it.
            decision = await conversation.aask(await conversation.acheck(ToolCall("", call.tool_name, args)))
            if not decision.allowed:
                raise ToolFailed(decision.message)
        return args

    async def before_output_process(self, ctx: RunContext, *, output_context: Any, output: Any) -> Any:
        """An output function is a tool that ends the run."""
        if output_context.has_function and not ctx.partial_output:
            conversation, part = self.conversation(ctx), output_context.tool_call
            name = output_context.function_name or "output"
            call = make_call("", name, part.args if part else {"output": output})
            decision = await conversation.aask(await conversation.acheck(call))
            if not decision.allowed:
                raise ModelRetry(decision.message)
        return output

    def conversation(self, ctx: RunContext) -> Conversation:
        return self.adapter.conversation(ctx.conversation_id or ctx.run_id)

    def can_pause(self, ctx: RunContext) -> bool:
        return _defers(ctx.agent and ctx.agent.output_type) if self._pause is None else self._pause


@dataclass
class _Guarded(WrapperToolset):
    wrapped: Any
    owner: Holdwire

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext, tool: Any) -> Any:
        conversation, call = self.owner.conversation(ctx), make_call(ctx.tool_call_id, name, tool_args)
        if ctx.tool_call_approved:  # resumed, perhaps elsewhere, and the model has not been asked yet
            conversation.tell(_history(ctx.messages))
        _describe(self.owner.adapter, tool.tool_def)
        decision = await conversation.acheck(call)
        if ctx.tool_call_approved:
            decision = conversation.answer(decision, True)
        elif decision.verdict == "hold" and self.owner.can_pause(ctx):
            conversation.pause(call.id, decision)
            raise ApprovalRequired({"holdwire": decision.message})
        if not (decision := await conversation.aask(decision)).allowed:
            raise ToolFailed(decision.message)
        try:
            with conversation.running(call, (ApprovalRequired, CallDeferred)):
                result = await super().call_tool(name, tool_args, ctx, tool)
        except CallDeferred:
            conversation.defer(call.id)
            raise
        if not isinstance(result, ToolReturn):
            return result if (shown := conversation.observe(call, result)) is None else shown
        if (
            result.content
            and (shown := conversation.observe(call, _text(result.content), more=True)) is not None
        ):
            result = replace(result, content=shown)
        shown = conversation.observe(call, result.return_value)
        return result if shown is None else replace(result, return_value=shown)


def _defers(output_type: Any) -> bool:
    members = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_defers, members))


def _describe(adapter: Adapter, tool: ToolDefinition) -> None:
    hints = {hint: getattr(tool.annotations, name, None) for name, hint in _HINTS.items()}
    adapter.describe(tool.name, tool.description, tool.parameters_json_schema, hints)


def _text(content: Any) -> str:
    parts = [content] if isinstance(content, str) else content or []
    texts = (part if isinstance(part, str) else getattr(part, "content", None) for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def _history(history: list[Any]) -> Iterator[Item]:
    instructions = next((text for each in history[::-1] if (text := getattr(each, "instructions", ""))), "")
    yield from said("system", instructions)
    for message in history:
        # A tool's extra content reaches the model as a user's prompt, beside the tool's result.
        extra = any(part.part_kind == "tool-return" for part in message.parts)
        for part in message.parts:
            match part.part_kind:
                case "user-prompt" if extra:
                    yield Prompt(_text(part.content), "untrusted")
                case "user-prompt" | "system-prompt":
                    yield from said(part.part_kind.removesuffix("-prompt"), _text(part.content))
                case "tool-call":
                    yield make_call(part.tool_call_id, part.tool_name, part.args)
                case "tool-return" | "builtin-tool-return":
                    yield ToolResult(part.tool_call_id, part.content)
                case "retry-prompt" if part.tool_name and isinstance(part.content, str):
                    yield ToolResult(part.tool_call_id, part.content)
                case "compaction":
                    yield Prompt(part.content, "untrusted") if part.content else UNSEEN
