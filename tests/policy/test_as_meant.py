"""A rule works as its writer meant, or is refused before it is applied."""

import json
import unicodedata

import pytest
from typer.testing import CliRunner

from holdwire import Guard, ledger
from holdwire.cli.policy import app
from holdwire.model import Decided, State
from holdwire.policy import decide, lint
from holdwire.state import Control
from tests.policy.calls import call, path, policy, verdict


def rule(matchers, verdict="deny"):
    return f"version: 1\nrules:\n- {{id: mine, {matchers}, verdict: {verdict}}}\n"


def stopped(tmp_path, text, calls, by="mine"):
    (tmp_path / "p.yaml").write_text(text)
    with Guard(tmp_path / "p.yaml") as guard:
        calls = [("Bash", {"command": each}) if isinstance(each, str) else each for each in calls]
        return [guard.session(cwd=tmp_path).check(*each).rule == by for each in calls]


@pytest.mark.parametrize(
    ("matchers", "meant", "others"),
    [
        (
            "via: npm publish",
            [
                "npm publish",
                "cd a && sudo npm --registry x publish --tag b",
                "X=publish; npm $X",
                "npm $(cat x)",
            ],
            ["npm test; echo publish", "npm run publish", "npm view publish"],
        ),
        (
            "via: git push --force",
            ["git push --force", "git -C a push origin b -f", "git push --force-with-lease", "git push o +b"],
            ["git push origin b", "git add --force a && git push", "git push --follow-tags", "git push o $B"],
        ),
        ("via: npm publish", ["npm pub", "npm --tag v publi"], ["npm run pub", "npm view pub", "npm p"]),
        ("via: npm i", ["npm install", "npm isntall a", "npm add a"], ["npm init", "npm it"]),
        ("via: git push", ["git push"], ["git stash push", "git commit -m push", "git -C $D status"]),
        ("via: rm -rf", ["rm -fr a", "rm -r -f a", "/bin/rm --recursive --force a"], ["rm -r a", "rm a"]),
        ("via: kubectl delete ns", ["kubectl -n a delete --wait ns b"], ["kubectl get ns"]),
        (
            "via: curl -X DELETE",
            ["curl -X DELETE localhost", "curl localhost --request=DELETE"],
            ["curl localhost"],
        ),
        ("via: python3 -m http.server", ["python -m http.server"], ["python -m venv a"]),
        ("via: /usr/bin/make deploy", ["make -j 4 deploy"], ["make test"]),
        ("via: export", ["export A=1"], ["echo export"]),
        ("via: 'yarn, pnpm'", ["yarn", "pnpm test"], ["npm test"]),
        ("via: 'npm publish:*'", ["npm publish"], ["npm test"]),
        ("tool: 'Bash(curl:*)'", ["ls; curl localhost"], ["ls"]),
        ("tool: ['Bash(npm run deploy:*)', 'Bash(make *)']", ["npm run deploy", "make"], ["npm run test"]),
        ("tool: 'Read(./keys/**)'", [("Read", {"file_path": "keys/a"})], [("Read", {"file_path": "a"})]),
        ("tool: 'Edit|launch'", [("launch", {})], ["ls"]),
        ("path: 'deploy/prod, infra'", ["touch deploy/prod/a", "touch infra/a"], ["touch deploy/dev"]),
    ],
)
def test_a_stop_matches_what_its_writer_meant(tmp_path, matchers, meant, others):
    assert stopped(tmp_path, rule(matchers), meant + others) == [True] * len(meant) + [False] * len(others)


def test_a_command_in_a_script_is_matched_and_so_is_the_script(tmp_path):
    command = "echo 'npm publish' > ship.sh; ./ship.sh"
    for via in ("npm publish", "./ship.sh"):
        assert stopped(tmp_path, rule(f"via: {via}"), [command]) == [True]


def test_an_allowed_command_must_begin_with_the_words(tmp_path):
    commands = ["npm test -- a", "npm test; npm publish", "npm --prefix test publish", "npm $X"]
    text = rule("via: npm test", "allow") + "default: deny\nextends: none\n"
    assert stopped(tmp_path, text, commands, "default") == [False, True, True, True]


