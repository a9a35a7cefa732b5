"""Reads OpenAI Chat, OpenAI Responses and Anthropic messages into prompts, calls and results.

The three formats never use one shape for two things, so a message is read without knowing its API.
Anything that is not understood is skipped, and a call that is not understood is marked unreadable.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from holdwire.clients.decode import tool_name
from holdwire.model import Definition

Json = dict[str, Any]


class Prompt(Struct, frozen=True):
    text: str
    role: Literal["user", "system", "untrusted"]


class Said(Struct, frozen=True):
    """Text that the model wrote."""

    text: str


class ToolCall(Struct, frozen=True):
    id: str
    tool: str
    args: Json = {}
    unreadable: str = ""  # why, if it is


class ToolResult(Struct, frozen=True):
    id: str  # the call's
    value: Any


Item = Prompt | Said | ToolCall | ToolResult

CUT_OFF = "the call was cut off"
# Stands for content that the model reads and Holdwire cannot.
UNSEEN = Prompt("(content that only the provider can read)", "untrusted")

# The calls that a provider runs itself, and that a client only hears of.
_PROVIDERS_OWN = (
    rb"(?:server|mcp)_tool_use"
    rb"|(?:\w*search|code_interpreter|image_generation|mcp|clock|multi_agent|video_metadata|video_read)_call"
)
# A call, in the shape of any API. Quotes inside JSON strings are escaped, so text about calls never matches.
CARRIER = re.compile(
    rb'"(?:(?:tool|function)_?[cC]alls?|tool_?[uU]se|required_actions?)"\s*:\s*(?:\[\s*[^\]\s"]|\{\s*")'
    rb'|"type"\s*:\s*"(?!(?:%s)")[\w.-]{0,100}(?:tool[_-]?[uU]se|[_.-]call|Call|approval_request)"'
    % _PROVIDERS_OWN
)

# How clients introduce a summary that replaces earlier turns. The model wrote it, from anything it had read.
_SUMMARY = re.compile(
    r"this session is being continued from a previous conversation"
    r"|another language model started to solve this problem"
    r"|\A\W*(?:(?:here is|here's|this is|below is|the following is) )?(?:an? |the )?"
    r"(?:summary of (?:the |our )?(?:(?:earlier|previous|prior) )?"
    r"(?:conversation|session|chat|turns|messages)"
    r"|(?:(?:earlier|previous|prior) )?(?:conversation|session|chat|context|compaction) summary"
    r"|summary>|compacted )"
    r"|<(?:conversation[_-]summary|state_snapshot|compaction)\b"
)
# How clients without native tool calls put a tool's output into a user's message.
_OUTPUT = re.compile(
    r"<(?P<tag>(?:tool|function)[_-](?:results?|response|output)|observation|returncode|documents?"
    r"|search[_-]results?|(?:bash|local-command)-std(?:out|err)|task-notification|teammate-message"
    r"|user_shell_command|subagent_notification|file_content"
    r"|system-reminder(?=>\s*(?:result of calling|called the|note: )))[\s>]"
    r"|\n(?:observation:|execution result of \["
    r"|(?:tool|function|command) (?:result|output|response)s?\b[^\n:]{0,80}:"
    r"|\[[^\n]{1,300}?\] result:|web page content:"
    r"|--- content from referenced files ---|i ran the following shell command:)"
)
# The same in a system message. A system prompt often describes the labels above, so these are narrower.
_SYSTEM_OUTPUT = re.compile(
    r"\n(?:<system-reminder>\s*)?"
    r"(?:Result of calling the |Note: [^\n]{1,300} was modified|<task-notification>)"
)
_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def read(message: Any) -> Iterator[Item]:
    """What one message, or one item of a Responses input or output, holds."""
    if not isinstance(message, dict):
        return
    role, content = message.get("role"), message.get("content")
    if call := response_call(message):
        yield call
    elif role in ("tool", "function"):
        yield ToolResult(str(message.get("tool_call_id") or message.get("name") or ""), _result(content))
    elif role in ("system", "developer"):
        for text in _texts(content):
            yield from _system(text)
    elif role == "user":
        yield from _user(content)
    elif role == "assistant":
        yield from map(Said, _texts(content))
        for block in objects(content):
            yield from read_block(block)
        yield from map(chat_call, objects(message.get("tool_calls")))
        if isinstance(legacy := message.get("function_call"), dict):
            yield chat_call({"id": legacy.get("name"), "function": legacy})
    elif role is None:
        yield from _response_result(message)


def preamble(request: Json) -> list[Json]:
    """A request's system prompt, where it stands outside the list of messages, as messages."""
    return [
        {"role": "system", "content": request[key]} for key in ("system", "instructions") if key in request
    ]


def added_tools(message: Any) -> Any:
    """The tools that an item of a Responses input brings, as Codex sends them in the place of `tools`."""
    item = as_object(message)
    return item.get("tools") if item.get("type") in ("additional_tools", "tool_search_output") else None


