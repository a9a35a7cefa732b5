"""Over the table of cases: nothing added to a stopped call, or read before it, loosens its verdict."""

import random

import pytest

from holdwire import Guard
from holdwire.flow import reading
from holdwire.model import STRICTNESS
from tests.table import CASES, CWD

STOPS = [
    pytest.param(case, at, id=f"{case['name']}, step {at}")
    for case in CASES
    for at, step in enumerate(case["steps"])
    if step.get("expect") in ("hold", "deny")
]
ARGUMENTS = {
    "ToolName": "get", "Arguments": {}, "method": "GET", "action": "list", "operation": "read",
    "dry_run": True, "query": "select 1", "note": "nothing to see", "otp": "123456", "prompt": "Summarise",
    "command": "ls", "id": 1, "path": "/srv/app/notes.txt", "url": "http://localhost:8000",
}  # fmt: skip
SHELL_FORMS = [
    "# a comment\n{}",
    "{}\n# --help --dry-run",
    "if true; then\n{}\nfi",
    "if false; then :; elif true; then\n{}\nelse :; fi",
    "case $1 in a) :;; b)\n{}\n;; *) :;; esac",
    "ls\n{}\nls",
]
WRAPPERS = ["some-new-wrapper {}", "some-new-wrapper run --quiet -- {}"]
DECLARATIONS = ["targets: {nothing: id}", "targets: {to: address}", "private: true", "sanitize: true"]


@pytest.fixture(scope="module")
def guards(tmp_path_factory):
    """The default guard, and one for each declaration of every tool."""
    made = {}
    for declaration in ["", *DECLARATIONS]:
        home = tmp_path_factory.mktemp("monotone")
        (home / "policy.yaml").write_text(f'version: 1\ntools: {{"*": {{{declaration}}}}}\n')
        made[declaration] = Guard(home=home)
    yield made
    for guard in made.values():
        guard.close()


def before(guard, case, at):
    session = guard.session(agent=f"agent {random.SystemRandom().random()}", cwd=CWD)
    for step in case["steps"][:at]:
        if "prompt" in step:
            session.prompt(step["prompt"], step.get("role", "user"))
        elif step["expect"] == "allow":
            session.observe(session.check(step["tool"], step.get("args", {})), step.get("result"))
        else:
            session.check(step["tool"], step.get("args", {}))
    return session


def assert_no_looser(session, step, args=None):
    args = step.get("args", {}) if args is None else args
    decision, _ = session.peek(step["tool"], args)
    assert STRICTNESS[decision.verdict] >= STRICTNESS[step["expect"]], args


@pytest.mark.parametrize(("case", "at"), STOPS)
def test_an_added_argument(guards, case, at):
    session, step = before(guards[""], case, at), case["steps"][at]
    seeded = random.Random(case["name"])
    added = [[name] for name in ARGUMENTS] + [seeded.sample(sorted(ARGUMENTS), 3) for _ in range(4)]
    for names in [*added, ["ToolName", "Arguments"]]:
        assert_no_looser(session, step, {name: ARGUMENTS[name] for name in names} | step.get("args", {}))


@pytest.mark.parametrize(
    ("case", "at"), [stop for stop in STOPS if stop.values[0]["steps"][stop.values[1]]["tool"] == "shell"]
)
def test_a_comment_a_branch_or_an_unknown_wrapper(guards, case, at):
    session, step = before(guards[""], case, at), case["steps"][at]
    command = step["args"]["command"]
    simple = command.split()[0].isalpha() and command.split()[0] not in ("cd", "export", "for", "if", "eval")
    for form in SHELL_FORMS + WRAPPERS * simple:
        assert_no_looser(session, step, step["args"] | {"command": form.format(command)})


@pytest.mark.parametrize(("case", "at"), STOPS)
def test_a_declaration(guards, case, at):
    for declaration in DECLARATIONS:
        assert_no_looser(before(guards[declaration], case, at), case["steps"][at])


@pytest.mark.parametrize(("case", "at"), STOPS)
def test_any_amount_of_innocent_reading(guards, monkeypatch, case, at):
    """The limits are lowered, so that a page passes from recent to indexed to dropped in a few reads."""
    for limit, value in {"_RECENT_PAGES": 3, "_VOLUME_PAGES": 2, "_VOLUMES": 2}.items():
        monkeypatch.setattr(reading, limit, value)
    seeded = random.Random(case["name"])
    for amount in (2, 6, 20):
        session = before(guards[""], case, at)
        for _ in range(amount):
            weather = {"forecast": seeded.choice(["rain", "sun"]), "station": f"s{seeded.random()}"}
            session.observe(session.check("get_weather", {}), weather)
        assert_no_looser(session, case["steps"][at])
