import pytest

from tests.server.rig import serving
from tests.support import POLICY


@pytest.fixture
def rig(home):
    (home / "policy.yaml").write_text(POLICY)
    with serving(home) as rig:
        yield rig
