import contextlib

import pytest

from holdwire.wire import loopback
from tests.doors.proxy.rig import Model, serving

POLICY = """
version: 1
tools: {fetch_page: {sanitize: true}}
rules:
  - {id: ask-first, tool: deploy, verdict: hold}
  - {id: never, tool: wipe, verdict: deny}
"""


@pytest.fixture(scope="package")
def upstream():
    model = Model()
    with loopback.running(model) as url:
        yield model, url


@pytest.fixture(scope="package")
def policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.yaml"
    path.write_text(POLICY)
    return path


@pytest.fixture(scope="package")
def shared(upstream, policy, tmp_path_factory):
    with serving(*upstream, tmp_path_factory.mktemp("shared"), policy) as rig:
        yield rig


@pytest.fixture
def rig(shared):
    """One proxy for many tests, so their conversations must not disturb each other either."""
    shared.model.script.clear()
    return shared


@pytest.fixture
def start(upstream, policy, home):
    """Starts a proxy of the test's own, in the place of the one that it started before."""
    upstream[0].script.clear()
    with contextlib.ExitStack() as stack:

        def start(**settings):
            stack.close()
            return stack.enter_context(serving(*upstream, home, policy, **settings))

        yield start
