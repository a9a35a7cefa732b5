import gzip
import os
import random
import shutil
import time

import pytest
from msgspec.structs import replace

from holdwire.ledger import Ledger, files, find, index, read, receipts, searching, upkeep, verify
from holdwire.ledger.signing import Signer
from holdwire.model import Acted, Answered, Decided, Observed
from tests.ledger.support import decided, paths, unchanged, write


@pytest.fixture
def filled(home, small_files, monkeypatch):
    """A ledger of about 30 files, all of them indexed."""
    monkeypatch.setattr(index, "LEAST_BYTES", 1)
    monkeypatch.setattr(index, "SETTLED_SECONDS", 0)
    rng, ledger = random.Random(1), Ledger(home)
    for number in range(250):
        call = decided(
            rng.randbytes(8).hex(), agent=rng.choice("ab"), verdict="hold" if number % 40 == 0 else "allow"
        )
        ledger.append(replace(call, would="deny") if number == 7 else call, unchanged)
        ledger.append(Observed(call.time, call.id, "a", "s1", "send_email", "f", 1), unchanged)
        if call.verdict == "hold":
            ledger.append(Answered(call.time, call.id, call.facts.agent, "s1", "allow", "human", "ana"))
            ledger.append(Acted(call.time, "quarantine", "ana", "a"))
    ledger.close()
    assert find(home, "none") is None and stops(home) and verify(home, quick=True).ok
    time.sleep(0.02)  # a tick of the clock that dates files
    return home


def stops(home, agent=None):
    return list(searching.latest(home, agent, True))


@pytest.fixture
def opened(monkeypatch):
    """The files of records that are read from now on."""
    seen, real = set(), files._read
    monkeypatch.setattr(
        files, "_read", lambda path, *rest: (path.exists() and seen.add(path), real(path, *rest))[1]
    )
    return seen


def edit(path, old, new):
    """In place, and with its size and time as they were."""
    status, data = path.stat(), path.read_bytes()
    changed = gzip.compress(gzip.decompress(data).replace(old, new), 9)
    with open(path, "r+b") as file:
        file.write(changed.ljust(len(data), b"\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_answers_are_those_of_reading_everything(filled):
    entries = list(read(filled))
    for agent in None, "a":
        assert stops(filled, agent) == [e for e in entries[::-1] if searching.wanted(e.record, agent, True)]
    for entry in (entry for entry in entries if isinstance(entry.record, Decided)):
        assert find(filled, entry.record.id) == entry
    found = searching.explain(filled, entries[0].record.id[:6], None)
    assert (found.decision, found.answer.by) == (entries[0].record, "ana")
    assert verify(filled, quick=True) == verify(filled)


def test_only_the_file_with_the_record_is_read(filled, opened):
    assert stops(filled) and find(filled, "none") is None and verify(filled, quick=True).ok
    assert opened <= {paths(filled)[-1]}
    receipts.issue(filled, stops(filled)[-1].record.id)
    assert opened - {paths(filled)[-1]} == {paths(filled)[0]}


def test_later_records_are_found(filled):
    write(filled, ["later"])
    assert find(filled, "later") and verify(filled, quick=True).records == verify(filled).records


@pytest.mark.parametrize("harm", ["edit", "delete", "swap", "copy", "cut", "key"])
def test_a_quick_check_notices_what_a_full_one_does(filled, harm):
    one, other, *_, last_but_one, last = paths(filled)[3:]
    if harm == "edit":
        edit(one, b"send_email", b"send_emaiL")
    elif harm == "delete":
        one.unlink()
    elif harm == "swap":
        one.rename(spare := one.with_name("spare")), other.rename(one), spare.rename(other)
    elif harm == "copy":
        one.with_suffix("").write_bytes(gzip.decompress(one.read_bytes()).replace(b"allow", b"hold"))
    elif harm == "cut":
        last.unlink(), last_but_one.unlink()
    else:
        (filled / "keys/signing.key").write_bytes(os.urandom(32))
    for _ in "12":
        report = verify(filled, quick=True)
        assert not report.ok and report.problems == verify(filled).problems


def test_a_search_shows_a_file_as_it_is_now(filled):
    oldest = stops(filled)[-1].record.id
    edit(paths(filled)[0], oldest.encode(), b"f" * 16)
    assert stops(filled)[-1].record.id == "f" * 16 and find(filled, "f" * 16)


@pytest.mark.parametrize("harm", ["removed", "emptied", "swapped", "a file"])
def test_a_lost_or_forged_index_changes_no_answer(filled, harm):
    before, folder = stops(filled), filled / index.FOLDER
    for note in folder.glob("*/*"):
        other = note.with_name(f"1{note.suffix}").read_bytes()
        note.write_bytes(other if harm == "swapped" else other[:32])
    if harm in ("removed", "a file"):
        shutil.rmtree(folder)
    if harm == "a file":
        folder.touch()
    assert stops(filled) == before and all(
        find(filled, e.record.id) for e in before if isinstance(e.record, Decided)
    )
    assert verify(filled, quick=True) == verify(filled)


def test_pruned_records_leave_the_index(filled):
    upkeep.tidy(filled, Signer(filled), 5000)
    kept = {int(path.name[:12]) for path in paths(filled)}
    assert {int(note.stem) for note in (filled / index.FOLDER).glob("*/*")} <= kept and 1 not in kept
    assert verify(filled, quick=True) == verify(filled)
