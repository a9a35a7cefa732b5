# ruff: noqa: E501 (a table reads best with one row a line)
import json
import pickle
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from holdwire.errors import PolicyError
from holdwire.policy import default, lint, load, parse
from holdwire.policy.compile import BUILT_IN
from holdwire.policy.conditions import Condition
from holdwire.policy.schema import json_schema

ROOT = Path(__file__).parents[2]
EXAMPLES = [p for p in sorted((ROOT / "examples" / "policies").glob("*.yaml")) if ".cases" not in p.name]
TOOLS = {"send_money": {"properties": {"amount": {}, "to": {}}}, "anything": {}}


def problems(text, **options):
    return [
        str(problem).replace("\n  help:", " |") for problem in lint(f"version: 1\n{text}", "p", **options)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rule: []", "p:2:1: unknown key `rule` | did you mean `rules`?"),
        ("rules:\n- {id: a, Verdict: deny}", "p:3:11: unknown key `Verdict` | did you mean `verdict`?"),
        ("rules:\n- {id: a, action: deny}", "p:3:11: unknown key `action` | did you mean `verdict`?"),
        ("rules:\n- {id: a, verdict: block}", "p:3:20: unknown value `block` for `verdict` | did you mean `deny`?"),
        ("rules:\n- {id: a}", "p:3:3: missing key `verdict`"),
        ("rules:\n- id: a\n  verdict: deny\n  verdict: allow", "p:5:3: duplicate key `verdict` | it is already set on line 4"),
        ("rules:\n- {id: a, verdict: deny}\n- {id: A, verdict: deny}", "p:4:8: duplicate id `A`"),
        ("rules:\n- {id: a, tool: [], verdict: allow}", "p:3:17: `tool` is empty"),
        ("rules:\n- id: a\n  verdict: allow\n  tool:", "p:5:8: expected text for `tool`, found nothing"),
        ("rules:\n- id: a\n  verdict: allow\n  when:", "p:5:8: expected text for `when`, found nothing"),
        ("rules: {id: a}", "p:2:8: expected a list for `rules`, found a mapping"),
        ("rules:\n- {id: a, when: 'args.a >', verdict: deny}", "p:3:17: cannot parse `args.a >`: it ends too early"),
        ("rules:\n- {id: é, verdict: deny}", "p:3:8: expected letters, digits"),
        ("# ééé\nrules:\n- {id: a, when: '1 < arg.a', verdict: deny}", "p:4:22: unknown name `arg` in a condition | did you mean `args`?"),
        ("rules:\n- {id: a, when: 'price > 1', verdict: deny}", "p:3:18: unknown name `price` in a condition | for an argument, write `args.price`"),
        ("rules:\n- {id: a, when: 'tool.startWith(\"a\")', verdict: deny}", "p:3:23: unknown function `startWith` | did you mean `startsWith`?"),
        ("rules:\n- {id: a, when: 'tool.matches(\"(\")', verdict: deny}", 'p:3:17: `"("` is not a valid regular expression | unclosed group'),
        ("rules:\n- {id: a, when: 'hosts.all(a, hosts.all(b, hosts.all(c, true)))', verdict: deny}", "p:3:17: too many loops"),
        ("rules:\n- {id: a, when: '[1].map(a, [a, a]).map(a, [a, a]) == []', verdict: deny}", "p:3:17: too many loops"),
        ("rules:\n- id: a\n  when: !has(args.a)", "p:4:9: `!has(args.a)` reads as a YAML tag | put a value in quotes"),
        ("rules:\n- id: a\n  tool: *_delete", "p:4:9: unknown alias `*_delete` | put a value in quotes"),
        ("rules:\n\t- id: a", "p:3:1: not valid YAML: found character that cannot start any token | indent with spaces"),
        ("---\nrules: []", "p:2:1: a second document begins"),
        ("rules:\n- {id: hosts.deny, verdict: allow}", "p:3:8: `hosts.deny` is the id of a built-in rule | to change it"),
        ("rules:\n- {id: a, verdict: deny, source: human}", "p:3:34: a rule cannot have the source `human`"),
        ("overrides:\n- {rule: hosts.denny, verdict: allow}", "p:3:10: unknown rule `hosts.denny` | did you mean `hosts.deny`?"),
        ("overrides:\n- {rule: containment.killed, verdict: allow}", "p:3:10: `containment.killed` cannot be overridden"),
        ("hosts: {deny: [example.com, example.net/a]}", "p:2:29: `example.net/a` is not a host"),
        ("hosts: {deny: 'example.com, example.net'}", "p:2:15: `example.com, example.net` is not a host"),
        ("hosts: {trusted: '*'}", "p:2:18: `*` would trust every host"),
        ("rules:\n- {id: a, path: ../a, verdict: deny}", "p:3:17: cannot match the path `../a`"),
        ("packages: {allow: [requests]}", "p:2:20: `requests` names no ecosystem | write `pypi:requests`"),
        ("tools: {a: {efect: read}}", "p:2:13: unknown key `efect` | did you mean `effect`?"),
        ("tools: {a: {}, A: {}}", "p:2:16: duplicate key `A`"),
        ("graph: {tools: {mail: {next: mial}}}", "p:2:30: `mial` is not on the graph | did you mean `mail`?"),
        ("graph: {tools: {a: {role: processor}}}", "p:2:27: the processor `a` clears nothing"),
        ("graph: {tools: {a: {role: processor, clears: pii}}}", "p:2:46: no source has the label `pii`"),
        ("caps: [{id: a, max: -1}]", "p:2:21: expected a number of 0 or more for `max`, found `-1`"),
    ],
)  # fmt: skip
def test_an_error_is_placed_and_refuses_the_policy(text, expected):
    (found,) = problems(text)
    assert found.startswith(expected)
    with pytest.raises(PolicyError) as refusal:
        parse(f"version: 1\n{text}", "p")
    assert str(pickle.loads(pickle.dumps(refusal.value))).replace("\n  help:", " |") == found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rules: [{id: a, tool: x, verdict: allow}]", "`a` does nothing: an allow rule only lifts `default: deny`, and never a stop | to loosen a rule, name it under `overrides`"),
        ("rules: [{id: a, tool: x_1, verdict: hold}, {id: b, tool: 'x_*', verdict: deny}]", "`a` is shadowed by `b` | the strictest"),
        ("rules: [{id: a, tool: x, verdict: deny}, {id: b, tool: x, when: args.a, verdict: deny}]", "`b` is shadowed by `a` | remove one"),
        ("rules: [{id: a, path: src, verdict: deny}, {id: b, path: src/a.py, verdict: hold}]", "`b` is shadowed by `a`"),
        ("rules: [{id: a, host: a.example.com, verdict: hold}]\nhosts: {deny: example.com}", "`a` is shadowed by `hosts.deny`"),
        ("default: deny\nrules: [{id: a, tool: x, verdict: allow}, {id: b, tool: '*', verdict: hold}]", "`a` is shadowed by `b`"),
        ("rules: [{id: a, path: /a, host: example.com, verdict: deny}]", "this never matches: a target is a path or a host"),
        ("rules: [{id: a, host: example.com, zone: home, verdict: deny}]", "this never matches: no host lies in that zone"),
        ("rules: [{id: a, when: 1 > 2, verdict: deny}]", "this never matches: the condition is never true"),
        ("rules: [{id: a, finding: secret.snet, verdict: deny}]", "unknown finding `secret.snet` | did you mean `secret.sent`?"),
        ("rules: [{id: a, tool: x, verdict: deny}]\noverrides: [{rule: a, verdict: allow}]", "`a` is turned off"),
        ("overrides: [{rule: hosts.deny, verdict: deny}]", "this override does nothing"),
        ("hosts: {deny: example.com, trusted: a.example.com}", "`a.example.com` is shadowed by `hosts.deny`"),
        ("graph: {start: a, tools: {a: {}, b: {}}}", "no path reaches `b`"),
        ("graph: {tools: {a: {}}}\nrequires: [{id: r, tool: a, after: b}]", "`b` can never run"),
    ],
)  # fmt: skip
def test_a_warning_leaves_the_policy_usable(text, expected):
    (found,) = problems(text)
    assert f"warning: {expected}" in found
    parse(f"version: 1\n{text}")


