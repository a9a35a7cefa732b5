# ruff: noqa: E501 (a table reads best with one row a line)
import pytest

from holdwire import Guard
from holdwire.errors import PolicyError
from holdwire.model import Finding, State, Target
from holdwire.policy import decide, parse
from holdwire.policy.edit import add_rule, allow_always, allow_package
from tests.policy.calls import call, trust_host, url


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# é", "# é\nhosts:\n  trusted:\n    - example.com\n"),
        ("hosts: # a\n# b\n", "hosts: # a\n  trusted:\n    - example.com\n# b\n"),
        ("hosts:\n    deny: x.example.net # é\n", "hosts:\n    deny: x.example.net # é\n    trusted:\n      - example.com\n"),
        ("hosts:\n  trusted:\n  - example.org # a\n\n# b\n", "hosts:\n  trusted:\n  - example.org # a\n  - example.com\n\n# b\n"),
        ("hosts:\n  trusted:\n  deny: []\n", "hosts:\n  trusted:\n    - example.com\n  deny: []\n"),
        ("hosts: {}", "hosts: {trusted: [example.com]}"),
        ("hosts: ~", "hosts: {trusted: [example.com]}"),
        ("hosts: {deny: []}", "hosts: {deny: [], trusted: [example.com]}"),
        ("hosts: {trusted: example.org} # a", "hosts: {trusted: [example.org, example.com]} # a"),
        ("hosts: {trusted: [\n  example.org, # a\n]}", "hosts: {trusted: [\n  example.org, example.com, # a\n]}"),
        ("hosts: {trusted: [example.com]}", "hosts: {trusted: [example.com]}"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_an_edit_keeps_the_layout(before, after, ending):
    before, after = (f"version: 1\n{text}".replace("\n", ending) for text in (before, after))
    assert trust_host(before, "example.com") == after


@pytest.mark.parametrize("value", ["a: b", "*", "x\ny: 1", "'\"", "null", "007", "é\u2028😀", "# a", "a]}"])
def test_any_text_stays_one_value(value):
    text = "version: 1\nrules:\n- id: a\n  verdict: deny\n  reason: |\n    two\n    lines\n\ndefault: allow\n"
    assert parse(add_rule(text, id="b", target=value, verdict="deny")).document.rules[1].target == value


def test_an_edit_that_would_go_wrong_is_refused():
    with pytest.raises(PolicyError, match="names no ecosystem"):
        allow_package("version: 1", "requests")
    with pytest.raises(PolicyError, match="cannot edit"):
        trust_host("version: 1\nhosts: {trusted: &a [example.org], deny: *a}", "example.com")


def unvouched(*targets):
    return call("pay", pay=targets, findings=[Finding("flow.unvouched", "", target) for target in targets])


HOLDS = "version: 1\nrules: [{id: r, tool: [ship, shell], verdict: hold}]"


@pytest.mark.parametrize(
    ("held", "other"),
    [
        (
            unvouched(Target("account", "GB*"), url("https://example.com/?a")),
            unvouched(Target("account", "GB1")),
        ),
        (call("ship", args={"v": [1, 2.5, None], "n": 'é"\n😀'}), call("ship", args={"v": 2})),
        (call("shell", args={"command": "make \\ 'a'"}), call("shell", args={"command": "make b"})),
        (call("ship"), call("ship", agent="other")),
    ],
)
def test_always_lifts_that_call_and_no_other(held, other):
    assert decide(parse(HOLDS), State(), held).verdict == "hold"
    edited = parse(allow_always(HOLDS, held))
    assert [decide(edited, State(), facts).verdict for facts in (held, other)] == ["allow", "hold"]


def test_always_refuses_to_write_an_override_that_could_never_match():
    for held in (unvouched(Target("id", "[redacted key]")), call("ship", args={"key": "[redacted key]"})):
        with pytest.raises(PolicyError, match="only a secret"):
            allow_always(HOLDS, held)


def test_always_never_lifts_a_denial():
    with pytest.raises(PolicyError, match="denies this call"):
        allow_always("version: 1", call(findings=[Finding("secret.sent")]))


def test_always_allowing_one_way_to_discard_work_allows_no_other(guard, tmp_path):
    facts = guard.session(cwd="/srv/app", local=False).peek("bash", {"command": "git reset --hard"})[1]
    (policy := tmp_path / "always.yaml").write_text(allow_always("version: 1\n", facts))
    with Guard(policy) as loosened:
        session = loosened.session(cwd="/srv/app", local=False)
        commands = ("git reset --hard", "git clean -fd", "git stash clear", "rm -rf /srv/app")
        verdicts = [session.check("bash", {"command": command}).verdict for command in commands]
    assert verdicts == ["allow", "hold", "hold", "hold"]
