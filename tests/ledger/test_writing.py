import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdwire.errors import HoldwireError
from holdwire.ledger import Ledger, files, heads, read, upkeep, verify, writing
from holdwire.ledger.signing import Signer
from holdwire.model import Acted
from tests.ledger.support import crash, decided, eventually, ids, numbers, paths, run, spawn, unchanged, write


def assert_sealed(home, records):
    report = verify(home)
    assert (report.problems, report.unsigned, report.records) == ([], 0, records)
    for chain, head in heads.load(home, None).items():
        assert head.seq == files.last_seq(home / "ledger" / chain)


def test_a_record_is_there_when_append_returns(home, ledger):
    record = decided("a", text='line\nbreak "quoted" \u2028 ☃')
    ledger.append(record, unchanged)
    assert [entry.record for entry in read(home)] == [record]


def test_secrets_are_redacted_by_default(home, ledger):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    ledger.append(decided("a", body=f"use {token}"))
    assert token.encode() not in paths(home)[0].read_bytes()
    assert "[redacted" in next(read(home)).record.facts.args["body"]


def test_half_a_surrogate_pair_is_still_recorded(home, ledger):
    ledger.append(decided("a", text="x\ud800y"), unchanged)
    assert next(read(home)).record.facts.args == {"text": "x?y"}


def test_everything_is_owner_only(home, small_files):
    before = os.umask(0)
    try:
        write(home / "new", numbers(30))
    finally:
        os.umask(before)
    assert [path for path in home.rglob("*") if path.stat().st_mode & 0o077] == []


def test_threads(home, ledger, small_files):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: ledger.append(decided(name), unchanged), numbers(300)))
    ledger.close()
    assert sorted(ids(home), key=int) == numbers(300)
    assert_sealed(home, 300)


def test_an_idle_writer_signs_and_later_lets_go(home, ledger, monkeypatch):
    monkeypatch.setattr(writing, "RELEASE_AFTER", 0.01)
    ledger.append(decided("a"), unchanged)
    eventually(lambda: [head.seq for head in heads.load(home, None).values()] == [2])
    with files.locked(paths(home)[0].parent, wait=True):
        assert_sealed(home, 1)


def test_a_process_that_just_exits_signs_even_what_it_writes_last(home):
    run("import atexit\nadd('a')\natexit._run_exitfuncs()\nadd('b')")
    run("add('c')")
    assert_sealed(home, 3)


def test_libsodium_is_not_imported_on_the_way_to_a_first_record(home):
    write(home, "a")
    code = "import holdwire.ledger.writing as w; w.SIGN_AFTER = 99; add('b')"
    assert run(code + "; print('nacl' in sys.modules)") == "False\n"


def test_short_lived_forks_reuse_one_chain_beside_their_parents(home):
    run("""
import multiprocessing
add("first")
for n in range(25):
    child = multiprocessing.get_context("fork").Process(target=add, args=(n,))
    child.start(); child.join()
    assert child.exitcode == 0
add("last")
""")
    assert ids(home) == ["first", *numbers(25), "last"]
    assert len(paths(home)) == 2
    assert_sealed(home, 27)


def test_a_crowd_of_live_processes_shares_a_chain(home):
    run("""
import multiprocessing, holdwire.ledger.writing as w
w.OWN_CHAINS = 3
context = multiprocessing.get_context("fork")
together = context.Barrier(12)
def work(n):
    for m in range(3):
        add(f"{n}.{m}"); together.wait()
children = [context.Process(target=work, args=(n,)) for n in range(12)]
[child.start() for child in children]; [child.join() for child in children]
""")
    assert len(set(ids(home))) == 36
    assert len(paths(home)) == 4
    assert_sealed(home, 36)


def test_no_answered_record_is_missing_after_kill_9(home):
    answered = []
    for turn, count in enumerate((1, 700, 2500)):
        code = f"""
import holdwire.ledger.chain as c; c.FILE_BYTES = 100_000
for n in range(10**6): add(f"{turn}.{{n}}"); print(f"{turn}.{{n}}", flush=True)"""
        with spawn(code) as process:
            answered += [process.stdout.readline().strip() for _ in range(count)]
            process.kill()
            answered += [line.strip() for line in process.stdout if line.endswith("\n")]
        assert verify(home).ok
    write(home, "z")
    assert set(answered) <= set(ids(home))
    assert_sealed(home, len(ids(home)))
    assert verify(home).chains == 1


def test_a_dead_writers_other_chain_gets_signed(home, ledger):
    ledger.append(decided("a"), unchanged)
    crash("b")
    ledger.close()
    write(home, "c")
    assert_sealed(home, 3)


