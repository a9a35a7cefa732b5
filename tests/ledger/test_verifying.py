import gzip
import json
import random
import shutil

import pytest

from holdwire.errors import HoldwireError
from holdwire.ledger import heads, lines, read, recent, upkeep, verify, writing
from holdwire.ledger.signing import Signer
from tests.ledger.support import crash, ids, numbers, paths, rehashed, write


@pytest.fixture
def file(home, monkeypatch):
    """Lines 1-3 and 5-7 are records, and 4 and 8 are checkpoints."""
    monkeypatch.setattr(writing, "SIGN_AFTER", 60)
    write(home, "abcdef", checkpoint_every=3)
    [path] = paths(home)
    return path


def stored(path):
    return path.read_bytes().splitlines(keepends=True)


def denied(line):
    return line.replace(b'"allow"', b'"deny"')


def test_a_whole_ledger(home, file):
    report = verify(home)
    assert (report.ok, report.records, report.chains, report.unsigned, report.notes) == (True, 6, 1, 0, [])


def test_no_ledger_is_whole_and_nothing_is_made(home):
    assert verify(home).ok
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    ("change", "seq", "words"),
    [
        (lambda s: [denied(s[0]), *s[1:]], 1, "was edited"),
        (lambda s: [*s[:6], denied(s[6]), s[7]], 7, "was edited"),
        (lambda s: [s[0], *s[2:]], 2, "removed or moved"),
        (lambda s: s[1:], 1, "removed or moved"),
        (lambda s: [*s[:3], *s[4:]], 4, "removed or moved"),
        (lambda s: [s[0], s[2], s[1], *s[3:]], 2, "removed or moved"),
        (lambda s: [*s[:2], *s[1:]], 3, "removed or moved"),
        (lambda s: [*s, s[6]], 9, "removed or moved"),
        (lambda s: [s[0], b"\n", *s[1:]], 2, "not a ledger line"),
        (lambda s: s[:7], 8, "tail was cut"),
        (lambda s: s[:4], 5, "tail was cut"),
        (lambda s: [*s[:6], s[6][:50]], 7, "tail was cut"),
        (lambda s: [], 1, "tail was cut"),
        (lambda s: rehashed(map(denied, s)), 1, "rewritten"),
        (lambda s: rehashed([*s[:4], denied(s[4]), *s[5:]]), 5, "rewritten"),
        (lambda s: rehashed(line.replace(b'"checkpoint"', b'"record"') for line in s), 1, "rewritten"),
    ],
)
def test_the_first_bad_record_is_named_and_later_writers_do_not_cover_it(home, file, change, seq, words):
    file.write_bytes(b"".join(change(stored(file))))
    [problem] = verify(home).problems
    assert (problem.seq, problem.line, home / problem.file) == (seq, seq, file)
    assert words in problem.message
    write(home, "ghijklmnop")
    assert [found.seq for found in verify(home).problems] == [seq]
    assert ids(home)[-1] == "p"


def test_any_changed_byte_is_noticed_in_its_line(home, file):
    whole, chance = file.read_bytes(), random.Random(1)
    for at in [*range(40), *chance.sample(range(len(whole)), 250), *range(len(whole) - 80, len(whole))]:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
        assert verify(home).problems[0].seq == whole.count(b"\n", 0, at) + 1


@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_deleted_file(home, small_files, which):
    write(home, numbers(40))
    gone = [path for path in paths(home) if path.stat().st_size][which]
    gone.unlink()
    assert [problem.seq for problem in verify(home).problems] == [int(gone.name[:12])]


def test_a_changed_compressed_file(home, small_files):
    write(home, numbers(40))
    old = paths(home)[0]
    whole = old.read_bytes()
    old.write_bytes(gzip.compress(denied(gzip.decompress(whole))))
    assert "record 1 was edited" in verify(home).problems[0].message
    old.write_bytes(whole[:-20])
    assert "compressed file is damaged" in verify(home).problems[0].message
    assert ids(home)[-1] == "39"


