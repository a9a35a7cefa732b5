import contextlib

import pytest

from holdwire.console.parts import PARTS
from holdwire.integrations import sending
from holdwire.integrations.guild import approvals
from holdwire.server import hub
from holdwire.server.routes import about, calls, containment, holds
from holdwire.server.routes import integrations as routes
from holdwire.server.routing import routes_of
from holdwire.wire import loopback
from tests.integrations.remote import Receiver
from tests.server.rig import serving
from tests.support import POLICY

# Without the detector, so that a test says which incidents there are.
USED = [
    p for p in PARTS if p.routes in [routes_of(each) for each in (about, routes, calls, containment, holds)]
]


@pytest.fixture(autouse=True)
def quick(home, monkeypatch):
    (home / "policy.yaml").write_text(POLICY)
    monkeypatch.setattr(sending, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(hub, "INBOX_SECONDS", 0.01)
    monkeypatch.setattr(approvals, "ROUND_SECONDS", 0.01)


@pytest.fixture(scope="package")
def one_receiver():
    receiver = Receiver()
    with loopback.running(receiver) as receiver.url:
        yield receiver


@pytest.fixture
def receiver(one_receiver):
    one_receiver.reset()
    return one_receiver


@pytest.fixture
def start(home, monkeypatch):
    """Starts a server with these `HOLDWIRE_*` variables, in the place of the one that it started before."""
    with contextlib.ExitStack() as stack:

        def start(**variables):
            stack.close()
            for name, value in variables.items():
                monkeypatch.setenv(f"HOLDWIRE_{name.upper()}", value)
            return stack.enter_context(serving(home, parts=USED))

        yield start
