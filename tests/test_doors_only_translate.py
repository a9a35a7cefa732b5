"""A door, an adapter or a route passes verdicts on. It makes none, and leaves a session's memory alone."""

import ast
from pathlib import Path

import pytest

import holdwire

PACKAGE = Path(holdwire.__file__).parent
TRANSLATORS = ("doors", "frameworks", "clients", "server")
VERDICTS = {"Decision", "Ruling"}
INSIDES = {"memory", "_memory", "_scope", "_recorder"}
PRIVATE_MODULES = (
    "holdwire.flow.memory",
    "holdwire.core.scope",
    "holdwire.core.recorder",
    "holdwire.core.holds",
)


def offence(node):
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in VERDICTS:
            return "writes a verdict"
        case ast.keyword(arg="verdict") | ast.Attribute(attr="verdict", ctx=ast.Store()):
            return "writes a verdict"
        case ast.Attribute(attr=name) if name in INSIDES and not _is_own(node):
            return "touches a session's memory"
        case ast.ImportFrom(module=module, names=names) if any(
            f"{module}.{each.name}".startswith(PRIVATE_MODULES) for each in names
        ):
            return "touches a session's memory"
        case ast.alias(name=name) if name.startswith(PRIVATE_MODULES):
            return "touches a session's memory"
    return None


def _is_own(node):
    return isinstance(node.value, ast.Name) and node.value.id == "self"


def offences(source):
    return [(node.lineno, found) for node in ast.walk(ast.parse(source)) if (found := offence(node))]


@pytest.mark.parametrize("folder", TRANSLATORS)
def test_no_door_writes_a_verdict_or_touches_a_sessions_memory(folder):
    files = sorted((PACKAGE / folder).rglob("*.py"))
    found = [
        f"{path.relative_to(PACKAGE)}:{line} {what}; ask the `Session`, or add a method to it"
        for path in files
        for line, what in offences(path.read_text())
    ]
    assert files and not found, "\n".join(found)


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ('replace(decision, verdict="allow")', "writes a verdict"),
        ('Decision(id, tool, "allow")', "writes a verdict"),
        ('model.Ruling("allow")', "writes a verdict"),
        ('decision.verdict = "allow"', "writes a verdict"),
        ("self._session._memory.distrust()", "touches a session's memory"),
        ("session._scope.runs(pending)", "touches a session's memory"),
        ("from holdwire.flow import memory", "touches a session's memory"),
        ("from holdwire.core.holds import HeldCall", "touches a session's memory"),
        ("import holdwire.flow.memory", "touches a session's memory"),
    ],
)
def test_the_check_names_an_offence(source, what):
    assert offences(source) == [(1, what)]
