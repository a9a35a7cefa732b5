import json
import re
import shlex

import pytest

from holdwire import Guard


def check(command, policy=None):
    with Guard(policy) as guard:
        return guard.session(cwd="/srv/app").check("shell", {"command": command})


def test_the_remedy_lifts_the_hold(cli):
    held = check("pip install Rqeuests")
    assert "did you mean `requests`?" in held.message
    assert cli(*shlex.split(re.search("`holdwire (.*)`", held.remedy)[1])).returncode == 0
    assert check("pip install Rqeuests").allowed
    assert not check("npm install expresss").allowed


def test_comments_are_kept_and_a_repeat_changes_nothing(cli, home):
    (home / "policy.yaml").write_text("# ours\nversion: 1\n")
    done = cli("allow", "--pypi", "Quill_Feather", "--npm", "@example/ui", "--json")
    assert json.loads(done.stdout)["allowed"] == ["pypi:quill-feather", "npm:@example/ui"]
    text = (home / "policy.yaml").read_text()
    assert text.startswith("# ours\n")
    assert cli("allow", "--npm", "@example/ui").returncode == 0
    assert (home / "policy.yaml").read_text() == text


def test_another_policy_file(cli, tmp_path, home):
    (tmp_path / "team.yaml").write_text("version: 1\n")
    assert cli("allow", "--npm", "expresss", "--policy", "team.yaml").returncode == 0
    assert check("npm i expresss", tmp_path / "team.yaml").allowed
    assert not (home / "policy.yaml").exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "no host or package was named"),
        (["flask"], "names no ecosystem"),
        (["--pypi", "*"], "is no pypi package"),
    ],
)
def test_bad_input(cli, home, args, message):
    done = cli("allow", *args)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (home / "policy.yaml").exists()
