import json
import os
import sys

import pytest

from holdwire.repo import changes, gate
from tests.repo.rig import KEY, RUFF, rules

OLD = "import os\n\n\ndef first():\n    try:\n        first()\n    except Exception:\n        pass\n"
MORE = "\n\ndef second():\n    try:\n        second()\n    except Exception:\n        pass\n"


def test_only_what_the_change_introduced_fails(repo):
    repo.commit(RUFF | {"a.py": OLD})
    assert not repo.edit({"a.py": "# moved down\n" + OLD}).diagnostics
    assert not repo.edit({"a.py": OLD.replace("\n", "\r\n").replace("os\n", "os  # why\n")}).diagnostics
    (found,) = repo.edit({"a.py": OLD + MORE}).diagnostics
    assert (found.rule, found.span.line) == ("errors.swallowed", 14)


def test_remembered_faults_follow_the_settings(repo):
    repo.commit(RUFF | {"a.py": "import os\nimport re, sys\n"})
    assert not repo.edit({"a.py": "import os\nimport re, sys\nx = 1\n"}).diagnostics
    repo.write({"ruff.toml": 'lint.select = ["F", "E4"]\n'})
    assert not repo.edit({"a.py": "import os\nimport re, sys\nx = 2\n"}).diagnostics


def test_a_fault_on_an_untouched_line_counts_if_the_change_caused_it(repo):
    repo.commit({"a.py": "import os\n\nos.sync()\n"})
    assert rules(repo.edit({"a.py": "import os\n"})) == ["ruff/F401"]


def test_one_secret_does_not_excuse_another(repo):
    repo.commit({"a.txt": f"key = {KEY}\n"})
    assert rules(repo.edit({"a.txt": f"key = {KEY[:-1]}M\n"})) == ["secret.hard-coded"]


def test_a_moved_file_keeps_its_old_faults_excused(repo):
    repo.commit({"a.py": OLD}).git("mv", "a.py", "é b.py")
    assert not repo.pre_commit().diagnostics
    assert not repo.edit({"é b.py": OLD + "x = 1\n"}).diagnostics


def test_pre_commit_reads_the_index_and_not_the_working_tree(repo):
    repo.commit({"ruff.toml": 'extend = "shared/base.toml"\n', "shared/base.toml": 'lint.select = ["F"]\n'})
    repo.stage({"p/a.py": OLD}).write({"p/a.py": "x = 1\n"})
    repo.git("update-index", "--assume-unchanged", "p/a.py")
    assert rules(repo.pre_commit()) == ["ruff/F401", "errors.swallowed"]
    repo.git("update-index", "--no-assume-unchanged", "p/a.py")
    repo.stage({}).write({"p/a.py": OLD, "b.py": OLD})
    assert not repo.pre_commit().diagnostics


def test_a_dependency_must_be_staged_with_its_import(repo):
    repo.commit({"requirements.txt": "requests\n"}).stage({"a.py": "import numpy\n\nprint(numpy)\n"})
    assert rules(repo.write({"requirements.txt": "numpy\n"}).pre_commit()) == ["imports.undeclared"]
    assert not repo.stage({}).pre_commit().failed
    repo.commit({}).write({"requirements.txt": "requests\n"})
    assert rules(repo.pre_push()) == ["imports.undeclared"]


def test_a_merge_is_not_blamed_for_the_other_branch(repo):
    repo.commit({}).git("switch", "-c", "other")
    repo.commit({"a.py": OLD}).git("switch", "main")
    repo.commit({"b.py": ""}).git("merge", "--no-commit", "other")
    assert not repo.pre_commit().diagnostics


def test_an_old_repository_adopts_the_gate_and_a_push_checks_its_commits(repo, tmp_path):
    repo.commit({"a.py": OLD + "def f(x=[]): ...\n"}).git("init", "-q", "--bare", tmp_path / "remote")
    repo.git("remote", "add", "origin", tmp_path / "remote")
    repo.cli("init")
    repo.commit({}).git("push", "origin", "main")
    repo.commit({"b.txt": KEY}).write({"b.txt": "mended, but not committed"})
    refused = repo.git("push", "origin", "main", check=False)
    assert refused.returncode
    assert ("b.txt:1:1" in refused.stdout, "a.py" in refused.stdout) == (True, False)


def test_ci_compares_with_the_target_branch_and_needs_its_engines(repo, monkeypatch):
    repo.commit({"a.py": OLD, "old.rb": ""}).git("switch", "-c", "topic")
    repo.commit({"b.py": "x = 1\n"})
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    done = repo.cli("run", "ci")
    assert (done.returncode, "ci is incomplete" in done.stdout, "gem install rubocop" in done.stdout) == (
        0,
        True,
        True,
    )
    report = json.loads(repo.commit({"new.rb": ""}).cli("run", "ci", "--json").stdout)
    assert (report["failed"], report["gates"][1]["status"]) == (True, "not run")
    assert "fetch-depth" in repo.cli("run", "ci", "--base", "gone").stderr


