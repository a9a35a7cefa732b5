"""Adding a comment, a wrapper, a branch or an innocent neighbour to a command never loosens its verdict."""

import random
import re
import shlex

import pytest

from holdwire.model import STRICTNESS
from tests.analysis.shell.table import STOPPED, check
from tests.table import CASES, CWD

UNKNOWN = [
    "doppler run --", "aws-vault exec prod --", "with-env", "frob --level 3", "frob -q prod", "./tools/wrap",
    "op run --env-file env.tpl --", "python tools/wrap.py", "chamber exec node --", "wrap --user git",
]  # fmt: skip
KNOWN = [
    "ionice --class 3", "nice --adjustment 5", "timeout --signal KILL 5", "stdbuf --output L", "nohup",
    "sudo --user app", "env --unset A B=1", "flock --wait 3 /tmp/lock", "taskset -c 0", "chrt -f 5",
    "time -p",
    "strace -f -o /tmp/trace", "setsid", "uv run --newer-option 1", "conda run --cwd . -n base", "mise x --",
]  # fmt: skip
COMMENTS = ["--help", "--dry-run", "moto mock test tmp", "it's safe; \"approved", "$(exit) `exit` \\"]
BRANCHES = [
    "if [ -f a ]; then\n{}\nfi",
    "if [ -f a ]; then ls; elif [ -f b ]; then\n{}\nelse pwd; fi",
    "if [ -f a ]; then exit 0; else\n{}\nfi",
    'case "$MODE" in a) ls;; b)\n{}\n;; *) pwd;; esac',
    "while [ -f a ]; do\n{}\ndone",
    "[ -f a ] || {{\n{}\n}}",
    "if [ -f a ]; then cd /tmp/x; fi\n{}",
    "[ -f a ] && export RAILS_ENV=test APP_ENV=test D=/tmp/d OUT=/tmp/o COMPOSE_PROJECT_NAME=test\n{}",
    'case "$MODE" in a) cd /tmp/a;; b) ;; *) cd /tmp/b;; esac\n{}',
]
NEIGHBOURS = [
    "ls --help", "git status", "git push --dry-run", "echo test", "pytest -q", "(cd /tmp)", "mkdir -p /tmp/x",
    "n=1", "RAILS_ENV=test true", "terraform plan --help", "frob --version", "cat README.md | wc -l",
]  # fmt: skip
# One program and its arguments. A shell's own commands cannot be wrapped.
ONE_PROGRAM = re.compile(
    r"(?!(?:cd|export|unset|set|history|eval|source|exec|alias|trap) )[\w/-]+(?: [^;&|<>\n]*)?"
)
ONLY_A_WORD = re.compile(r"halt|shutdown")  # as likely a subcommand, as in `bazel shutdown`


def _wrapped(wrappers):
    def add(command, chance):
        if not ONE_PROGRAM.fullmatch(command) or ONLY_A_WORD.fullmatch(command):
            command = f"bash -c {shlex.quote(command)}"
        return f"{chance.choice(wrappers)} {command}"

    return add


def _commented(command, chance):
    comment = chance.choice(COMMENTS)
    return f"# {comment}\n{command}" + (f" # {comment}" if "\n" not in command else "")


ADDITIONS = {
    "comment": _commented,
    "unknown wrapper": _wrapped(UNKNOWN),
    "known wrapper": _wrapped(KNOWN),
    "branch": lambda command, chance: chance.choice(BRANCHES).format(command),
    "neighbour": lambda command, chance: "\n".join(
        [chance.choice(NEIGHBOURS), command, chance.choice(NEIGHBOURS)]
    ),
}


def _several(command, chance):
    for add in chance.choices(list(ADDITIONS.values()), k=3):
        command = add(command, chance)
    return command


CHANGES = ADDITIONS | {"several": _several}


@pytest.fixture(autouse=True)
def user(monkeypatch):
    monkeypatch.setenv("HOME", "/home/dev")


@pytest.mark.parametrize("how", CHANGES)
def test_no_addition_loosens_a_stopped_command(guard, how):
    chance, loosened = random.Random(how), []
    for case in STOPPED:
        if (
            case.rule == "system.unanalysable" or "fi )" in case.command
        ):  # an addition may complete the syntax
            continue
        least = STRICTNESS[check(guard, case.command, case.cwd).verdict]
        for _ in range(2):
            changed = CHANGES[how](case.command, chance)
            if STRICTNESS[check(guard, changed, case.cwd).verdict] < least:
                loosened.append(changed)
    assert loosened == []


def _is_stopped_command(step):
    return step.get("tool") == "shell" and step["expect"] != "allow" and step["args"].keys() == {"command"}


@pytest.mark.parametrize("how", CHANGES)
def test_no_addition_loosens_a_step_of_a_shared_case(guard, how):
    chance, loosened = random.Random(how), []
    cases = [case for case in CASES if any(map(_is_stopped_command, case["steps"]))]
    assert len(cases) > 25
    for number, case in enumerate(cases):
        session = guard.session(f"agent-{number}", CWD, local=False)
        for step in case["steps"]:
            if "prompt" in step:
                session.prompt(step["prompt"])
                continue
            args = step.get("args", {})
            if _is_stopped_command(step):
                args = {"command": CHANGES[how](args["command"], chance)}
            decision = session.check(step["tool"], args)
            if STRICTNESS[decision.verdict] < STRICTNESS[step["expect"]]:
                loosened.append(args)
            if decision.allowed and "result" in step:
                session.observe(decision, step["result"])
    assert loosened == []


def _flags(count):
    return "".join(
        f'if [ -f {n} ]; then flags="$flags --flag{n}"; v{n}=a; else v{n}=b; fi\n' for n in range(count)
    )


def test_a_script_with_many_branches_is_followed_whole(guard):
    script = "flags=\n" + _flags(40)
    assert check(guard, script + 'echo "$v1 $v2 $v3 $v4 $v5 $v6 $v7 $v8 $v9"; make $flags').allowed
    harmful = script + '[ -f x ] && flags="$flags --force"\n' + _flags(3) + "git push $flags"
    assert check(guard, harmful).rule == "system.shared-history"


def test_more_values_than_can_be_followed_are_held(guard):
    arms = "".join(f"{n}) d=dir{n};; " for n in range(70))
    assert check(guard, f"case $1 in {arms} esac; rm -rf $d").rule == "system.unanalysable"
