"""A guarded copy of each kind of tool. A call is checked when approval is considered, and as it runs."""

import copy
import dataclasses
import inspect
import json
import operator
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

import agents
from agents import ToolGuardrailFunctionOutput as Outcome
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from holdwire.clients import messages
from holdwire.clients.messages import UNSEEN, ToolCall, make_call
from holdwire.clients.results import readable
from holdwire.errors import HoldwireError
from holdwire.frameworks.openai_agents.runs import Runs
from holdwire.model import Decision


def guarded(tool: Any, runs: Runs, context: Any) -> Any:
    if isinstance(tool, agents.FunctionTool):
        return _function(tool, runs)
    if isinstance(tool, agents.ShellTool) and tool.executor:
        return _kept(tool, runs, _shell)
    if isinstance(tool, agents.LocalShellTool):
        return _local_shell(tool, runs)
    if isinstance(tool, agents.ApplyPatchTool):
        return _kept(tool, runs, _patch)
    if isinstance(tool, agents.CustomTool):
        return _custom(tool, runs)
    # These two only lead to calls of the tools above.
    if not isinstance(tool, agents.ToolSearchTool | agents.ProgrammaticToolCallingTool):
        runs.adapter.admit(tool.name)
        runs.conversation(context).tell([UNSEEN])
    return tool


def _kept(tool: Any, runs: Runs, make: Callable[[Any, Runs], Any]) -> Any:
    """The same copy for as long as the tool is unchanged, or the SDK refuses to resume its calls."""
    source = [runs, tool, *(getattr(tool, field.name) for field in dataclasses.fields(tool))]
    made_from, copied = getattr(tool, "_holdwire", ((), None))
    if copied is None or any(map(operator.is_not, made_from, source)):
        copied = make(tool, runs)
        tool._holdwire = source, copied
    return copied


async def settle_unparsed(tools: list[Any], context: Any, output: list[Any]) -> None:
    """The SDK pauses for blank or broken arguments without consulting `needs_approval`, so answer ahead."""
    items = [item for item in output if getattr(item, "type", "") == "function_call"]
    uses = Counter(item.name for item in items)
    for item in items:
        blank = not item.arguments.strip()
        # The answer is set on this turn's copy of the tool, so it must be this call's alone.
        if uses[item.name] == 1 and (blank or make_call("", item.name, item.arguments).unreadable):
            named = [
                each for each in tools if isinstance(each, agents.FunctionTool) and each.name == item.name
            ]
            if len(named) == 1 and callable(ask := named[0].needs_approval):
                named[0].needs_approval = blank and await ask(context, {}, item.call_id)


async def _pauses(runs: Runs, context: Any, call: ToolCall, own: Callable[[], Awaitable[bool]]) -> bool:
    conversation = runs.conversation(context)
    decision = await conversation.acheck(call)
    conversation.suspend(call.id)
    pauses = decision.verdict == "hold" or (decision.allowed and await own())
    if pauses:
        runs.pause(context, call, decision)
    return pauses


def _approval(own: Any, runs: Runs, read: Callable[[Any, str], ToolCall]) -> Any:
    async def needs_approval(context: Any, request: Any, id: str) -> bool:
        async def asks() -> bool:
            return bool(await _awaited(own(context, request, id) if callable(own) else own))

        return await _pauses(runs, context, read(request, id), asks)

    return needs_approval


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def _decide(runs: Runs, context: Any, call: ToolCall) -> Decision:
    """The SDK is about to run the call. A standing "always approve" never paused, so it lifts no hold."""
    try:
        approved = runs.take_up(context, call)
    except HoldwireError as error:
        return runs.conversation(context).session.fail(call.tool, error)
    conversation = runs.conversation(context)
    decision = await conversation.acheck(call)
    return conversation.answer(decision, True) if approved else await conversation.aask(decision)


async def _run(runs: Runs, context: Any, call: ToolCall, run: Callable[[], Any], instead: Any = str) -> Any:
    """`instead` makes the tool's kind of result from a text."""
    if not (decision := await _decide(runs, context, call)).allowed:
        return instead(decision.message)
    conversation = runs.conversation(context)
    with conversation.running(call):
        result = await _awaited(run())
    return result if (shown := conversation.observe(call, _readable(result))) is None else instead(shown)


def _readable(result: Any) -> Any:
    if isinstance(result, agents.ShellResult):
        return "\n".join(text for each in result.output for text in (each.stdout, each.stderr) if text)
    if isinstance(result, agents.ApplyPatchResult):
        return result.output
    parts = result if isinstance(result, list) else [result]
    if parts and all(isinstance(part, agents.ToolOutputText) for part in parts):
        return "\n".join(part.text for part in parts)
    is_block = isinstance(result, dict) and result.keys() == {"type", "text"}
    return readable([result] if is_block else result, structured=True)


