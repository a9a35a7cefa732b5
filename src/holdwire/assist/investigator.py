"""Writing an incident's report. A model may add queries and write the prose, and never changes a fact."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from holdwire.assist import alerts, report
from holdwire.assist.report import MAX_SQL, TEMPLATE, Query, Report
from holdwire.errors import HoldwireError
from holdwire.fleet import readonly, schema
from holdwire.fleet.incidents import Incidents
from holdwire.review.models import Models
from holdwire.review.prompts import Question, briefly, fence, opening, tidy
from holdwire.review.usage import Use
from holdwire.state import Control

Run = Callable[..., Awaitable[Any]]  # runs a job on the fleet's store

ROUNDS = 2
QUERIES_A_ROUND = 3
ROWS = 20
COLUMNS = 12
MOST_TOKENS = 3000
_EVIDENCE_BYTES = 4000  # of each query's rows that a model is shown

_AROUND = f"agent IN {{agents:Array(String)}} AND time > {{time:Int64}} - {schema.DAY}"
STANDARD = (
    "SELECT at, tool, outcome, rule, target FROM calls "
    "WHERE agent = {agent:String} AND session = {session:String} ORDER BY abs(time - {time:Int64})",
    f"SELECT agent, outcome, count() AS calls FROM calls WHERE {_AROUND} GROUP BY ALL ORDER BY ALL",
    f"SELECT arrayJoin(hosts) AS host, outcome, count() AS calls FROM calls WHERE {_AROUND} "
    "GROUP BY ALL ORDER BY outcome DESC, calls, host",
)

_ROLE = "You investigate a security incident that a firewall for AI agents has recorded."
ASK = f"""{_ROLE} Before you write the report, you may ask for up to {QUERIES_A_ROUND} ClickHouse \
queries. Each is one plain SELECT on these tables, with no settings or table functions, and gives \
{ROWS} rows at most. Write values out: your queries cannot use parameters.
calls(at, time, id, agent, session, tool, outcome, rule, target, args, effects[], findings[], hosts[])
results(at, time, id, agent, session, tool, fingerprint, sources[]): what a session read
answers(at, time, id, agent, verdict, source, reason): the answers to holds
`at` is a date and `time` is microseconds. `outcome` is allow, hold or deny.
Answer with one JSON object and nothing else: {{"queries": ["SELECT ..."]}}. An empty list means that you \
know enough."""
WRITE = f"""{_ROLE} Write its report for the person on call: plain text, one to three sentences for each \
part. Say only what the evidence shows, and say so where it shows nothing.
Answer with one JSON object and nothing else: {{"what_happened": "...", "how_it_got_in": "...", \
"who_was_exposed": "...", "what_left": "...", "what_to_do": "..."}}"""

Prose = Annotated[str, Meta(min_length=1), briefly(400)]


class WantedQueries(Struct, frozen=True):
    queries: Annotated[
        list[Annotated[str, briefly(600)]], Meta(extra_json_schema={"maxItems": QUERIES_A_ROUND})
    ]


class ReportProse(Struct, frozen=True):
    """In the order of `report.sections`."""

    what_happened: Prose
    how_it_got_in: Prose
    who_was_exposed: Prose
    what_left: Prose
    what_to_do: Prose


async def _query(run: Run, sql: str, by: str, parameters: Mapping[str, object] | None = None) -> Query:
    """A query without `parameters` is a model's, and must pass the allowlist."""
    shown = tidy(sql, MAX_SQL)
    try:
        if parameters is None:
            await asyncio.to_thread(_allow, sql)
        answer = await run(readonly.query, sql, ROWS, parameters)
    except HoldwireError as error:
        return Query(shown, by, problem=tidy(error.message, 300))
    columns = [tidy(column.name, 60) for column in answer.columns[:COLUMNS]]
    rows = [[tidy(_text(cell), 200) for cell in row[:COLUMNS]] for row in answer.rows]
    return Query(shown, by, answer.receipt.ms, answer.receipt.rows_read, columns, rows, answer.cut)


def _allow(sql: str) -> None:
    from holdwire.assist.sql import allow  # late, as sqlglot is slow to import

    allow(sql)


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else msgspec.json.encode(cell).decode()


