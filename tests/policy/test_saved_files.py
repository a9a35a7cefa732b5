"""Program specs and tool definitions as people write them: they work, or the cause is named."""

import json

import pytest

from holdwire import Guard, policy
from holdwire.errors import PolicyError
from holdwire.policy.inputs import read_tools


def with_spec(spec):
    return json.dumps({"version": 1, "programs": {"ship": spec}}, ensure_ascii=False)


@pytest.mark.parametrize(
    "row", ["^rm\xa0& --hard", "^rm  & --hard", "^rm &", "^ rm", " rm", "rm & ", "!", "@cell", "@cell="]
)
def test_a_row_that_would_never_fit_or_would_fail_is_refused(row):
    with pytest.raises(PolicyError, match="is no term"):
        policy.parse(with_spec({"acts": {"loss.resource": row}}))


@pytest.mark.parametrize(
    "spec",
    [
        {"place": {"cell": "=a("}},
        {"place": {"cell": "cells.txt#a("}},
        {"place": {"cell": "$A("}},
        {"place": {"cell": ["^cell a("]}},
        {"learns": {"cell": ["^show", "a("]}},
        {"makes": {"cell": ["^a(", ""]}},
        {"production": "@cell=*"},
        {"acts": {"change": "(?i)send"}},
        {"acts": {"change": "a{99999999999}"}},
    ],
)
def test_every_regular_expression_of_a_spec_is_checked(spec):
    with pytest.raises(PolicyError, match="is no regular expression"):
        policy.parse(with_spec(spec))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"runs": "(a)(b)"}, "more than one group"),
        *(({"place": {"cell": [source]}}, "could name a place") for source in ("", "#a", "a#")),
    ],
)
def test_other_specs_that_would_fail_in_a_call_are_refused(spec, cause):
    with pytest.raises(PolicyError, match=cause):
        policy.parse(with_spec(spec))


def test_lint_names_a_misspelt_act_which_no_rule_would_judge():
    acts = {"change": "^send", "loss.database": "^wipe", "loss.resourse": "^drop"}
    assert [each.message for each in policy.lint(with_spec({"acts": acts}))] == [
        "unknown finding `loss.resourse`"
    ]


def test_an_interpreter_with_no_language_reads_a_script_by_its_name(tmp_path):
    (path := tmp_path / "ship.yaml").write_text(with_spec({"reader": "interpreter"}))
    with Guard(path) as guard:
        harmless, wipe = (
            guard.session().check("shell", {"command": f"echo '{text}' > a.sh; ship a.sh"})
            for text in ("ls", "rm -rf /")
        )
    assert harmless.allowed and wipe.rule.startswith("system.")


def test_a_spec_can_make_what_is_no_part_of_its_place(tmp_path):
    spec = {"makes": {"cell": ["^new", ""]}, "acts": {"loss.resource": "^drop"}}
    (path := tmp_path / "ship.yaml").write_text(with_spec(spec))
    with Guard(path) as guard:
        assert guard.session().check("shell", {"command": "ship new a"}).allowed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n "tools": [\n  {"name": "a"}\n  {"name": "b"}\n ]\n}', ":4: it is not JSON"),
        ('{\n"name": "a"\n}\n\n{"title": "b"}', ":5: a tool has no `name`"),
        (" \n", "is empty"),
    ],
)
def test_a_fault_in_tool_definitions_is_named_with_its_line(tmp_path, text, cause):
    (path := tmp_path / "tools.json").write_text(text)
    with pytest.raises(PolicyError, match=cause):
        read_tools(path)


@pytest.mark.parametrize("between", ["\n", "\r\n", "\r", ""])
def test_indented_definitions_may_follow_each_other_as_jq_prints_them(tmp_path, between):
    tools = [{"name": "a"}, {"name": "b"}]
    (path := tmp_path / "tools.json").write_text(between.join(json.dumps(each, indent=2) for each in tools))
    assert read_tools(path) == tools