def _function(tool: Any, runs: Runs) -> Any:
    hints = tool.mcp_annotations.model_dump(by_alias=True) if tool.mcp_annotations else None
    runs.adapter.describe(tool.name, tool.description, tool.params_json_schema, hints)

    def read(id: str, arguments: Any) -> ToolCall:
        # Again, as another agent may have a tool of this name.
        runs.adapter.describe(tool.name, tool.description, tool.params_json_schema, hints)
        return make_call(id, tool.name, arguments)

    async def needs_approval(context: Any, params: dict[str, Any], id: str) -> bool:
        async def own() -> bool:
            # The SDK also pauses when validation would change the arguments, and has no public way to ask.
            evaluation = await evaluate_function_tool_approval(tool, context, json.dumps(params), id)
            return bool(evaluation.outcome != "invoke")

        return await _pauses(runs, context, read(id, params), own)

    async def before(data: Any) -> Any:
        context = data.context
        decision = await _decide(runs, context, read(context.tool_call_id, context.tool_arguments))
        return Outcome.allow() if decision.allowed else Outcome.reject_content(decision.message)

    async def invoke(context: ToolContext, arguments: str) -> Any:
        with runs.conversation(context).running(make_call(context.tool_call_id, tool.name, arguments)):
            return await tool.on_invoke_tool(context, arguments)

    async def after(data: Any) -> Any:
        context = data.context
        call = make_call(context.tool_call_id, tool.name, context.tool_arguments)
        shown = runs.conversation(context).observe(call, _readable(data.output))
        return Outcome.allow() if shown is None else Outcome.reject_content(shown)

    copied = copy.copy(tool)
    copied.needs_approval, copied.on_invoke_tool = needs_approval, invoke
    copied.tool_input_guardrails = [
        *(tool.tool_input_guardrails or ()),
        agents.ToolInputGuardrail(before, "holdwire"),
    ]
    copied.tool_output_guardrails = [
        *(tool.tool_output_guardrails or ()),
        agents.ToolOutputGuardrail(after, "holdwire"),
    ]
    return copied


def _item(**item: Any) -> ToolCall:
    """Named as the proxy names the same item, so that one policy serves both."""
    return messages.response_call(item) or ToolCall("", "unknown", unreadable="the call is of no known kind")


def _shell(tool: Any, runs: Runs) -> Any:
    def read(action: Any, id: str) -> ToolCall:
        return _item(type="shell_call", call_id=id, action={"commands": list(action.commands)})

    async def executor(request: Any) -> Any:
        call = read(request.data.action, request.data.call_id)
        return await _run(runs, request.ctx_wrapper, call, lambda: tool.executor(request))

    return dataclasses.replace(
        tool, executor=executor, needs_approval=_approval(tool.needs_approval, runs, read)
    )


def _local_shell(tool: Any, runs: Runs) -> Any:
    async def executor(request: Any) -> Any:
        call = _item(**request.data.model_dump())
        return await _run(runs, request.ctx_wrapper, call, lambda: tool.executor(request))

    return dataclasses.replace(tool, executor=executor)


def _custom(tool: Any, runs: Runs) -> Any:
    def read(text: str, id: str) -> ToolCall:
        runs.adapter.describe(tool.name, tool.description, None, None)
        if hasattr(tool, "parse_custom_input") and text.lstrip().startswith(("{", "[")):
            return ToolCall(id, tool.name, unreadable="the patch is JSON; begin it with `*** Begin Patch`")
        return make_call(id, tool.name, {"input": text})

    async def invoke(context: ToolContext, text: str) -> Any:
        return await _run(
            runs, context, read(text, context.tool_call_id), lambda: tool.on_invoke_tool(context, text)
        )

    # A subclass, such as a sandbox's `apply_patch`, has a constructor and a way to ask of its own.
    copied, ask = copy.copy(tool), _approval(tool.runtime_needs_approval(), runs, read)
    copied.on_invoke_tool, copied.runtime_needs_approval = invoke, lambda: ask
    return copied


def _operation(operation: Any, id: str) -> ToolCall:
    move = f"*** Move to: {operation.move_to}\n" if operation.move_to else ""
    described = {"type": operation.type, "path": operation.path, "diff": move + (operation.diff or "")}
    return _item(type="apply_patch_call", call_id=id, operation=described)


class _Editor:
    def __init__(self, editor: Any, runs: Runs) -> None:
        self._editor = editor
        self._runs = runs

    async def _apply(self, operation: Any) -> Any:
        call, apply = _operation(operation, operation.call_id), getattr(self._editor, operation.type)
        return await _run(self._runs, operation.ctx_wrapper, call, lambda: apply(operation), _failed)

    create_file = update_file = delete_file = _apply


def _failed(text: str) -> Any:
    return agents.ApplyPatchResult(status="failed", output=text)


def _patch(tool: Any, runs: Runs) -> Any:
    editor = _Editor(tool.editor, runs)
    return dataclasses.replace(
        tool, editor=editor, needs_approval=_approval(tool.needs_approval, runs, _operation)
    )
