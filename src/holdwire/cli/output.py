"""Printing for every command. Text that an agent or a tool chose is never taken as markup or control."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import msgspec
import typer

from holdwire.analysis.paths import with_gaps
from holdwire.model import Acted, Answered, Decided, Decision, Facts, Record
from holdwire.text import shorten, visible

if TYPE_CHECKING:
    from rich.progress import Progress

    from holdwire.fleet.store import QueryReceipt

OUTCOMES = {"allow": "allowed", "hold": "held", "deny": "denied"}
COLOURS = {"allow": "green", "hold": "yellow", "deny": "red"}
_ORIGINS = {
    "user": "named by the user",
    "policy": "named by the policy",
    "field": "from a field of a result",
    "prose": "from untrusted prose",
    "nowhere": "seen nowhere",
}
_WHOLE = 16  # the widest column that is never folded, so that an id can be copied
_STYLE = re.compile(r"\x1b\[\d+m")


def say(text: str = "") -> None:
    print(visible(text, lines=True), flush=True)


def styled(text: str, style: str = "") -> str:
    """One line's text, for `show`. A style is `bold`, `dim` or a colour, or several of them."""
    words = style.split()
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    text = visible(text)
    return (
        typer.style(text, colour, bold="bold" in words or None, dim="dim" in words or None) if words else text
    )


def show(text: str, *, stderr: bool = False) -> None:
    """Print what `styled` has made. Its styles reach only a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    plain = not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    print(_STYLE.sub("", text) if plain else text, file=stream, flush=True)


def warn(text: str) -> None:
    print(visible(text, lines=True), file=sys.stderr)


def print_json(value: object) -> None:
    """One line of JSON. It is ASCII, so that no terminal acts on it and no locale garbles it."""
    line = msgspec.json.encode(value, enc_hook=str).decode()
    if not (line.isascii() and line.isprintable()):
        import json

        line = json.dumps(json.loads(line), separators=(",", ":"))
    print(line, flush=True)


def report(json: bool, value: object, *lines: str) -> None:
    """A command's outcome, for a program or for a person."""
    if json:
        print_json(value)
    elif lines:
        say("\n".join(lines))


def listing(
    json: bool, value: object, headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = ""
) -> None:
    """`report` for a table. `empty` is said in place of one with no rows."""
    if json or (empty and not value):
        report(json, value, empty)
    else:
        table(headings, rows)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row to a line. Long cells are folded, which is slow, only where that makes it fit a terminal."""
    from rich.cells import cell_len, set_cell_size

    cells = [[visible(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns - 2 * (len(widths) - 1)
    if sys.stdout.isatty() and sum(width if width <= _WHOLE else 10 for width in widths) <= room < sum(
        widths
    ):
        from rich.console import Console
        from rich.table import Column, Table

        columns = (
            Column(name, overflow="fold", no_wrap=width <= _WHOLE)
            for name, width in zip(cells[0], widths, strict=True)
        )
        grid = Table(*columns, box=None, pad_edge=False)
        for row in cells[1:]:
            grid.add_row(*row)
        Console(markup=False, emoji=False, highlight=False).print(grid)
    else:
        first, *rest = ("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)
        show("\n".join([styled(first, "bold"), *rest]))


def progress() -> "Progress":
    """A progress bar on standard error, shown only at a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty(), redirect_stdout=False
    )


def clock(micros: int) -> str:
    """A record's time, in the local zone."""
    return f"{datetime.fromtimestamp(micros / 1e6):%Y-%m-%d %H:%M:%S}"


def cost(receipts: "Sequence[QueryReceipt]") -> str:
    return f"{sum(r.rows_read for r in receipts):,} rows read in {sum(r.ms for r in receipts):,.0f} ms"


def labelled(agent: str, synthetic: bool) -> str:
    return f"{agent} (synthetic)" if synthetic and not agent.startswith("synthetic") else agent


def explained(decision: Decision | Decided) -> str:
    """A decision in full, for `show`: the verdict, the rule, the evidence and the remedy."""
    tool = decision.tool if isinstance(decision, Decision) else decision.facts.tool
    outcome = f"would be {OUTCOMES[decision.would]}" if decision.would else OUTCOMES[decision.verdict]
    heading = (
        styled(outcome, f"bold {COLOURS[decision.would or decision.verdict]}"),
        styled(f"{tool} → {decision.target}" if decision.target else tool),
        styled(f"rule {decision.rule} ({decision.source})", "dim"),
    )
    lines = decision.reason, *decision.evidence, decision.remedy and f"remedy: {decision.remedy}"
    return "\n  ".join(["  ".join(heading), *map(styled, filter(None, lines))])


def print_decision(decision: Decision | Decided) -> None:
    show(explained(decision))


def print_effects(facts: Facts) -> None:
    for effect in facts.effects:
        targets = ", ".join(
            f"{target.value} ({notes})"
            if (notes := _ORIGINS.get(target.origin) or target.zone)
            else target.value
            for target in effect.targets
        )
        line = f"  effect: {effect.kind} {targets}".rstrip() + (f", by {effect.via}" if effect.via else "")
        say(visible(shorten(with_gaps(line), 400)))


def arguments(facts: Facts, limit: int = 100) -> str:
    return shorten(msgspec.json.encode(facts.args).decode(), limit)


def _summary(record: Record, fate: str) -> str:
    """A record in one line."""
    if isinstance(record, Decided):
        facts = record.facts
        verdict = f"would {record.would}" if record.would else record.verdict
        if verdict == "hold" and fate not in ("", "held"):
            verdict = fate
        rule = f" [{record.rule}]" if (record.would or record.verdict) != "allow" else ""
        return f"{verdict:<6} {record.id} {facts.agent} {facts.tool}{rule} {arguments(facts)}"
    if isinstance(record, Answered):
        return f"{record.verdict:<6} {record.id} {record.agent} answered by {record.by} ({record.source})"
    if isinstance(record, Acted):
        problem = f": {record.detail['problem']}" if "problem" in record.detail else ""
        return f"{record.action} {record.subject} by {record.by}{problem}"
    return f"result {record.id} {record.agent} {record.tool} {record.size:,} characters"


def print_record(record: Record, origin: str = "", fate: str = "") -> None:
    """`origin` names the edge guard that shipped it, and `fate` is what became of a call."""
    verdict = record.would or record.verdict if isinstance(record, Decided) else "allow"
    line = f"{clock(record.time)} {f'(from {origin}) ' if origin else ''}{_summary(record, fate)}"
    show(styled(line, "" if verdict == "allow" or fate == "approved" else COLOURS[verdict]))