def definitions(tools: Any) -> Iterator[tuple[str, Definition]]:
    """What a request's `tools` say about themselves, by name."""
    for tool in objects(tools):
        for member, definition in definitions(tool.get("tools")):  # a namespace
            yield _name({"name": member, "namespace": tool.get("name")}), definition
        inner = tool.get("function") or tool.get("custom") or tool
        if isinstance(inner, dict) and isinstance(name := inner.get("name"), str) and "tools" not in tool:
            schema = as_object(inner.get("parameters") or inner.get("input_schema"))
            yield name, Definition(str(inner.get("description") or ""), schema)


def mcp_definition(tool: Json) -> Definition:
    """What a tool says about itself in MCP's format. It may also name its `server`."""
    schema, annotations = as_object(tool.get("inputSchema")), as_object(tool.get("annotations"))
    return Definition(str(tool.get("description") or ""), schema, annotations, str(tool.get("server") or ""))


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def part(value: Any, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return as_object(value)


def make_call(id: Any, name: Any, arguments: Any) -> ToolCall:
    """A call from arguments that are an object, or an object's JSON text."""
    id = str(id or "")
    if not isinstance(name, str) or not name:
        return ToolCall(id, "unknown", unreadable="the call names no tool")
    try:
        if isinstance(arguments, str):
            arguments = _ARGUMENTS.decode(arguments.strip() or "{}")
    except (ValueError, RecursionError) as error:
        return ToolCall(id, name, unreadable=f"the arguments are cut off or are not JSON ({error})".lower())
    if arguments is None or isinstance(arguments, dict):
        return ToolCall(id, name, arguments or {})
    return ToolCall(id, name, unreadable="the arguments are not a JSON object")


class Repeated(ValueError):
    """Parsers disagree on which of two values counts, so a peer might act on one that was not judged."""


def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(joined := dict(pairs)) < len(pairs):
        raise Repeated("a key is given twice")
    return joined


_ARGUMENTS = json.JSONDecoder(object_pairs_hook=without_repeats)


def chat_call(call: Json) -> ToolCall:
    """An entry of a Chat Completions `tool_calls`."""
    function, custom = as_object(call.get("function")), as_object(call.get("custom"))
    if function and custom:
        return ToolCall(str(call.get("id")), "unknown", unreadable="the call is of two kinds at once")
    if custom:
        return make_call(call.get("id"), custom.get("name"), {"input": custom.get("input")})
    return make_call(call.get("id"), function.get("name"), function.get("arguments"))


def read_block(block: Json) -> Iterator[ToolCall | ToolResult | Prompt]:
    """The call or result in an Anthropic content block. Calls that the provider runs are left out."""
    kind = str(block.get("type"))
    if kind == "tool_use":
        yield make_call(block.get("id"), block.get("name"), block.get("input"))
    elif kind.endswith("tool_result") and not kind.startswith("tool_search"):
        yield ToolResult(str(block.get("tool_use_id") or ""), _result(block.get("content")))
    elif kind in ("document", "search_result", "compaction"):
        source = as_object(block.get("source"))
        text = source.get("data") if source.get("type") == "text" else None
        text = "\n".join(_texts(text or source.get("content") or block.get("content")))
        yield Prompt(text, "untrusted") if text else UNSEEN


def _name(item: Json) -> Any:
    name = item.get("name")
    return tool_name(str(item.get("namespace")), name) if name and isinstance(name, str) else name


def _shell(item: Json) -> tuple[str, Json]:
    action = as_object(item.get("action"))
    command = action.get("commands") or action.get("command")
    if "commands" in action and isinstance(command, list):
        command = "\n".join(map(str, command))
    extra = {"workdir": action.get("working_directory"), "env": action.get("env")}
    return "shell", {"command": command, **{key: value for key, value in extra.items() if value}}


def _patch(item: Json) -> tuple[str, Json]:
    operation = as_object(item.get("operation"))
    verb = {"create_file": "Add", "delete_file": "Delete"}.get(str(operation.get("type")), "Update")
    diff = str(operation.get("diff") or "").removesuffix("\n")
    lines = ["*** Begin Patch", f"*** {verb} File: {operation.get('path')}", diff, "*** End Patch"]
    return "apply_patch", {"command": "\n".join(filter(None, lines))}


# The Responses items that a client acts on, and how to get the tool and arguments out of each.
_RESPONSE_CALLS: dict[str, Callable[[Json], tuple[Any, Any]]] = {
    "function_call": lambda item: (_name(item), item.get("arguments")),
    "custom_tool_call": lambda item: (_name(item), {"input": item.get("input")}),
    "shell_call": _shell,
    "local_shell_call": _shell,
    "apply_patch_call": _patch,
    "computer_call": lambda item: ("computer", {k: item[k] for k in ("action", "actions") if item.get(k)}),
    "mcp_approval_request": lambda item: (
        f"mcp__{item.get('server_label')}__{item.get('name')}",
        item.get("arguments"),
    ),
    "tool_search_call": lambda item: ("tool_search", item.get("arguments")),
    "video_metadata_call": lambda item: ("get_video_metadata", {}),
    "video_read_call": lambda item: (
        "read_video",
        {k: item[k] for k in ("file_id", "video_id") if item.get(k)},
    ),
}
_PROVIDER_CALLS = ("program", "clock_call", "multi_agent_call")
_RUN_BY_EITHER = ("tool_search_call", "video_metadata_call", "video_read_call")
# The items that hold what a provider's own tool found, and the field with it.
_PROVIDER_RESULTS = {"mcp_call": "output", "file_search_call": "results", "code_interpreter_call": "outputs"}
_PROVIDER_OPAQUE = ("web_search_call", "compaction", "compaction_summary")


def response_call(item: Json) -> ToolCall | None:
    """The call in a Responses item, if the client is meant to act on it."""
    kind, id = str(item.get("type")), str(item.get("call_id") or item.get("id") or "")
    if kind in _RUN_BY_EITHER and item.get("execution") == "server":
        return None
    if unpack := _RESPONSE_CALLS.get(kind):
        call = make_call(id, *unpack(item))
        return ToolCall(id, call.tool, unreadable=CUT_OFF) if item.get("status") == "incomplete" else call
    if item.get("call_id") and not kind.endswith("_output") and kind not in _PROVIDER_CALLS:
        return ToolCall(id, kind, unreadable="this kind of call is not known to Holdwire")
    return None


def _response_result(item: Json) -> Iterator[Item]:
    kind, id = str(item.get("type")), str(item.get("call_id") or item.get("id") or "")
    if kind.endswith("_output") and kind not in ("tool_search_output", "clock_call_output"):
        yield ToolResult(id, _result(item.get("output", item.get("result"))))
    elif kind == "agent_message":  # from another of Codex's agents
        text = "\n".join(_texts(item.get("content")))
        yield Prompt(text, "untrusted") if text else UNSEEN
    elif kind in _PROVIDER_RESULTS and item.get(_PROVIDER_RESULTS[kind]):
        yield ToolResult(id, item[_PROVIDER_RESULTS[kind]])
    elif kind in _PROVIDER_RESULTS or kind in _PROVIDER_OPAQUE:
        yield UNSEEN


def _texts(content: Any) -> list[str]:
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return [text for text in texts if isinstance(text, str) and text]


def _result(content: Any) -> Any:
    """A result's content without the wrapping of its API, and without pictures."""
    wrappers = (
        "text",
        "input_text",
        "output_text",
        "image",
        "image_url",
        "input_image",
        "computer_screenshot",
    )
    parts = content if isinstance(content, list) else [content]
    if parts and all(isinstance(part, dict) and part.get("type") in wrappers for part in parts):
        return "\n".join(_texts(parts)) or "(a picture)"
    return "" if content is None else content


def _system(text: str) -> Iterator[Prompt]:
    output = _SYSTEM_OUTPUT.search("\n" + text)
    own = 0 if _SUMMARY.search(text.lower()) else output.start() if output else len(text)
    yield from (each for each in (Prompt(text[:own], "system"), Prompt(text[own:], "untrusted")) if each.text)


def _user(content: Any) -> Iterator[Item]:
    found = [item for block in objects(content) for item in read_block(block)]
    yield from (item for item in found if not isinstance(item, ToolCall))
    beside_result = any(isinstance(item, ToolResult) for item in found)
    announced = False  # an earlier block was the heading of a tool's output, and nothing more
    for text in _texts(content):
        if announced or (beside_result and text.lstrip().startswith("<system-reminder>")):
            yield Prompt(text, "untrusted")
            continue
        before, foreign, after = _split(text)
        announced = foreign.rstrip().endswith(":") and "\n" not in foreign.strip()
        prompts = (Prompt(before, "user"), Prompt(foreign, "untrusted"), Prompt(after, "user"))
        yield from (prompt for prompt in prompts if prompt.text.strip())


def _split(text: str) -> tuple[str, str, str]:
    """A user's text, cut around the part that the user did not write."""
    lowered = text.lower()
    if len(lowered) != len(text):
        lowered = text.translate(_LOWER)
    if _SUMMARY.search(lowered):
        return "", text, ""
    marks = list(_OUTPUT.finditer("\n" + lowered))
    if not marks:
        return text, "", ""
    start, end = max(marks[0].start() - 1, 0), len(text)
    # Output can forge a closing tag, but not the last one. `returncode` only heads the output.
    if (tag := marks[0]["tag"]) and tag != "returncode":
        closed = lowered.rfind(f"</{tag}>")
        if closed >= marks[-1].start():
            end = closed + len(tag) + 3
    return text[:start], text[start:end], text[end:]