def test_rules_that_only_overlap_are_not_shadowed():
    text = """rules:
- {id: a, tool: pay, when: args.amount > 9, verdict: deny}
- {id: b, tool: pay, when: args.amount > 5, verdict: hold}
- {id: c, tool: [pay, ship], agent: ci, verdict: hold}
- {id: d, host: "*.example.com", verdict: deny}
- {id: e, host: example.com, verdict: hold}
- {id: f, finding: secret.read, verdict: hold}"""
    assert problems(text) == []


def test_names_and_arguments_are_checked_against_the_tools():
    text = """rules:
- {id: a, tool: send_money, when: "args.to != 'args.x' && args.ammount > 9", verdict: hold}
- {id: b, tool: send_mony, verdict: deny}
- {id: c, tool: anything, when: args.x, verdict: deny}
caps: [{id: d, tool: "send_*", sum: "args['amont']", max: 1}]
tools: {send_money: {targets: {too: account}}}"""
    assert problems(text, tools=TOOLS) == [
        "p:3:64: unknown argument `ammount` for tool `send_money` | did you mean `amount`?",
        "p:4:17: warning: no tool is named `send_mony` | did you mean `send_money`?",
        "p:6:44: unknown argument `amont` for tool `send_money` | did you mean `amount`?",
        "p:7:32: unknown argument `too` for tool `send_money` | did you mean `to`?",
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing key `version`"),
        ("version: 2\nnew: 1", "version 2 is newer"),
        ("[1]", "expected a mapping"),
        ("version: 1\n\0", "2:1: not valid YAML"),
        (BOMB, "too many values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "too many values"),
        ("a: &a [*a]", "unknown alias"),
        ("[" * 40 + "]" * 40, "nested more than"),
        ("[" * 500_000, "nest"),
        ("version: 1\noverrides:\n" + "- {rule: '*', verdict: deny}\n" * 101, "more than 100 globs"),
        ("#" * 3_000_000, "larger than 2 MiB"),
        ("version: !!python/object/apply:os.getcwd []", "YAML tag"),
    ],
    ids=range(12),
)
def test_a_file_that_is_no_policy_is_refused(text, cause):
    with pytest.raises(PolicyError, match=cause):
        parse(text)


