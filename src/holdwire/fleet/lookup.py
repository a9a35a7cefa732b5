"""The questions that a trace and a cure ask of the store. Each goes by an index."""

from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct

from holdwire.fleet import schema
from holdwire.fleet.incidents import AttackStep
from holdwire.fleet.rows import StoredCall
from holdwire.fleet.store import Store
from holdwire.flow.marks import ADDRESS
from holdwire.model import Decided, Target

MAX_ROWS = 2000
SESSION_MICROS = schema.DAY  # how far before a call the rest of its session is looked for

SessionKey = tuple[str, str]  # the agent and the session

_SESSIONS = """agent IN {agents:Array(String)} AND session IN {sessions:Array(String)}
    AND time >= {since:Int64} AND NOT synthetic"""
_FIRST = f"ORDER BY time LIMIT {MAX_ROWS}"
_READS = "SELECT time, id, agent, session, tool, fingerprint, sources, marks, trusted FROM results"


class Read(Struct, frozen=True, array_like=True):
    """That a session read a result or a prompt."""

    time: int
    call: str
    agent: str
    session: str
    tool: str
    fingerprint: str
    sources: list[str]
    marks: list[str]
    trusted: bool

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
    telling = "(hasAny(effects, ['write', 'send', 'fetch', 'pay', 'grant']) OR findings != [] OR marks != [])"
    found = _calls(store, f"{_SESSIONS} AND {telling} {_FIRST}", **_named(sessions), since=since)
    return [call for call in found if session_of(call) in sessions]


def results_in(store: Store, call: Decided, ids: list[str], address: str = "") -> list[Read]:
    """What a call's session had read before it: results with these ids, or that mark an address."""
    return store.select(
        Read,
        f"""{_READS} WHERE {_SESSIONS} AND time <= {{until:Int64}} AND (id IN {{ids:Array(String)}}
        OR arrayExists(mark -> left(mark, {ADDRESS}) = {{address:String}}, marks)) {_FIRST}""",
        **_named([session_of(call)]),
        since=0,
        until=call.time,
        ids=ids,
        address=address,
    )


def readers(store: Store, keys: Collection[str]) -> list[Read]:
    """Who read these fingerprints, sources or marks, earliest first."""
    return store.select(
        Read,
        f"""{_READS} WHERE (agent, session, time) IN (SELECT DISTINCT agent, session, time FROM reads
        WHERE key IN {{keys:Array(String)}} AND NOT synthetic {_FIRST}) {_FIRST}""",
        keys=sorted(keys),
    )


def writers(store: Store, read: Read, marks: Collection[str], word: str, since: int) -> list[Decided]:
    """The calls before a read that had one of these marks, or that took `word` to the place that was read."""
    return _calls(
        store,
        """time >= {since:Int64} AND time < {until:Int64} AND NOT synthetic AND verdict != 'deny'
        AND (hasAny(marks, {marks:Array(String)}) OR hasAny(targets, {places:Array(String)})
        AND hasAny(effects, ['write', 'send']) AND positionCaseInsensitive(args, {word:String}) > 0)
        ORDER BY time LIMIT 100""",
        marks=sorted(marks),
        places=read.sources,
        word=word,
        since=since,
        until=read.time,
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
