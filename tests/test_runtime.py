import os
import subprocess

from holdwire.runtime import identity, locks
from holdwire.runtime.recent import Recent


def test_a_bounded_dict_forgets_the_key_that_was_set_longest_ago():
    recent = Recent(2)
    recent.update(a=1, b=2)
    recent["a"] = 3
    assert recent["b"] == 2
    recent["c"] = 4
    assert list(recent.items()) == [("a", 3), ("c", 4)]


def test_a_lock_is_shared_only_among_those_who_ask_for_that(tmp_path):
    with open(tmp_path / "lock", "w") as first, open(tmp_path / "lock") as second:
        assert locks.take(first.fileno(), shared=True)
        assert not locks.take(second.fileno())
        assert locks.take(second.fileno(), shared=True)
        locks.release(first.fileno())
        assert locks.take(second.fileno())


def test_an_identity_ends_with_its_process():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        name = identity.of(child.pid)
        assert name != identity.of(os.getpid()) and not identity.has_ended(name)
    assert identity.has_ended(name)
