"""A server that has heard from more homes than it may open files."""

import gzip
import resource
import shutil
import subprocess
import sys
from functools import partial

import pytest

from holdwire import ledger
from holdwire.ledger import files, heads
from holdwire.ledger.shipping import Exporter, receive
from holdwire.ledger.signing import Signer
from tests.ledger.support import ids, numbers, paths, write
from tests.server.rig import client, process

CHAINS = 300
COUNT = """
import sys
from pathlib import Path
from holdwire import ledger
folder = Path(sys.argv[1])
for entries in ledger.read(folder), ledger.recent(folder), ledger.Follower(folder).poll(10**6):
    print(sum(1 for _ in entries))
"""


@pytest.fixture
def few_files(monkeypatch):
    """Limits each new process. This one has the open files of other tests."""
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (256, 256))
    monkeypatch.setattr(subprocess, "Popen", partial(subprocess.Popen, preexec_fn=limit))


def ship(edge, home):
    key = Signer(edge).public_key
    receive(home, "ci", key, Exporter(edge).after(receive(home, "ci", key, []).cursor))


@pytest.fixture
def crowded(home, tmp_path, small_files):
    """Copies of one shipped chain, which has compressed files and a plain one."""
    write(tmp_path / "edge", numbers(25))
    ship(tmp_path / "edge", home)
    write(tmp_path / "edge", "z")
    ship(tmp_path / "edge", home)
    assert {path.suffix for path in paths(home)} == {".gz", ".jsonl"}
    (chain,) = files.chains(home)
    with heads.editing(home, Signer(home)) as listed:
        for number in range(1, CHAINS):
            name = heads.shipped_name(f"{number:016x}", heads.own_name(chain))
            shutil.copytree(files.root(home) / chain, files.root(home) / name)
            listed[name] = listed[chain]


def test_every_reader_works_with_few_open_files(crowded, few_files, home, cli):
    counts = subprocess.check_output([sys.executable, "-c", COUNT, home])
    assert list(map(int, counts.split())) == [26 * CHAINS] * 3
    for words in ["log"], ["status"], ["why", "z"], ["ledger", "verify"]:
        assert cli(*words).returncode == 0
    with process(home) as (_, url), client(url) as nobody:
        assert nobody.get("/healthz").status_code == 200


def test_an_idle_follower_leaves_shipped_chains_alone_and_misses_nothing(
    crowded, home, tmp_path, monkeypatch
):
    follower = ledger.Follower(home, ledger.end(home))
    follower.poll()
    with monkeypatch.context() as patched:
        patched.setattr(files.Tail, "lines", lambda _: pytest.fail("it looked at a chain"))
        assert follower.poll() == []
    for writer, name in (tmp_path / "edge", "known"), (tmp_path / "new", "new"), (home, "own"):
        write(writer, [name])
        ship(writer, home)
        assert [entry.record.id for entry in follower.poll()] == [name]


def test_a_file_that_is_compressed_while_it_is_read_backward_loses_no_line(home):
    write(home, numbers(600))
    reading = ledger.recent(home)
    found = [next(reading)]
    (path,) = paths(home)
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert [entry.record.id for entry in [*found, *reading]] == ids(home)[::-1]
