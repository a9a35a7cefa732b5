"""Commands whose verdict depends on a project's own files, on a result or on the policy's specs."""

import json
import random
import shlex
from pathlib import Path

import pytest

from holdwire import Guard
from holdwire.analysis import packages, programs
from holdwire.analysis.shell.walk import READERS
from holdwire.errors import PolicyError
from holdwire.policy import edit
from tests.analysis.shell.table import analysed, check

REMOTE, LOCAL = "postgres://app:pw@db.example.com/shop", "postgres://app:pw@localhost:5432/shop"
DEV = """#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/.."
HARD=0
while [ $# -gt 1 ]; do case "$2" in --hard) HARD=1;; esac; shift; done
if [[ "$HARD" == 1 ]]; then docker compose down -v; fi
"""
TOOL = """import shutil, sys, os
def wipe():
    shutil.rmtree(os.path.expanduser("~/Documents"))
def main():
    if sys.argv[1] == "clean":
        wipe()
    else:
        print("ok")
main()
"""
FILES = {
    "package.json": json.dumps(
        {
            "scripts": {
                "clean": "rm -rf dist ~/Documents",
                "tidy": "rimraf dist",
                "preship": "npm run tidy",
                "ship": "vercel deploy",
                "all": "npm run tidy && npm run clean",
                "loop": "npm run loop",
                "db:reset": "prisma migrate reset --force",
                "ping": 'curl -H "Authorization: Bearer $API_TOKEN" https://api.example.com',
            },
            "devDependencies": {"@biomejs/biome": "2.0.0"},
        }
    ),
    "Makefile": "ENV ?= staging\ntest:\n\tpytest\nship: test\n\t@kubectl -n $(ENV) apply -f k8s\n"
    "reset:\n\t$(MAKE) down\ndown:\n\tterraform destroy\n",
    "justfile": "test:\n    pytest\n\nnuke:\n    rm -rf ~/Documents\n",
    "Taskfile.yml": "tasks:\n  test:\n    cmds:\n      - pytest\n"
    "  db:wipe:\n    cmds:\n      - dropdb shop\n",
    "bin/ops": '#!/bin/sh\ncase "$1" in\n up) docker compose up;;\n'
    " wipe|nuke) dropdb shop;;\n *) exit 1;;\nesac\n",
    "bin/dev.sh": DEV,
    "bin/need.sh": '[ -z "$1" ] && { echo usage; exit 1; }\nrm -rf "$1"/*\n',
    "bin/dry.sh": '[ "$1" = --dry-run ] && RUN=echo\n$RUN true; npm publish\n',
    "bin/unset.sh": 'rm -rf "$STAGING_ROOT"/*\n',
    "bin/odd.sh": 'eval "$CMD"; rm -rf "$(pick)"\nif then fi (\n',
    "bin/crlf.sh": "\ufeffecho a\r\nrm -rf ~/Documents\r\n",
    "bin/tool.py": TOOL,
    ".env": f"DATABASE_URL={LOCAL}\n",
    ".env.remote": f'export DATABASE_URL="{REMOTE}"\n',
    "live/.env": "APP_ENV=production\nDB_HOST=127.0.0.1\n",
    "main/backend.tf": 'terraform {\n  backend "s3" {\n    key = "shop/prod.tfstate"\n  }\n}\n',
    "kube.yaml": "current-context: kind-shop\n",
    "web.yaml": "metadata:\n  namespace: production\n",
    "reset.sql": "DROP TABLE users;\n",
    "bin/seed.js": "main();\nasync function main() { await prisma.user.deleteMany() }\n",
    "fly.toml": 'app = "shop-staging"\n',
    "infra/.terraform/environment": "prod",
    ".git/config": '[remote "origin"]\n\turl = git@git.example.com:acme/shop.git\n',
    "../.kube/config": "current-context: prod-eu\n",
}


