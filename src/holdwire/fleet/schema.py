"""The store's tables, as numbered migrations. Each statement can be run again after a crash.

`time` is microseconds since the Unix epoch, as in the ledger, and `at` shows it as a date. `outcome` is what
the policy said: `would` if a roll-out mode let the call through, else `verdict`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

HOUR = 3_600_000_000
DAY = 24 * HOUR

# One call, in the order of `rows.StoredCall`.
CALL = (
    "time, id, agent, session, tool, verdict, would, rule, source, policy, door, micros, standing, killed, "
    "cut, loop, reason, remedy, evidence, target, cwd, caller, args, facts, chain, synthetic"
)
SAMPLE = f"toJSONString(tuple(any({CALL.replace(', ', '), any(')})))"
# What a result is known by. A mark begins with that of its address.
KEYS = """arrayDistinct(arrayFilter(each -> each != '',
    arrayConcat(sources, [fingerprint], marks, arrayMap(mark -> left(mark, 8), marks))))"""

_NAME = "LowCardinality(String)"
_TIME = "time Int64 CODEC(Delta, LZ4), at DateTime64(6, 'UTC') ALIAS fromUnixTimestamp64Micro(time, 'UTC')"
_PLACE = f"chain {_NAME}, seq UInt64"
_DAY = f"intDiv(time, {DAY})"
_COUNT = "calls SimpleAggregateFunction(sum, UInt64)"
_MARKS = "marks Array(String)"
_BY_MARK = "by_mark marks TYPE bloom_filter(0.002)"
_SAMPLE = "sample SimpleAggregateFunction(any, String)"


class TableSpec(NamedTuple):
    name: str
    about: str
    columns: str
    order: str
    day: str = ""  # the partition, so that retention drops the same calls from every table
    engine: str = "MergeTree"
    granule: int = 2048
    fed_by: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        """The view that feeds it, if it has one, and the table."""
        return (f"{self.name}_feed", self.name) if self.fed_by else (self.name,)


CALLS = TableSpec(
    "calls",
    "every decision",
    f"""{_TIME}, id String, agent {_NAME}, session String, tool {_NAME}, verdict {_NAME}, would {_NAME},
    rule {_NAME}, source {_NAME}, policy {_NAME}, door {_NAME}, micros UInt32, standing {_NAME}, killed Bool,
    cut Bool, loop Bool, reason String, remedy String, evidence Array(String), target String, cwd String,
    caller String, args String, facts String, synthetic Bool, {_PLACE}, effects Array({_NAME}),
    findings Array({_NAME}), labels Array({_NAME}), targets Array(String), hosts Array(String), kind UInt64,
    route UInt64, outcome {_NAME} MATERIALIZED if(would = '', verdict, would), {_MARKS},
    INDEX by_session session TYPE bloom_filter(0.002), INDEX by_host hosts TYPE bloom_filter(0.002),
    INDEX by_target targets TYPE bloom_filter(0.005), INDEX {_BY_MARK}""",
    "tool, agent, time",
    _DAY,
)
RESULTS = TableSpec(
    "results",
    "that a session read a call's result",
    f"""{_TIME}, id String, agent {_NAME}, session String, tool {_NAME}, fingerprint String, size UInt64,
    sources Array(String), trusted Bool, synthetic Bool, {_PLACE}, {_MARKS}""",
    "agent, session, time",
    _DAY,
)
ANSWERS = TableSpec(
    "answers",
    "the answers to holds",
    f"""{_TIME}, id String, agent {_NAME}, session String, verdict {_NAME}, source {_NAME}, `by` String,
    reason String, {_PLACE}""",
    "agent, time",
    _DAY,
)
ACTIONS = TableSpec(
    "actions",
    "what people and Holdwire did",
    f"{_TIME}, action {_NAME}, `by` String, subject String, detail String, {_PLACE}",
    "time",
    _DAY,
)
READS = TableSpec(
    "reads",
    "results by `key`, which is a fingerprint, a source or a mark",
    f"""key String, {_TIME}, id String, agent {_NAME}, session String, tool {_NAME}, trusted Bool,
    synthetic Bool""",
    "key, time",
    _DAY,
    fed_by=f"""SELECT key, time, id, agent, session, tool, trusted, synthetic FROM results
    ARRAY JOIN {KEYS} AS key""",
)
HOURS = TableSpec(
    "hours",
    "calls by hour; add up `calls`",
    f"""hour Int64, agent {_NAME}, tool {_NAME}, outcome {_NAME}, rule {_NAME}, source {_NAME},
    synthetic Bool, {_COUNT}""",
    "hour, agent, tool, outcome, rule, source, synthetic",
    f"intDiv(hour, {DAY})",
    "AggregatingMergeTree",
    8192,
    f"""SELECT time - time % {HOUR} AS hour, agent, tool, outcome, rule, source, synthetic, count() AS calls
    FROM calls GROUP BY ALL""",
)
KINDS = TableSpec(
    "kinds",
    "calls that differ only in arguments and targets' values; add up `calls`",
    f"day Int32, tool {_NAME}, policy {_NAME}, cut Bool, synthetic Bool, kind UInt64, {_COUNT}, {_SAMPLE}",
    "tool, policy, cut, synthetic, kind",
    "day",
    "AggregatingMergeTree",
    128,
    f"""SELECT {_DAY} AS day, tool, policy, cut, synthetic, kind, count() AS calls, {SAMPLE} AS sample
    FROM calls GROUP BY day, tool, policy, cut, synthetic, kind""",
)
HOSTS = TableSpec(
    "hosts",
    "calls by host; add up `calls`, and look a host up with `reversed = reverse('example.com')`",
    f"""day Int32, reversed String, host String ALIAS reverse(reversed), agent {_NAME}, tool {_NAME},
    outcome {_NAME}, synthetic Bool, kind UInt64, route UInt64, {_COUNT},
    first SimpleAggregateFunction(min, Int64), last SimpleAggregateFunction(max, Int64), {_SAMPLE}""",
    "reversed, kind, route, agent, tool, outcome, synthetic",
    "day",
    "AggregatingMergeTree",
    256,
    f"""SELECT {_DAY} AS day, reverse(arrayJoin(hosts)) AS reversed, agent, tool, outcome, synthetic, kind,
    route, count() AS calls, min(time) AS first, max(time) AS last, {SAMPLE} AS sample
    FROM calls WHERE notEmpty(hosts) GROUP BY day, reversed, agent, tool, outcome, synthetic, kind, route""",
)
BATCHES = TableSpec(
    "batches",
    "how far each home's ledger has been read",
    "home String, step UInt64, batch String",
    "home",
    engine="ReplacingMergeTree(step)",
)
MIGRATIONS = TableSpec("migrations", "the store's format", "number UInt32", "number")

HISTORY = (CALLS, RESULTS, ANSWERS, ACTIONS, READS, HOURS, KINDS, HOSTS)


class StoreLayout(NamedTuple):
    """Where the tables are made."""

    database: str
    cluster: str = ""
    embedded: bool = False

    @property
    def on(self) -> str:
        return f" ON CLUSTER `{self.cluster}`" if self.cluster else ""

    def create(self, table: TableSpec) -> Iterator[str]:
        name = f"`{self.database}`.{table.name}"
        settings = f"index_granularity = {table.granule}, non_replicated_deduplication_window = 1000"
        if self.embedded:  # where a large merge would take the agents' own processor and memory
            settings += ", max_bytes_to_merge_at_max_space_in_pool = 100000000, old_parts_lifetime = 5"
            # Removing parts side by side starts 128 threads that stay, each with three files open.
            settings += ", concurrent_part_removal_threshold = 1000000"
            settings += ", merge_max_block_size = 2048"
        yield (
            f"CREATE TABLE IF NOT EXISTS {name}{self.on} ({table.columns}) "
            f"ENGINE = {'Replicated' if self.cluster else ''}{table.engine} "
            f"{f'PARTITION BY {table.day} ' if table.day else ''}ORDER BY ({table.order}) SETTINGS {settings}"
        )
        if table.fed_by:
            view = f"MATERIALIZED VIEW IF NOT EXISTS {name}_feed{self.on}"
            yield f"CREATE {view} TO {name} AS {self.feed(table)}"

    def feed(self, table: TableSpec) -> str:
        return table.fed_by.replace("FROM ", f"FROM `{self.database}`.", 1)

    def alter(self, name: str, change: str) -> str:
        return f"ALTER TABLE `{self.database}`.{name}{self.on} {change}"

    def drop(self) -> Iterator[str]:
        """The record of migrations goes first, so that tables lost to a crash halfway are made again."""
        for table in (MIGRATIONS, *reversed(HISTORY), BATCHES):
            for name in table.names:
                table_of = f"`{self.database}`.{name}{self.on}"
                yield f"DROP TABLE IF EXISTS {table_of} SYNC SETTINGS max_table_size_to_drop = 0"


def _first(layout: StoreLayout) -> Iterator[str]:
    for table in (BATCHES, *HISTORY):
        yield from layout.create(table)


def _with_marks(layout: StoreLayout) -> Iterator[str]:
    for table in CALLS, RESULTS:
        yield layout.alter(table.name, f"ADD COLUMN IF NOT EXISTS {_MARKS}")
    yield layout.alter(CALLS.name, f"ADD INDEX IF NOT EXISTS {_BY_MARK}")
    yield layout.alter(READS.names[0], f"MODIFY QUERY {layout.feed(READS)}")


STEPS: tuple[Callable[[StoreLayout], Iterator[str]], ...] = (_first, _with_marks)
