"""How clients put an MCP server's name before a tool's: `mcp__mail__send`, `MCP:send`, `mail-send`."""

import re

_PREFIX = re.compile(r"mcp__.+?__|mcp:")


def bare(tool: str) -> str:
    """The tool's own name, where a separator shows that for certain."""
    return tool.rpartition("__")[2].rpartition(":")[2]


def without_server(tool: str) -> tuple[str, ...]:
    """What the own name of a tool in lower case may be.

    In `mcp_my_mail_send` and in `my-mail-send`, nothing says where the server's name ends.
    """
    if prefix := _PREFIX.match(tool):
        return (tool[prefix.end() :],)
    separator, start = ("_", len("mcp_")) if tool.startswith("mcp_") else ("-", 0)
    return tuple(tool[at + 1 :] for at in range(start, len(tool)) if tool[at] == separator)


def may_name(prefixed: str, tool: str) -> bool:
    """Whether a client may know a server's `tool` by this name. Some replace odd characters with `_`."""
    separator = "__" if prefixed.startswith("mcp__") else "[_:]" if prefixed[:3].lower() == "mcp" else "-"
    spelling = "".join(c if c.isalnum() else f"[_{re.escape(c)}]" for c in tool)
    return re.search(rf"{separator}{spelling}\Z", prefixed) is not None