@pytest.mark.parametrize("gone", ["ledger/*", "ledger", "ledger-heads", "keys"])
def test_a_deleted_folder_stays_noticed(home, file, gone):
    shutil.rmtree(next(home.glob(gone)))
    assert not verify(home).ok
    write(home, "gh")
    assert not verify(home).ok
    assert ids(home)[-2:] == ["g", "h"]


def test_a_cut_tail_with_a_list_edited_to_match(home, file):
    kept = stored(file)[:4]
    file.write_bytes(b"".join(kept))
    document = json.loads(heads.path(home).read_bytes())
    document["body"][file.parent.name] = {"seq": 4, "hash": json.loads(kept[-1])["hash"]}
    heads.path(home).write_text(json.dumps(document))
    assert "does not match its signature" in verify(home).problems[0].message
    write(home, "g")
    assert not verify(home).ok


def test_a_ledger_rewritten_with_a_new_key_fails_under_the_old_one(home, file):
    key = Signer(home).public_key
    assert verify(home, key).ok
    shutil.rmtree(home)
    write(home, "abc")
    assert "another key" in verify(home, key).problems[0].message


def test_a_torn_line_is_no_tampering_and_the_next_writer_carries_on(home, file):
    crash("g", "h")
    with file.open("ab") as end:
        end.write(b'{"v":1,"seq":11,"record":{"ki')
    report = verify(home)
    assert (report.ok, report.unsigned) == (True, 2)
    assert "torn" in report.notes[0]
    write(home, "i")
    report = verify(home)
    assert (report.ok, report.unsigned, report.chains) == (True, 0, 1)
    assert "only after a crash" in report.notes[0]
    assert ids(home) == list("abcdefghi")


def test_a_newer_format_is_refused(home, file):
    file.write_bytes(lines.link(b"", b'{"v":2,"seq":1,"record":{}')[0])
    for reader in (verify, read, recent):
        with pytest.raises(HoldwireError, match="format 2, newer"):
            list(reader(home))


@pytest.mark.parametrize("junk", [b"junk", b" ", b'{"v":1,"seq":9,"record":{"kind":"acted"}}'])
def test_junk_without_a_line_feed_is_no_torn_line(home, file, junk):
    file.write_bytes(file.read_bytes() + junk)
    assert [problem.seq for problem in verify(home).problems] == [9]
    write(home, "g")
    assert [problem.seq for problem in verify(home).problems] == [9]


@pytest.mark.parametrize("end", [1, 30, -2, -1])
def test_a_line_may_be_torn_anywhere(home, file, end):
    crash("g")
    *whole, last = stored(file)
    file.write_bytes(b"".join(whole) + last[:end])
    assert verify(home).ok
    write(home, "h")
    assert (verify(home).ok, verify(home).chains) == (True, 1)


@pytest.mark.parametrize(
    "name",
    [
        "000000000000.jsonl",
        "more.jsonl",
        "../more.jsonl",
        "../.new/000000000001.jsonl",
        "a/000000000001.jsonl",
    ],
)
def test_an_added_file_is_named_and_not_read(home, file, name):
    added = file.parent / name
    added.parent.mkdir(exist_ok=True)
    added.write_bytes(denied(stored(file)[0]))
    assert [home / problem.file for problem in verify(home).problems] == [added.resolve()]
    assert len(list(recent(home))) == 6


def test_a_compressed_copy_must_be_the_same(home, file):
    copy = file.with_suffix(".jsonl.gz")
    copy.write_bytes(gzip.compress(file.read_bytes()))
    assert verify(home).ok
    copy.write_bytes(gzip.compress(denied(file.read_bytes())))
    assert "copy differs" in verify(home).problems[0].message
    copy.write_bytes(gzip.compress(file.read_bytes() + b"{}"))
    file.unlink()
    assert verify(home).problems[0].seq == 9


def test_a_pruned_file_may_be_left_over_but_not_forged(home, file):
    whole = file.read_bytes()
    upkeep.tidy(home, Signer(home), 0)
    file.write_bytes(whole)
    assert verify(home).ok
    file.write_bytes(b"".join(rehashed([denied(line) for line in whole.splitlines(keepends=True)])))
    assert "pruned numbers" in verify(home).problems[0].message
