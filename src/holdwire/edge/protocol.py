"""What a server and its clients send each other."""

from typing import Annotated

from msgspec import Meta, Struct

from holdwire.analysis.decoys import Decoy
from holdwire.model import Record, Source
from holdwire.state import Containment, Mark
from holdwire.state.holds import Hold

VERSION = 1
MAX_WAIT = 60
MAX_ITEMS = 1000

Key = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64, description="The machine's public key.")]


class RecordEvent(Struct, frozen=True):
    id: str
    origin: str  # the name of the token that shipped it, or empty for the server's own
    record: Record


class HoldAnswer(Struct, frozen=True):
    """A hold's answer."""

    id: str
    approved: bool
    by: str
    note: str = ""
    source: Source = "human"
    always: bool = False


class EdgeConfig(Struct, frozen=True):
    """All that a server wants enforced."""

    format: int
    key: str  # the server's
    policy: str
    containment: Containment
    decoys: dict[str, Decoy]


class Poll(Struct, frozen=True):
    key: Key
    orders: str = ""  # the digests of what the guard has; the server waits until either is out of date
    replies: str = ""
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT)] = 0


class PollResponse(Struct, frozen=True):
    orders_digest: str
    replies_digest: str
    orders: EdgeConfig | None  # left out when the guard has it
    replies: list[HoldAnswer]


class EdgeReport(Struct, frozen=True):
    key: Key
    holds: Annotated[list[Hold], Meta(max_length=MAX_ITEMS)] = []
    agents: Annotated[dict[str, Mark], Meta(max_length=MAX_ITEMS)] = {}


class SessionClaim(Struct, frozen=True):
    key: Key
    agent: Annotated[str, Meta(min_length=1, max_length=600)]
    session: Annotated[str, Meta(min_length=1, max_length=600)]


class SessionClaimed(Struct, frozen=True):
    elsewhere: bool  # another machine has served it too


class Shipment(Struct, frozen=True):
    key: Key
    lines: list[str] = []


class Taken(Struct, frozen=True):
    refused: list[str]
    cursor: dict[str, int] = {}
    diverged: list[str] = []
