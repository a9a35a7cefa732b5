"""`holdwire pause`."""

import time
from typing import Annotated

import typer

from holdwire.analysis import paths
from holdwire.cli import homes, output
from holdwire.cli.options import Json, seconds
from holdwire.doors.hooks.checks import pause_notice
from holdwire.errors import HoldwireError
from holdwire.state import enrolment

_LONGEST = 24 * 3600


def pause(
    duration: Annotated[str, typer.Argument(help="How long, such as `10m` or `2h`. At most a day.")] = "30m",
    end: Annotated[bool, typer.Option("--end", help="End the pause now.")] = False,
    json: Json = False,
) -> None:
    """In this project, record what would be stopped and let it run, for a while."""
    if not 0 < (length := seconds(duration)) <= _LONGEST:
        raise HoldwireError(f"`{duration}` is no length for a pause", help="give from `1s` to `24h`")
    until = None if end else time.time() + length
    with homes.acting() as (control, person):
        if not (workspace := paths.place("", str(control.home), True).workspace):
            raise HoldwireError("this folder is no project", help="run it in the project's folder")
        if until and (enrolled := enrolment.load(control.home)):
            raise HoldwireError(f"this machine follows {enrolled.url}, and cannot be paused")
        control.pause(workspace, until, person)
    said = pause_notice(workspace, until) if until else f"Holdwire guards {workspace}."
    output.report(json, {"project": workspace, "until": until}, said)
