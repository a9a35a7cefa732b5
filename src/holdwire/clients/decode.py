"""Reads each client's hook input into an Event. Arguments pass as the client gave them."""

import contextlib
import json
import re
from typing import Any

from holdwire.clients.events import Event, Kind, Malformed
from holdwire.clients.results import has_media, readable

Payload = dict[str, Any]

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# The result of these only repeats the call, and an agent's own words must not come back as evidence.
_ECHOES = frozenset({"Write", "Edit", "MultiEdit", "NotebookEdit", "TodoWrite"})
FORKED = "This session continues another one, whose history is unknown."
# How clients frame what a background task, another agent or an outside channel says.
_RELAYED = re.compile(
    r"\s*+(?:<(?:task-notification|teammate-message|cross-session-message|agent-message|channel"
    r"|system_notification|subagent_notification)[\s>]|\[Message from )"
)
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]++)"|([^\s#]++))')
# Codex gives its hooks a tool's namespace and name with nothing between them.
_CODEX_NAMESPACE = re.compile(r"(collaboration|multi_agent_v1|clock)([a-z]\w*)")
_GEMINI_FILES = "--- Content from referenced files ---"


def parse(data: bytes) -> Payload:
    try:
        payload = _loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise Malformed(f"it is not JSON ({error})") from None
    if not isinstance(payload, dict):
        raise Malformed("it is not a JSON object")
    return payload


def claude_code(hook: str, kind: Kind, payload: Payload) -> Event:
    if "cursor_version" in payload:  # Cursor runs Claude Code's hooks too, and names these two its own way
        session, cwd = _cursor_session(payload)[:2]
        payload = {**payload, "session_id": session, "cwd": cwd}
    # Cursor, and Copilot with its timestamp, may not enforce a prompt. `dontAsk` refuses without showing one.
    borrowed = "cursor_version" in payload or ("timestamp" in payload and "permission_mode" not in payload)
    can_ask = hook == "PreToolUse" and not borrowed and payload.get("permission_mode") != "dontAsk"
    return claude_like(hook, kind, payload)._replace(can_ask=can_ask)


def codex(hook: str, kind: Kind, payload: Payload) -> Event:
    if glued := _CODEX_NAMESPACE.fullmatch(str(payload.get("tool_name"))):
        payload = {**payload, "tool_name": tool_name(glued[1], glued[2])}
    return claude_like(hook, kind, payload)


def tool_name(namespace: str, name: str) -> str:
    """One name at every door for a tool in a namespace of OpenAI's, so that one policy serves them all.

    It has the namespace where that is an MCP server, or where the name alone would say that mail is sent.
    """
    if namespace.startswith("mcp__"):
        return f"{namespace.removesuffix('__')}__{name}"
    return f"{namespace}_{name}" if (namespace, name) == ("collaboration", "send_message") else name


def gemini(hook: str, kind: Kind, payload: Payload) -> Event:
    event = _session(payload)
    if kind == "prompt":
        typed, _, files = _text(payload, "prompt").partition(_GEMINI_FILES)
        return event._replace(prompts=((typed, "user"), (files, "untrusted")))
    event = event._replace(tool=_name(payload, "tool_name"), args=_arguments(payload, "tool_input"))
    if kind == "result":
        content = _object(payload, "tool_response").get("llmContent")
        return event._replace(result=readable(content), unseen=has_media(content))
    return event


def cursor(hook: str, kind: Kind, payload: Payload) -> Event:
    event = _cursor_session(payload)
    if kind == "prompt":
        listed = payload.get("attachments")
        files = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        attached = tuple(_optional(each, "file_path") for each in files if each.get("type") == "file")
        return _prompted(event, _text(payload, "prompt"))._replace(attached=attached, unseen=bool(files))
    if hook == "subagentStart":
        ids = (event.session, _optional(payload, "subagent_id"), _optional(payload, "tool_call_id"))
        parent = _optional(payload, "parent_conversation_id") or event.session
        return event._replace(
            session=parent,
            children=tuple(id for id in ids if id and id != parent),
            prompts=((_optional(payload, "task"), "untrusted"),),
        )
    if hook == "beforeReadFile":  # it runs after the read, and no other hook gets the content
        read = {"file_path": _text(payload, "file_path")}
        return event._replace(tool="Read", args=read, result=_text(payload, "content"), more=True)
    if hook == "beforeShellExecution":
        return event._replace(tool="Shell", args={"command": _text(payload, "command")}, can_ask=True)
    tool, args = _name(payload, "tool_name"), _arguments(payload, "tool_input")
    if hook == "beforeMCPExecution":  # Cursor takes `ask` here, and runs the tool
        return event._replace(tool=f"MCP:{tool.removeprefix('MCP:')}", args=args)
    if hook == "preToolUse":
        return event._replace(tool=tool, args=args, preview=tool == "Shell" or tool.startswith("MCP:"))
    response = payload.get("tool_output", payload.get("error_message"))
    if isinstance(response, str):
        with contextlib.suppress(ValueError):
            response = _loads(response)
    return event._replace(
        tool=tool,
        args={"command": args.get("command")} if tool == "Shell" else args,
        result=readable(response, structured=tool.startswith("MCP:")),
        response=response,
        maybe_refused=hook == "postToolUseFailure",
        unseen=tool in ("Fetch", "Grep") or has_media(response),
    )


