import itertools
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Under `nohup` or `&`, children would inherit that these are ignored. They do not inherit a handler.
for number in signal.SIGHUP, signal.SIGINT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Makes a folder. `mktemp` would list all the earlier ones each time, which takes longer than a test."""
    parent, numbers = tmp_path_factory.mktemp("h", numbered=False), itertools.count()

    def make(name):
        (folder := parent / f"{name}{next(numbers)}").mkdir(mode=0o700)
        return folder

    return make


@pytest.fixture(autouse=True)
def home(new_folder, monkeypatch):
    """A scratch Holdwire home and a scratch HOME, so that no test touches the real ones."""
    moved = "HOLDWIRE_", "XDG_", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"
    for name in [name for name in os.environ if name.startswith(moved)]:
        monkeypatch.delenv(name)
    state = new_folder("state")
    monkeypatch.setenv("HOLDWIRE_HOME", str(state))
    monkeypatch.setenv("HOME", str(new_folder("user")))
    return state


@pytest.fixture
def guard(home):
    from holdwire import Guard

    with Guard() as guard:
        yield guard


@pytest.fixture
def cli(home, tmp_path):
    """Runs the real command, by default in `tmp_path`."""

    def run(*args, input="", cwd=tmp_path):
        command = [sys.executable, "-m", "holdwire", *map(str, args)]
        return subprocess.run(command, input=input, cwd=cwd, capture_output=True, text=True, check=False)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _forbid_skip((yield))


def _forbid_skip(report):
    if report.skipped and os.environ.get("FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skips are forbidden: {report.longrepr}"
    return report


@pytest.fixture
def strict(home):
    """A guard whose home's policy holds large payments and denies `launch`."""
    from holdwire import Guard
    from tests.support import POLICY

    (home / "policy.yaml").write_text(POLICY)
    with Guard() as guard:
        yield guard


@pytest.fixture
def database(home, monkeypatch):
    """Makes every home of the test a replica, on new tables in a real PostgreSQL. Gives a way to run SQL."""
    from tests import cluster

    if not cluster.PROGRAMS:
        pytest.skip("PostgreSQL is not installed: run .ci/setup.d/postgres.sh")
    server = cluster.shared_cluster()
    schema = server.new_schema()
    monkeypatch.setenv("HOLDWIRE_DATABASE_URL", server.url(schema))
    monkeypatch.setenv("HOLDWIRE_KEY", cluster.KEY)
    return lambda sql: server.run(sql, schema)
