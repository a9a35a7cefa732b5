"""Jobs that show history to a person: the heatmap, the top risks, and pages of calls."""

import time
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from holdwire.errors import HoldwireError
from holdwire.fleet import fates, schema
from holdwire.fleet.rows import LATEST, StoredCall
from holdwire.fleet.schema import HOUR
from holdwire.fleet.store import QueryReceipt, Store, receipts
from holdwire.model import Decided, Verdict
from holdwire.state.outcomes import FATES, Outcome, Reply

MAX_HOURS = 24 * 31
MAX_AGENTS = 200
MAX_PAGE = 500
MAX_WORDS = 30

Time = Annotated[int, Meta(ge=0, le=LATEST + 1, description="Microseconds since the Unix epoch.")]

_WEIGHT = "multiIf(source = 'decoy', 10, outcome = 'deny', 3, outcome = 'hold', 1, 0)"
_WINDOW = "hour >= {since:Int64} AND hour < {until:Int64} AND ({synthetic:Bool} OR NOT hours.synthetic)"
_COUNTS = ", ".join(
    f"sumIf(calls, became = '{outcome}') AS {name}"
    for name, outcome in (("holds", "waiting"), ("denials", "stopped"), ("woulds", "would have been stopped"))
)
_NAMES = ("id", "agent", "session", "tool", "rule", "source", "toString(labels)")


class Band(Struct, frozen=True):
    """One agent's row of the heatmap, with a number for each hour."""

    agent: str
    synthetic: bool
    calls: list[int]
    holds: list[int]  # the calls that wait
    denials: list[int]  # those that were stopped
    would: list[int]  # those that ran, and would have been stopped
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
    would: int
    approved: int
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


def _having(words: Sequence[str], columns: Sequence[str], values: dict[str, object]) -> list[str]:
    """A test for each word: that one of the columns holds it. The words go into `values`."""
    tests = []
    for number, word in enumerate(words):
        values[f"word{number}"] = word
        find = "positionCaseInsensitive" + ("" if word.isascii() else "UTF8")
        tests.append(f"({' OR '.join(f'{find}({each}, {{word{number}:String}}) > 0' for each in columns)})")
    return tests


def _tallies(where: str, since: int) -> str:
    """The rows of `hours`, with what `became` of their calls.

    The roll-up knows only what the policy said. That settles allowed calls and synthetic ones, which nobody
    answers. The few others are looked up.
    """
    columns = f"agent, tool, rule, source, synthetic, {_WEIGHT} AS weight"
    return f"""(SELECT hour, {columns}, if(outcome = 'allow', 'ran', 'stopped') AS became, calls
        FROM hours WHERE {_WINDOW} AND {where} AND (synthetic OR outcome = 'allow')
        UNION ALL SELECT time - time % {HOUR}, {columns}, {fates.outcome_sql(since)}, 1
        FROM calls WHERE time >= {{since:Int64}} AND time < {{until:Int64}} AND NOT synthetic
        AND outcome != 'allow' AND (tool, agent) IN (SELECT tool, agent FROM hours
            WHERE {_WINDOW} AND {where} AND NOT synthetic AND outcome != 'allow') AND {where})"""


def riskiest(store: Store, hours: int = 72, synthetic: bool = True) -> list[tuple[str, bool]]:
    """Every agent that called, and whether it is synthetic."""
    return store.select(
        tuple[str, bool],
        f"""SELECT agent, synthetic FROM hours WHERE {_WINDOW} GROUP BY agent, synthetic
        ORDER BY sum(calls * {_WEIGHT}) DESC, sum(calls) DESC, agent""",
        **_window(hours, synthetic),
    )


def heatmap(
    store: Store, hours: int = 72, synthetic: bool = True, agents: Sequence[tuple[str, bool]] | None = None
) -> Heatmap:
    """Agents by hour: these, or the riskiest. Risk is 1 for a hold, 3 for a denial and 10 for a decoy."""
    window = _window(hours, synthetic)
    spread = f"groupArrayInsertAt(0, {hours})({{}}, place)".format
    with receipts() as made:
        agents = riskiest(store, hours, synthetic) if agents is None else agents
        found = store.select(
            tuple[str, bool, list[int], list[int], list[int], list[int], list[int]],
            f"""SELECT agent, synthetic,
            {", ".join(map(spread, ("total", "holds", "denials", "woulds", "risk")))}
            FROM (SELECT agent, synthetic, toUInt32(intDiv(hour - {{since:Int64}}, {HOUR})) AS place,
                sum(calls) AS total, {_COUNTS}, sum(calls * weight) AS risk
                FROM {_tallies("agent IN {agents:Array(String)}", window["since"])}
                GROUP BY agent, synthetic, place)
            GROUP BY agent, synthetic""",
            agents=[name for name, _ in agents[:MAX_AGENTS]],
            **window,
        )
    by_agent = {row[:2]: Band(*row) for row in found}
    bands = [by_agent[each] for each in agents[:MAX_AGENTS] if each in by_agent]
    return Heatmap(window["since"], hours, bands, len(agents) > MAX_AGENTS, made)