@pytest.mark.parametrize(
    "script", ["echo broken >&2; exit 3", "echo nonsense", "echo []; exit 1", "sleep 60"]
)
def test_an_engine_that_breaks_is_an_error(repo, monkeypatch, script):
    monkeypatch.setitem(gate.SECONDS, "post-edit", 0.3 if "sleep" in script else 60)
    repo.write({".venv/bin/ruff": f"#!/bin/sh\n{script}\n"})
    (repo.root / ".venv/bin/ruff").chmod(0o755)
    report = repo.edit({"a.py": ""})
    assert (report.failed, report.outcomes[-1].status) == (True, "error")


def test_fix_applies_only_safe_fixes_to_new_faults(repo):
    repo.commit(RUFF | {"a.py": "\ufeffimport os\r\n"})
    repo.write({"a.py": "\ufeffimport os\r\nimport re\r\nprint('😀é', f'x')\r\nrecieve = 1\r\n"})
    (repo.root / "a.py").chmod(0o755)
    assert repo.cli("run", "post-edit", "a.py", "--fix").returncode == 1
    assert (
        repo.root / "a.py"
    ).read_bytes().decode() == "\ufeffimport os\r\nprint('😀é', 'x')\r\nrecieve = 1\r\n"
    assert (repo.root / "a.py").stat().st_mode & 0o777 == 0o755


def test_the_third_like_failure_asks_for_a_person(repo):
    repo.stage({"a.txt": "recieve\n"})
    assert ["ask a person" in repo.cli("run", "pre-commit").stderr for _ in range(3)] == [False, False, True]


def test_odd_names_and_links_are_handled(repo, tmp_path):
    (tmp_path / "outside.txt").write_text(KEY)
    (repo.root / "link.txt").symlink_to(tmp_path / "outside.txt")
    repo.stage({"-a.py": "import os\n", "b\n*.py": "import os\n", os.fsdecode(b"\xff.txt"): b"\xff recieve"})
    assert sorted(rules(repo.pre_commit())) == ["ruff/F401", "ruff/F401", "spelling.typo"]
    assert len(json.loads(repo.cli("run", "pre-commit", "--json").stdout)["diagnostics"]) == 3


def test_a_branch_starts_where_it_left_what_is_shared(repo):
    first = repo.commit({}).git("rev-parse", "HEAD").stdout.strip()
    second = repo.commit({"a": ""}).git("rev-parse", "HEAD").stdout.strip()
    repo.commit({"b": ""}).git("update-ref", "refs/remotes/origin/main", first)
    assert [changes.usual_base(repo.root, at) for at in (None, "", second)] == [first, first, second]


def test_outside_git_the_cause_is_named(cli):
    done = cli("repo", "run", "pre-commit")
    assert (done.returncode, "git init" in done.stderr) == (2, True)


def test_ci_judges_a_push_by_what_the_branch_was_before_it(repo, tmp_path, monkeypatch):
    before = repo.commit({"a.txt": ""}).git("rev-parse", "HEAD").stdout.strip()
    repo.commit({"Dockerfile": "FROM node\n"}).git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert "every file counts as new" in repo.cli("run", "ci").stderr
    (tmp_path / "event.json").write_text(f'{{"before": "{before}", "forced": false}}')
    monkeypatch.setenv("GITHUB_EVENT_NAME", "push")
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))
    assert "docker.unpinned" in repo.cli("run", "ci").stdout


def test_an_edit_is_compared_with_the_commit_of_the_moment(repo):
    fault = {"Dockerfile": "FROM node\nUSER node\n"}
    assert rules(repo.commit({}).edit(fault)) == ["docker.unpinned"]
    assert rules(repo.commit(fault).edit(fault)) == []
    repo.git("pack-refs", "--all")
    assert rules(repo.edit(fault)) == []
    repo.git("checkout", "-q", "HEAD~1")
    assert rules(repo.edit(fault)) == ["docker.unpinned"]


def test_post_edit_takes_a_folder_for_its_changed_files(repo):
    repo.commit({"a/gone.py": ""}).write({"a/x.py": "x = 1  # noqa\n", "b/y.py": "y = 1  # noqa\n"})
    (repo.root / "a/gone.py").unlink()
    said = repo.cli("run", "post-edit", "a").stdout
    assert "a/x.py:1" in said and "b/y.py" not in said


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems take only UTF-8 names")
def test_an_old_fault_stays_old_in_a_file_whose_name_is_not_utf_8(repo):
    name = os.fsdecode(b"caf\xe9.py")
    repo.commit(RUFF | {name: "import os\n"}).write({name: "import os\nimport re\n"})
    assert [(each.path, each.span.line) for each in repo.pre_push().diagnostics] == [(name, 2)]
