"""Jobs that show history to a person: the heatmap, the top risks, and pages of calls."""

import time
from typing import Annotated

from msgspec import Meta, Struct

from holdwire.errors import HoldwireError
from holdwire.fleet import schema
from holdwire.fleet.rows import LATEST, StoredCall
from holdwire.fleet.schema import HOUR
from holdwire.fleet.store import QueryReceipt, Store, receipts
from holdwire.model import Decided, Verdict

MAX_HOURS = 24 * 31
MAX_AGENTS = 200
MAX_PAGE = 500

Time = Annotated[int, Meta(ge=0, le=LATEST + 1, description="Microseconds since the Unix epoch.")]

_HOLDS, _DENIALS = "sumIf(calls, outcome = 'hold')", "sumIf(calls, outcome = 'deny')"
_RISK = "sum(calls * multiIf(source = 'decoy', 10, outcome = 'deny', 3, outcome = 'hold', 1, 0))"
_WINDOW = "hour >= {since:Int64} AND hour < {until:Int64} AND ({synthetic:Bool} OR NOT hours.synthetic)"


class Band(Struct, frozen=True):
    """One agent's row of the heatmap, with a number for each hour."""

    agent: str
    synthetic: bool
    calls: list[int]
    holds: list[int]
    denials: list[int]
    risk: list[int]


class Heatmap(Struct, frozen=True):
    since: int  # when the first hour begins
    hours: int
    agents: list[Band]  # riskiest first
    more: bool  # there are further agents
    receipts: list[QueryReceipt]


class Risk(Struct, frozen=True):
    rule: str
    agent: str
    tool: str
    synthetic: bool
    holds: int
    denials: int
    risk: int
    last_hour: int


class Risks(Struct, frozen=True):
    risks: list[Risk]
    receipts: list[QueryReceipt]


