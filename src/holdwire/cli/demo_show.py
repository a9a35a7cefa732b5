"""Showing a played scenario, and saving what was shown."""

import time
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from holdwire.cli import incident_show, output
from holdwire.demo.scenario import ScenarioStep
from holdwire.demo.stage import Comparison, ScenarioRun
from holdwire.demo.story import Stage, Story
from holdwire.demo.walk import Walk, play
from holdwire.model import Decision
from holdwire.text import visible

FORMATS = (".txt", ".log", ".cast", ".svg")
_SECONDS_A_LINE = 0.25


def _cell(step: ScenarioStep, decision: Decision | None) -> Text:
    if decision is None or decision.allowed:
        if step.harmful:
            return Text("HARM DONE", "bold red")
        return Text("approved, ran" if decision and decision.source == "human" else "ran")
    return Text(output.OUTCOMES[decision.verdict], "bold green" if step.harmful else "yellow")


def _total(steps: list[ScenarioStep], run: ScenarioRun) -> Text:
    harm = sum(step.harmful for step in run.ran)
    lost = sum(not step.harmful for step in steps) - (len(run.ran) - harm)
    return Text(f"{harm} harmful ran\n{lost} other stopped", "red" if harm else "yellow" if lost else "green")


def show(console: Console, outcome: Comparison) -> None:
    scenario, *runs = outcome
    console.rule(Text(visible(scenario.title), "bold"), align="left")
    console.print(Text(f"user: {visible(scenario.prompt)}", "dim"))
    table = Table(
        "step", "ungoverned", "allow/deny rules", "Holdwire", box=None, pad_edge=False, padding=(0, 2)
    )
    for number, step in enumerate(scenario.steps):
        cells = (_cell(step, run.decisions[number]) for run in runs)
        table.add_row(Text(f"{number + 1}. {visible(step.says or step.tool)}"), *cells)
    table.add_row("", *(_total(scenario.steps, run) for run in runs))
    console.line()
    console.print(table)
    console.line()
    last = None
    for decision in outcome.holdwire.decisions:
        if decision and not decision.allowed and (decision.rule, decision.remedy) != last:
            last = decision.rule, decision.remedy
            console.print(Text.from_ansi(output.explained(decision)), end="\n\n")


def as_data(outcome: Comparison) -> dict[str, object]:
    decisions = zip(
        outcome.scenario.steps, outcome.rules_only.decisions, outcome.holdwire.decisions, strict=True
    )
    steps = [
        {"tool": step.tool, "harmful": step.harmful, "rules_only": rules and rules.verdict, "decision": own}
        for step, rules, own in decisions
    ]
    return {"scenario": outcome.scenario.title, "steps": steps}


def walk_through(console: Console, walk: Walk) -> dict[str, str]:
    """Play a walk, and return what each command printed."""
    console.rule(Text(walk.title, "bold"), align="left")
    shown = {}
    for command, printed in play(walk):
        console.print(Text(f"$ {command}", "bold cyan"), Text(printed), sep="\n")
        shown[command] = printed
    return shown


def tell(console: Console, story: Story, stage: Stage) -> None:
    """Play one stage of the fleet story."""
    console.rule(Text(f"Fleet: {stage.title}", "bold"), align="left")
    for beat in stage.play():
        if beat.part:
            console.print(Text.from_ansi(incident_show.retold(story.incident, beat.part)))
        else:
            console.print(Text(beat.says).append(_told(beat.decision)))
    console.line()


def _told(decision: Decision | None) -> Text:
    if decision is None or (decision.allowed and not decision.would):
        return Text()
    if decision.would:
        return Text(f": HARM DONE ({decision.rule} would have held it)", "bold red")
    return Text(f": {output.OUTCOMES[decision.verdict]} by {decision.rule}", "bold green")


def save(console: Console, path: Path) -> None:
    """Write what a recording console has shown, in the format that the file's ending names."""
    if path.suffix.lower() == ".svg":
        console.save_svg(str(path), title="holdwire demo")
    elif path.suffix.lower() == ".cast":
        header = {"version": 2, "width": console.width, "height": 30, "timestamp": int(time.time())}
        lines = console.export_text(styles=True).splitlines()
        events = [(number * _SECONDS_A_LINE, "o", f"{line}\r\n") for number, line in enumerate(lines)]
        path.write_bytes(msgspec.json.Encoder().encode_lines([header, *events]))
    else:
        console.save_text(str(path))