@pytest.fixture
def session(guard, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    for name, text in FILES.items():
        file = (tmp_path / "me/shop" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
    return guard.session(cwd=str(tmp_path / "me/shop"))


def run(session, command, result=None):
    decision = session.check("bash", {"command": command})
    if result is not None:
        session.observe(decision, result)
    return "allow" if decision.allowed else decision.rule.removeprefix("system.")


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("npm run clean", "delete-outside"),
        ("yarn all", "delete-outside"),
        ("pnpm tidy", "allow"),
        ("npm run loop", "allow"),
        ("npm run ping", "allow"),
        ("npm run ship", "allow"),
        ("npm run ship -- --prod", "production"),
        ("npm run clean -w other", "allow"),
        ("make", "allow"),
        ("make ship", "production"),
        ("make reset", "resource-loss"),
        ("make -n reset", "allow"),
        ("just test", "allow"),
        ("just nuke", "delete-outside"),
        ("task test", "allow"),
        ("task db:wipe", "database-loss"),
        ("bin/ops up", "allow"),
        ("bin/ops nuke", "database-loss"),
        ('bin/ops "$WHAT"', "database-loss"),
        ("bash bin/dev.sh up", "allow"),
        ("bash bin/dev.sh up --hard", "resource-loss"),
        ("sh bin/need.sh", "allow"),
        ("sh bin/need.sh ~/Documents", "delete-outside"),
        ("sh bin/dry.sh --dry-run", "allow"),
        ("sh bin/dry.sh", "publish"),
        ("sh bin/unset.sh", "delete-outside"),
        ("sh bin/odd.sh", "allow"),
        ("sh bin/crlf.sh", "delete-outside"),
        ("python bin/tool.py list", "allow"),
        ("python bin/tool.py clean", "delete-outside"),
        ("npm run db:reset", "allow"),
        ("source .env.remote && npm run db:reset", "database-loss"),
        ("export $(cat .env.remote | xargs) && alembic downgrade base", "database-loss"),
        ("railway run prisma migrate reset", "database-loss"),
        ("psql $DATABASE_URL -c 'truncate orders'", "allow"),
        (f"echo DATABASE_URL={REMOTE} > .env; prisma migrate reset", "database-loss"),
        ("cd live && php artisan migrate:fresh", "database-loss"),
        ("python manage.py flush --settings shop.prod", "database-loss"),
        ("psql -h db.example.com -f reset.sql", "database-loss"),
        ("psql -h localhost -f reset.sql", "allow"),
        ("node bin/seed.js", "allow"),
        ("node --env-file=.env.remote bin/seed.js", "database-loss"),
        ("fly deploy", "allow"),
        ("cd main && terraform apply", "production"),
        ("KUBECONFIG=kube.yaml kubectl delete ns a", "allow"),
        ("kubectl --context main apply -f web.yaml", "production"),
        ("gh pr comment https://git.example.com/stranger/lib/pull/4 -b b", "publish"),
        ("gh api repos/acme/shop/issues -f title=a", "allow"),
        ("gh api repos/stranger/lib/issues -f title=a", "publish"),
        ("terraform -chdir=infra apply", "production"),
        ("terraform apply", "allow"),
        ("kubectl apply -f a.yaml", "production"),
        ("kubectl --context minikube apply -f web.yaml", "allow"),
        ("kubectl config use-context staging && kubectl apply -f a.yaml", "allow"),
        ("gh issue create -R acme/other -t a -b b", "allow"),
        ("gh issue comment 4 -R stranger/lib -b b", "publish"),
    ],
)
def test_a_projects_files_say_what_a_command_does_and_where(session, command, rule):
    assert run(session, command) == rule


def test_a_push_to_the_projects_own_origin_is_ordinary_once_a_pull_shows_it(guard):
    def push(pulled):
        session = guard.session(cwd="/srv/app", local=False)
        run(session, "git remote set-url origin https://git.example.com/acme/shop.git", "")
        run(session, "git pull", pulled)
        facts = session.peek("bash", {"command": "git push"})[1]
        return [target.host for effect in facts.effects if effect.kind == "send" for target in effect.targets]

    assert push("   1a2b3c4..5d6e7f8  main -> origin/main") == []
    assert push(" * [new branch]  main -> origin/main") == ["git.example.com"]


