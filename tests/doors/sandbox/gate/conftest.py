import contextlib
import os

import pytest

from holdwire import Guard
from tests.doors.sandbox.gate.world import Run, Site


@pytest.fixture(autouse=True)
def nothing_of_this_machine(monkeypatch):
    """Its proxies and package indexes. Its authorities too, which are slow to load."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_registry", "_index_url", "_index")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture
def site(shared_site):
    for each in (shared_site.seen, shared_site.routes, shared_site.names):
        each.clear()
    return shared_site


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project/.git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def start(home, site, workspace, tmp_path_factory):
    """Starts a gate. `policy` is what follows the version in the user's file."""
    with contextlib.ExitStack() as stack:

        def start(environ=None, policy="", remote="", **options):
            (home / "policy.yaml").write_text(f"version: 1\n{policy}\n")
            if remote:
                (workspace / ".git/config").write_text(f'[remote "origin"]\n\turl = {remote}\n')
            session = stack.enter_context(Guard(door="sandbox")).session("coder", workspace, "run")
            run = Run(session, site, tmp_path_factory.mktemp("gate"), environ, **options)
            stack.callback(run.close)
            return run

        yield start


@pytest.fixture
def run(start):
    return start()