def copilot(hook: str, kind: Kind, payload: Payload) -> Event:
    event = Event(
        _name(payload, "sessionId"), _text(payload, "cwd"), parent=_optional(payload, "parentAgentId")
    )
    if kind == "prompt":
        return _prompted(event, _text(payload, "prompt"))
    event = event._replace(
        tool=_name(payload, "toolName"), args=_arguments(payload, "toolArgs"), can_ask=True
    )
    if kind == "call":
        return event
    if hook == "postToolUse":
        result = _object(payload, "toolResult")
        return event._replace(result=readable(result.get("textResultForLlm")), unseen=has_media(result))
    return event._replace(result=readable(payload.get("error")), maybe_refused=True)


def antigravity(hook: str, kind: Kind, payload: Payload) -> Event:
    session, step = _name(payload, "conversationId"), str(payload.get("stepIdx", ""))
    parent = _optional(payload, "rootConversationId")
    if parent in ("", session):
        parent = _optional(payload, "parentConversationId")
    event = Event(
        session,
        _first(payload, "workspacePaths"),
        parent=parent,
        call_id=f"{session}:{step}" if parent and step else step,  # each conversation counts its own steps
        result=readable(payload.get("result") or payload.get("error")),
        maybe_refused=bool(payload.get("error")),
        unseen=kind == "result" and "result" not in payload,
    )
    if kind == "result" and not payload.get("toolCall"):
        return event
    call = _object(payload, "toolCall")
    tool, args = _name(call, "name"), _arguments(call, "args")
    if tool == "call_mcp_tool":  # every MCP tool is called through this one
        tool = f"mcp__{_optional(args, 'ServerName') or 'server'}__{_name(args, 'ToolName')}"
        args = _arguments(args, "Arguments") if args.get("Arguments") else {}
    # There is no hook for prompts: newer versions repeat the latest one with each call.
    if payload.get("lastUserInput"):
        event = _prompted(event, _text(payload, "lastUserInput"))._replace(attached=())
    return event._replace(tool=tool, args=args, can_ask=True)


def claude_like(hook: str, kind: Kind, payload: Payload) -> Event:
    """What Codex's hooks share with Claude Code's."""
    event = _session(payload)
    if kind == "start":
        return event._replace(prompts=((FORKED, "untrusted"),) if payload.get("source") == "fork" else ())
    if kind == "settings":
        return event._replace(path=str(payload.get("file_path") or ""))
    if hook == "PostCompact":
        return event._replace(prompts=((readable(payload.get("compact_summary")), "untrusted"),))
    if kind == "prompt":
        typed = (payload.get("source") or "user") in ("user", "sdk") and not payload.get("agent_id")
        return _prompted(event, _text(payload, "prompt"), typed)
    tool = _name(payload, "tool_name")
    event = event._replace(
        tool=tool, args=_arguments(payload, "tool_input"), call_id=str(payload.get("tool_use_id") or "")
    )
    if kind == "call":
        return event
    response = payload.get("tool_response", payload.get("error"))
    if tool == "AskUserQuestion" and isinstance(response, dict) and "answers" in response:
        # The rest repeats the agent's questions, and every option.
        return event._replace(result={"answers": response["answers"]}, response=response)
    result = "" if tool in _ECHOES else readable(response, structured=tool.startswith("mcp__"))
    return event._replace(result=result, response=response, unseen=has_media(response))


def _prompted(event: Event, text: str, typed: bool = True) -> Event:
    role = "user" if typed and not _RELAYED.match(text) else "untrusted"
    paths = (quoted or bare.rstrip(".,;:!?)") for quoted, bare in _MENTION.findall(text))
    return event._replace(prompts=((text, role),), attached=tuple(dict.fromkeys(filter(None, paths))))


def _session(payload: Payload) -> Event:
    return Event(
        _name(payload, "session_id"),
        _text(payload, "cwd"),
        # From Copilot and from Cursor, when they run Claude Code's hooks.
        parent=_optional(payload, "parent_agent_id") or _optional(payload, "parent_tool_call_id"),
        transcript=_optional(payload, "transcript_path"),
    )


def _cursor_session(payload: Payload) -> Event:
    cwd = _text(payload, "cwd") if payload.get("cwd") else _first(payload, "workspace_roots")
    return Event(_name(payload, "conversation_id"), cwd, parent=_optional(payload, "parent_tool_call_id"))


def _loads(text: str) -> Any:
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):  # JavaScript cuts long output in the middle of a character
            whole = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
            value = json.loads(whole.decode("utf-16", "replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value


def _text(payload: Payload, key: str) -> str:
    value = payload.get(key)
    if not isinstance(value, str):
        raise Malformed(f"`{key}` is missing or is not a string")
    return value


def _optional(payload: Payload, key: str) -> str:
    return "" if payload.get(key) is None else _text(payload, key)


def _name(payload: Payload, key: str) -> str:
    if not (value := _text(payload, key)):
        raise Malformed(f"`{key}` is empty")
    return value


def _object(payload: Payload, key: str) -> Payload:
    value = payload.get(key)
    if not isinstance(value, dict):
        raise Malformed(f"`{key}` is missing or is not an object")
    return value


def _first(payload: Payload, key: str) -> str:
    paths = payload.get(key)
    return paths[0] if isinstance(paths, list) and paths and isinstance(paths[0], str) else ""


def _arguments(payload: Payload, key: str) -> Payload:
    """An object, or one in a JSON string. A patch is the only free text that a client's tool takes."""
    value = payload.get(key)
    if not isinstance(value, str):
        return _object(payload, key)
    if value.lstrip().startswith("*** Begin Patch"):
        return {"input": value}
    try:
        return _object({key: _loads(value or "{}")}, key)
    except ValueError:
        raise Malformed(f"`{key}` is not a JSON object") from None