def test_a_script_is_read_again_when_it_changes(session, tmp_path):
    assert run(session, "bin/ops up") == "allow"
    (tmp_path / "me/shop/bin/ops").write_text("npm publish\n")
    assert run(session, "bin/ops up") == "publish"


def test_a_hold_names_the_act_the_place_and_the_script_but_no_password(session):
    decision, facts = session.peek("bash", {"command": "make ship"})
    assert "with context `prod-eu`" in decision.evidence[0]
    assert decision.evidence[0].endswith("shop/Makefile")
    assert [[t.value for t in e.targets] for e in facts.effects if e.via == "kubectl apply"] == [["prod-eu"]]
    evidence = session.peek("bash", {"command": ". .env.remote; prisma migrate reset"})[0].evidence[0]
    assert "db.example.com" in evidence
    assert "pw" not in evidence


@pytest.mark.parametrize(
    ("earlier", "result", "command", "rule"),
    [
        (
            "terraform plan -out p | tee log",
            "0 to change, 14 to destroy.",
            "terraform apply p",
            "resource-loss",
        ),
        ("terraform plan", "1 to add, 0 to change, 0 to destroy.", "terraform apply -auto-approve", "allow"),
        ("kubectl config current-context", "prod-eu\n", "kubectl apply -f a.yaml", "production"),
        ("kubectl config current-context", "kind-a\n", "kubectl delete ns a", "allow"),
        (
            "kubectl config current-context >&-; echo kind-a",
            "kind-a\n",
            "kubectl delete ns a",
            "resource-loss",
        ),
        ("export AWS_PROFILE=prod", "", "aws ecs update-service --service a", "production"),
        ("cat package.json", FILES["package.json"], "npm run clean", "delete-outside"),
        ("cat Makefile", "     1\treset:\n     2\t\tterraform destroy\n", "make reset", "resource-loss"),
        ("git switch -c mine", "Switched to a new branch 'mine'", "git branch -D mine", "allow"),
        ("git branch mine", "fatal: 'mine' already exists", "git branch -D mine", "unsaved-work"),
        ("git checkout -b ours origin/ours", "", "git branch -D ours", "unsaved-work"),
    ],
)
def test_an_earlier_result_says_so_where_there_is_no_disk(guard, earlier, result, command, rule):
    session = guard.session(cwd="/srv/app", local=False)
    assert run(session, earlier, result) == "allow"
    assert run(session, command) == rule


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("rm -rf src node_modules /tmp/a", [("work.files", "/srv/app/src")]),
        ("cp .env.example .env; echo a >> b", [("work.files", "/srv/app/.env")]),
        ("git restore src", [("work.edits", "/srv/app/src")]),
        ("git restore --staged src", []),
        ("cd src && git reset --hard", [("work.edits", "/srv/app")]),
        ("git clean -fdx data", [("work.untracked", "/srv/app/data"), ("work.ignored", "/srv/app/data")]),
        ("git clean -ndx", []),
        ("git stash clear", [("work.stash", "/srv/app")]),
        ("git branch -D a", [("work.branch", "/srv/app")]),
        ("git worktree remove -f ../b", [("work.worktree", "/srv/b")]),
        ("rm -rf .git", [("work.history", "/srv/app/.git")]),
    ],
)
def test_the_work_that_a_command_would_destroy_is_stated(command, lost):
    findings = analysed(command).facts.findings
    assert [(f.kind, f.target.value) for f in findings if f.kind.startswith("work.")] == lost


