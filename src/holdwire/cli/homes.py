"""The home that a command works on: this machine's, or a server's when `--server` names one."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from holdwire import home, ledger
from holdwire.cli import output, remote
from holdwire.errors import HoldwireError
from holdwire.state import Control
from holdwire.state.caller import require_person
from holdwire.state.roster import Roster

if TYPE_CHECKING:
    from holdwire.edge.client import Client
    from holdwire.fleet.access import Fleet
    from holdwire.review.models import Models

T = TypeVar("T")
RECENT = 5000


@contextlib.contextmanager
def acting() -> Iterator[tuple[Control, str]]:
    """This home's control state, and the person who acts on it. Refuses under a guarded agent."""
    with Control() as control:
        yield control, require_person(control)


def refuse_agents() -> None:
    """`acting`, for taking Holdwire out: it needs no home, and makes none."""
    if not home.locate().is_dir():
        return
    try:
        control = Control()
    except (HoldwireError, OSError):  # a damaged home denies every call, and must not also bar the way out
        return
    with control:
        require_person(control)


def operator(server: str, seconds: float = 0) -> "Client":
    """A client for actions. A guarded agent gets none, even if it inherited a token."""
    with acting():
        return remote.reader(server, seconds)


def read(server: str | None, path: str, kind: type[T], here: Callable[[Control], T], **query: Any) -> T:
    """What the server has at `path`, or with no server what `here` finds."""
    if server:
        return remote.reader(server).get(path, kind, **query)
    with Control() as control:
        return here(control)


def act(server: str | None, path: str, body: object, kind: type[T], here: Callable[[Control, str], T]) -> T:
    """A person's action: posted to the server's `path`, or with no server done by `here`."""
    with acting() as (control, person):
        return remote.reader(server).post(path, body, kind) if server else here(control, person)


def roster(control: Control) -> Roster:
    """Who made the latest calls."""
    found = Roster(control)
    found.add(reversed(list(islice(ledger.recent(control.home), RECENT))))
    return found


def store() -> "contextlib.AbstractContextManager[Fleet]":
    """The running server's store, or else the home's own."""
    from holdwire.fleet.access import open_fleet

    return open_fleet(home.open_home(), output.warn)


@contextlib.contextmanager
def models() -> "Iterator[Models]":
    """For a person only: a guarded agent could aim the user's key at an address of its own.

    What is spent counts towards the cap of the user's own home, even when the guard is a scratch one.
    """
    from holdwire.review import settings
    from holdwire.review.models import Models

    with acting() as (control, _), Models(settings.load(settings.variables(control.home)), control) as opened:
        yield opened
