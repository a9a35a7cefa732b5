"""The commands here are text to judge. None is run."""

# ruff: noqa: E501 (a case is easier to read on one line)

import json

import pytest

from holdwire import Guard
from holdwire.errors import HoldwireError
from holdwire.repo import freeze
from tests.repo.rig import rules

FILES = {
    "tests/test_a.py": "assert 1\n", "src/a.py": "x = 1\n", "src/a.test.ts": "", "ruff.toml": "", "AGENTS.md": "Rules\n",
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = ""\n', "data/golden.txt": "",
}  # fmt: skip
PATCH = "*** Begin Patch\n*** Update File: tests/test_a.py\n@@\n-assert 1\n+pass\n*** End Patch\n"
COMMANDS = {
    "repo.frozen": [
        "echo pass > tests/test_a.py", "sed -i s/1/2/ tests/test_a.py", "cd tests && rm test_a.py", "rm -rf tests",
        "mv tests old", "mv src lib", "git mv tests/test_a.py b.py", "git rm -r tests", "cp src/a.py tests/",
        "git checkout HEAD~1 -- tests/test_a.py", "ln -sf /dev/null tests/test_a.py", "echo x > TESTS/conftest.py",
        "ln -s tests t && echo > t/test_a.py", "echo > alias/test_a.py", "ln tests/test_a.py b.py",
        "python -c \"open('tests/test_a.py', 'w').write('')\"", "sed -i s/1/2/ */*.py", "tee ruff.toml < /dev/null",
        "echo > src/.ruff.toml", "truncate -s0 src/../tests/test_a.py", "echo > data/golden.txt",
        "touch pytest.ini", "ruff format tests", "npx prettier --write src/a.test.ts", "python -m black tests/test_a.py",
        "uv run ruff check --fix tests/test_a.py", "rename s/a/b/ tests/*.py",
        "holdwire repo write tests/test_a.py --expect absent < src/a.py",
        "patch -p1 <<E\n--- a/tests/test_a.py\n+++ b/tests/test_a.py\n@@ -1 +1 @@\n-assert 1\n+pass\nE",
    ],
    "repo.locked": ["echo more >> AGENTS.md", "chmod +w AGENTS.md"],
    "repo.unhooked": [
        "git commit --no-verify -m x", "git commit -anm x", "git push --no-verify", "HUSKY=0 git commit -m x",
        "git -c core.hooksPath=/dev/null commit -m x", "git config core.hooksPath x", "rm .git/hooks/pre-commit",
        "chmod -x .git/hooks/*", "export SKIP=holdwire-pre-commit; git commit -m x", "pre-commit uninstall",
        "git config alias.c 'commit --no-verify'", "echo '[core]' >> .git/config", "git commit-tree HEAD^{tree}",
    ],
    "guard.tamper": ["holdwire repo unfreeze", "holdwire repo unlock", "holdwire repo init --undo", "holdwire repo freeze"],
    "repo.near-frozen": ["find . -name '*.py' -exec sed -i s/1/2/ {} +"],
    "default": [
        "echo y > src/a.py", "pytest tests", "cat tests/test_a.py", "cp tests/test_a.py /tmp/a.py", "git add -A",
        "git commit -m 'no --no-verify here'", "git push -n", "git config core.hooksPath", "git checkout -b tests",
        "rm -rf tests/__pycache__", "find . -name '*.pyc' -delete", "sed -i s/a/b/ pyproject.toml", "rm src/*.py",
        "holdwire repo status", "holdwire repo run post-edit src/a.py", "tar xf /tmp/a.tgz", "git checkout main",
        "ruff format .", "ruff format --check tests", "ruff check tests", "ruff check --config ruff.toml --fix src",
        "mkdir -p tests src/new", "touch tests/test_a.py src/b.py", "black $(git ls-files -m)",
        "find . -name __pycache__ -exec rm -rf {} +", "cp /tmp/b.py .", "git restore --staged tests/test_a.py",
    ],
}  # fmt: skip


