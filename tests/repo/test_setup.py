# ruff: noqa: E501 (a case is easier to read on one line)

import json
import subprocess
import sys

import pytest

from holdwire.repo import setup
from holdwire.repo.engines.table import ENGINES, STACKS
from holdwire.state import Control
from tests.repo.rig import KEY

MONOREPO = dict.fromkeys(
    [
        "web/package.json", "web/a.js", "web/tsconfig.json", "api/pyproject.toml", "jobs/setup.py", "go/go.mod",
        "rs/Cargo.toml", "c/a.cpp", "cs/A.csproj", "rb/Gemfile", "ex/mix.exs", ".github/workflows/a.yml",
        "api/Dockerfile.dev", "infra/a.tf", "CLAUDE.md", "web/.cursor/rules/a.mdc", "web/node_modules/x/setup.py",
    ],
    "",
) | {"ops/a.yaml": "\ufeffapiVersion: v1\r\nkind: Pod\r\nmetadata: {}\r\n"}  # fmt: skip


def state(repo):
    files = (path for path in repo.root.rglob("*") if path.is_file() and "objects" not in path.parts)
    return {path: (path.read_bytes(), path.stat().st_mode) for path in files if path.name != "index"}


def hook(repo, name, text):
    repo.write({name: text})
    (repo.root / name).chmod(0o755)


def undo(repo):
    with Control() as control:
        return setup.undo(control, repo.root, "tester")


def test_detect_knows_every_stack_of_a_monorepo_with_or_without_git(repo):
    found = json.loads(repo.write(MONOREPO).cli("detect", "--json").stdout)
    stacks = {each["name"]: each["projects"] for each in found["stacks"]}
    assert (stacks.keys(), stacks["python"]) == (STACKS.keys(), ["api", "jobs"])
    assert {each["name"] for each in found["engines"]} == ENGINES.keys() - {"ast-grep"}
    assert [each["name"] for each in found["engines"] if each["installed"]] == ["ruff"]
    assert found["harnesses"] == ["claude-code", "cursor"]
    (repo.root / ".git").rename(repo.root.parent / "away")
    assert json.loads(repo.cli("detect", "--json").stdout) == found


def test_init_writes_only_what_is_missing_twice_and_is_undone(repo):
    repo.commit(MONOREPO | {"api/pyproject.toml": "[tool.ruff]\n", "web/biome.jsonc": "{}"})
    before = state(repo)
    written = [line[6:] for line in repo.init() if line.startswith("wrote")]
    assert written == ["holdwire-repo.yaml", "rs/deny.toml", ".clang-format", ".rubocop.yml"]
    after = state(repo)
    assert (repo.init(), state(repo)) == ([], after)
    repo.write({".rubocop.yml": "mine"})
    assert "kept .rubocop.yml, which has been edited" in undo(repo)
    (repo.root / ".rubocop.yml").unlink()
    assert state(repo) == before


@pytest.mark.parametrize(
    "existing",
    ["#!/bin/sh\ncat > seen\nexit 0\n", f"#!{sys.executable}\nopen('seen', 'w').write(open(0).read())\n"],
    ids=["shell", "python"],
)
def test_an_existing_hook_still_runs_and_gets_its_input(repo, tmp_path, existing):
    repo.commit({}).git("init", "-q", "--bare", tmp_path / "remote")
    hook(repo, ".git/hooks/pre-push", existing)
    repo.init()
    assert repo.init() == []
    repo.git("push", tmp_path / "remote", "main")
    assert (repo.root / "seen").read_text().startswith("refs/heads/main ")
    undo(repo)
    assert (repo.root / ".git/hooks/pre-push").read_text() == existing


PRE_COMMIT = (
    "# ours\nrepos:\n  - repo: local\n    hooks:\n      - {id: a, name: a, entry: env, language: system}\n"
)


@pytest.mark.parametrize(
    ("manager", "config"),
    [
        ("lefthook", {"lefthook.yml": "pre-commit:\n  commands:\n    own: {run: cat lefthook.yml}\n"}),
        ("pre-commit", {".pre-commit-config.yaml": PRE_COMMIT}),
    ],
)
def test_the_projects_hook_manager_runs_the_gate(repo, engines, manager, config):
    engines(manager)
    repo.commit(config)
    subprocess.run([manager, "install"], cwd=repo.root, check=True, capture_output=True)
    before = state(repo)
    assert "hooked .git/hooks/pre-commit" not in repo.init()
    assert repo.init() == []
    refused = repo.stage({"a.txt": KEY}).git("commit", "-m", "Add", check=False)
    assert (refused.returncode, "secret.hard-coded" in refused.stderr) == (1, True)
    undo(repo)
    assert all((repo.root / name).read_bytes() == before[repo.root / name][0] for name in config)
    assert not (repo.root / "lefthook-local.yml").exists()


def test_hooks_that_other_repositories_share_are_left_alone(repo, tmp_path):
    repo.git("config", "core.hooksPath", tmp_path / "shared")
    assert "other repositories share" in repo.cli("init").stderr
    assert not (tmp_path / "shared").exists()


def test_husky_scripts_name_no_path_of_this_machine(repo):
    repo.write({".husky/pre-commit": "npm test\n", ".husky/_/h": ""}).git(
        "config", "core.hooksPath", ".husky/_"
    )
    repo.init()
    assert (repo.root / ".husky/pre-commit").read_text().splitlines()[1::2] == [
        "holdwire repo run pre-commit || exit",
        "npm test",
    ]
