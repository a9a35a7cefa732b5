"""Plays a client: writes a call as it would, runs a hook's shell line, and reads the outcome as it would."""

import json
import subprocess
from typing import Any, NamedTuple

from holdwire.clients.catalogue import Client
from holdwire.clients.events import HookOutput, Kind

# By client: its shell tool, that tool's argument, and the keys of a reply's verdict and reason.
_CLAUDE = ("Bash", "command", "permissionDecision", "permissionDecisionReason")
_WORDS = {
    "claude-code": _CLAUDE,
    "codex": _CLAUDE,
    "cursor": ("Shell", "command", "permission", "agent_message"),
    "gemini": ("run_shell_command", "command", "decision", "reason"),
    "copilot": ("bash", "command", "permissionDecision", "permissionDecisionReason"),
    "antigravity": ("run_command", "CommandLine", "decision", "reason"),
}


class HookOutcome(NamedTuple):
    verdict: str  # allow, ask or deny
    reason: str = ""


def shell(client: Client, command: str) -> tuple[str, dict[str, Any]]:
    tool, argument, _, _ = _WORDS[client.name]
    return tool, {argument: command}


def hook_for(client: Client, kind: Kind, tool: str = "") -> str | None:
    """The first of the client's hooks that decides an event of this kind."""
    if client.name == "cursor" and kind == "call" and tool != "Shell":
        return "beforeMCPExecution" if tool.startswith("MCP:") else "preToolUse"
    return next((hook for hook in client.hooks if client.hooks[hook] == kind), None)


def payload(
    client: Client, hook: str, session: str, cwd: str, tool: str = "", args: Any = None, text: str = ""
) -> dict[str, Any]:
    """A hook's input. `text` is the prompt, the result or the error, whichever the hook takes."""
    fields: dict[str, Any]
    result: dict[str, Any]
    kind, failed = client.hooks[hook], hook.endswith("Failure")
    if client.name == "antigravity":
        fields = {
            "conversationId": session,
            "workspacePaths": [cwd],
            "toolCall": {"name": tool, "args": args},
        }
        return {**fields, "result" if kind == "result" else "lastUserInput": text}
    if client.name == "copilot":
        fields = {"sessionId": session, "cwd": cwd}
        call = {"toolName": tool, "toolArgs": json.dumps(args)}
        result = (
            {"error": text} if failed else {"toolResult": {"resultType": "success", "textResultForLlm": text}}
        )
    elif client.name == "cursor":
        fields = {"conversation_id": session, "workspace_roots": [cwd], "hook_event_name": hook}
        call = {"tool_name": tool, "tool_input": args}
        if hook == "beforeShellExecution":
            call = {**args, "cwd": cwd}
        elif hook == "beforeMCPExecution":
            call = {"tool_name": tool.removeprefix("MCP:"), "tool_input": json.dumps(args)}
        result = {"error_message": text} if failed else {"tool_output": json.dumps(text)}
        if hook == "beforeReadFile":
            call, result = {"file_path": args.get("file_path", f"{cwd}/README.md")}, {"content": text}
    else:
        fields = {"session_id": session, "cwd": cwd, "hook_event_name": hook, "permission_mode": "default"}
        call = {"tool_name": tool, "tool_input": args}
        response = {"llmContent": text} if client.name == "gemini" else text
        result = {"error": text} if failed else {"tool_response": response}
    rest: dict[str, dict[str, Any]] = {"prompt": {"prompt": text}, "call": call, "result": {**call, **result}}
    return {**fields, **rest.get(kind, {})}


def run(line: str, data: bytes, timeout: float) -> HookOutput:
    done = subprocess.run(
        ["/bin/sh", "-c", line], input=data, capture_output=True, timeout=timeout, check=False
    )
    return HookOutput(
        (done.stderr if done.returncode else done.stdout).decode(errors="replace"), done.returncode
    )


def outcome(client: Client, reply: HookOutput) -> HookOutcome:
    """Whatever is not a clear refusal counts as `allow`, as it does in the laxest client."""
    if reply.status:
        return HookOutcome("deny" if reply.status == 2 and reply.text.strip() else "allow", reply.text)
    _, _, verdict, reason = _WORDS[client.name]
    try:
        fields = json.loads(reply.text)
        if client.name in ("claude-code", "codex"):
            fields = fields["hookSpecificOutput"]
        return HookOutcome(fields[verdict].removeprefix("force_"), fields.get(reason, ""))
    except (ValueError, LookupError, TypeError, AttributeError):
        return HookOutcome("allow")
