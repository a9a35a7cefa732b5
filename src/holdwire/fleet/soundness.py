"""Noticing that the embedded store has lost rows. ClickHouse sets a broken part aside and carries on."""

from holdwire.fleet import schema
from holdwire.fleet.engine import damaged
from holdwire.fleet.store import Store

# Each roll-up's count, and the same count from the table that feeds it.
_ROLLED_UP = {
    "hours": ("sum(calls) FROM hours", "count() FROM calls"),
    "kinds": ("sum(calls) FROM kinds", "count() FROM calls"),
    "hosts": ("sum(calls) FROM hosts", "sum(length(hosts)) FROM calls"),
    "reads": (
        "count() FROM reads WHERE NOT synthetic",
        f"sum(length({schema.KEYS})) FROM results WHERE NOT synthetic",
    ),
}
_RECORDS = (
    "sum(calls) FROM hours WHERE NOT synthetic",
    "count() FROM results WHERE NOT synthetic",
    "count() FROM answers",
    "count() FROM actions",
)


def _counts(store: Store, selects: tuple[str, ...]) -> list[int]:
    return store.select(list[int], "SELECT " + ", ".join(f"(SELECT {each})" for each in selects))[0]


def records(store: Store) -> int:
    """How many of the ledger's records the store holds."""
    return sum(_counts(store, _RECORDS))


def require_sound(store: Store, given: int) -> None:
    """Ask only between batches. A backtest over half of history would prove a cure that it should not."""
    present = {name for (name,) in store.query("SELECT name FROM system.tables WHERE database = database()")}
    if missing := [name for table in schema.HISTORY for name in table.names if name not in present]:
        raise damaged(f"`{missing[0]}` is missing")
    if broken := store.query("SELECT table FROM system.detached_parts WHERE reason LIKE 'broken%' LIMIT 1"):
        raise damaged(f"part of `{broken[0][0]}` cannot be read")
    for name, selects in _ROLLED_UP.items():
        if len(set(_counts(store, selects))) > 1:
            raise damaged(f"`{name}` disagrees with the table that feeds it")
    if (held := records(store)) != given:
        raise damaged(f"it holds {held:,} records, and was given {given:,}")
