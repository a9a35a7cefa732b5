"""The built-in rules of each release that has opened the store.

A policy's version covers the built-in rules, so after an upgrade a backtest needs the earlier ones to tell
what history was recorded under.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from holdwire.errors import PolicyError
from holdwire.fleet.store import FOLDER
from holdwire.home import write_atomic
from holdwire.policy.compile import BuiltIn, read_built_in, shipped

_KEPT = f"{FOLDER}/built-in"


def remember(home: Path) -> None:
    path = home / _KEPT / f"{shipped().digest}.json"
    with suppress(OSError):  # without it a backtest only has more to look at
        if not path.exists():
            write_atomic(path, msgspec.json.encode(shipped().texts))


@lru_cache(16)
def _read(path: Path) -> BuiltIn:
    return read_built_in(msgspec.json.decode(path.read_bytes(), type=tuple[str, ...]))


def earlier(home: Path) -> Iterator[BuiltIn]:
    for path in (home / _KEPT).glob("*.json"):
        with suppress(OSError, ValueError, PolicyError):
            if path.stem != shipped().digest:
                yield _read(path)
