"""`holdwire run`. Without options, `__main__.py` comes to the sandbox by a shorter way."""

from typing import Annotated

import typer

from holdwire.cli.options import seconds
from holdwire.doors.sandbox import command as sandbox
from holdwire.errors import HoldwireError


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND…", help="What to run.")],
    unattended: Annotated[
        bool, typer.Option("--unattended", help="Never wait for a person. Take a snapshot, and sum up.")
    ] = False,
    time_limit: Annotated[
        str | None, typer.Option(metavar="TIME", help="End it after this long, such as 90s, 30m or 8h.")
    ] = None,
) -> None:
    """Run a command in a sandbox, where it can write only this project and all its traffic is judged.

    The exit status is the command's, or 124 at the time limit.
    """
    if (limit := None if time_limit is None else seconds(time_limit)) == 0:
        raise HoldwireError(f"`{time_limit}` leaves no time to run", help="give at least `1s`")
    raise typer.Exit(sandbox.run(command, unattended=unattended, seconds=limit))
