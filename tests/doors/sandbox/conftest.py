import contextlib
import os
import shutil
import subprocess

import pytest

from tests.doors.sandbox.gate import world
from tests.doors.sandbox.machine import ORDINARY, Machine


@pytest.fixture(scope="session")
def machines():
    trial = ["bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "true"]
    if not (shutil.which("bwrap") and subprocess.run(trial).returncode == 0):
        pytest.skip("run .ci/setup.d/sandbox.sh")
    with contextlib.ExitStack() as stack:
        yield {"self": Machine(stack)} | ({} if os.geteuid() else {"ordinary": Machine(stack, ORDINARY)})


@pytest.fixture
def machine(machines):
    return machines["self"].reset()


@pytest.fixture(params=["self"] if os.geteuid() else ["self", "ordinary"])
def anyone(machines, request):
    """The same for root and for an ordinary user, if the tests run as root."""
    return machines[request.param].reset()


@pytest.fixture
def site(machines, tmp_path):
    """Every outside host, behind a proxy on loopback. `site.reach(machine)` connects a machine to it."""
    with world.Site(tmp_path) as site, world.serving(world.Proxy, site=site, asked=[]) as port:

        def reach(machine):
            certificate = machine.write(machine.home / "outside.pem", site.ca.read_text())
            machine.variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{port}")
            machine.variables["SSL_CERT_FILE"] = str(certificate)

        site.reach = reach
        yield site
