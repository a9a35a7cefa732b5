"""The write broker as a tool of `holdwire mcp serve`. The policy decides each write first."""

from typing import Annotated, Any

import msgspec

from holdwire.analysis import paths
from holdwire.core.session import Session
from holdwire.errors import Blocked, HoldwireError
from holdwire.repo import broker


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    content: str
    expected_sha256: Annotated[str, msgspec.Meta(description="In hexadecimal; `absent` for a new file.")]


NAME = "write_file"
TOOL = {
    "name": NAME,
    "description": (
        "Writes a whole file in the project, atomically, but only if it still has the SHA-256 that you "
        "expect. Returns a receipt. On a conflict nothing is written: read the file again."
    ),
    "inputSchema": msgspec.json.schema(_Arguments)["$defs"]["_Arguments"] | {"title": NAME},
}


def call(session: Session, arguments: dict[str, Any]) -> broker.WriteReceipt:
    """Raises HoldwireError if nothing was written."""
    control = session.guard.control
    try:
        given = msgspec.convert(arguments, _Arguments)
        content = given.content.encode()
    except (msgspec.ValidationError, UnicodeError) as error:
        raise HoldwireError(f"nothing was written: {error}") from error
    place = paths.place(session.root, str(control.home), True)
    target = paths.target(given.path or ".", place)
    decision = session.ask(session.check(NAME, {**arguments, "path": target.link or target.value}), 0)
    if not decision.allowed:
        raise Blocked(decision)
    if target.zone != "workspace":
        raise HoldwireError(f"`{target.value}` is outside the workspace, where this tool does not write")
    try:
        return broker.write(target.value, content, given.expected_sha256, by=session.agent, control=control)
    except OSError as error:
        raise HoldwireError(f"`{target.value}` cannot be written: {error.strerror}") from error