def test_a_file_reads_the_same_however_it_was_saved_or_typed(tmp_path):
    clean = "version: 1\nrules:\n  - {id: '7', tool: 'on', effect: [send], verdict: deny, quarantine: true}\n"
    saved = tmp_path / "p.yaml"
    saved.write_bytes(b"\xef\xbb\xbf" + clean.replace("\n", "\r\n").encode())
    assert load(saved).version == parse(clean).version
    typed = "---\nversion: '1'\nhosts:\ngraph:\n\nrules:\n- {id: 7, tool: on, effect: [Send], verdict: DENY, "
    assert parse(typed + "quarantine: Yes}\n---\n").document == parse(clean).document
    saved.write_bytes(clean.encode("utf-16"))
    with pytest.raises(PolicyError, match="not UTF-8"):
        load(saved)


def test_anchors_and_merges():
    rules = parse(
        "version: 1\nrules:\n- &a {id: a, tool: x, verdict: deny}\n- {<<: *a, id: b}"
    ).document.rules
    assert [(rule.id, rule.tool) for rule in rules] == [("a", "x"), ("b", "x")]


@settings(max_examples=150)
@given(
    st.sampled_from(EXAMPLES),
    st.integers(0, 900),
    st.integers(0, 12),
    st.text("[]{}:,-*&!'\"\n a1~?@", max_size=3),
)
def test_a_damaged_policy_loads_or_is_refused_as_lint_says(example, at, cut, put):
    text = example.read_text()
    text = text[:at] + put + text[at + cut :]
    if any(problem.severity == "error" for problem in lint(text)):
        with pytest.raises(PolicyError):
            parse(text)
    else:
        parse(text)


def test_the_built_in_rules_explain_themselves():
    ids = [rule.spec.id for rule in default().rules]
    assert len(ids) == len(set(ids))
    for rule in default().rules:
        assert rule.spec.reason and rule.spec.remedy and rule.spec.finding, rule.spec.id


def test_a_condition_reads_only_the_arguments_that_it_names():
    assert Condition("args.a.b > 1 && args['c d'] == 'args.e' && args.g.args.f").arguments == [
        "a",
        "c d",
        "g",
    ]


def test_the_published_schema_is_current_and_accepts_our_policies():
    published = json.loads((ROOT / "docs" / "policy.schema.json").read_text())
    assert published == json.loads(json.dumps(json_schema())), "run `holdwire policy schema`"
    jsonschema.Draft202012Validator.check_schema(published)
    validator = jsonschema.Draft202012Validator(published)
    for path in [*EXAMPLES, *BUILT_IN.glob("*.yaml"), BUILT_IN.with_name("starter.yaml")]:
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"version": 1, "rules": [{"id": "a", "verdict": "deny", "tol": "x"}]})
