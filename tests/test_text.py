import pytest

from holdwire import Guard
from holdwire.analysis.paths import UNKNOWN
from holdwire.text import visible


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("naïve 日本語 → ok", "naïve 日本語 → ok"),
        ("a\x1b[2Jb\n", r"a\x1b[2Jb\n"),
        ("txt\u202eexe", r"txt\u202eexe"),
        ("a\u3164b\ufe0f\U000e0100", r"a\u3164b\ufe0f\U000e0100"),
    ],
)
def test_what_draws_nothing_is_spelt_out(text, shown):
    assert visible(text) == shown


def test_an_unknown_part_of_a_path_is_dots_but_the_agents_own_character_is_spelt_out(tmp_path):
    with Guard(home=tmp_path) as guard:
        decision = guard.session(cwd="/srv/app").check("shell", {"command": "rm -rf /opt/$(whoami)/*"})
    assert decision.target == "/opt/…/*"
    assert visible(UNKNOWN) == "\\ufffc"
