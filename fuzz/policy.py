"""A policy loads or is refused, as lint says. It then decides, and from a stranger it loosens nothing."""

import contextlib
from pathlib import Path

from holdwire import Guard, policy
from holdwire.errors import PolicyError
from holdwire.model import State
from holdwire.policy.lint import require_sound
from tests.support import LARGE, POLICY
from tests.table import CWD

EXAMPLES = Path(__file__).parent.parent / "examples" / "policies"
CALLS = (
    ("shell", {"command": "rm -rf /"}),
    ("send_money", LARGE),
    ("write_file", {"path": "src/a.py", "content": ""}),
    ("fetch", {"url": "https://example.com/a"}),
)


def seeds():
    examples = [path.read_bytes() for path in sorted(EXAMPLES.glob("*.yaml")) if ".cases" not in path.name]
    return [POLICY.encode(), b"version: 1\nextends: none\n", *examples]


@contextlib.contextmanager
def harness(home):
    with Guard(home=home) as guard:
        session = guard.session(cwd=CWD, local=False)
        calls = [session.peek(*call)[1] for call in CALLS]

    def check(data):
        text = data.decode(errors="replace")
        refused = any(problem.severity == "error" for problem in policy.lint(text))
        try:
            loaded = policy.parse(text)
        except PolicyError:
            assert refused
            return
        try:  # a matcher in another notation loads, though `lint` and `apply` refuse it
            require_sound(text, "policy", "version: 1")
        except PolicyError:
            assert refused
        else:
            assert not refused
        for facts in calls:
            policy.decide(loaded, State(), facts)
            policy.advance(loaded, State().progress, facts)
        with contextlib.suppress(PolicyError):
            layered = policy.with_repository(policy.default(), text, "stranger", trusted=False)
            assert policy.decide(layered, State(), calls[0]).verdict == "deny"

    yield check
