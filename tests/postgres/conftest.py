import contextlib

import pytest

from holdwire import Guard


@pytest.fixture
def replica(database, tmp_path):
    """Makes a guard with a home of its own, on the test's database."""
    with contextlib.ExitStack() as stack:

        def make(name, policy=None, **options):
            (home := tmp_path / name).mkdir(mode=0o700, exist_ok=True)
            if policy:
                (home / "policy.yaml").write_text(policy)
            return stack.enter_context(Guard(home=home, **options))

        yield make
