import os
import random

from holdwire.ledger import Follower, end, find, recent, upkeep
from holdwire.ledger.signing import Signer
from holdwire.model import Answered
from tests.ledger.support import crash, decided, ids, numbers, paths, run, unchanged, write


def polled(follower, limit=1000):
    return [entry.record.id for entry in follower.poll(limit)]


def test_chains_are_merged_by_time(home, ledger):
    ledger.append(decided("a"), unchanged)
    run("add('b')")
    ledger.append(decided("c"), unchanged)
    assert len(paths(home)) == 2
    assert ids(home) == polled(Follower(home)) == ["a", "b", "c"]
    assert [entry.record.id for entry in recent(home)] == ["c", "b", "a"]


def test_recent_and_find_reach_into_compressed_files(home, ledger, small_files):
    write(home, numbers(50))
    assert [entry.record.id for entry in recent(home)] == numbers(49, -1, -1)
    ledger.append(Answered(1, "3", "bot", "s1", "allow", "human", "lee"), unchanged)
    assert find(home, "3").record.facts.args == {"to": "3@example.com"}
    assert find(home, "none") is None


def test_a_search_for_a_word_finds_all_that_hold_it_however_json_writes_it(home):
    names = ["first", 'a"\\é\n', *numbers(600), "first"]
    write(home, names)
    assert [entry.record.id for entry in recent(home, "first")].count("first") == 2
    assert find(home, names[1]).seq == 2


def test_lines_far_longer_than_a_read(home, ledger):
    for name in "abc":
        ledger.append(decided(name, text="x" * 700_000), unchanged)
    assert ids(home) == [entry.record.id for entry in recent(home)][::-1] == ["a", "b", "c"]


def test_a_follower_gets_each_record_once_across_rotation_compression_and_restarts(home, ledger, small_files):
    chance, follower, seen = random.Random(2), Follower(home), []
    for name in numbers(400):
        ledger.append(decided(name), unchanged)
        if chance.random() < 0.04:
            ledger.close()
        if chance.random() < 0.03:
            follower = Follower(home, follower.cursor)
        if chance.random() < 0.15:
            seen += polled(follower, chance.randrange(1, 20))
    while more := polled(follower):
        seen += more
    assert (seen, follower.gaps) == (numbers(400), [])


def test_a_follower_of_a_quiet_folder(home, ledger, small_files):
    write(home, "ab")
    os.utime(paths(home)[0].parent, (0, 0))
    follower = Follower(home, end(home))
    assert polled(follower) == polled(follower) == []
    ledger.append(decided("c"), unchanged)
    assert polled(follower) == ["c"]
    write(home, numbers(30))
    assert polled(follower) == numbers(30)


def test_a_follower_passes_a_torn_line(home):
    crash("a")
    with paths(home)[0].open("ab") as file:
        file.write(b'{"v":1,"seq":2,"rec')
    follower = Follower(home)
    assert polled(follower) == ["a"]
    write(home, "b")
    assert polled(follower) == ["b"]


def test_a_follower_reports_what_was_pruned_before_it_came(home, small_files):
    write(home, numbers(60))
    upkeep.tidy(home, Signer(home), 5000)
    follower = Follower(home)
    assert polled(follower) == ids(home)
    assert follower.gaps == [(paths(home)[0].parent.name, 1, int(paths(home)[0].name[:12]) - 1)]
