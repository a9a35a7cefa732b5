"""The values that a shell offers to complete. Each source imports only when it is asked."""

import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING

from holdwire.errors import HoldwireError

if TYPE_CHECKING:
    from holdwire.state import Control

_CALLS = 20
# Agents choose their own names, and a shell puts a completion on the command line as it is.
_WORD = re.compile(r"\w[\w.:@/+-]*", re.ASCII)


def _stored(source: "Callable[[Control], Iterable[str]]") -> Callable[[], list[str]]:
    """A key press makes no home, and prints no error."""

    def offer() -> list[str]:
        from holdwire import home
        from holdwire.state import Control

        try:
            if not home.locate().is_dir():
                return []
            with Control() as control:
                return list(filter(_WORD.fullmatch, source(control)))
        except (HoldwireError, OSError):
            return []

    return offer


holds = _stored(lambda control: control.holds.pending_ids())
contained = _stored(lambda control: control.agents.all())
versions = _stored(lambda control: (str(version.number) for version in control.versions.all()))


@_stored
def agents(control: "Control") -> Iterable[str]:
    from holdwire.cli.homes import roster

    return roster(control).agents()


@_stored
def sessions(control: "Control") -> Iterable[str]:
    from holdwire.cli.homes import roster

    return (row.session for row in roster(control).sessions())


@_stored
def calls(control: "Control") -> Iterable[str]:
    from holdwire import ledger
    from holdwire.model import Decided

    records = (entry.record for entry in ledger.recent(control.home))
    return islice((record.id for record in records if isinstance(record, Decided)), _CALLS)


@_stored
def tokens(control: "Control") -> Iterable[str]:
    from holdwire.state.tokens import Tokens

    return (token.name for token in Tokens(control).all())


@_stored
def incidents(control: "Control") -> Iterable[str]:
    from holdwire.fleet.incidents import Incidents

    return (each.id for each in Incidents(control).all())


def mcp_clients() -> list[str]:
    from holdwire.doors.mcp import configs

    return list(configs.files())


def engines() -> list[str]:
    from holdwire.repo.engines.table import ENGINES

    return [*ENGINES, "sarif"]
