"""The Claude Agent SDK, through Claude Code's hooks. A hold goes to `can_use_tool`, where there is one."""

import dataclasses
import json
from typing import Any, Unpack

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, PermissionResultAllow, PermissionResultDeny

from holdwire.clients import decode, encode
from holdwire.clients.events import Event, HookAnswer, Kind
from holdwire.clients.messages import Prompt, ToolCall
from holdwire.core import rulings
from holdwire.core.authorship import Authorship
from holdwire.core.guard import Guard
from holdwire.frameworks.adapter import Adapter, Options
from holdwire.frameworks.conversation import CALLER, Conversation, said
from holdwire.model import Decision

_HOOKS: dict[str, Kind] = {
    "UserPromptSubmit": "prompt",
    "PostCompact": "prompt",
    "PreToolUse": "call",
    "PreSkillShellCommand": "call",
    "PostToolUse": "result",
    "PostToolUseFailure": "result",
}
_SUBAGENTS = ("Agent", "Task")
_FORKED = Prompt(decode.FORKED, "untrusted")
_SLACK_SECONDS = 600  # beyond `wait`, for the guard's approver. A hook that times out blocks its call.


def protect(options: ClaudeAgentOptions, guard: Guard, **settings: Unpack[Options]) -> ClaudeAgentOptions:
    """A copy of `options` whose every tool call is guarded, those of subagents included."""
    adapter = Adapter(guard, "claude-agent-sdk", **settings)
    hooks = _Hooks(adapter, options)
    matchers = dict(options.hooks or {})
    for name in _HOOKS:
        matcher = HookMatcher(hooks=[hooks.answer], timeout=adapter.wait + _SLACK_SECONDS, on_failure="block")
        matchers[name] = [*matchers.get(name, ()), matcher]
    return dataclasses.replace(
        options, hooks=matchers, can_use_tool=options.can_use_tool and hooks.can_use_tool
    )


class _Hooks:
    def __init__(self, adapter: Adapter, options: ClaudeAgentOptions) -> None:
        self._adapter = adapter
        self._options = options
        self._checked: dict[str, tuple[Conversation, Decision, str]] = {}  # by call, with its folder
        self._described: set[str] = set()

    async def answer(self, payload: dict[str, Any], _id: str | None, _context: object) -> Any:
        """Never raises, because older clients run the tool when a hook does."""
        hook = str(payload.get("hook_event_name"))
        kind = _HOOKS.get(hook, "call")
        try:
            answer = await self._answer(kind, decode.claude_code(hook, kind, payload))
        except Exception as error:
            answer = HookAnswer("deny", f"Holdwire could not check this: {rulings.explain(error)[0]}")
        return json.loads(encode.claude_code(hook, kind, answer).text or "{}")

    async def _answer(self, kind: Kind, event: Event) -> HookAnswer:
        conversation = self._adapter.conversation(event.session, event.cwd)
        call = ToolCall(event.call_id, event.tool, event.args)
        authorship = Authorship(conversation.session)
        if kind == "prompt":
            system = self._options.system_prompt
            conversation.tell(
                said("system", system.get("append", "") if isinstance(system, dict) else system)
            )
            if self._options.fork_session:
                conversation.tell([_FORKED])
            authorship.submitted(event.prompts, delegated=CALLER.get() is not None)
            return HookAnswer()
        if kind == "result":
            self._checked.pop(call.id, None)
            return HookAnswer(replacement=conversation.observe(call, event.result), response=event.response)
        authorship.called(event.tool, event.args)
        await self._describe()
        decision = await conversation.acheck(call, event.cwd)
        if call.tool in _SUBAGENTS:
            conversation.tell([Prompt(str(call.args.get("prompt") or ""), "untrusted")])
        asks = bool(self._options.can_use_tool) and event.can_ask
        if not asks:
            decision = await conversation.aask(decision)
        elif decision.verdict != "deny":
            self._checked[call.id] = conversation, decision, event.cwd
        if decision.allowed:
            return HookAnswer()
        return HookAnswer("ask" if asks and decision.verdict == "hold" else "deny", decision.message)

    async def can_use_tool(self, tool: str, args: dict[str, Any], context: Any) -> Any:
        """The application's own callback. Its answer settles a hold, and an edited call is checked anew."""
        checked = self._checked.pop(context.tool_use_id, None)
        result = await self._options.can_use_tool(tool, args, context)
        if checked is None:
            return result
        conversation, decision, cwd = checked
        approved = isinstance(result, PermissionResultAllow)
        if approved and result.updated_input not in (None, args):
            decision = await conversation.acheck(
                ToolCall(context.tool_use_id, tool, result.updated_input), cwd
            )
        decision = conversation.answer(decision, approved)
        return PermissionResultDeny(message=decision.message) if approved and not decision.allowed else result

    async def _describe(self) -> None:
        """Hooks carry no definitions, but a server in this process can be asked for its own."""
        servers = self._options.mcp_servers
        for name, server in servers.items() if isinstance(servers, dict) else ():
            prefix = f"mcp__{name}__"
            if server.get("type") == "sdk" and name not in self._described:
                from mcp import Client  # late, as few calls need it

                async with Client(server["instance"]) as client:
                    for each in (await client.list_tools()).tools:
                        hints = each.annotations.model_dump(by_alias=True) if each.annotations else None
                        self._adapter.describe(prefix + each.name, each.description, each.input_schema, hints)
                self._described.add(name)