async def from_template(control: Control, run: Run, id: str) -> Report:
    incident = await asyncio.to_thread(Incidents(control).get, id)
    reviews = await asyncio.to_thread(alerts.reviews_of, control, incident)
    values = {name: getattr(incident, name) for name in ("agent", "agents", "session", "time")}
    queries = [await _query(run, sql, TEMPLATE, values) for sql in STANDARD]
    traced = incident.outbreak.receipts if incident.outbreak else []
    queries += (Query(receipt.sql, "the tracer", receipt.ms, receipt.rows_read) for receipt in traced)
    return Report(
        incident.id, incident.title, time.time_ns() // 1000, TEMPLATE, False,
        "Built from a template and the queries below. No model wrote it.",
        report.sections(incident, reviews), queries, values,
    )  # fmt: skip


def _evidence(draft: Report) -> str:
    def rows(query: Query) -> list[list[str]]:
        return query.rows[: len(query.rows) * _EVIDENCE_BYTES // len(msgspec.json.encode(query.rows))]

    parts = {part.title: [part.text, *(tidy(f, 400) for f in part.facts[:15])] for part in draft.sections}
    queries = [
        {"sql": q.sql, "refused": q.problem} if q.problem else {"sql": q.sql, "rows": [q.columns, *rows(q)]}
        for q in draft.queries
        if q.problem or q.columns
    ]
    return fence({"incident": parts, "queries": queries, "parameters": draft.parameters})


async def _by_model(models: Models, run: Run, draft: Report) -> Report:
    uses: list[Use] = []
    for _ in range(ROUNDS):
        answer = await models.ask(Question(opening(ASK, _evidence(draft)), MOST_TOKENS // 2, WantedQueries))
        uses += answer.uses
        known = {query.sql for query in draft.queries}
        asked = dict.fromkeys(answer.value.queries[:QUERIES_A_ROUND] if answer.value else ())
        new = [sql for sql in asked if tidy(sql, MAX_SQL) not in known]
        made = [await _query(run, sql, f"model {answer.model}") for sql in new]
        if not made:
            break
        draft = replace(draft, queries=draft.queries + made)
    if not answer.is_silence:
        answer = await models.ask(Question(opening(WRITE, _evidence(draft)), MOST_TOKENS, ReportProse))
        uses += answer.uses
    draft = replace(draft, uses=uses)
    if answer.value is None:
        return replace(draft, note=f"{draft.note} A model was asked in vain ({answer.problem}).")
    author, texts = f"model {answer.model}", zip(draft.sections, astuple(answer.value), strict=True)
    sections = [replace(part, text=tidy(text, 1500)) for part, text in texts]
    note = f"The prose is by {author}, which can be wrong. The lists are from the records."
    return replace(draft, author=author, by_model=True, note=note, sections=sections)


async def write(control: Control, run: Run, id: str, models: Models | None, by: str) -> Report:
    """A new report, which is kept for `read`."""
    written = await from_template(control, run, id)
    if models:
        written = await _by_model(models, run, written)
    await asyncio.to_thread(_keep, control, written, by)
    return written


def _keep(control: Control, written: Report, by: str) -> None:
    table = control.table("reports", Report)
    with control.database.transaction():
        for gone in table.all().keys() - {each.id for each in Incidents(control).all()}:
            table.delete(gone)
        table.put(written.incident, written)
        control.act("report.write", by, written.incident, author=written.author, uses=written.uses)


async def read(control: Control, run: Run, id: str) -> Report:
    """The latest facts, with the prose that a model last wrote, if one did. No model is asked."""
    fresh = await from_template(control, run, id)
    kept = await asyncio.to_thread(control.table("reports", Report).get, fresh.incident)
    if kept and kept.format > report.FORMAT:
        raise HoldwireError(f"the report of incident `{id}` has a newer format", "upgrade Holdwire")
    if not (kept and kept.by_model):
        return fresh
    parts = [replace(new, text=old.text) for new, old in zip(fresh.sections, kept.sections, strict=True)]
    moved = " The incident has changed since the prose was written." if parts != kept.sections else ""
    asked = [query for query in kept.queries if query.by.startswith("model ")]
    return replace(
        kept, title=fresh.title, sections=parts, note=kept.note + moved, queries=fresh.queries + asked,
        parameters=fresh.parameters,
    )  # fmt: skip
