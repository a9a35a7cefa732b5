"""The way to the history that replicas share, for code that also runs without psycopg."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from holdwire.errors import HoldwireError
from holdwire.home import database_url
from holdwire.ledger.signing import Signer

if TYPE_CHECKING:
    from holdwire.ledger.shared import History


def history(home: Path) -> "History | None":
    if not database_url(home):
        return None
    from holdwire.ledger.shared import history_of

    return history_of(home)


def catch_up(home: Path) -> None:
    """Before reading. While that fails, what is here is read, and `verify` names the cause."""
    if shared := history(home):
        with contextlib.suppress(HoldwireError, OSError):
            shared.catch_up()


def identity(home: Path) -> str:
    """Two homes have it in common only if they have one ledger. It has the form of a public key."""
    return shared.identity() if (shared := history(home)) else Signer(home).public_key
