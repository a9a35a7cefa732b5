"""The questions that a trace and a cure ask of the store. Each goes by an index."""

from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct

from holdwire.fleet import schema
from holdwire.fleet.incidents import AttackStep
from holdwire.fleet.rows import StoredCall
from holdwire.fleet.store import Store
from holdwire.model import Decided, Target

MAX_ROWS = 2000
SESSION_MICROS = schema.DAY  # how far before a call the rest of its session is looked for

SessionKey = tuple[str, str]  # the agent and the session

_SESSIONS = """agent IN {agents:Array(String)} AND session IN {sessions:Array(String)}
    AND time >= {since:Int64} AND NOT synthetic"""
_FIRST = f"ORDER BY time LIMIT {MAX_ROWS}"


class Read(Struct, frozen=True, array_like=True):
    """That a session read something, which `keys` name: its fingerprint, if any, and its sources."""

    time: int
    call: str
    agent: str
    session: str
    tool: str
    keys: list[str]
    fingerprint: str = ""

    @property
    def reader(self) -> SessionKey:
        return self.agent, self.session


def session_of(call: Decided) -> SessionKey:
    return call.facts.agent, call.session


def _named(sessions: Collection[SessionKey]) -> dict[str, list[str]]:
    return {"agents": sorted({key[0] for key in sessions}), "sessions": sorted({key[1] for key in sessions})}


def _calls(store: Store, where: str, **values: object) -> list[Decided]:
    found = store.select(StoredCall, f"SELECT {schema.CALL} FROM calls WHERE {where}", **values)
    return [call.decided() for call in found]


def calls_of(store: Store, steps: Iterable[AttackStep]) -> list[Decided]:
    """The recorded calls behind steps."""
    if not (steps := list(steps)):
        return []
    return _calls(
        store,
        f"{_SESSIONS} AND tool IN {{tools:Array(String)}} AND time IN {{times:Array(Int64)}}"
        f" AND id IN {{ids:Array(String)}} {_FIRST}",
        **_named([(step.agent, step.session) for step in steps]),
        since=min(step.time for step in steps),
        tools=sorted({step.tool for step in steps}),
        times=[step.time for step in steps],
        ids=[step.call for step in steps],
    )


def calls_in(store: Store, sessions: Collection[SessionKey], since: int) -> list[Decided]:
    """What sessions did that could pass something on, or that has a finding."""
    telling = "(hasAny(effects, ['write', 'send', 'fetch', 'pay', 'grant']) OR notEmpty(findings))"
    found = _calls(store, f"{_SESSIONS} AND {telling} {_FIRST}", **_named(sessions), since=since)
    return [call for call in found if session_of(call) in sessions]


def approved(store: Store, agents: Collection[str], since: int) -> set[str]:
    """The ids of held calls that were then allowed."""
    rows = store.query(
        """SELECT id FROM answers
        WHERE agent IN {agents:Array(String)} AND time >= {since:Int64} AND verdict = 'allow'""",
        agents=sorted(agents),
        since=since,
    )
    return {id for (id,) in rows}


def results_in(store: Store, session: SessionKey, since: int, until: int, call: str = "") -> list[Read]:
    """The untrusted results that a session read in a period, latest first, or those of one call."""
    return store.select(
        Read,
        f"""SELECT time, id, agent, session, tool, {schema.KEYS}, fingerprint
        FROM results WHERE {_SESSIONS} AND time <= {{until:Int64}} AND NOT trusted
        AND {{call:String}} IN ('', id) ORDER BY time DESC LIMIT 100""",
        **_named([session]),
        since=since,
        until=until,
        call=call,
    )


def readers(store: Store, keys: Collection[str], since: int) -> list[Read]:
    """Who read these fingerprints or sources, earliest first. Each row has the one key that matched."""
    return store.select(
        Read,
        f"""SELECT time, id, agent, session, tool, [key] FROM reads
        WHERE key IN {{keys:Array(String)}} AND time >= {{since:Int64}} AND NOT synthetic {_FIRST}""",
        keys=sorted(keys),
        since=since,
    )


def tools(store: Store) -> list[str]:
    return [tool for (tool,) in store.query("SELECT DISTINCT tool FROM hours WHERE NOT synthetic")]


def askers(store: Store, tools: Collection[str], names: Collection[str], since: int) -> list[Read]:
    """The reads by these tools that have one of `names` as an argument, as for a channel's messages."""
    return store.select(
        Read,
        f"""SELECT time, id, agent, session, tool,
        arrayFilter(name -> position(args, toJSONString(name)) > 0, {{names:Array(String)}}) AS named
        FROM calls WHERE tool IN {{tools:Array(String)}} AND time >= {{since:Int64}} AND NOT synthetic
        AND verdict = 'allow' AND has(effects, 'read') AND notEmpty(named) {_FIRST}""",
        tools=sorted(tools),
        names=sorted(names),
        since=since,
    )


def writers(
    store: Store, tools: Collection[str], keys: list[str], word: str, since: int, until: int
) -> list[Decided]:
    """The calls that had written `word` to one of these places, latest first."""
    return _calls(
        store,
        """tool IN {tools:Array(String)} AND time >= {since:Int64} AND time < {until:Int64} AND NOT synthetic
        AND hasAny(targets, {keys:Array(String)}) AND hasAny(effects, ['write', 'send']) AND verdict != 'deny'
        AND positionCaseInsensitive(args, {word:String}) > 0 ORDER BY time DESC LIMIT 10""",
        tools=sorted(tools),
        keys=keys,
        word=word,
        since=since,
        until=until,
    )


def first_uses(store: Store, target: Target, tool: str) -> dict[str, int]:
    """When each agent was first allowed to reach a destination, or any subdomain of a host."""
    if not target.host:
        sql = """SELECT agent, min(time) FROM calls
        WHERE tool = {tool:String} AND has(targets, {value:String}) AND outcome = 'allow' GROUP BY agent"""
    elif target.kind == "address":
        sql = """SELECT agent, min(first) FROM hosts WHERE reversed = reverse({host:String})
        AND position(sample, {value:String}) > 0 AND outcome = 'allow' GROUP BY agent"""
    else:
        sql = """SELECT agent, min(first) FROM hosts WHERE outcome = 'allow'
        AND (reversed = reverse({host:String})
        OR startsWith(reversed, reverse(concat('.', {host:String})))) GROUP BY agent"""
    return dict(store.query(sql, tool=tool, host=target.host, value=target.value))


def normal_work(store: Store, tools: Collection[str]) -> list[Decided]:
    """One call of each kind that the policy allowed, these tools' first, and the holds that were approved."""
    samples = store.query(
        f"""SELECT any(sample) AS one FROM kinds GROUP BY tool, synthetic, kind
        ORDER BY tool IN {{tools:Array(String)}} DESC, synthetic, sum(calls) DESC LIMIT {MAX_ROWS}""",
        tools=sorted(tools),
    )
    kinds = (msgspec.json.decode(sample, type=StoredCall).decided() for (sample,) in samples)
    work = [call for call in kinds if (call.would or call.verdict) == "allow"]
    answers = store.query(
        f"SELECT id, agent, session FROM answers WHERE verdict = 'allow' ORDER BY time DESC LIMIT {MAX_ROWS}"
    )
    if answers:
        work += _calls(
            store,
            f"tool IN {{tools:Array(String)}} AND {_SESSIONS} AND id IN {{ids:Array(String)}} {_FIRST}",
            **_named([(agent, session) for _, agent, session in answers]),
            since=0,
            tools=sorted(tools),
            ids=[id for id, _, _ in answers],
        )
    return work