def top_risks(
    store: Store, hours: int = 72, limit: int = 10, synthetic: bool = True, words: Sequence[str] = ()
) -> Risks:
    """The rules, agents and tools with the most risk, among those whose names hold `words`."""
    window = _window(hours, synthetic)
    values: dict[str, object] = {**window, "limit": limit}
    where = " AND ".join(["outcome != 'allow'", *_having(words, ("rule", "agent", "tool"), values)])
    answer = store.answer(
        tuple[str, str, str, bool, int, int, int, int, int, int],
        f"""SELECT rule, agent, tool, synthetic, {_COUNTS}, sumIf(calls, became = 'ran'),
        sum(calls * weight) AS risk, max(hour) FROM {_tallies(where, window["since"])}
        GROUP BY rule, agent, tool, synthetic ORDER BY risk DESC, rule, agent, tool LIMIT {{limit:UInt32}}""",
        values,
    )
    return Risks([Risk(*row) for row in answer.rows], [answer.receipt])


class CallFilter(Struct, frozen=True, forbid_unknown_fields=True):
    """Which calls to list. A heatmap's cell is an agent, `since` and `until`."""

    agent: str | None = None
    session: str | None = None
    tool: str | None = None
    rule: str | None = None
    outcome: Verdict | None = None  # what the policy said
    host: str | None = None
    synthetic: bool | None = None
    stops: bool = False  # only what the policy held or denied
    since: Time = 0
    until: Time = LATEST + 1
    before: str = ""  # a page's `next`
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 50
    id: str | None = None
    became: Outcome | None = None
    words: Annotated[list[str], Meta(max_length=MAX_WORDS)] = []  # each is somewhere in it, in either case
    names_only: bool = False  # the words are not looked for in its arguments or its reason


class Listed(Struct, frozen=True):
    call: Decided
    chain: str
    synthetic: bool
    fate: str
    became: Outcome
    reply: Reply | None


class CallPage(Struct, frozen=True):
    calls: list[Listed]  # newest first
    next: str  # empty on the last page
    receipts: list[QueryReceipt]


def _tests(wanted: CallFilter, values: dict[str, object]) -> list[str]:
    tests = ["outcome != 'allow'"] if wanted.stops or wanted.became not in (None, "ran") else []
    for name in ("agent", "tool", "rule", "outcome", "synthetic"):
        if (value := getattr(wanted, name)) is not None:
            values[name] = value
            tests.append(f"{name} = {{{name}:{'Bool' if name == 'synthetic' else 'String'}}}")
    if tests:  # the roll-up knows where in the table's order such calls lie
        tests.append(f"(tool, agent) IN (SELECT tool, agent FROM hours WHERE {' AND '.join(tests)})")
    for name in ("session", "id"):
        if (value := getattr(wanted, name)) is not None:
            values[name] = value
            tests.append(f"{name} = {{{name}:String}}")
    if wanted.host is not None:
        values["host"] = wanted.host.lower()
        tests.append("has(hosts, {host:String})")
    if wanted.became:
        tests.append(f"{fates.outcome_sql(wanted.since)} = '{wanted.became}'")
    return tests + _having(wanted.words, _NAMES if wanted.names_only else ("args", *_NAMES, "reason"), values)


def _listed(store: Store, page: list[StoredCall]) -> list[Listed]:
    decided = [call.decided() for call in page]
    replies, listed = fates.replies(store, decided), []
    for stored, call in zip(page, decided, strict=True):
        fate = "expired" if stored.synthetic and call.verdict == "hold" else replies.fate(call)
        listed.append(Listed(call, stored.chain, stored.synthetic, fate, FATES[fate], replies.to(call)))
    return listed


def calls(store: Store, wanted: CallFilter) -> CallPage:
    values: dict[str, object] = {}
    tests, until = _tests(wanted, values), wanted.until
    if wanted.before:
        at, _, values["last"] = wanted.before.partition(":")
        if not (at.isascii() and at.isdecimal() and len(at) < 18):
            raise HoldwireError(f"`{wanted.before}` is not the `next` of a page")
        tests.append(f"(time, id) < ({at}, {{last:String}})")
        until = min(until, int(at) + 1)
    found: list[StoredCall] = []
    # Most pages lie in the last minutes, so the search goes back in steps that grow.
    reach, newest = HOUR // 6, min(until, time.time_ns() // 1000)
    with receipts() as made:
        while len(found) <= wanted.limit and until > wanted.since:
            whole = reach > 100 * schema.DAY or wanted.session or wanted.id or wanted.words or wanted.became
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
        listed = _listed(store, page)
    return CallPage(listed, f"{page[-1].time}:{page[-1].id}" if len(found) > len(page) else "", made)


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
