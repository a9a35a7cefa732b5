"""The options that several commands share, so that each has one name and one meaning."""

import re
from pathlib import Path
from typing import Annotated

import typer

from holdwire.cli import choices
from holdwire.errors import HoldwireError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AlwaysJson = Annotated[bool, typer.Option("--json", help="Print JSON, as without it.")]
Note = Annotated[str, typer.Option(help="Why, for the ledger.")]
Policy = Annotated[Path | None, typer.Option(help="A policy file. Default: the one in force.")]
Limit = Annotated[
    int, typer.Option("--limit", "-n", min=0, max=10**9, help="How many of the latest records.")
]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Go on printing what is new.")]
Observe = Annotated[bool, typer.Option("--observe", help="Record what would be stopped, and stop nothing.")]
Project = Annotated[bool, typer.Option("--project", help="Use this folder's settings, not the user's.")]
Base = Annotated[str, typer.Option(help="The branch or commit to compare with.")]
OnlyAgent = Annotated[str | None, typer.Option(help="Only this agent's.", autocompletion=choices.agents)]
IncidentId = Annotated[
    str,
    typer.Argument(
        help="The incident's id, as `holdwire fleet incidents` shows it.", autocompletion=choices.incidents
    ),
]
Server = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="HOLDWIRE_SERVER", help="Use this server, with HOLDWIRE_TOKEN."),
]


def seconds(duration: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9})([smhd])", duration.strip().lower())):
        raise HoldwireError(f"`{duration}` is no length of time", help="write `90s`, `30m`, `2h` or `7d`")
    return int(match[1]) * _UNITS[match[2]]
