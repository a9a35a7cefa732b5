"""Scanning tool definitions that are in a file, or already pinned."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from holdwire.analysis import definitions
from holdwire.doors.mcp.pins import Pins
from holdwire.model import Finding
from holdwire.plain import text


class Scanned(Struct, omit_defaults=True):
    name: str
    findings: list[Finding]
    server: str = ""


def scan(tools: list[dict[str, Any]]) -> list[Scanned]:
    """In the order given. A tool's `server`, if it has one, tells whose name it may shadow."""
    servers = [text(str(tool.get("server") or "")) for tool in tools]
    grouped = defaultdict(list)
    for server, tool in zip(servers, tools, strict=True):
        grouped[server].append(tool)
    owners = definitions.Owners()
    shadows = {server: owners.add(server, theirs) for server, theirs in grouped.items()}
    return [
        Scanned(
            text(tool["name"]),
            definitions.inspect(tool | {"server": ""}) + shadows[server].get(tool["name"], []),
            server,
        )
        for server, tool in zip(servers, tools, strict=True)
    ]


def pinned(pins: Pins) -> list[Scanned]:
    return [
        Scanned(name, pin.latest.findings, server)
        for server, tools in pins.all().items()
        for name, pin in tools.items()
    ]
