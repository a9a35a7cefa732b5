"""Ways in which the gate could pass without having looked."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from holdwire.repo.checks import spelling
from tests.repo.rig import KEY, RUFF, Repo, rules

ZEROS = "0" * 40
RANDOM = "q8Zr3LmX7vK2" + "pT9wB4nY6cD1fH5jS0aG"  # made up


def head(repo):
    return repo.git("rev-parse", "HEAD").stdout.strip()


def checkout(repo, tmp_path, *options):
    folder = tmp_path / "runner"
    subprocess.run(["git", "clone", "-q", *options, repo.root.as_uri(), folder], check=True)
    return Repo(folder, repo.home)


def github(monkeypatch, tmp_path, ref, before, **more):
    event = {"ref": f"refs/heads/{ref}", "before": before, "repository": {"default_branch": "main"}}
    (tmp_path / "event.json").write_text(json.dumps(event | more))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "push")
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))


@pytest.mark.parametrize("depth", [(), ("--depth", "1")], ids=["whole", "shallow"])
@pytest.mark.parametrize("branch", ["main", "topic"])
@pytest.mark.parametrize("push", ["created", "forced", "gitlab", "unknown"])
def test_ci_finds_a_pushed_secret_whatever_it_knows(repo, tmp_path, monkeypatch, push, branch, depth):
    repo.commit({"old.txt": KEY[:-1] + "M"}).git("switch", "-C", branch)
    runner = checkout(repo.commit({"new.txt": KEY}).commit({"last.txt": ""}), tmp_path, *depth)
    if push == "gitlab":
        monkeypatch.setenv("CI_COMMIT_BEFORE_SHA", ZEROS)
    elif push != "unknown":
        github(monkeypatch, tmp_path, branch, ZEROS if push == "created" else "a" * 40, **{push: True})
    done = runner.cli("run", "ci")
    assert (done.returncode, "new.txt:1:1" in done.stdout) == (1, True)
    everything = branch == "main" or bool(depth)
    assert ("old.txt" in done.stdout, "every file counts as new" in done.stderr) == (everything, everything)


def test_a_branch_with_no_commits_of_its_own_passes(repo, tmp_path, monkeypatch):
    repo.commit({"old.txt": KEY}).git("switch", "-c", "topic")
    github(monkeypatch, tmp_path, "topic", ZEROS)
    assert checkout(repo, tmp_path).cli("run", "ci").returncode == 0


@pytest.mark.parametrize("options", [(), ("--base", "HEAD")])
def test_an_attestation_never_stands_for_an_empty_check(repo, tmp_path, options):
    runner = checkout(repo.commit({"a.txt": KEY}), tmp_path)
    assert (runner.cli("attest", *options).returncode, runner.cli("verify").returncode) == (1, 1)


def test_a_first_push_is_checked_in_a_clone_that_never_ran_init(repo):
    line = f"refs/heads/main {head(repo.commit({'a.txt': KEY}))} refs/heads/main {ZEROS}\n"
    assert repo.cli("run", "pre-push", "--pushed", input=line).returncode == 1


def test_a_secret_that_a_later_commit_removes_is_still_pushed(repo):
    base = head(repo.commit({"old.txt": KEY[:-1] + "M\n"}))
    added = head(repo.commit({"a.txt": KEY, "old.txt": KEY[:-1] + "M\nmore\n"}))
    assert rules(repo.pre_push(base)) == ["secret.hard-coded"]
    tip = head(repo.commit({"a.txt": "gone"}))
    (found,) = repo.pre_push(base, tip).diagnostics
    assert (found.path, added[:12] in found.message) == ("a.txt", True)
    line = f"refs/heads/main {tip} refs/heads/main {base}\n"
    assert repo.cli("run", "pre-push", "--pushed", input=line).returncode == 1
    assert repo.cli("run", "ci", "--base", base).returncode == 1
    assert not repo.pre_push(added).diagnostics


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "DB_PASSWORD={}\n"),
        ("prod.env", "\ufeffDB_PASSWORD={} # the main one\r\n"),
        ("run.sh", "export API_TOKEN={}; ./serve\n"),
        ("compose.yaml", "environment:\n  - DB_PASSWORD={}\n"),
        ("values.yaml", "db:\n  password: {}\n"),
        ("app.properties", "spring.datasource.password = {}\n"),
        ("Dockerfile", "FROM node:22\nENV DB_PASSWORD={}\nUSER node\n"),
    ],
)
def test_a_random_value_needs_no_quotes_to_be_a_secret(repo, name, text):
    assert rules(repo.stage({name: text.format(RANDOM)}).pre_commit()) == ["secret.hard-coded"]
    for harmless in ("${DB_PASSWORD_FROM_THE_VAULT}", "/run/secrets/database_password", "your-password-here"):
        assert not repo.stage({name: text.format(harmless)}).pre_commit().diagnostics


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "import os\n\nprint(os.O_WRONLY | os.O_CREAT)\n"),
        ("a.py", "import socket\n\nprint(socket.SO_RECIEVE)\n"),
        ("a.java", "int mode = Flags.WRONLY | Other.DEFUALT;\n"),
        ("a.sh", "test -n $LIB_DEFUALT_PATH\n"),
        ("a.md", "Open it with O_WRONLY.\n"),
    ],
)
def test_a_constant_that_is_defined_elsewhere_is_no_misspelling(repo, name, text):
    assert not repo.edit({name: text}).diagnostics


def test_spelling_is_optional_until_the_settings_count_on_it(repo, monkeypatch):
    monkeypatch.setattr(spelling, "ENGINE", replace(spelling.ENGINE, command="not-installed"))
    assert [each.status for each in repo.edit({"a.txt": "recieve\n"}).outcomes] == ["passed"]
    repo.write({"holdwire-repo.yaml": "version: 1\nrules: {spelling: error}\n"})
    missing = repo.edit({"a.txt": "recieve\n"}).outcomes[-1]
    assert (missing.status, "pip install codespell" in missing.detail) == ("not run", True)


def test_pre_push_gives_an_engine_only_the_changed_files(repo):
    repo.commit(RUFF | {f"m{number}.py": "import os\n" for number in range(20)})
    report = repo.write({"m3.py": "import os\nimport re\n"}).pre_push()
    assert (rules(report), report.outcomes[-1].files) == (["ruff/F401"], 1)


def test_sarif_describes_its_rules_and_follows_a_finding_that_moves(repo):
    def run(text):
        done = repo.write({"a.py": text}).cli("run", "post-edit", "--format", "sarif")
        return json.loads(done.stdout)["runs"][0]

    text = f"import os\nx = 1  # noqa\nx = 1  # noqa\ny = '{KEY}'\n"
    first, moved = run(text), run("\n\n" + text)
    marks = [[each["partialFingerprints"]["holdwire/v1"] for each in r["results"]] for r in (first, moved)]
    assert marks[0] == marks[1] and len(set(marks[0])) == len(marks[0]) >= 4
    described = {rule["id"]: rule["shortDescription"]["text"] for rule in first["tool"]["driver"]["rules"]}
    assert described["secret.hard-coded"] == "A secret is written in a file" and all(described.values())


def test_a_push_that_rewinds_the_branch_is_checked(repo, tmp_path, monkeypatch):
    mended = head(repo.commit({"new.txt": KEY}).commit({"new.txt": ""}))
    repo.git("reset", "-q", "--hard", "HEAD~1")
    github(monkeypatch, tmp_path, "main", mended, forced=True)
    done = repo.cli("run", "ci")
    assert (done.returncode, "new.txt:1:1" in done.stdout) == (1, True)
