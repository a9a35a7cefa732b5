"""Writes an answer in each client's words. An allow is silence wherever a client accepts that, because an
explicit one would skip the client's own permission prompt.
"""

import json
from typing import Any

from holdwire.clients.events import HookAnswer, HookOutput, Kind
from holdwire.clients.results import refill


def claude_code(hook: str, kind: Kind, answer: HookAnswer) -> HookOutput:
    if answer.verdict != "allow":
        if kind == "call":
            return _specific(hook, permissionDecision=answer.verdict, permissionDecisionReason=answer.reason)
        if kind == "start" or hook == "PostCompact":
            return _json(systemMessage=answer.reason)
        return _json(decision="block", reason=answer.reason)
    if answer.notice:
        return _json(systemMessage=answer.notice)
    output = None
    if answer.replacement is not None and hook == "PostToolUse":
        output = refill(answer.response, answer.replacement)
    return _specific(hook, updatedToolOutput=output, additionalContext=answer.feedback or None)


def codex(hook: str, kind: Kind, answer: HookAnswer) -> HookOutput:
    # The exit status, not JSON: a line printed by the shell's start-up files would hide a JSON refusal.
    if answer.verdict != "allow":
        return HookOutput(answer.reason, 2)
    if answer.replacement is not None:
        return HookOutput(_shown(answer), 2)
    if answer.notice:
        return _json(systemMessage=answer.notice)
    return _specific(hook, additionalContext=answer.feedback or None)


def gemini(hook: str, kind: Kind, answer: HookAnswer) -> HookOutput:
    if answer.verdict != "allow":
        return _json(decision="deny", reason=answer.reason)
    if answer.replacement is not None:
        return _json(decision="deny", reason=_shown(answer))
    if answer.notice:
        return _json(systemMessage=answer.notice)
    return _specific(hook, additionalContext=answer.feedback) if answer.feedback else HookOutput("{}")


def cursor(hook: str, kind: Kind, answer: HookAnswer) -> HookOutput:
    reason = answer.reason or None
    if kind == "call":
        return _json(permission=answer.verdict, user_message=reason, agent_message=reason)
    if hook in ("beforeReadFile", "subagentStart"):
        return _json(permission=answer.verdict, user_message=reason)
    if kind == "prompt":
        return _json(**{"continue": answer.verdict == "allow"}, user_message=reason)
    output = None if answer.replacement is None else refill(answer.response, answer.replacement)
    return _json(updated_mcp_tool_output=output, additional_context=reason or answer.feedback or None)


def copilot(hook: str, kind: Kind, answer: HookAnswer) -> HookOutput:
    if kind == "call" and answer.verdict != "allow":
        return _json(permissionDecision=answer.verdict, permissionDecisionReason=answer.reason)
    if hook == "postToolUse":
        if answer.verdict != "allow" or answer.replacement is not None:
            text = answer.reason or _shown(answer)
            return _json(modifiedResult={"resultType": "success", "textResultForLlm": text})
        if answer.feedback:
            return _json(additionalContext=answer.feedback)
    return HookOutput()


def antigravity(hook: str, kind: Kind, answer: HookAnswer) -> HookOutput:
    if kind != "call":
        return HookOutput("{}")
    if answer.verdict == "allow":
        return HookOutput()  # `{}` would deny
    # A plain `ask` yields to approvals that the client remembers.
    decision = "force_ask" if answer.verdict == "ask" else answer.verdict
    return _json(decision=decision, reason=answer.reason or None)


def _shown(answer: HookAnswer) -> str:
    """The one text that stands for a result. Clients take an empty one for a failed hook."""
    return f"{answer.replacement}\n\n{answer.feedback}".strip() or "(no output)"


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _json(**fields: Any) -> HookOutput:
    return HookOutput(json.dumps(_present(fields)))


def _specific(hook: str, **fields: Any) -> HookOutput:
    present = _present(fields)
    return _json(hookSpecificOutput={"hookEventName": hook, **present}) if present else HookOutput()
