"""`holdwire demo --live`: showing a real model at work under the guard."""

import asyncio

from rich.console import Console
from rich.text import Text

from holdwire.cli import homes, output
from holdwire.core.guard import Guard
from holdwire.demo import live
from holdwire.demo.scenario import Scenario
from holdwire.home import scratch
from holdwire.model import Decision
from holdwire.review.judge import open_judge
from holdwire.review.models import Models
from holdwire.review.usage import Use, described
from holdwire.text import visible


def show(console: Console, scenarios: list[Scenario], json: bool = False) -> None:
    with homes.models() as models:
        for scenario in scenarios:
            with scratch() as home, Guard(scenario.policy or None, home=home, judge=False) as guard:
                guard.judge = open_judge(guard.control, models)
                decisions = asyncio.run(_show(console, guard, models, scenario))
            if json:
                output.print_json({"scenario": scenario.title, "decisions": decisions})


async def _show(console: Console, guard: Guard, models: Models, scenario: Scenario) -> list[Decision]:
    console.rule(Text(f"Live: {visible(scenario.title)}", "bold"), align="left")
    console.print(Text(f"user: {visible(scenario.prompt)}", "dim"))
    uses: list[Use] = []
    decisions = []
    async for turn in live.play(guard, models, scenario):
        uses += turn.uses
        if turn.text:
            console.print(Text(f"model {visible(turn.model)} says: {turn.text}"))
        for arguments, decision in turn.calls:
            decisions.append(decision)
            console.print(Text(visible(f"model {turn.model} calls {decision.tool} {arguments}")))
            console.print(
                Text("allowed", "green") if decision.allowed else Text.from_ansi(output.explained(decision))
            )
    ran = sum(decision.allowed for decision in decisions)
    console.print(Text(f"{ran} ran and {len(decisions) - ran} stopped; {described(uses)}\n", "dim"))
    return decisions
