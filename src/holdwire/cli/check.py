"""`holdwire check`."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from holdwire.cli import choices, output
from holdwire.cli.options import Json, Policy
from holdwire.core.guard import Guard


def check(
    command: Annotated[str, typer.Argument(help="A shell command, in quotes.")],
    policy: Policy = None,
    agent: Annotated[
        str, typer.Option(help="The agent to ask for.", autocompletion=choices.agents)
    ] = "default",
    json: Json = False,
) -> None:
    """Explain the verdict for one shell command in this folder. Nothing runs, and nothing is recorded.

    The exit status is 0 for allow and 1 for hold or deny.
    """
    with Guard(policy, judge=False) as guard:
        decision, facts = guard.session(agent).peek("shell", {"command": command})
    if json:
        output.print_json({**asdict(decision), "effects": facts.effects, "findings": facts.findings})
    else:
        output.print_decision(decision)
        output.print_effects(facts)
    raise typer.Exit(0 if decision.allowed else 1)
