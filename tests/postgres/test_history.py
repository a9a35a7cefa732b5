"""The one history of replicas."""

import pytest

from holdwire import HoldwireError, ledger
from holdwire.fleet.access import open_fleet
from holdwire.ledger import receipts, shipping, upkeep
from holdwire.ledger.signing import Signer
from holdwire.model import Acted, Decided
from holdwire.state.moving import move_in
from tests.cluster import shared_cluster
from tests.server.rig import serving
from tests.support import records


def ids(home):
    return [record.id for record in records(home, Decided)]


def alerts(home):
    return [act.detail["problem"] for act in records(home, Acted) if act.action == "alert.ledger"]


def call(guard):
    decision = guard.session("bot").check("get_time")
    guard.ledger.checkpoint()
    return decision.id


def test_every_replica_has_the_same_lines_and_can_prove_any(replica, cli):
    guards = [replica(name) for name in "abc"]
    made = [guard.session("bot").check("get_time").id for guard in guards * 3]
    assert all(ids(guard.home) == made for guard in guards)
    assert len({tuple((e.chain, e.line) for e in ledger.read(guard.home)) for guard in guards}) == 1
    proof = receipts.issue(guards[2].home, made[0])
    assert receipts.check(proof, Signer(guards[2].home).public_key).record.id == made[0]
    assert "the ledger is whole: 9 records in 1 chain" in cli("ledger", "verify").stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE holdwire_lines SET lines = overlay(lines PLACING 'x' FROM 60)", "was edited"),
        ("DELETE FROM holdwire_lines WHERE seq = 0", "were lost"),
        ("DELETE FROM holdwire_lines WHERE seq = 2", "were lost"),
        ("DELETE FROM holdwire_lines WHERE seq = 4", "has lost records 5 to 6"),
        ("UPDATE holdwire_chains SET name = 'another'", "does not match its signature"),
    ],
)
def test_a_change_in_the_database_is_named(replica, database, home, change, cause):
    guard = replica("a")
    for _ in range(3):
        call(guard)
    database(change)
    assert cause in " ".join(map(str, ledger.verify(home).problems))


def test_a_record_that_was_planted_is_not_signed(replica, database):
    guard = replica("a")
    database("INSERT INTO holdwire_records (body, mac) VALUES ('{\"planted\": 1}', '')")
    assert len(alerts(guard.home)) == 1 and ledger.verify(guard.home).ok


def test_the_database_keeps_the_latest_records_and_says_that_it_pruned(replica, home, monkeypatch):
    monkeypatch.setattr(upkeep, "cap_bytes", lambda: 3000)
    guard = replica("a")
    made = [call(guard) for _ in range(12)]
    monkeypatch.setattr(upkeep, "cap_bytes", lambda: 1 << 30)
    assert 0 < len(kept := ids(home)) < 12 and kept == made[-len(kept) :]
    assert (report := ledger.verify(home)).ok and "pruned" in report.notes[0]


def test_history_goes_on_after_the_database_was_restored(replica, database):
    guard = replica("a")
    made = [call(guard)]
    database("CREATE TABLE backup AS TABLE holdwire_chains")
    made.append(call(guard))
    assert ids(guard.home) == made
    database(
        "DELETE FROM holdwire_lines WHERE seq > 0;UPDATE holdwire_chains SET head = (SELECT head FROM backup)"
    )
    assert ledger.verify(guard.home).ok
    made.append(call(guard))
    assert ids(guard.home) == made and "was restored" in alerts(guard.home)[0]


def test_what_an_edge_ships_to_one_replica_reaches_the_others(replica, monkeypatch):
    first, second = replica("a"), replica("b")
    with monkeypatch.context() as patch:
        patch.delenv("HOLDWIRE_DATABASE_URL")
        edge = replica("edge")
    exporter, cursor, made = shipping.Exporter(edge.home), {}, []
    for server in first, second, first:
        made.append(call(edge))
        cursor = shipping.receive(server.home, "laptop", exporter.public_key, exporter.after(cursor)).cursor
    assert ids(second.home) == made and ledger.verify(second.home).ok
    assert all(entry.is_shipped for entry in ledger.read(second.home))


def test_replicas_store_each_record_once_on_a_clickhouse_server(replica, tmp_path, monkeypatch):
    """Through an HTTP front over the real engine."""
    pytest.importorskip("chdb")
    from tests.fleet.front import front

    def count(guard):
        with open_fleet(guard.home) as fleet:
            return fleet.run(lambda store: store.query("SELECT count() FROM calls")[0][0])

    with front(tmp_path / "clickhouse") as server:
        monkeypatch.setenv("HOLDWIRE_CLICKHOUSE_URL", server.url)
        with monkeypatch.context() as patch:
            patch.delenv("HOLDWIRE_DATABASE_URL")
            call(old := replica("old"))
            assert count(old) == 1
        move_in(old.home)
        first, second = replica("a"), replica("b")
        with open_fleet(first.home) as running:
            for total in 2, 3:
                call(first)
                assert count(second) == total
                assert running.ingest.catch_up() == 0


def test_records_that_an_edge_lost_are_named_on_every_replica(replica, monkeypatch):
    first, second = replica("a"), replica("b")
    with monkeypatch.context() as patch:
        patch.delenv("HOLDWIRE_DATABASE_URL")
        edge = replica("edge")
    made = [call(edge) for _ in range(4)]
    (path,) = edge.home.glob("ledger/*/*.jsonl")
    path.write_bytes(path.read_bytes().replace(made.pop(1).encode(), b"0" * 16))
    exporter, cursor = shipping.Exporter(edge.home), {}
    while batch := exporter.after(cursor):
        cursor = shipping.receive(first.home, "laptop", exporter.public_key, batch).cursor
    assert ids(second.home) == made
    assert ledger.verify(second.home).problems == ledger.verify(first.home).problems != []


def test_a_guard_may_follow_a_server_only_on_the_same_database(replica, home, monkeypatch):
    with serving(home) as rig:
        guard = replica("a", server=rig.url, token=rig.secrets["agent"])
        decision = guard.session("bot", id="one").check("send_email", {"to": "lee@example.com"})
        guard.close()
        assert decision.allowed and ids(home) == [decision.id]
        monkeypatch.setenv("HOLDWIRE_DATABASE_URL", (server := shared_cluster()).url(server.new_schema()))
        with pytest.raises(HoldwireError, match="does not use this guard's shared database"):
            replica("b", server=rig.url, token=rig.secrets["agent"])
