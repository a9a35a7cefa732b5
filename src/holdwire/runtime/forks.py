"""Starting afresh in a forked child, which has its parent's locks and none of its other threads."""

import os
import threading
import weakref
from typing import Any, Protocol


class _Owner(Protocol):
    def after_fork(self) -> None: ...


_owners: "weakref.WeakSet[_Owner]" = weakref.WeakSet()
_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


def watch(owner: _Owner) -> None:
    """Call its `after_fork` in each child, for as long as it lives."""
    _owners.add(owner)


def lock() -> threading.Lock:
    """A lock that is free in each child, whichever thread held it in the parent."""
    _locks.add(made := threading.Lock())
    return made


def _tell_all() -> None:
    for held in list(_locks):
        held._at_fork_reinit()  # as `logging` does with its own
    for owner in list(_owners):
        owner.after_fork()


os.register_at_fork(after_in_child=_tell_all)
