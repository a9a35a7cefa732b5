import os
import shutil
import sys
from pathlib import Path

import pytest

from holdwire.doors.hooks import launch
from holdwire.repo.engines.table import TABLE
from tests.repo.rig import Repo, find_engine

RUSTUP = os.environ.get("RUSTUP_HOME", str(Path("~/.rustup").expanduser()))


@pytest.fixture
def repo(tmp_path, home):
    yield Repo(tmp_path / "project", home)
    launch.stop(home)


@pytest.fixture(autouse=True)
def engines(tmp_path_factory, monkeypatch):
    """Puts the named engines on the PATH. Otherwise it has only those beside Holdwire, such as Ruff."""
    folder = tmp_path_factory.mktemp("bin")
    usual = os.environ["PATH"]
    for name in ("git", "sh", "cat", "bash", "env", "node", "dirname", "uname", "tr", "sed", "sleep"):
        if program := shutil.which(name):
            (folder / name).symlink_to(program)
    monkeypatch.setenv("PATH", os.pathsep.join([str(folder), os.path.dirname(sys.executable)]))
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP)
    monkeypatch.setenv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
    pushes = ("GITHUB_EVENT_NAME", "CI_COMMIT_BEFORE_SHA", "CI_DEFAULT_BRANCH")
    for name in (*TABLE.targets, *pushes):
        monkeypatch.delenv(name, raising=False)

    def use(*names):
        for name in names:
            with monkeypatch.context() as patch:
                patch.setenv("PATH", usual)
                program = find_engine(name) or pytest.skip(f"run .ci/setup.d/engines.sh for {name}")
            (folder / name).symlink_to(program)
        return folder

    return use
