"""A scratch repository, and the engines that `.ci/setup.d/engines.sh` installs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from holdwire.repo import changes, gate, setup
from holdwire.repo.detect import detect
from holdwire.state import Control

TOOLS = Path(__file__).parents[2] / ".tools" / "engines"
ENGINE_PATH = [TOOLS / each for each in ("pip/bin", "conda/bin", "conda/lib/dotnet", "npm/node_modules/.bin")]
IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Tester"), ("EMAIL", "tester@example.com"))
}
RUFF = {"ruff.toml": 'lint.select = ["F"]\n'}
KEY = "AKIA" + "Q7R2M5XW3ZK6TB4N"  # made up


def find_engine(name):
    return shutil.which(name, path=os.pathsep.join([*map(str, ENGINE_PATH), os.environ["PATH"]]))


class Repo:
    def __init__(self, root, home):
        self.root, self.home = root.resolve(), home
        root.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def init(self):
        with Control() as control:
            return setup.init(control, self.root, detect(self.root), "tester")

    def git(self, *args, check=True):
        environment = os.environ | IDENTITY
        command = ["git", *map(str, args)]
        return subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True, check=check
        )

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def stage(self, files):
        self.write(files).git("add", "-A")
        return self

    def commit(self, files):
        self.stage(files).git("commit", "-q", "--no-verify", "--allow-empty", "-m", "Change")
        return self

    def cli(self, *args, input=""):
        command = [sys.executable, "-m", "holdwire", "repo", *map(str, args)]
        return subprocess.run(
            command, input=input, cwd=self.root, capture_output=True, text=True, check=False
        )

    def edit(self, files):
        self.write(files)
        return gate.run("post-edit", changes.edited(self.root, list(files)), self.home)

    def pre_commit(self):
        return gate.run("pre-commit", changes.staged(self.root), self.home)

    def pre_push(self, base="HEAD", commit=""):
        return gate.run("pre-push", changes.since(self.root, base, commit), self.home)


def rules(report, severity="error"):
    return [each.rule for each in report.diagnostics if each.severity == severity]