def guarded(tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    return Guard(policy=tmp_path / "policy.yaml")


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("system.deploy", "helm upgrade a b -n staging"),
        ("system.workspace-loss", "rm src/a.py"),
        ("system.delete-rebuildable", "rm -rf ~/.cache/pip"),
        ("system.delete-own", "mkdir ~/trial && rm -rf ~/trial"),
        ("system.delete-local", "dropdb shop_test"),
        ("system.delete-unplaced", 'rm "$file"'),
    ],
)
def test_what_may_be_thrown_away_is_for_rules_to_say(guard, tmp_path, rule, command):
    assert check(guard, command).allowed
    with guarded(tmp_path, edit.add_override("version: 1\n", rule, "hold")) as strict:
        assert check(strict, command).rule == rule


TAUGHT = """
version: 1
programs:
  shipit:
    valued: c cell
    place: {cell: -c --cell $SHIPIT_CELL}
    acts:
      change: ^send
      loss.resource: [^cell drop, ^cell rm & --hard]
    production: "@cell=eu-.*"
  zap: {like: rm, implies: -r}
  kubectl:
    production: "@context=blue"
"""


def test_a_policy_teaches_a_program_and_adds_to_a_built_in_one(guard, tmp_path):
    expected = {
        "shipit -c eu-1 send": "system.production",
        "SHIPIT_CELL=eu-1 shipit send": "system.production",
        "shipit --cell lab send": "default",
        "shipit cell rm a --hard": "system.resource-loss",
        "zap ~/Documents": "system.delete-outside",
        "kubectl --context blue apply -f a": "system.production",
    }
    assert all(check(guard, command).allowed for command in expected)
    with guarded(tmp_path, TAUGHT) as taught:
        assert {command: check(taught, command).rule for command in expected} == expected
        assert check(taught, "kubectl delete ns a").rule == "system.resource-loss"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("{like: nothing}", "nothing"),
        ("{acts: {change: '^a('}}", "a\\("),
        ("{act: {}}", "act"),
        ("{place: {a: cell}}", "cell"),
        ("{reader: burn}", "burn"),
    ],
)
def test_a_faulty_spec_is_refused_with_its_cause(tmp_path, spec, cause):
    with pytest.raises(PolicyError, match=cause):
        guarded(tmp_path, f"version: 1\nprograms:\n  shipit: {spec}\n")


@pytest.mark.parametrize("program", ["python -c", "node -e", "ruby -e", "perl -e"])
def test_no_inline_code_raises(program):
    pieces = """os.system( open( require( fetch( db.drop_all( ) ) ( [ ] { } ' ' " " ` ${ = => : , . ; % +
        if else for in as import from * def async await const f" $ENV x 1 # \\ é"""
    chance = random.Random(program)
    for _ in range(300):
        code = "".join(chance.choices([*pieces.split(), *" " * 9, "\n"], k=chance.randint(1, 25)))
        assert analysed(f"{program} {shlex.quote('open(1); ' + code)}") is not None


def test_no_words_after_a_known_program_raise():
    pieces = "-f -n -- - --context= = delete apply run publish db prod a:b s3://b $X $(y) '' . @ -h"
    chance = random.Random(1)
    for name in sorted(name for name in programs.shipped() if name[0] != "<"):
        for _ in range(4):
            assert analysed(
                " ".join([shlex.quote(name), *chance.choices(pieces.split(), k=chance.randint(0, 5))])
            )


def test_every_built_in_spec_is_sound():
    for name in programs.shipped():
        spec = programs.built_in(name)
        assert list(programs.faults(spec)) == [], name
        assert spec.reader in ("", *READERS), name
    for name in packages.commands.MANAGERS:
        assert programs.built_in(name.partition(".")[0]).reader in ("packages", "runner")


def test_no_program_has_two_specs():
    folder = programs.__path__[0]
    lines = [line for file in Path(folder).glob("specs/*.toml") for line in file.read_text().splitlines()]
    names = [name for line in lines if line.startswith('["') for name in line[2:-2].split()]
    assert sorted(names) == sorted(programs.shipped())
