"""`holdwire install` and `holdwire uninstall`."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from msgspec import Struct

from holdwire.cli.options import Json, Project
from holdwire.cli.output import report, say
from holdwire.clients.catalogue import CLIENTS, Client, named
from holdwire.doors.hooks import settings, switches
from holdwire.errors import HoldwireError
from holdwire.home import open_home

Name = Annotated[
    str | None,
    typer.Argument(
        metavar="[CLIENT]", help=f"One of {', '.join(CLIENTS)}.", autocompletion=lambda: list(CLIENTS)
    ),
]
Wait = Annotated[
    int,
    typer.Option(
        "--hold-seconds", min=0, max=3000, help="Seconds that a hold waits where the client cannot ask."
    ),
]
Print = Annotated[bool, typer.Option("--print", help="Print the client's settings, and change no file.")]


class HookEdit(Struct):
    client: str
    path: Path
    changed: bool = False
    todo: list[str] = []
    error: str = ""


def install(
    client: Name = None,
    project: Project = False,
    wait: Wait = settings.WAIT,
    print_only: Print = False,
    json: Json = False,
) -> None:
    """Guard a coding agent through its hooks. Without a name, guard every client that is found."""
    if sys.platform == "win32":
        raise HoldwireError("hooks do not run on Windows", help="run the client and Holdwire inside WSL")
    chosen = [named(client)] if client is not None else list(filter(settings.is_present, CLIENTS.values()))
    if not chosen or (print_only and not client):
        problem = "`--print` needs a client" if print_only else "no coding client was found"
        raise HoldwireError(problem, help=f"name one of {', '.join(CLIENTS)}")
    home = open_home()
    if print_only:
        say(msgspec.json.format(msgspec.json.encode(settings.with_hooks(chosen[0], {}, home, wait))).decode())
        return
    changes = _apply(chosen, project, lambda each, path: settings.install(each, path, home, wait))
    for each, change in zip(chosen, changes, strict=True):
        if not change.error:
            change.todo = [
                *each.todo,
                *(f"remove this: {off}" for off in switches.switched_off(each, Path.cwd())),
            ]
            if project:
                change.todo.append("keep this file out of version control: it names paths of this machine")
    _report(changes, json, "hooks added to", "hooks already in", "Run `holdwire doctor` to prove them.")


def uninstall(client: Name = None, project: Project = False, json: Json = False) -> None:
    """Remove Holdwire's hooks from a coding agent, or from all. Policy and ledger stay."""
    from holdwire.cli.homes import refuse_agents  # late, so that `install` can refuse on Windows

    refuse_agents()
    changes = _apply([named(client)] if client is not None else CLIENTS.values(), project, settings.uninstall)
    if not client:
        changes = [change for change in changes if change.changed or change.error]
    last = (
        "Running clients keep them until restarted."
        if any(c.changed for c in changes)
        else "Nothing to remove."
    )
    _report(changes, json, "hooks removed from", "no hooks of Holdwire's in", last)


def _apply(clients: Iterable[Client], project: bool, edit: Callable[[Client, Path], bool]) -> list[HookEdit]:
    """One client's bad file does not hold up the others."""
    changes = []
    for client in clients:
        change = HookEdit(client.name, client.settings(Path.cwd() if project else None))
        try:
            change.changed = edit(client, change.path)
        except (HoldwireError, OSError) as error:
            change.error = str(error)
        changes.append(change)
    return changes


def _report(changes: list[HookEdit], json: bool, changed: str, unchanged: str, last: str) -> None:
    errors = [change.error for change in changes if change.error]
    lines = []
    for change in (change for change in changes if not change.error):
        outcome = changed if change.changed else unchanged
        lines.append(f"{CLIENTS[change.client].title}: {outcome} {change.path}")
        lines += (f"  to do: {step}" for step in change.todo)
    report(json, changes, *lines, *([] if errors else [last]))
    if errors:
        raise HoldwireError("\nerror: ".join(errors))