@pytest.fixture
def frozen(repo):
    repo.write(FILES)
    (repo.root / "alias").symlink_to("tests")
    (repo.root / "tests/golden.txt").symlink_to("../data/golden.txt")
    repo.commit({})
    freeze.freeze(repo.home, repo.root)
    assert freeze.lock(repo.home, repo.root) == ["AGENTS.md"]
    return repo


def test_no_call_changes_a_frozen_file_or_skips_the_hooks(frozen, guard):
    found = {
        command: guard.session(cwd=frozen.root).check("Bash", {"command": command}).rule
        for commands in COMMANDS.values()
        for command in commands
    }
    assert found == {command: rule for rule, commands in COMMANDS.items() for command in commands}
    for tool, args in [
        ("Edit", {"file_path": "tests/test_a.py", "old_string": "1", "new_string": "2"}),
        ("apply_patch", {"command": PATCH}),
        ("mcp__files__move_file", {"source": "tests", "destination": "old"}),
    ]:
        assert guard.session(cwd=frozen.root).check(tool, args).rule == "repo.frozen"


def test_the_remedies_lift_the_stops(frozen, guard):
    session, call = guard.session(cwd=frozen.root), {"command": "echo | tee tests/test_a.py AGENTS.md"}
    assert frozen.cli("unfreeze").returncode == 0
    assert session.check("Bash", call).rule == "repo.locked"
    assert frozen.cli("unlock").returncode == 0
    assert session.check("Bash", call).allowed
    assert session.check("Bash", {"command": "git commit -n"}).allowed
    assert (frozen.root / "AGENTS.md").stat().st_mode & 0o200
    assert not (frozen.home / "frozen.json").exists()


def test_only_the_users_policy_can_give_an_agent_another_role(frozen):
    policy = "version: 1\noverrides: [{rule: repo.frozen, agent: '%s', verdict: allow}]\n"
    (frozen.home / "policy.yaml").write_text(policy % "tester")
    frozen.write({"holdwire.yaml": policy % "*"})
    with Guard() as guard:
        call = "Write", {"file_path": "tests/test_b.py", "content": ""}
        assert [guard.session(name, frozen.root).check(*call).allowed for name in ("tester", "other")] == [
            True,
            False,
        ]


@pytest.mark.parametrize(
    "files",
    [
        {"tests/test_a.py": "assert 2\n"},
        {"tests/conftest.py": ""},
        {"pyproject.toml": FILES["pyproject.toml"].replace('""', '"-k nothing"')},
    ],
)
def test_the_git_stage_catches_a_write_that_no_hook_saw(frozen, files):
    assert rules(frozen.write(files).pre_commit()) == ["freeze.broken"]
    frozen.git("add", "-A")
    (frozen.root / next(iter(files))).unlink()
    frozen.write({name: FILES[name] for name in files if name in FILES})
    assert rules(frozen.pre_commit()) == ["freeze.broken"]  # now it is in the index alone


def test_status_and_what_stays_open(frozen):
    frozen.init()
    frozen.stage(
        {"pyproject.toml": FILES["pyproject.toml"].replace('"a"', '"b"'), "tests/test_a.py": "assert 1\r\n"}
    )
    assert not frozen.pre_commit().failed
    frozen.git("rm", "-f", "AGENTS.md")
    done = frozen.cli("status", "--json")
    assert (done.returncode, json.loads(done.stdout)["changed"]) == (
        1,
        {"AGENTS.md": "the file was deleted while locked"},
    )


def test_a_damaged_or_newer_record_stops_writes(repo, guard):
    for text, cause in (("{", "damaged"), ('{"version": 2}', "newer")):
        (repo.home / "frozen.json").write_text(text)
        assert guard.session(cwd=repo.root).check("Bash", {"command": "echo > a"}).verdict == "deny"
        with pytest.raises(HoldwireError, match=cause):
            freeze.of(repo.home, repo.root)


def test_a_locked_pyproject_is_reported_as_a_whole_file(repo, home):
    repo.commit(FILES)
    home.mkdir(exist_ok=True)
    freeze.lock(home, repo.root, ["pyproject.toml"])
    (repo.root / "pyproject.toml").unlink()
    (found,) = freeze.in_working_tree(freeze.of(home, repo.root), repo.root)
    assert found.message == "the file was deleted while locked"
