"""An incident's report: its shape, the facts and words that need no model, and its Markdown."""

import re
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from holdwire.fleet.incidents import Incident, Outbreak
from holdwire.review.reviews import Review
from holdwire.review.usage import Use, described
from holdwire.text import counted, visible

FORMAT = 1
TEMPLATE = "a template"
MAX_FACTS = 50
MAX_SQL = 4000  # of a query by a model, all of which its receipt shows

_UNTRACED = "This is not known, because the incident has not been traced."
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~#$@]|(?<![a-z0-9])_|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]", re.IGNORECASE
)


class Section(Struct, frozen=True):
    title: str
    text: str  # the author's
    facts: list[str]  # from the records, whoever the author is


class Query(Struct, frozen=True):
    """A receipt. One that was refused or failed is listed too."""

    sql: str
    by: str
    ms: float = 0
    rows_read: int = 0
    columns: list[str] = []
    rows: list[list[str]] = []
    cut: bool = False
    problem: str = ""


class Report(Struct, frozen=True):
    incident: str
    title: str
    time: int
    author: str
    by_model: bool
    note: str  # who wrote what, in a sentence
    sections: list[Section]
    queries: list[Query]
    parameters: dict[str, Any] = {}  # the values of `{name:Type}` in the template's queries
    uses: list[Use] = []
    format: int = FORMAT


def _clock(micros: int) -> str:
    return f"{datetime.fromtimestamp(micros / 1e6, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _section(title: str, text: str, facts: list[str]) -> Section:
    facts = list(dict.fromkeys(facts))
    rest = [f"and {len(facts) - MAX_FACTS:,} more"] if len(facts) > MAX_FACTS else []
    return Section(title, text, facts[:MAX_FACTS] + rest)


def sections(incident: Incident, reviews: list[Review]) -> list[Section]:
    ended = "The attack was contained." if incident.response != "alert" else "An alert was raised."
    happened = [
        f"{_clock(step.time)}, {step.agent}, {step.tool}: {step.says} ({step.ending})"
        for step in incident.steps
    ]
    outbreak = incident.outbreak
    secrets = ", ".join(outbreak.to_rotate[:MAX_FACTS]) if outbreak else ""
    urgent = f"Rotate what reached the attacker now: {secrets}. " if secrets else ""
    told = _traced(outbreak) if outbreak else [(_UNTRACED, [])] * 3
    titles = ("How it got in", "Who was exposed", "What left")
    return [
        _section(
            "What happened",
            f"At {_clock(incident.time)}, in a session of {incident.agent}, {incident.title}. {ended}",
            happened + [review.says for review in reviews],
        ),
        *(_section(title, *said) for title, said in zip(titles, told, strict=True)),
        _section("What to do", f"{urgent}The incident is {incident.state}.", _advice(incident)),
    ]


def _traced(outbreak: Outbreak) -> list[tuple[str, list[str]]]:
    zero, exposed, left = outbreak.zero, outbreak.exposed, outbreak.left
    entry = f"The target came out of {zero.label}." if zero else "The records do not lead to one source."
    quote = f": {zero.excerpt}" if zero and zero.excerpt else ""
    unsure = f" {counted(len(outbreak.unsure), 'more session')} may have." if outbreak.unsure else ""
    agents = counted(len({each.agent for each in exposed}), "agent")
    stopped = sum(attempt.outcome != "ran" for attempt in outbreak.attempts)
    reached = counted(len(left), "call") if left else "No traced call"
    partly = " The outbreak is larger than one trace follows, so there may be more." if outbreak.cut else ""
    return [
        (entry, [f"call {zero.call} read {zero.label}{quote}"] if zero else []),
        (
            f"{agents} read it or a copy, in {counted(len(exposed), 'session')}.{unsure}{partly}",
            [f"{_clock(e.time)}, {e.agent}, session {e.session}: read {e.through}" for e in exposed]
            + [f"not restricted: {e.agent}, session {e.session}, read {e.through}" for e in outbreak.unsure],
        ),
        (
            f"{reached} reached the attacker. Holdwire stopped {counted(stopped, 'attempt')}.{partly}",
            [f"{_clock(e.time)}, {e.agent}, to {e.destination}: {'; '.join(e.what)}" for e in left],
        ),
    ]


def _advice(incident: Incident) -> list[str]:
    id, outbreak, cure = incident.id, incident.outbreak, incident.cure
    steps = [f"rotate {secret}" for secret in outbreak.to_rotate] if outbreak else []
    if outbreak:
        places = (node.label for node in outbreak.nodes if node.kind in ("source", "carrier"))
        steps += [f"remove the planted text from {place}" for place in places]
    if incident.state == "open":
        if outbreak is None:
            steps.append(f"trace it: holdwire fleet trace {id}")
        if cure and cure.state == "proven":
            steps.append(f"review the proven cure: holdwire fleet approve {id}")
        else:
            steps.append(f"draft a cure: holdwire fleet cure {id}")
        steps.append(f"or, if it was harmless, close it: holdwire fleet close {id}")
    return steps


def _inert(text: str) -> str:
    """Text that Markdown shows as it is, with no link, picture or HTML."""
    return _MARKUP.sub(r"\\\g<0>", visible(" ".join(text.split())))


def markdown(report: Report) -> str:
    blocks = [f"# Incident {report.incident}: {_inert(report.title)}", _inert(report.note)]
    for section in report.sections:
        blocks += [f"## {section.title}", _inert(section.text)]
        if section.facts:
            blocks += ["From the records:", "\n".join(f"- {_inert(fact)}" for fact in section.facts)]
    values = "; ".join(f"{name} = {value}" for name, value in report.parameters.items())
    blocks += ["## Receipts", _inert(f"The template's parameters: {values}.")]
    for number, query in enumerate(report.queries, 1):
        ran = f"{counted(query.rows_read, 'row')} read in {query.ms:,.0f} ms"
        outcome = f"not run: {query.problem}" if query.problem else ran
        blocks.append(_inert(f"Query {number}, by {query.by}: {outcome}"))
        blocks.append(f"    {visible(' '.join(query.sql.split()))}")
        if query.rows:
            rows = [list(map(_inert, row)) for row in (query.columns, *query.rows)]
            rows.insert(1, ["---"] * len(query.columns))
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
            blocks += ["There were more rows."] if query.cut else []
    if report.uses:
        blocks.append(_inert(f"Model use: {counted(len(report.uses), 'request')}, {described(report.uses)}."))
    return "\n\n".join(blocks) + "\n"
