"""Noticing that the embedded store has lost rows. ClickHouse sets a broken part aside and carries on."""

from holdwire.fleet import schema
from holdwire.fleet.engine import damaged
from holdwire.fleet.store import Store


def require_sound(store: Store) -> None:
    """Ask only between batches. A backtest over half of history would prove a cure that it should not."""
    present = {name for (name,) in store.query("SELECT name FROM system.tables WHERE database = database()")}
    if missing := [name for table in schema.HISTORY for name in table.names if name not in present]:
        raise damaged(f"`{missing[0]}` is missing")
    if broken := store.query("SELECT table FROM system.detached_parts WHERE reason LIKE 'broken%' LIMIT 1"):
        raise damaged(f"part of `{broken[0][0]}` cannot be read")
    (counts,) = store.query(
        "SELECT (SELECT count() FROM calls), (SELECT sum(calls) FROM hours), (SELECT sum(calls) FROM kinds)"
    )
    if len(set(counts)) > 1:
        raise damaged("its tables disagree on the number of calls")
