"""A held call as it was asked, kept encrypted beside its hold so that it can be run once approved."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from holdwire.core.engine import Engine
from holdwire.core.scope import Scope
from holdwire.errors import HoldwireError
from holdwire.model import Analysis
from holdwire.state.holds import Hold
from holdwire.state.seal import seal, unseal


class StoredCall(Struct, frozen=True):
    format: Literal[1]
    hold: str  # its id, so that no other hold's approval can cover it
    tool: str
    encoded: bytes  # the arguments, secrets included
    cwd: str | None
    rules: set[str]  # all that held it
    door: str
    local: bool
    shared: bool  # any process can take up its session

    @property
    def args(self) -> dict[str, Any]:
        return msgspec.json.decode(self.encoded, type=dict[str, Any])


def sealed(scope: Scope, analysis: Analysis, hold: str, rules: set[str]) -> bytes:
    tool, place = analysis.call.tool, analysis.place
    cwd = place.cwd if place.reported else None
    call = StoredCall(1, hold, tool, analysis.encoded, cwd, rules, scope.door, place.live, not scope.process)
    return seal(scope.engine.key, call)


def load(engine: Engine, hold: Hold) -> StoredCall:
    sealed = engine.control.database.hold_call(hold.id)
    opened = unseal(engine.key, sealed) if sealed else None
    if opened and (call := msgspec.convert(opened, StoredCall)).hold == hold.id:
        return call
    cause = "cannot be opened" if sealed else "was too long to keep" if hold.cut else "is not kept here"
    raise HoldwireError(f"the call of hold `{hold.id}` {cause}", help="make the same call again instead")
