import shutil
import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from holdwire import ledger
from holdwire.errors import HoldwireError
from holdwire.fleet import engine, ingest, readonly, schema, synthetic, views
from holdwire.fleet.access import open_fleet, rebuild_store
from holdwire.fleet.backtest import backtest
from holdwire.fleet.rows import StoredCall
from holdwire.model import Decided, Facts
from tests.fleet.front import front

COUNTED = ("count() FROM calls", "count() FROM results", "sum(calls) FROM hours", "sum(calls) FROM kinds",
           "sum(calls) FROM hosts", "count() / 2 FROM reads")  # fmt: skip


def work(guard, calls):
    session = guard.session("bot")
    for number in range(calls):
        session.observe(session.check("http_get", {"url": f"https://example.com/{number}"}), "page " * 20)


def counts(store):
    return set(store.query("SELECT " + ", ".join(f"(SELECT {what})" for what in COUNTED))[0])


def call(at, id="1", **more):
    return replace(Decided(at, id, "s", Facts("bot", "look"), "allow", "default", "v", "test", 1), **more)


def test_a_call_comes_back_as_it_was_recorded(guard, fleet):
    odd = "it's {x:String} %s \\ \t\n\0 ☃ \ufeff"
    guard.session(odd).check("shell", {"command": "rm -rf /", odd: [1.0, 2**70, None, {"a": odd}]})
    fleet.ingest.catch_up()
    sql = f"SELECT {schema.CALL} FROM calls WHERE agent = {{a:String}} AND agent IN {{b:Array(String)}}"
    (stored,) = fleet.store.select(StoredCall, sql, a=odd, b=[odd])
    assert stored.decided() == next(ledger.read(guard.home)).record
    assert fleet.run(backtest, "version: 1\nextends: none").by_agent == {odd: 1}
    assert fleet.run(views.recent_receipts)[0].rows_read > 0
    guard.ledger.append(call(2**70, micros=-1))
    assert fleet.run(views.summary).calls == 2


@pytest.mark.parametrize("written", range(1, 5))
def test_a_crash_after_any_write_loses_and_repeats_nothing(guard, fleet, monkeypatch, written):
    monkeypatch.setattr(ingest, "BATCH_RECORDS", 4)
    monkeypatch.setattr(ingest, "_POLLED", 4)
    work(guard, 3)
    insert, left = fleet.store.insert, [written]

    def crashing(*args):
        insert(*args)
        left[0] -= 1
        if not left[0]:
            raise KeyboardInterrupt

    monkeypatch.setattr(fleet.store, "insert", crashing)
    with pytest.raises(KeyboardInterrupt):
        fleet.ingest.catch_up()
    work(guard, 1)
    ingest.Ingest(fleet.store).catch_up()
    assert counts(fleet.store) == {4}


def test_a_batch_that_reached_a_table_and_not_its_roll_ups_is_completed(guard, fleet):
    work(guard, 3)
    fleet.store.execute("ALTER TABLE kinds ADD CONSTRAINT broken CHECK calls = 0")
    with pytest.raises(HoldwireError, match="broken"):
        fleet.ingest.catch_up()
    fleet.store.execute("ALTER TABLE kinds DROP CONSTRAINT broken")
    fleet.ingest.catch_up()
    assert counts(fleet.store) == {3}


