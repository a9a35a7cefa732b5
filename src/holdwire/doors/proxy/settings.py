"""What the person who starts the proxy can choose."""

from msgspec import Struct

HOLD_SECONDS = 15.0


class ProxySettings(Struct, frozen=True):
    upstream: str
    agent: str = ""  # without a name, each conversation is an agent of its own
    cwd: str | None = None  # where the agent's tools run
    hold_seconds: float = HOLD_SECONDS  # how long all the holds of one reply wait, together
    canary: bool = False
    redact: bool = False  # in requests
    redact_replies: bool = True
    review: str = ""  # the model that reviews marked calls, through the upstream and with each request's key
