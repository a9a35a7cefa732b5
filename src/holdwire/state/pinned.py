"""The tools that MCP gateways have passed to their clients, for the guards of other processes to read."""

import time
from collections.abc import Iterator
from typing import Any

from holdwire.model import Definition
from holdwire.state import Control

TABLE = "mcp_pins"  # by server, then by tool


def definitions(control: Control) -> Iterator[tuple[str, Definition]]:
    """Each approved tool, with all that it says as its schema."""
    for server, pins in control.table(TABLE, dict[str, dict[str, Any]]).all().items():
        for name, pin in pins.items():
            if approved := pin.get("approved"):
                yield name, Definition(schema=approved["definition"], server=server)


def announce(control: Control) -> None:
    """Have every guard read them again."""
    control.table("mcp_changes", float, watched=True).put(TABLE, time.time())
