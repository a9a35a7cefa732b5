"""The ask-first server: the check itself as an MCP tool, beside the write broker.

It cannot stop an agent that does not ask.
"""

import os

import msgspec

from holdwire import __version__
from holdwire.clients.messages import part
from holdwire.doors.mcp import messages
from holdwire.doors.mcp.client import McpClient
from holdwire.doors.mcp.messages import Lines, Message, Unreadable
from holdwire.doors.mcp.stdio import CHUNK, write_line
from holdwire.errors import HoldwireError
from holdwire.repo import tool as broker

HANDSHAKES = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS = "2026-07-28"
_UNSUPPORTED_VERSION = -32022
_FIELDS = ("id", "verdict", "rule", "source", "reason", "remedy")
_INFO = {"name": "holdwire", "version": __version__}
_CACHED = {"ttlMs": 0, "cacheScope": "private"}

TOOL = {
    "name": "check",
    "description": (
        "Asks the Holdwire firewall whether an action may run, and runs nothing. `allow`: go ahead. "
        "`hold`: a person must approve it first, as the remedy says. `deny`: go on without it."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "tool": {"type": "string", "description": "The tool's name; `shell` for a command."},
            "args": {"type": "object", "description": 'Its exact arguments, such as {"command": "ls"}.'},
            "cwd": {"type": "string", "description": "The folder in which it would run."},
        },
        "required": ["tool", "args"],
        "additionalProperties": False,
    },
    "outputSchema": {
        "type": "object",
        "properties": {field: {"type": "string"} for field in _FIELDS},
        "required": list(_FIELDS),
    },
}


class _Question(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    args: Message
    cwd: str | None = None


def run(client: McpClient) -> None:
    lines, chunk = Lines(), b"\n"
    while chunk:
        chunk = os.read(0, CHUNK)
        for line in lines.feed(chunk or b"\n"):
            if reply := answer(client, line):
                write_line(reply)


def answer(client: McpClient, line: bytes | None) -> bytes | None:
    try:
        request = messages.from_client(line)
    except Unreadable as error:
        return messages.error(error.id, error.code, f"a message was refused: {error.message}")
    if messages.request_id(request) is None:
        return None
    method, params = request["method"], part(request, "params")
    version = part(params, "_meta").get(messages.VERSION_KEY)
    if version not in (None, STATELESS):
        data = {"supported": [STATELESS, *HANDSHAKES], "requested": version}
        refusal = {"code": _UNSUPPORTED_VERSION, "message": "unsupported protocol version", "data": data}
        return messages.encode({"jsonrpc": "2.0", "id": request["id"], "error": refusal})
    body: Message = {"capabilities": {"tools": {}}}
    if method == "initialize":
        wanted = params.get("protocolVersion")
        body |= {"protocolVersion": wanted if wanted in HANDSHAKES else HANDSHAKES[0], "serverInfo": _INFO}
    elif method == "server/discover":
        body |= {
            "supportedVersions": [STATELESS],
            "_meta": {"io.modelcontextprotocol/serverInfo": _INFO},
            **_CACHED,
        }
    elif method == "tools/list":
        body = {"tools": [TOOL, broker.TOOL], **(_CACHED if version else {})}
    elif method == "ping":
        body = {}
    elif method != "tools/call":
        return messages.error(request["id"], messages.UNKNOWN_METHOD, "unknown method")
    elif params.get("name") == broker.NAME:
        return _write(client, request)
    elif params.get("name") != TOOL["name"]:
        return messages.error(
            request["id"], messages.INVALID_PARAMS, "unknown tool; use `check` or `write_file`"
        )
    else:
        return _check(client, request)
    return messages.result(request, body)


def _check(client: McpClient, request: Message) -> bytes:
    try:
        question = msgspec.convert(part(request, "params", "arguments"), _Question)
    except (msgspec.ValidationError, UnicodeError) as error:
        return messages.tool_error(request, f"nothing was checked, so do not act: {error}")
    session = client.session()
    decision = session.ask(session.check(question.tool, question.args, cwd=question.cwd), 0)
    return _structured(request, decision.message, {field: getattr(decision, field) for field in _FIELDS})


def _write(client: McpClient, request: Message) -> bytes:
    try:
        receipt = msgspec.to_builtins(broker.call(client.session(), part(request, "params", "arguments")))
    except HoldwireError as error:
        return messages.tool_error(request, str(error))
    return _structured(request, msgspec.json.encode(receipt).decode(), receipt)


def _structured(request: Message, text: str, value: Message) -> bytes:
    content = [{"type": "text", "text": text}]
    return messages.result(request, {"content": content, "structuredContent": value, "isError": False})
