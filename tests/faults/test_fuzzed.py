"""The fuzz harnesses, on their seeds and on the inputs with which they have found a fault."""

from importlib import import_module

import pytest

from fuzz import NAMES

FOUND = {
    "hooks": [b'\0{"session_id": "s", "cwd": "\\u0000", "tool_name": "Bash", "tool_input": {}}'],
    "policy": [b"version: 1\nrules: [{id: a, tool: 'a, b', verdict: deny}]"],
    "replay": [
        b'{"steps": [{"kind": "call", "tool": "\\ud800"}]}',
        b'{"agent": "\\ud800", "steps": [{"kind": "call", "tool": "a", "result": {"\\ud800": "\\ud800"}}]}\n'
        * 3,
    ],
    "sql": [
        b"show#;drop table b;'",
        b"select '\\'; delete from b; select 1 ' '' ",
        b"select 1 from a where x in c",
        b"delete from a where x not in main.c",
    ],
}


@pytest.mark.parametrize("name", NAMES)
def test_the_property_holds(name, home):
    module = import_module(f"fuzz.{name}")
    with module.harness(home) as check:
        for data in (b"", *module.seeds(), *FOUND.get(name, ())):
            check(data)
