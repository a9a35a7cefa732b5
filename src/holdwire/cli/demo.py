"""`holdwire demo`."""

import io
import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from holdwire.cli import demo_show, group, output
from holdwire.cli.options import Json
from holdwire.core.guard import Guard
from holdwire.demo import scenario, stage, walk
from holdwire.demo.story import Story
from holdwire.errors import HoldwireError
from holdwire.fleet.access import open_fleet
from holdwire.fleet.engine import StoreError, require_extra
from holdwire.fleet.incidents import Incident
from holdwire.home import scratch

_LIVE = ["theft", "decoy", "normal"]  # those in which the agent has a choice to make

app = group()


@app.callback(invoke_without_command=True, no_args_is_help=False)
def demo(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--scenario", help="A built-in scenario, or a file. Default: all.", autocompletion=scenario.names
        ),
    ] = None,
    record: Annotated[Path | None, typer.Option(help="Save the output as .txt, .cast or .svg.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Let your model choose the calls.")] = False,
    serve: Annotated[bool, typer.Option(help="Open the console afterwards.")] = True,
    port: Annotated[int, typer.Option(help="The console's port. Default: a free one.")] = 0,
    json: Json = False,
) -> None:
    """Play attacks and normal work, with and without Holdwire. It changes only a scratch folder."""
    if context.invoked_subcommand:
        return
    if record and record.suffix.lower() not in demo_show.FORMATS:
        raise HoldwireError(f"cannot record to `{record}`", help="end the name in .txt, .cast or .svg")
    names = names or (_LIVE if live else scenario.names())
    walks = [name for name in names if name in scenario.built_in("walks")]
    scenarios = [scenario.load(scenario.find(name)) for name in names if name not in (*walks, scenario.FLEET)]
    width, file = None if sys.stdout.isatty() else 110, io.StringIO() if json else None
    console = Console(file=file, record=True, highlight=False, markup=False, width=width)
    if live:
        from holdwire.cli import demo_live

        demo_live.show(console, scenarios, json)
    else:
        for outcome in map(stage.play, scenarios):
            demo_show.show(console, outcome)
            if json:
                output.print_json(demo_show.as_data(outcome))
    # Made-up calls must reach neither the user's own history nor their alerts. The model may still speak.
    for name in [name for name in os.environ if re.match("HOLDWIRE_(?!MODEL)", name)]:
        del os.environ[name]
    for each in map(walk.load, walks):
        printed = demo_show.walk_through(console, each)
        if json:
            output.print_json({"scenario": each.title, "printed": printed})
    if scenario.FLEET in names:
        incident = _tell_story(console)
        if json:
            output.print_json({"scenario": scenario.FLEET, "incident": incident})
    if record:
        demo_show.save(console, record)
        output.report(json, {"saved": record}, f"Saved {record}.")
    if serve:
        _open_console(port, json)


def _open_console(port: int, json: bool) -> None:
    from holdwire.cli.console import link_text
    from holdwire.console import demo as controls
    from holdwire.console.parts import PARTS
    from holdwire.server import process, serving
    from holdwire.server.passes import Passes, address
    from holdwire.server.server import Server
    from holdwire.server.settings import ServerSettings
    from holdwire.wire import loopback

    with scratch() as home, Guard(home=home, door="http") as guard, loopback.listen(port) as listener:
        url = loopback.address(listener)
        with process.claim(home, url):
            ready = serving.Serving(Server(guard, ServerSettings(url)), (*PARTS, controls.part()))
            link = address(url, Passes(guard.control).link("you"))
            how = link_text(link, f"HOLDWIRE_HOME={home} holdwire console")
            output.report(
                json, {"link": link, "home": home}, "", how, "Ctrl-C ends the demo, and removes its home."
            )
            serving.run(ready, listener)


def _tell_story(console: Console) -> Incident | None:
    try:
        require_extra()
    except StoreError as error:
        console.print(f"The fleet story (detect, trace, cure) needs the `fleet` extra: {error.help}.")
        return None
    with scratch() as home, Guard(home=home) as guard, open_fleet(home) as fleet:
        story = Story(guard, fleet)
        for part in story.stages:
            demo_show.tell(console, story, part)
        story.approve("the person on call")
        demo_show.tell(console, story, story.aftermath)
        return story.incident


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The file to write, without `.yaml`.")], json: Json = False
) -> None:
    """Write a scenario of your own to edit."""
    path = Path(f"{name.removesuffix('.yaml')}.yaml")
    if path.exists() or not path.suffix:
        raise HoldwireError(
            f"`{path}` already exists" if path.suffix else "the name is empty", help="choose another name"
        )
    path.write_bytes(scenario.TEMPLATE.read_bytes())
    output.report(
        json, {"path": path}, f"Wrote {path}. Play it with `holdwire demo --no-serve --scenario {path}`."
    )
