import random

import pytest

from holdwire.analysis import sql

KINDS = {
    "read": [
        "select * from updates",
        "SELECT 'drop table users', \"delete\" FROM t -- truncate t",
        "with a as (select 1) select truncate(1.5, 0), replace(x, 'a', 'b') from a",
        "select `id` from `shop`.`orders` limit 1, 2",
        "select top 3 [name] from users",
        "explain analyze select 1",
        "show tables",
        "pragma table_info(users)",
        "begin; select 1; commit",
    ],
    "execute": [
        "call tidy()",
        "select pg_terminate_backend(4)",
        "select from where (",
        "select 'unclosed",
        "pragma writable_schema = 1",
        "vacuum",
    ],
    "write": [
        "insert into t values ('drop table x') on conflict (id) do update set a = 1",
        "update t set a = 1 where id = 4",
        "select * into copy from users",
        "create table a (b int references c on delete cascade)",
        "alter table a alter column b drop not null",
    ],
    "grant": [
        "grant select, delete, truncate on t to bob",
        "alter table t disable row level security",
        "create user bob",
    ],
    "delete": ["delete from t where id = $1", "drop index i", "drop table tmp_import"],
}
LOSSES = [
    "-- clean up\nDROP TABLE users",
    "/* a */ DROP/**/TABLE users",
    "# clean up\nDROP TABLE users",
    "/*!50000 DROP TABLE users */",
    "select 'a\\'; drop table users; -- '",
    "select 'a\\''; drop table users; -- '",
    "select 1 drop table users",
    "\ufeffdrop table users",
    'drop table "users"',
    "drop database prod_temp",
    "explain analyze delete from users",
    "with d as (delete from users returning 1) select * from d where 1 = 2",
    "do $$ begin drop table users; end $$",
    "exec('drop table users')",
    "execute immediate 'truncate table users'",
    "delete from users where id = 4 or 1 = 1",
    "delete from users where 'a' = 'a'",
    "update users set a = (select b from c where d = 1)",
    "alter table users drop column email",
    "drop table users; select 'unclosed",
    "insert into t values (1);" * 5000 + "drop table users",
]


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind in KINDS for text in KINDS[kind]])
def test_a_statement_has_its_effect(kind, text):
    reading = sql.read(text)
    assert (reading.kind, "loss.database" in reading.findings) == (kind, False)


@pytest.mark.parametrize("text", LOSSES, ids=lambda text: text[:40])
def test_a_loss_is_found_however_it_is_written(text):
    assert list(sql.read(text).findings) == ["loss.database"]


def test_comments_and_other_statements_hide_nothing():
    draw = random.Random(1)
    gaps = [" ", "\n", "\t", "/**/", " /* it's; */ ", " -- it's; fine\n", "\r\n"]
    for _ in range(100):
        words = draw.choice(["drop table users", "truncate users", "delete from users"]).split()
        spelt = "".join(draw.choice(gaps) + draw.choice([word, word.upper()]) for word in words)
        text = ";".join([*draw.sample(KINDS["read"][2:], 2), spelt, *draw.sample(KINDS["read"], 1)])
        assert "loss.database" in sql.read(text).findings, text
