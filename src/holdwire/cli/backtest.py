"""`holdwire policy backtest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from holdwire import policy
from holdwire.cli import homes, output, remote
from holdwire.cli.options import Json, Server

if TYPE_CHECKING:
    from holdwire.fleet.backtest import Backtest

_SHOWN = 8


def backtest(
    file: Annotated[Path, typer.Argument(help="A policy.")],
    against: Annotated[
        Literal["in-force", "recorded"],
        typer.Option(help="Compare with the policy in force, or with each call's recorded verdict."),
    ] = "in-force",
    json: Json = False,
    server: Server = None,
) -> None:
    """Show which recorded calls a policy would decide differently. Nothing is put in force."""
    from holdwire.fleet.backtest import Backtest
    from holdwire.fleet.backtest import backtest as job

    text = policy.load(file).text
    if server:
        result = remote.reader(server, remote.JOB_SECONDS).post(
            "/v1/policy/backtest", {"text": text, "against": against}, Backtest
        )
    else:
        with homes.store() as fleet:
            result = fleet.run(job, text, against)
    if json:
        output.print_json(result)
    else:
        show(result)


def show(result: "Backtest") -> None:
    share = f": {result.stricter:,} stricter, {result.looser:,} looser" if result.changed else ""
    output.say(f"{result.changed:,} of {result.events:,} decisions would change{share}")
    output.say(f"compared with {'the policy in force' if result.against == 'in-force' else 'the record'}")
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
        moves = [
            (rule, f"{before} → {after}", f"{sum(change.calls for change in changes):,}")
            for (rule, before, after), changes in result.moves.items()
        ]
        output.say()
        output.table(("rule", "change", "calls"), moves)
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