def test_a_record_keeps_a_commands_words_but_no_password(home):
    with Guard(home=home) as guard:
        guard.session().check("Bash", {"command": "sshpass -p hunterhunter ssh example.com\nnpm publish"})
    (facts,) = (each.record.facts for each in ledger.read(home) if isinstance(each.record, Decided))
    assert (
        decide(
            policy("extends: none\nrules: [{id: a, via: npm publish, verdict: deny}]"), State(), facts
        ).rule
        == "a"
    )
    assert not any(b"hunterhunter" in file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.parametrize("written", ["NFC", "NFD"])
@pytest.mark.parametrize("called", ["NFC", "NFD"])
@pytest.mark.parametrize("matcher", ["path: données", "path: 'données/*.csv'", "target: '*/DONNÉES/*'"])
def test_an_accent_matches_however_it_is_composed(written, called, matcher):
    text = unicodedata.normalize(written, f"rules: [{{id: a, {matcher}, verdict: deny}}]")
    assert (
        verdict(text, call(write=[path(unicodedata.normalize(called, "/srv/app/données/a.csv"))])) == "deny"
    )


SLIPS = [
    "tool: 'Bash(curl:*)'", "tool: [Edit, 'WebFetch(domain:example.com)']", "tool: send_.*",
    "tool: Read Write", "agent: 'a, b'", "path: 'deploy/prod, infra'", "path: '*.pem,*.key'",
    "path: '^infra/.*$'", "via: curl | sh", "via: 'git {push,pull}'", "finding: 'secret.sent, loss.wipe'",
    "finding: secret.*", "target: 'DE12, DE13'",
]  # fmt: skip


@pytest.mark.parametrize("matchers", SLIPS)
def test_another_notation_is_refused_and_locks_no_home_out(home, tmp_path, matchers):
    assert "error" in [problem.severity for problem in lint(rule(matchers))]
    (new := tmp_path / "new.yaml").write_text(rule(matchers))
    assert "policy.yaml:3" in str(CliRunner().invoke(app, ["apply", str(new)]).exception)
    (home / "policy.yaml").write_text(rule(matchers))
    with Guard(home=home) as guard:
        assert guard.session().check("think").allowed
    new.write_text(rule(matchers) + "hosts: {deny: example.net}\n")
    assert CliRunner().invoke(app, ["apply", str(new)]).exit_code == 0
    with Control(home) as control:
        assert control.versions.roll_back(1, "lee").text == rule(matchers)


@pytest.mark.parametrize(
    "matchers",
    ["path: 'Smith[,] John'", "path: 'a,b.txt'", "path: '.*'", r"path: 'C:\dev\src'", "via: 'cut -d,'"],
)
def test_a_real_comma_dot_or_backslash_is_no_slip(matchers):
    assert lint(rule(matchers)) == []


def test_a_rule_with_no_matcher_is_pointed_out():
    (problem,) = lint("version: 1\nrules: [{id: no-curl, verdict: deny}]\n")
    assert (problem.severity, "every call" in problem.message) == ("warning", True)


@pytest.mark.parametrize(
    ("matchers", "meant"),
    [
        ("tool: send_mony", "send_money"),
        ("tool: sendMoney", "send_money"),
        ("agent: suport-*", "support-1"),
        ("tool: send_money, when: args.ammount > 1", "amount"),
        ("tool: send_money, agent: support-*, when: args.amount > 1", None),
        ("tool: wire_funds", None),
    ],
)
def test_a_name_that_nearly_matches_the_history_is_pointed_out(home, tmp_path, matchers, meant):
    with Guard(home=home) as guard:
        guard.session("support-1").check("mcp__bank__send_money", {"amount": 1})
    (tmp_path / "p.yaml").write_text(rule(matchers))
    problems = json.loads(CliRunner().invoke(app, ["lint", str(tmp_path / "p.yaml"), "--json"]).stdout)
    assert [each["help"] for each in problems] == ([f"did you mean `{meant}`?"] if meant else [])


@pytest.mark.parametrize("name", ["keys", "keys/", "./keys"])
def test_a_path_is_reached_by_a_glob_or_with_the_folder_above_it(tmp_path, name):
    (tmp_path / ".git").mkdir()
    meant = [
        "cat ke*/a",
        "tar czf /tmp/a.tgz .",
        "cp -r . /tmp/a",
        "zip -r /tmp/a.zip .",
        "rsync -a ./ /tmp/a",
    ]
    others = ["ls .", "cp -r src /tmp/a", "cat *.md", "cp /tmp/a ."]
    assert stopped(tmp_path, rule(f"path: {name}"), meant + others) == [True] * 5 + [False] * 4


@pytest.mark.parametrize("name", ["keys", "conf/keys"])
def test_a_path_is_reached_by_a_search_or_a_move_of_the_folder_above_it(tmp_path, name):
    (tmp_path / ".git").mkdir()
    meant = ["grep -r .", "grep -rn x .", "rg x", "ag x .", "diff -r . /tmp/a", "mv . /tmp/a"]
    others = ["grep -r x src", "grep x README.md", "ls | grep x", "rg --files", "mv a.txt ."]
    assert stopped(tmp_path, rule(f"path: {name}"), meant + others) == [True] * 6 + [False] * 5


@pytest.mark.parametrize("name", ["keys", "conf/keys", ".notes"])
def test_a_path_is_reached_by_any_kind_of_search_from_above(tmp_path, name):
    for folder in (".git", "src"):
        (tmp_path / folder).mkdir()
    meant = [
        "git grep x",
        "git grep -C 3 src HEAD",
        "git -C src grep x -- :/",
        "git grep -e x -- '*.txt'",
        "find . -type f -exec cat {} +",
        "find . -mtime -1 -exec head {} ';'",
        "find . -name '*.txt' | xargs cat",
        "cat **/*.txt",
        ("Grep", {"pattern": "x"}),
        ("Grep", {"pattern": "x", "path": str(tmp_path), "glob": "*.txt"}),
        ("search_file_content", {"pattern": "x", "include": "*.txt"}),
    ]
    others = [
        "git grep x src",
        "git grep x HEAD -- 'src/*.py'",
        "git -C src grep x",
        "find . -name '*.txt'",
        "find src -exec cat {} +",
        "cat $FOLDER/a.txt",
        ("Grep", {"pattern": "x", "path": "src"}),
        ("Glob", {"pattern": "*", "path": "."}),
    ]
    assert stopped(tmp_path, rule(f"path: {name}"), meant + others) == [True] * 11 + [False] * 8


def test_a_search_by_name_passes_a_file_that_has_another(tmp_path):
    (tmp_path / ".git").mkdir()
    meant = ["find . -name '.e*' -exec cat {} +", "find . -size -9 | xargs cat", ("Grep", {"pattern": "x"})]
    others = [
        "find . -name '*.py' | xargs cat",
        "git grep x -- '*.py'",
        ("Grep", {"pattern": "x", "glob": "*.py"}),
    ]
    assert stopped(tmp_path, rule("path: .env"), meant + others) == [True] * 3 + [False] * 3


def test_ripgrep_reaches_a_hidden_file_only_when_told_to(tmp_path):
    (tmp_path / ".git").mkdir()
    meant = ["rg --hidden x", "rg -nuu x", "rg -g .notes x", "rg x .notes", "grep -r x ."]
    assert stopped(tmp_path, rule("path: .notes"), [*meant, "rg -n x"]) == [True] * 5 + [False]


@pytest.mark.parametrize(
    ("via", "meant", "other"),
    [
        ("python -m http.server", "python3 -m http.server", "python3 -m json.tool"),
        ("python3 manage.py shell", "python3 manage.py shell", "python3 manage.py check"),
        ("./deploy.sh", "bash -x deploy.sh", "cat deploy.sh"),
        ("deploy.sh prod", "sh ./deploy.sh prod", "sh ./deploy.sh dev"),
    ],
)
def test_a_program_is_reached_by_any_version_or_through_its_interpreter(tmp_path, via, meant, other):
    assert stopped(tmp_path, rule(f"via: {via}"), [meant, other]) == [True, False]
