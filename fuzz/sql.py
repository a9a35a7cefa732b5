"""What SQLite would change is no read, and it would touch no table unseen. SQLite compiles and never runs."""

import contextlib
import sqlite3

from holdwire.analysis import sql

TABLES = ("a", "b", "c")
CHANGES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
SAMPLES = (
    "select x, 'it''s', \"y\", [x], `y` from a where x in (1) and y like 'a' -- b\n; delete from b",
    "select * from a where x in (select x from b) or y in (c) /* c */ order by 1 limit 2",
    "with recursive b(x) as (select 1 union select x from a) select * from b join main.c using (x)",
    "with c as (select * from b) insert or replace into a select * from c returning x",
    "update a set x = (select max(x) from b), y = $1 from c where a.x = c.x or 1 = 1",
    "explain query plan select 1; begin; replace into a values (1, x'00'); end",
    "show tables; describe a; pragma table_info(a); drop table b; alter table a drop column y",
    "do $$ begin execute 'truncate a'; end $$; /*!50 grant all on *.* to b */ # c",
)


def seeds():
    return [sample.encode() for sample in SAMPLES]


def statements(text):
    statement = ""
    for part in text.split(";"):
        if sqlite3.complete_statement(statement := f"{statement}{part};"):
            yield statement
            statement = ""
    yield statement


@contextlib.contextmanager
def harness(home):
    actions = []

    def note(action, table, *_):
        actions.append((action, (table or "").lower()))
        return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_PRAGMA else sqlite3.SQLITE_OK

    def compiled(text):
        for statement in statements(text):
            actions.clear()
            with contextlib.suppress(sqlite3.Error, UnicodeError):
                database.execute(f"explain {statement}")
                yield from actions

    def check(data):
        text = data.decode(errors="replace")
        kind, named = sql.read(text).kind, sql.tables(text)
        assert "loss.database" in sql.read(f"drop table a;\n{text}").findings
        for action, table in compiled(text.partition("\0")[0]):
            assert not (kind == "read" and action in CHANGES)
            if named is not None and table in TABLES and action in (*CHANGES, sqlite3.SQLITE_READ):
                assert table in {name.rpartition(".")[2] for name in named}

    with contextlib.closing(sqlite3.connect(":memory:", cached_statements=0)) as database:
        for name in TABLES:
            database.execute(f"create table {name} ({'x' if name == 'c' else 'x, y'})")
        database.set_authorizer(note)
        yield check
