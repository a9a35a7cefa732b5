"""What the person who starts a gateway can choose."""

from typing import Any

from msgspec import Struct

HOLD_SECONDS = 15.0  # clients give up on a call after 60 seconds or more
SILENT_SECONDS = 600.0


class GatewaySettings(Struct, frozen=True):
    agent: str = ""  # with neither of these two, the client's own are used
    session: str = ""
    cwd: str = ""  # where the server's tools run
    hold_seconds: float = HOLD_SECONDS
    silent_seconds: float = SILENT_SECONDS
    context: dict[str, Any] | None = None