def test_a_real_short_write_raises_and_corrupts_nothing(home):
    printed = run("""
import resource
add("a"); ledger.checkpoint()
size = next(ledger.home.glob("ledger/*/*")).stat().st_size
resource.setrlimit(resource.RLIMIT_FSIZE, (size + 40, -1))
for _ in range(2):
    try: add("lost")
    except Exception as error: print(error.message)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
add("b")
""")
    assert printed.count("cannot write the ledger") == 2
    assert ids(home) == ["a", "b"]
    assert verify(home).notes == []
    assert_sealed(home, 2)


def test_signing_catches_up_when_a_full_disk_has_room_again(home, ledger, monkeypatch):
    refused = []

    def full(*_):
        refused.append(True)
        raise OSError(errno.ENOSPC, "No space left on device")

    ledger.append(decided("a"), unchanged)
    with monkeypatch.context() as patch:
        patch.setattr(heads, "write_atomic", full)
        ledger.append(decided("b"), unchanged)
        eventually(lambda: refused)
    folder = paths(home)[0].parent
    eventually(lambda: heads.load(home, None)[folder.name].seq == files.last_seq(folder))
    assert_sealed(home, 2)


@pytest.mark.parametrize(
    "harm",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: shutil.rmtree(file.parent),
        lambda file: shutil.rmtree(file.parents[1]),
        lambda file: (file.unlink(), file.mkdir()),
        lambda file: (file.unlink(), file.symlink_to(os.devnull)),
    ],
)
def test_a_file_lost_under_a_live_writer(home, ledger, monkeypatch, harm):
    monkeypatch.setattr(writing, "SIGN_AFTER", 60)
    ledger.append(decided("a"), unchanged)
    harm(paths(home)[0])
    time.sleep(writing.LOOK_EVERY * 2)
    ledger.append(decided("b"), unchanged)
    assert ids(home) == ["b"]
    assert [e.record.action for e in read(home) if isinstance(e.record, Acted)] == ["ledger.disturbed"]
    assert [problem.seq for problem in verify(home).problems] == [1]


def test_an_unusable_folder_raises_until_it_is_mended(home, ledger, monkeypatch):
    monkeypatch.setattr(writing, "SIGN_AFTER", 60)
    ledger.append(decided("a"), unchanged)
    (home / "ledger").rename(home / "aside")
    (home / "ledger").touch()
    time.sleep(writing.LOOK_EVERY * 2)
    for _ in range(2):
        with pytest.raises(HoldwireError, match="cannot write the ledger"):
            ledger.append(decided("lost"), unchanged)
    (home / "ledger").unlink()
    (home / "aside").rename(home / "ledger")
    write(home, "b")
    assert ids(home) == ["a", "b"]
    assert_sealed(home, 2)


def test_a_clock_that_goes_back(home, ledger, small_files, monkeypatch):
    for number in range(30):
        monkeypatch.setattr(time, "time_ns", lambda number=number: (100 - number) * 10**15)
        ledger.append(decided(number), unchanged)
    ledger.close()
    assert ids(home) == numbers(30)
    assert_sealed(home, 30)


def test_old_files_are_compressed_then_pruned_and_the_rest_verifies(home, small_files):
    write(home, numbers(100))
    assert [path.suffix for path in paths(home)[-3:]] == [".gz", ".gz", ".jsonl"]
    assert ids(home) == numbers(100)
    upkeep.tidy(home, Signer(home), 6000)
    assert sum(path.stat().st_size for path in paths(home)) <= 6000
    kept, report = ids(home), verify(home)
    assert kept == numbers(100)[-len(kept) :]
    assert report.ok
    assert "were pruned" in report.notes[0]
    paths(home)[0].unlink()
    assert not verify(home).ok


def test_a_chain_that_was_pruned_whole_goes_on(home):
    write(home, "ab")
    upkeep.tidy(home, Signer(home), 0)
    assert (paths(home), verify(home).ok) == ([], True)
    write(home, "c")
    assert_sealed(home, 1)


def test_the_cap_holds_without_being_asked(home, small_files, monkeypatch):
    monkeypatch.setattr(upkeep, "cap_bytes", lambda: 8000)
    write(home, numbers(200))
    assert sum(path.stat().st_size for path in paths(home)) <= 8000
    assert ids(home)[-20:] == numbers(180, 200)
    assert_sealed(home, len(ids(home)))


@pytest.mark.parametrize("text", ["0", "-1", "4 GB"])
def test_a_bad_cap(home, monkeypatch, text):
    monkeypatch.setenv("HOLDWIRE_LEDGER_MAX_MB", text)
    with pytest.raises(HoldwireError, match=f"is `{text}`"):
        Ledger(home)
