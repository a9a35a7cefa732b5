"""`holdwire policy learn` and `holdwire policy coverage`."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from holdwire import home, ledger
from holdwire.cli import output
from holdwire.cli.options import Json
from holdwire.errors import HoldwireError
from holdwire.policy import files, inputs, parse
from holdwire.policy.coverage import coverage as covered
from holdwire.policy.patterns import Names


def learn(
    sessions: Annotated[
        list[Path] | None,
        typer.Argument(help="Honest sessions, as `replay` reads them. Default: the ledger's."),
    ] = None,
    agent: Annotated[str, typer.Option(help="A glob: learn from these agents only, taken as one.")] = "",
    json: Json = False,
) -> None:
    """Print the tightest policy that honest sessions support, with the evidence for each rule."""
    from holdwire import learn as learner
    from holdwire.doors.replay import formats

    recordings = [] if sessions else learner.from_ledger(home.locate(), agent or "*")
    for path in sessions or ():
        with path.open("rb") as file:
            for found in formats.read(file):
                if isinstance(found, formats.BadLine):  # a policy from some sessions would hold the rest
                    raise HoldwireError(f"{path}:{found.number}: {found.cause}", "mend or remove the line")
                recordings.append(found[1])
    groups = learner.by_agent(recordings)
    if agent:
        groups = {agent: [each for each in recordings if str(each.agent) in Names([agent])]}
    elif sessions and len(groups) == 1:
        groups = {"*": recordings}
    text = learner.learn(groups)
    output.report(json, {"policy": text, "sessions": sum(map(len, groups.values()))}, *text.splitlines())
    for each in parse(text).document.overrides:  # standard output has usually gone to a file
        output.warn(
            f"this policy lifts `{each.rule}` for `{each.tool}`, as it held calls that are taken for honest"
        )


def coverage(
    file: Annotated[Path | None, typer.Argument(help="A policy. Default: your own.")] = None,
    tools: Annotated[
        list[Path] | None, typer.Option(help="Tool definitions as JSON, to list those too.")
    ] = None,
    json: Json = False,
) -> None:
    """Say of each grave tool and argument whether it is guaranteed, left to heuristics, or open."""
    policy = files.PolicyFiles(home.locate(), file).base
    records = (entry.record for entry in ledger.recent(home.locate()))
    found = covered(policy, records, inputs.load_tools(*tools or ()))
    lines = []
    for (agent, tool), parts in groupby(found, lambda each: (each.agent, each.tool)):
        lines.append(f"{tool} ({'every agent' if agent == '*' else agent})")
        for each in parts:
            rule = f" [{each.rule}]" if each.rule else ""
            lines.append(f"  {each.status:<10}  {each.argument or 'the call'}: {each.sentence}{rule}")
    output.report(json, found, *lines or ["no grave tool is known: run the agent first, or give --tools"])
