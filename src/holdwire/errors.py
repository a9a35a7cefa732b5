"""The errors that callers can meet. Each is one lower-case line, with separate help."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holdwire.model import Decision


class HoldwireError(Exception):
    """Something the user can mend. The command line prints it without a traceback."""

    def __init__(self, message: str, help: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.help = help

    def __str__(self) -> str:
        return f"{self.message}\n  help: {self.help}" if self.help else self.message


class Unavailable(HoldwireError):
    """The storage cannot be read or written just now."""


class Unconfigured(Unavailable):
    """A guard has no configuration from its server."""


class PolicyError(HoldwireError):
    """A policy was refused, and no part of it was loaded."""


class Blocked(HoldwireError):
    """A guarded tool did not run: its call was denied, or held and not approved."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision.message)
        self.decision = decision

    def __reduce__(self) -> tuple[type[Blocked], tuple[Decision]]:
        return Blocked, (self.decision,)