def _window(hours: int, synthetic: bool) -> dict[str, int]:
    if not 1 <= hours <= MAX_HOURS:
        raise HoldwireError(f"cannot show {hours} hours", f"ask for 1 to {MAX_HOURS}")
    until = (time.time_ns() // 1000 // HOUR + 1) * HOUR
    return {"since": until - hours * HOUR, "until": until, "synthetic": synthetic}


def heatmap(store: Store, hours: int = 72, synthetic: bool = True) -> Heatmap:
    """Agents by hour. A hold adds 1 to the risk, a denial 3, and a decoy 10."""
    window = _window(hours, synthetic)
    spread = f"groupArrayInsertAt(0, {hours})({{}}, place)".format
    answer = store.answer(
        tuple[str, bool, list[int], list[int], list[int], list[int]],
        f"""SELECT agent, synthetic, {", ".join(map(spread, ("total", "holds", "denials", "risk")))}
        FROM (SELECT agent, synthetic, toUInt32(intDiv(hour - {{since:Int64}}, {HOUR})) AS place,
            sum(calls) AS total, {_HOLDS} AS holds, {_DENIALS} AS denials, {_RISK} AS risk
            FROM hours WHERE {_WINDOW} GROUP BY agent, synthetic, place)
        GROUP BY agent, synthetic ORDER BY sum(risk) DESC, sum(total) DESC, agent LIMIT {MAX_AGENTS + 1}""",
        window,
    )
    bands = [Band(*row) for row in answer.rows]
    return Heatmap(window["since"], hours, bands[:MAX_AGENTS], len(bands) > MAX_AGENTS, [answer.receipt])


def top_risks(store: Store, hours: int = 72, limit: int = 10, synthetic: bool = True) -> Risks:
    """The rules, agents and tools with the most risk."""
    answer = store.answer(
        tuple[str, str, str, bool, int, int, int, int],
        f"""SELECT rule, agent, tool, synthetic, {_HOLDS}, {_DENIALS}, {_RISK} AS risk, max(hour)
        FROM hours WHERE {_WINDOW} AND outcome != 'allow' GROUP BY rule, agent, tool, synthetic
        ORDER BY risk DESC, rule, agent, tool LIMIT {{limit:UInt32}}""",
        _window(hours, synthetic) | {"limit": limit},
    )
    return Risks([Risk(*row) for row in answer.rows], [answer.receipt])


class CallFilter(Struct, frozen=True, forbid_unknown_fields=True):
    """Which calls to list. A heatmap's cell is an agent, `since` and `until`."""

    agent: str | None = None
    session: str | None = None
    tool: str | None = None
    rule: str | None = None
    outcome: Verdict | None = None
    host: str | None = None
    synthetic: bool | None = None
    stops: bool = False  # only holds and denials
    since: Time = 0
    until: Time = LATEST + 1
    before: str = ""  # a page's `next`
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50


class Listed(Struct, frozen=True):
    call: Decided
    chain: str
    synthetic: bool


class CallPage(Struct, frozen=True):
    calls: list[Listed]  # newest first
    next: str  # empty on the last page
    receipts: list[QueryReceipt]


def calls(store: Store, wanted: CallFilter) -> CallPage:
    tests = ["outcome != 'allow'"] if wanted.stops else []
    values: dict[str, object] = {}
    for name in ("agent", "tool", "rule", "outcome", "synthetic"):
        if (value := getattr(wanted, name)) is not None:
            values[name] = value
            tests.append(f"{name} = {{{name}:{'Bool' if name == 'synthetic' else 'String'}}}")
    if tests:  # the roll-up knows where in the table's order such calls lie
        tests.append(f"(tool, agent) IN (SELECT tool, agent FROM hours WHERE {' AND '.join(tests)})")
    if wanted.session is not None:
        values["session"] = wanted.session
        tests.append("session = {session:String}")
    if wanted.host is not None:
        values["host"] = wanted.host.lower()
        tests.append("has(hosts, {host:String})")
    until = wanted.until
    if wanted.before:
        at, _, values["id"] = wanted.before.partition(":")
        if not (at.isascii() and at.isdecimal() and len(at) < 18):
            raise HoldwireError(f"`{wanted.before}` is not the `next` of a page")
        tests.append(f"(time, id) < ({at}, {{id:String}})")
        until = min(until, int(at) + 1)
    found: list[StoredCall] = []
    # Most pages lie in the last minutes, so the search goes back in steps that grow.
    reach, newest = HOUR // 6, min(until, time.time_ns() // 1000)
    with receipts() as made:
        while len(found) <= wanted.limit and until > wanted.since:
            whole = reach > 100 * schema.DAY or wanted.session
            since = wanted.since if whole else max(wanted.since, newest - reach)
            found += store.select(
                StoredCall,
                f"""SELECT {schema.CALL} FROM calls
                WHERE {" AND ".join([f"time >= {since:d} AND time < {until:d}", *tests])}
                ORDER BY time DESC, id DESC LIMIT {wanted.limit + 1 - len(found):d}""",
                **values,
            )
            until, reach = since, reach * 12
    page = found[: wanted.limit]
    next = f"{page[-1].time}:{page[-1].id}" if len(found) > len(page) else ""
    return CallPage([Listed(call.decided(), call.chain, call.synthetic) for call in page], next, made)


class HistorySummary(Struct, frozen=True):
    calls: int
    synthetic: int  # of those
    agents: int
    first_hour: int
    last_hour: int
    embedded: bool


def summary(store: Store) -> HistorySummary:
    ((total, synthetic, agents, first, last),) = store.query(
        "SELECT sum(calls), sumIf(calls, synthetic), uniqExact(agent), min(hour), max(hour) FROM hours"
    )
    return HistorySummary(total, synthetic, agents, first, last, store.layout.embedded)


def recent_receipts(store: Store) -> list[QueryReceipt]:
    """The latest queries, newest first."""
    return list(store.recent)[::-1]
