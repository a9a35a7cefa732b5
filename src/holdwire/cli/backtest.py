"""`holdwire policy backtest`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holdwire import policy
from holdwire.cli import homes, output, remote
from holdwire.cli.options import Json, Server

if TYPE_CHECKING:
    from holdwire.fleet.backtest import Backtest

_SHOWN = 8


def backtest(
    file: Annotated[Path, typer.Argument(help="A policy.")],
    json: Json = False,
    server: Server = None,
) -> None:
    """Show which recorded decisions a policy would change. Nothing is put in force."""
    from holdwire.fleet.backtest import Backtest
    from holdwire.fleet.backtest import backtest as job

    text = policy.load(file).text
    if server:
        result = remote.reader(server, remote.JOB_SECONDS).post(
            "/v1/policy/backtest", {"text": text}, Backtest
        )
    else:
        with homes.store() as fleet:
            result = fleet.run(job, text)
    if json:
        output.print_json(result)
    else:
        show(result)


def show(result: "Backtest") -> None:
    share = f": {result.stricter:,} stricter, {result.looser:,} looser" if result.changed else ""
    output.say(f"{result.changed:,} of {result.events:,} decisions would change{share}")
    if result.synthetic:
        output.say(
            f"{result.synthetic:,} calls are synthetic, and {result.changed_synthetic:,} of the changes"
        )
    for why, calls in result.unjudged_why.items():
        output.say(f"{calls:,} cannot be judged: {why}")
    if result.estimated:
        output.say(
            f"{result.estimated:,} allowed calls have new targets or stakes, which a heuristic might hold"
        )
    if result.changed:
        moves: Counter[tuple[str, str]] = Counter()
        for change in result.changes:
            moves[change.rule, f"{change.before} → {change.after}"] += change.calls
        output.say()
        output.table(("rule", "change", "calls"), ((*move, f"{n:,}") for move, n in moves.most_common()))
        for heading, counts in ("agent", result.by_agent), ("tool", result.by_tool):
            rows = [(name, f"{calls:,}") for name, calls in counts.items()]
            if rest := list(counts.values())[_SHOWN:]:
                rows[_SHOWN:] = [(f"{len(rest)} more", f"{sum(rest):,}")]
            output.say()
            output.table((heading, "calls"), rows)
        output.say()
        output.table(
            ("example", "time", "agent", "tool", "change", "why"),
            (
                (e.id, output.clock(e.time), output.labelled(e.agent, e.synthetic), e.tool,
                 f"{e.before} → {e.after}", e.reason)
                for e in result.examples
            ),
        )  # fmt: skip
    output.warn(f"took {result.elapsed_ms:,.0f} ms; {output.cost(result.receipts)}")
