"""One store of 30 million synthetic calls, loaded once and shared by the benchmarks.

It is kept under `.tools/` and takes about 4 GB. `python -m bench.stored` loads it ahead of time, and goes on
from where it was interrupted. `HOLDWIRE_BENCH_ROWS` sets another size.
"""

import contextlib
import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import run

import msgspec

from bench.harness import PEERS, scratch_home
from holdwire.fleet import schema, synthetic
from holdwire.fleet.access import open_fleet
from holdwire.fleet.store import FOLDER, Store

ROWS = int(os.environ.get("HOLDWIRE_BENCH_ROWS", "30000000"))
KEPT = PEERS.with_name("stores") / str(ROWS)
FRESH = 6 * schema.HOUR  # pages show the last hours, which an older store would leave empty

_NOTE = KEPT / "note.json"
_PART = re.compile(r"\w+_\d+_\d+_\d+")


class _Note(msgspec.Struct):
    tables: str
    plan: synthetic.Plan
    loaded: int = 0


def _note() -> _Note:
    """What is kept, or a new beginning if that is old or of another schema."""
    layout = schema.StoreLayout("holdwire", embedded=True)
    tables = hashlib.sha256("".join(sql for step in schema.STEPS for sql in step(layout)).encode())
    new = _Note(tables.hexdigest(), synthetic.plan(ROWS))
    with contextlib.suppress(FileNotFoundError):
        kept = msgspec.json.decode(_NOTE.read_bytes(), type=_Note)
        if kept.tables == new.tables and new.plan.end < kept.plan.end + FRESH:
            return kept
    shutil.rmtree(KEPT, ignore_errors=True)
    KEPT.mkdir(parents=True)
    _NOTE.write_bytes(msgspec.json.encode(new))
    return new


def _settle(store: Store) -> None:
    while store.query("SELECT count() FROM system.merges")[0][0]:
        time.sleep(0.5)


def load() -> None:
    _note()  # makes the folder
    with open_fleet(KEPT) as fleet:
        note = _note()  # read again, as another process may have had the store
        for first in range(note.loaded, ROWS, synthetic.CHUNK):
            note.loaded += fleet.run(synthetic.load, note.plan, first)
            _NOTE.write_bytes(msgspec.json.encode(note))
        fleet.run(_settle)


def _copy(source: str, copy: str) -> None:
    """ClickHouse never changes the files of a part, so those are linked where that is possible."""
    with contextlib.suppress(OSError):
        if _PART.fullmatch(Path(source).parent.name):
            return os.link(source, copy)
    shutil.copy(source, copy)
    return None


@contextlib.contextmanager
def loaded_home() -> Iterator[Path]:
    """A scratch home with a copy of the store, which nothing that is done there reaches."""
    run([sys.executable, "-m", "bench.stored"], check=True)  # a process embeds one ClickHouse at a time
    with scratch_home() as home:
        shutil.copytree(KEPT / FOLDER, home / FOLDER, symlinks=True, copy_function=_copy)
        yield home


if __name__ == "__main__":
    load()
