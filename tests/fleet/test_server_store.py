"""What a ClickHouse server refuses or forgets, and the embedded engine does not. See `front.py`."""

import time

import pytest

from holdwire.errors import HoldwireError
from holdwire.fleet import engine, ingest, readonly, schema
from holdwire.fleet.access import open_fleet
from tests.fleet.front import front
from tests.fleet.test_store import call, counts, work


@pytest.fixture
def server(tmp_path, monkeypatch):
    with front(tmp_path / "server") as server:
        monkeypatch.setenv(engine.URL, server.url)
        yield server


def test_retention_and_rebuild_need_no_system_grant_and_know_no_size(guard, home, server, monkeypatch):
    server.limits = {"max_table_size_to_drop": "1", "max_partition_size_to_drop": "1"}
    guard.ledger.append(call(time.time_ns() // 1000 - 9 * schema.DAY))
    work(guard, 2)
    monkeypatch.setenv(ingest.DAYS, "7")
    with open_fleet(home) as fleet:
        assert fleet.run(counts) == {2}
        with pytest.raises(HoldwireError, match="was not dropped"):
            fleet.store.execute("DROP TABLE calls SYNC")
        assert (fleet.rebuild(), fleet.run(counts)) == (5, {2})


def test_a_batch_whose_token_the_server_has_forgotten_is_stored_once(guard, home, server, monkeypatch):
    work(guard, 3)
    with open_fleet(home) as fleet:
        server.drops = lambda options, body: b"INTO calls" in options.get("query", "").encode() + body
        monkeypatch.setattr(ingest, "TOKEN_SECONDS", 0)
        with pytest.raises(engine.StoreError):
            fleet.ingest.catch_up()
        server.drops = lambda *_: False
        for table in schema.HISTORY:
            fleet.store.execute(
                f"ALTER TABLE {table.name} MODIFY SETTING non_replicated_deduplication_window = 0"
            )
        assert fleet.run(counts) == {3}


def test_a_server_without_categories_of_functions_is_named_as_too_old(fleet, monkeypatch):
    monkeypatch.setattr(fleet.store, "query", lambda _: [["count", "", ""], ["plus", "", "Arithmetic"]])
    with pytest.raises(HoldwireError, match=r"needs ClickHouse 26\.1 or later"):
        readonly.query(fleet.store, "SELECT count() FROM calls")
