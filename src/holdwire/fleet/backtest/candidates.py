"""The SQL of a backtest. It selects and groups calls, and knows nothing of verdicts."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from holdwire.fleet import schema
from holdwire.fleet.backtest.reach import EVERY_ARGUMENT, NOTHING, Reads
from holdwire.fleet.rows import StoredCall
from holdwire.fleet.store import Store

CHUNK_CASES = 100_000  # fetched at once, which bounds memory
CHUNK_STEPS = 1_000_000
_FEW_HOSTS = 50
_LOOK_UP = "SETTINGS max_threads = 1, optimize_move_to_prewhere = 0"  # for a few rows, by primary key

_sample = msgspec.json.Decoder(StoredCall).decode


class CallKind(NamedTuple):
    id: int
    sample: StoredCall
    reads: Reads


class Total(NamedTuple):
    policy: str
    tool: str
    cut: bool
    calls: int
    synthetic: int


def _among(numbers: Iterable[int]) -> str:
    listed = ",".join(f"{number:d}" for number in numbers)
    return f"kind IN ({listed})" if listed else "false"


def totals(store: Store) -> list[Total]:
    sql = (
        "SELECT policy, tool, cut, sum(calls), sumIf(calls, synthetic) FROM kinds GROUP BY policy, tool, cut"
    )
    return store.kept(Total, sql)


def kinds(store: Store, wanted: list[Total]) -> list[tuple[int, int, StoredCall]]:
    """The id, number of calls and a sample of each kind of those tools and policies."""
    if not wanted:
        return []
    found = store.query(
        f"""SELECT kind, sum(calls), any(sample) FROM kinds WHERE tool IN {{tools:Array(String)}}
        AND policy IN {{policies:Array(String)}} GROUP BY kind {_LOOK_UP}""",
        tools=list({total.tool for total in wanted}),
        policies=list({total.policy for total in wanted}),
    )
    return [(kind, calls, _sample(sample)) for kind, calls, sample in found]


def routes(store: Store, hosts: Collection[str]) -> list[tuple[int, int, StoredCall, list[str]]]:
    """Calls to the hosts or beneath them, by kind and route, with the hosts that they were found under."""
    if not hosts:
        return []
    # `reverse` works on bytes, and hosts in patterns are ASCII.
    names = {f"h{number}": host[::-1] for number, host in enumerate(hosts)}
    values: dict[str, object] = dict(names)
    if len(names) <= _FEW_HOSTS:
        tests = (
            f"reversed = {{{n}:String}} OR startsWith(reversed, concat({{{n}:String}}, '.'))" for n in names
        )
        test = " OR ".join(tests)
    else:
        values = {"hosts": list(names.values())}
        test = """arrayExists(n -> arrayStringConcat(arraySlice(splitByChar('.', reversed), 1, n), '.')
            IN {hosts:Array(String)}, arrayEnumerate(splitByChar('.', reversed)))"""
    found: dict[tuple[int, int], tuple[int, int, StoredCall, list[str]]] = {}
    for kind, route, host, calls, sample in store.query(
        f"""SELECT kind, route, reversed, sum(calls), any(sample) FROM hosts WHERE {test}
        GROUP BY kind, route, reversed {_LOOK_UP if len(names) <= _FEW_HOSTS else ""}""",
        **values,
    ):  # a call with several hosts is counted under each
        found.setdefault((kind, route), (kind, calls, _sample(sample), []))[3].append(host[::-1])
    return list(found.values())


def all_routes(store: Store, kinds: Collection[CallKind]) -> Iterator[tuple[int, int, StoredCall]]:
    """All calls of the kinds, by route."""
    if not kinds:
        return
    among = _among(kind.id for kind in kinds)
    ((count,),) = store.query(f"SELECT count() FROM hosts WHERE {among}")
    for shard in _shards(count, CHUNK_CASES, "route"):
        for kind, calls, sample in store.query(
            f"""SELECT kind, max(total), any(one) FROM (
                SELECT kind, route, sum(calls) AS total, any(sample) AS one FROM hosts
                WHERE {among} AND {shard} GROUP BY kind, route, reversed) GROUP BY kind, route"""
        ):
            yield kind, calls, _sample(sample)


def _shards(count: int, most: int, key: str) -> list[str]:
    shards = math.ceil(count / most)
    return [f"cityHash64({key}) % {shards} = {n}" if shards > 1 else "true" for n in range(shards)]


class Calls:
    """The calls of some kinds, in cases: a case is a kind, and all that the candidate reads beyond that."""

    def __init__(
        self, store: Store, kinds: Collection[CallKind], test: str = "true", **values: object
    ) -> None:
        self._store, self._kinds, self._test = store, kinds, test
        self._values = values | {"tools": list({kind.sample.tool for kind in kinds})}
        self._agents = list({kind.sample.agent for kind in kinds})
        groups: dict[Reads, list[int]] = {}
        for kind in kinds:
            if kind.reads != NOTHING:
                groups.setdefault(kind.reads, []).append(kind.id)
        branches = [
            f"{_among(ids)}, cityHash64(kind, {self._read(reads)}), " for reads, ids in groups.items()
        ]
        self._case = f"multiIf({''.join(branches)}kind)" if branches else "kind"

    def _read(self, reads: Reads) -> str:
        columns = ["facts"] if reads.values or reads.context else ["route"] if reads.hosts else []
        if reads.cwd:
            columns.append("cwd")
        if EVERY_ARGUMENT in reads.arguments:
            return ", ".join([*columns, "args"])
        for name in reads.arguments:
            key = f"a{len(self._values)}"
            self._values[key] = name
            # ClickHouse spells 1.0 as 1, and cannot parse a number of over 64 bits.
            columns.append(
                f"""if(NOT isValidJSON(args) OR JSONType(args, {{{key}:String}}) IN ('Array', 'Object'), args,
                concat(toString(JSONType(args, {{{key}:String}})), JSONExtractRaw(args, {{{key}:String}})))"""
            )
        return ", ".join(columns)

    def _query(self, sql: str, agents: list[str]) -> list[Any]:
        return self._store.query(sql, **self._values, agents=agents)

    def _from(self, kinds: Iterable[CallKind], shard: str = "true") -> str:
        return f"""FROM calls WHERE tool IN {{tools:Array(String)}} AND agent IN {{agents:Array(String)}}
            AND {_among(kind.id for kind in kinds)} AND {self._test} AND {shard}"""

    def chunks(self, size: str, most: int, key: str) -> Iterator[tuple[list[str], str]]:
        """Agents, with a test for a share of their calls, such that the aggregate `size` is about `most`."""
        sql = f"SELECT agent, {size} {self._from(self._kinds)} GROUP BY agent"
        agents, room = list[str](), most
        for agent, count in self._query(sql, self._agents) if self._kinds else ():
            if count > most:
                yield from (([agent], shard) for shard in _shards(count, most, key))
                continue
            if count > room:
                yield agents, "true"
                agents, room = [], most
            agents.append(agent)
            room -= count
        if agents:
            yield agents, "true"

    def cases_in(self, agents: list[str], shard: str) -> Iterator[tuple[int, int, int, StoredCall]]:
        """The case, kind, number of calls and a sample, for the kinds of which the candidate reads more."""
        if detailed := [kind for kind in self._kinds if kind.reads != NOTHING]:
            select = f"SELECT {self._case} AS number, any(kind), count(), {schema.SAMPLE}"
            for number, kind, calls, sample in self._query(
                f"{select} {self._from(detailed, shard)} GROUP BY number", agents
            ):
                yield number, kind, calls, _sample(sample)

    def cases(self) -> Iterator[tuple[int, int, StoredCall]]:
        for agents, shard in self.chunks(f"uniq({self._case})", CHUNK_CASES, self._case):
            yield from (found[1:] for found in self.cases_in(agents, shard))

    def session_chunks(self) -> Iterator[tuple[list[str], str]]:
        weight = CHUNK_STEPS // CHUNK_CASES
        return self.chunks(f"greatest(count(), {weight} * uniq({self._case}))", CHUNK_STEPS, "session")

    def sessions(self, agents: list[str], shard: str) -> list[Any]:
        """Each distinct run of cases, its marks for `Replay`, how many sessions took it, and one of them."""
        return self._query(
            f"""SELECT steps.3 AS numbers, steps.4 AS marks, count(), any((session, steps.1)) FROM (
                SELECT session, arraySort(groupArray((moment.1, moment.2, number, mark))) AS steps FROM (
                    SELECT agent, session, number, if(held AND approved.1 > 0, cityHash64(id), 0) AS mark,
                        arrayJoin(if(mark = 0, [(time, seq)], [(time, seq), approved])) AS moment
                    FROM (SELECT agent, session, id, time, seq, verdict = 'hold' AS held,
                        {self._case} AS number {self._from(self._kinds, shard)}) AS asked
                    LEFT JOIN (SELECT agent, session, id, min((time, seq)) AS approved FROM answers
                        WHERE verdict = 'allow' AND agent IN {{agents:Array(String)}}
                        GROUP BY agent, session, id
                    ) AS answered USING (agent, session, id)
                ) GROUP BY agent, session
            ) GROUP BY numbers, marks""",
            agents,
        )


def filtered(
    store: Store,
    whole: Collection[CallKind],
    partly: Collection[CallKind],
    hosts: list[str],
    words: list[str],
) -> Calls:
    """All calls of the `whole` kinds, and those of the others that have one of the hosts or words."""
    tests = [_among(kind.id for kind in whole)]
    if partly and hosts:
        tests.append("arrayExists(host -> host IN {hosts:Array(String)}, hosts)")
    if partly and words:  # a glob may expand to a word, and another script's letter may lower to one
        tests.append(
            """arrayExists(value -> multiSearchAnyCaseInsensitive(value, {words:Array(String)})
            OR multiSearchAny(value, ['*', '?', '[']) OR length(value) != lengthUTF8(value), targets)"""
        )
    return Calls(store, [*whole, *partly], f"({' OR '.join(tests)})", hosts=hosts, words=words)


def in_sessions(store: Store, stoppable: Collection[CallKind], steps: Collection[CallKind]) -> Calls:
    """All calls of the `stoppable` kinds, and the `steps` of the sessions that have one."""
    among = _among(kind.id for kind in stoppable)
    test = f"""(agent, session) IN (SELECT agent, session FROM calls
        WHERE tool IN {{stoppable:Array(String)}} AND agent IN {{agents:Array(String)}} AND {among})"""
    tools = list({kind.sample.tool for kind in stoppable})
    return Calls(store, [*stoppable, *steps], test if steps else "true", stoppable=tools)


def call_at(store: Store, agent: str, session: str, tool: str, time: int) -> StoredCall:
    return store.select(
        StoredCall,
        f"""SELECT {schema.CALL} FROM calls WHERE tool = {{tool:String}} AND agent = {{agent:String}}
        AND time = {time:d} AND session = {{session:String}} LIMIT 1""",
        agent=agent,
        session=session,
        tool=tool,
    )[0]
