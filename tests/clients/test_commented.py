import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdwire.clients import commented
from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import settings as files
from holdwire.errors import HoldwireError

GEMINI = CLIENTS["gemini"]
MINE = """// mine
{
    "url": "https://example.com", /* not "the" last */
    "hooks": {
        "SessionEnd": [] // nothing yet
    }
    // "theme": "dark"
}
"""
KEYS = st.sampled_from(["a", "b", "//", '"'])
VALUES = st.recursive(st.integers(0, 1) | st.booleans() | KEYS, lambda inner: st.dictionaries(KEYS, inner))
OBJECTS = st.dictionaries(KEYS, VALUES)


@pytest.mark.parametrize("text", [MINE, MINE.replace("\n", "\r\n")], ids=["LF", "CRLF"])
def test_installing_and_uninstalling_keep_every_comment(text, home, tmp_path):
    (path := tmp_path / "settings.json").write_bytes(text.encode())
    assert [files.install(GEMINI, path, home) for _ in range(2)] == [True, False]
    assert files.installed(GEMINI, files.read(GEMINI, path)).keys() == GEMINI.hooks.keys()
    files.uninstall(GEMINI, path)
    assert path.read_bytes() == text.encode()


def test_a_comment_that_would_be_lost_stops_the_edit(home, tmp_path):
    text = '{"hooks": {"BeforeTool": [/* later */]}}'
    (path := tmp_path / "settings.json").write_text(text)
    with pytest.raises(HoldwireError, match="has a comment inside a value"):
        files.install(GEMINI, path, home)
    assert path.read_text() == text


@settings(max_examples=60)
@given(OBJECTS, OBJECTS, st.sampled_from([None, 2]))
def test_any_object_becomes_any_other(before, after, indent):
    text = "/* a */{// b\n" + json.dumps(before, indent=indent)[1:-1] + "// c\n}"
    edited = commented.edited(text, after, "  ")
    assert commented.comments(edited) == ["/* a */", "// b", "// c"]
    assert json.dumps(json.loads(commented.blanked(edited)), sort_keys=True) == json.dumps(
        after, sort_keys=True
    )
