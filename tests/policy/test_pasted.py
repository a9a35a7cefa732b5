"""A rule that was pasted from a page or a document is refused, rather than left never to match."""

import pytest

from holdwire.errors import PolicyError
from holdwire.policy import parse

RULE = "version: 1\nrules:\n- id: a\n  verdict: deny\n  {}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RULE.format("tool: send\xa0"), r":5:9: `send\xa0` has a stray space"),
        (RULE.format("agent: b\u200bot"), "an invisible character"),
        (RULE.format("path: '~/a '"), "a stray space"),
        (RULE.format("target: \u201cGB12\u201d"), "typographic quotes"),
        (RULE.format("tool:\xa0send"), "replace the no-break space"),
        ("```yaml\nversion: 1\n```\n", "remove the Markdown fence"),
    ],
)
def test_it_is_refused_with_the_cause(text, cause):
    with pytest.raises(PolicyError) as refused:
        parse(text)
    assert cause in str(refused.value)


def test_a_path_may_hold_any_space():
    assert parse(RULE.format("path: ~/Shot 9\u202fAM.png")).document.rules