def test_a_killed_process_leaves_a_store_that_goes_on(guard, home):
    work(guard, 5)
    script = """
import os, pathlib
from holdwire.fleet.access import open_fleet
with open_fleet(pathlib.Path(os.environ["HOLDWIRE_HOME"])) as fleet:
    insert = fleet.store.insert
    fleet.store.insert = lambda *args: (insert(*args), args[0] == "calls" and os.kill(os.getpid(), 9))
    fleet.ingest.catch_up()
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    with open_fleet(home) as fleet:
        assert fleet.run(counts) == {5}


def test_rebuild_drops_synthetic_history_and_mends_damage(guard, home):
    work(guard, 2)
    with open_fleet(home) as fleet:
        fleet.run(synthetic.load, synthetic.plan(100), 0)
        assert fleet.rebuild() == 4
        assert counts(fleet.store) == {2}
        fleet.store.execute("INSERT INTO migrations VALUES (99)")
    with pytest.raises(HoldwireError, match="format 99, which is newer"), open_fleet(home):
        pass
    for path in (home / "fleet").rglob("calls.sql"):
        path.write_text("damaged")
    assert rebuild_store(home) == 4


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ("data/holdwire/results/[0-9]*/data.bin", lambda path: path.write_bytes(b"")),
        ("data/holdwire/calls/[0-9]*", shutil.rmtree),
        ("data/holdwire/hosts/[0-9]*", shutil.rmtree),
        ("data/holdwire/reads/[0-9]*", shutil.rmtree),
        ("data/holdwire/batches/all_*", shutil.rmtree),
        ("metadata/holdwire/hosts_feed.sql", lambda path: path.unlink()),
    ],
)
def test_a_store_that_lost_rows_gives_no_answer_until_it_is_rebuilt(guard, home, files, damage):
    work(guard, 2)
    with open_fleet(home) as fleet:
        assert fleet.run(counts) == {2}
    for path in list((home / "fleet" / "data").glob(files)):
        damage(path)
    with open_fleet(home) as fleet:
        with pytest.raises(HoldwireError, match="the store is damaged"):
            fleet.run(counts)
        assert fleet.rebuild() == 4 and fleet.run(counts) == {2}


def test_lost_records_are_missed_also_from_a_table_that_feeds_no_other(guard, fleet):
    guard.control.ban("drop.example.net", "lee")
    fleet.ingest.catch_up()
    fleet.store.execute("TRUNCATE TABLE actions")
    with pytest.raises(HoldwireError, match="holds 0 records, and was given 1"):
        ingest.Ingest(fleet.store).catch_up()


def test_retention_drops_old_days_from_every_table(guard, fleet, monkeypatch):
    work(guard, 1)
    guard.ledger.append(call(time.time_ns() // 1000 - 9 * schema.DAY))
    assert fleet.run(views.summary).calls == 2
    monkeypatch.setenv(ingest.DAYS, "7")
    execute = fleet.store.execute
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(fleet.store, "execute", lambda sql: (execute(sql), 1 / 0))
        ingest.Ingest(fleet.store).catch_up()
    for _ in range(2):
        ingest.Ingest(fleet.store).catch_up()
        assert counts(fleet.store) == {1}
    monkeypatch.setenv(ingest.DAYS, "a week")
    with pytest.raises(HoldwireError, match="not a number of days"):
        ingest.Ingest(fleet.store)


def test_views_agree_with_the_calls(guard, fleet):
    fleet.run(synthetic.load, synthetic.Plan(20_000, 7, time.time_ns() // 1000), 0)
    guard.session("real").check("shell", {"command": "rm -rf /"})
    heat = fleet.run(views.heatmap, 73)
    assert sum(sum(band.calls) for band in heat.agents) == 20_001
    assert len(heat.agents) == 49 and sum(map(bool, heat.agents[0].calls)) > 5
    (real,) = fleet.run(views.heatmap, 2, False).agents
    assert (real.agent, sum(real.denials), sum(real.risk)) == ("real", 1, 3)
    assert [r.rule for r in fleet.run(views.top_risks, synthetic=False).risks] == ["system.wipe"]

    band = heat.agents[0]
    hour = band.risk.index(max(band.risk))
    since = heat.since + hour * schema.HOUR
    cell = views.CallFilter(agent=band.agent, since=since, until=since + schema.HOUR, stops=True)
    assert len(fleet.run(views.calls, cell).calls) == band.holds[hour] + band.denials[hour]

    seen, wanted = [], views.CallFilter(host="Paste.example.net", limit=20)
    while not seen or wanted.before:
        page = fleet.run(views.calls, wanted)
        seen += [listed.call.id for listed in page.calls]
        wanted = replace(wanted, before=page.next)
    sql = "SELECT id FROM calls WHERE has(hosts, 'paste.example.net') ORDER BY time DESC"
    assert len(seen) > 20 and seen == [id for (id,) in fleet.store.query(sql)]


def test_a_query_can_only_read_history(guard, fleet, tmp_path):
    work(guard, 3)
    (mine := tmp_path / "mine.csv").write_text("1\n")
    for sql in (
        "DROP TABLE calls",
        "INSERT INTO calls (id) VALUES ('x')",
        "WITH a AS (SELECT 'x') INSERT INTO calls (id) SELECT * FROM a",
        "SELECT 1; DROP TABLE calls",
        "SELECT 1) AS a; SELECT (1",
        f"SELECT file('{mine}')",
        f"SELECT `FILE`('{mine}') AS `a (children 1)`",
        f"SELECT * APPLY file FROM (SELECT '{mine}')",
        f"SELECT arrayMap(file, ['{mine}'])",
        f"SELECT * FROM file('{mine}')",
        f"SELECT * FROM '{mine}'",
        f"SELECT 1 IN `{mine}`",
        f"SELECT 1 IN file('{mine}')",
        f"SELECT 1 INTO OUTFILE '{tmp_path / 'out'}'",
        "SELECT * FROM (SELECT 1 SETTINGS max_memory_usage = 0)",
        "SELECT * FROM system.tables",
        "SELECT 1 IN system.one",
        "SELECT 1 IN numbers(3)",
        "SELECT generateSerialID('a')",
        "SELECT HOSTNAME(), 1",
        "SELECT current_setting('readonly')",
        "SELECT fileOrNull('a')",
        "SELECT 'batches AS (', * FROM batches",
        "SELECT (1 AS `a)\\n Literal 1`) IN system.one",
        "SELECT " + "1, " * 10_000 + "1",
    ):
        with pytest.raises(HoldwireError, match=r"may not use|Syntax error|longer than"):
            fleet.run(readonly.query, sql)
    assert counts(fleet.store) == {3} and not (tmp_path / "out").exists()
    for sql in (
        "\ufeffselect count()\r\nfrom calls; -- all\r\n",
        "WITH x AS (SELECT * FROM calls) SELECT count() FROM x JOIN results USING id",
        "SELECT count() AS files FROM holdwire.calls WHERE tool IN ('http_get', 'file(');",
        "SELECT COUNT(DISTINCT id) FROM calls WHERE at > now() - INTERVAL 1 DAY AND tool ILIKE '%\\_%'",
        "SELECT uniqExactIf(id, arrayExists(h -> h != '', hosts)) FROM calls WHERE EXISTS (SELECT 1)",
        "SELECT sum(CASE verdict WHEN 'x' THEN 0 ELSE 1::Int8 END) FROM calls WHERE tool IS NOT NULL",
        "SELECT count() FROM calls WHERE EXTRACT(YEAR FROM at) BETWEEN 1 AND 9999 AND trim(id) || 'a' != ''",
        "SELECT DISTINCT count() OVER () FROM calls ARRAY JOIN hosts AS h WHERE id IN (SELECT id FROM reads)",
    ):
        assert fleet.run(readonly.query, sql).rows == [[3]]
    answer = fleet.run(readonly.query, "SELECT id FROM calls", 2)
    assert (len(answer.rows), answer.cut, answer.receipt.rows_read) == (2, True, 3)
    with pytest.raises(HoldwireError, match=r"(?i)memory limit"):
        fleet.run(readonly.query, "SELECT range(toUInt64(5e7) + seq) FROM calls")


def test_a_server_gets_the_same_sql_over_http(guard, home, tmp_path, monkeypatch):
    work(guard, 3)
    with front(tmp_path / "server") as server:
        monkeypatch.setenv(engine.URL, server.url)
        with open_fleet(home) as fleet:
            server.drops = lambda options, body: b"INTO calls" in options.get("query", "").encode() + body
            with pytest.raises(engine.StoreError, match="cannot reach ClickHouse"):
                fleet.ingest.catch_up()
            server.drops = lambda *_: False
            assert fleet.run(counts) == {3}
            assert fleet.run(backtest, "version: 1\ncaps: [{id: a, host: example.com, max: 1}]").changed == 2
            assert fleet.run(readonly.query, "SELECT count() FROM calls").rows == [[3]]
            assert (server.seen[-1]["readonly"], server.seen[-1]["database"]) == ("1", "history")
            # There is no Keeper to replicate with, so these are only parsed.
            layout = schema.StoreLayout("history", "main")
            for statement in (*schema.STEPS[0](layout), *layout.drop()):
                ((parsed,),) = fleet.store.query("SELECT formatQuerySingleLine({s:String})", s=statement)
                assert "ON CLUSTER main" in parsed and ("ENGINE" in parsed) == ("= Replicated" in parsed)
        monkeypatch.setenv(engine.URL, server.url.replace("p%40ss", "wrong-word"))
        with pytest.raises(HoldwireError, match="Authentication failed") as refused, open_fleet(home):
            pass
        assert "wrong-word" not in str(refused.value)
    assert not (home / "fleet" / "data").exists()
