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
from holdwire.doors.hooks import managed, settings, switches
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
Managed = Annotated[
    bool, typer.Option("--managed", help="Use the system's settings, which serve every user. Needs root.")
]
Root = Annotated[Path, typer.Option(metavar="FOLDER", help="With --managed: write under this folder, not /.")]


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
    for_all: Managed = False,
    root: Root = Path("/"),
    json: Json = False,
) -> None:
    """Guard a coding agent through its hooks. Without a name, guard every client that is found."""
    if sys.platform == "win32":
        raise HoldwireError("hooks do not run on Windows", help="run the client and Holdwire inside WSL")
    is_wanted = (lambda each: each.managed) if for_all else settings.is_present
    chosen = [named(client)] if client is not None else [each for each in CLIENTS.values() if is_wanted(each)]
    locate = _locator(project, for_all, root)
    if not chosen or (print_only and not client):
        problem = "`--print` needs a client" if print_only else "no coding client was found"
        raise HoldwireError(problem, help=f"name one of {', '.join(CLIENTS)}")
    home = managed.HOME if for_all else open_home()
    if print_only:
        say(msgspec.json.format(msgspec.json.encode(settings.with_hooks(chosen[0], {}, home, wait))).decode())
        return
    if for_all:
        managed.require_shared_installation()
        changes = _apply(chosen, locate, lambda each, path: managed.install(each, path, wait))
        _report(changes, json, "hooks added to", "hooks already in", "Each user can run `holdwire doctor`.")
        return
    served = [each for each in chosen if managed.is_installed(each)]
    changes = _apply(
        chosen,
        lambda each: managed.file(each) if each in served else locate(each),
        lambda each, path: each not in served and settings.install(each, path, home, wait),
    )
    for each, change in zip(chosen, changes, strict=True):
        if not change.error and each not in served:
            change.todo = [
                *each.todo,
                *(f"remove this: {off}" for off in switches.switched_off(each, Path.cwd())),
            ]
            if project:
                change.todo.append("keep this file out of version control: it names paths of this machine")
    _report(changes, json, "hooks added to", "hooks already in", "Run `holdwire doctor` to prove them.")


def uninstall(
    client: Name = None,
    project: Project = False,
    for_all: Managed = False,
    root: Root = Path("/"),
    json: Json = False,
) -> None:
    """Remove Holdwire's hooks from a coding agent, or from all. Policy and ledger stay."""
    from holdwire.cli.homes import refuse_agents  # late, so that `install` can refuse on Windows

    refuse_agents()
    every = [each for each in CLIENTS.values() if each.managed or not for_all]
    chosen = [named(client)] if client is not None else every
    changes = _apply(chosen, _locator(project, for_all, root), settings.uninstall)
    if not client:
        changes = [change for change in changes if change.changed or change.error]
    last = (
        "Running clients keep them until restarted."
        if any(c.changed for c in changes)
        else "Nothing to remove."
    )
    _report(changes, json, "hooks removed from", "no hooks of Holdwire's in", last)


def _locator(project: bool, for_all: bool, root: Path) -> Callable[[Client], Path]:
    """Gives the file that the options name, for each client."""
    if project and for_all:
        raise HoldwireError("`--project` and `--managed` name different files", help="leave one out")
    if for_all:
        return lambda client: managed.file(client, root)
    if root != Path("/"):
        raise HoldwireError("`--root` is for managed settings", help="add `--managed`")
    return lambda client: client.settings(Path.cwd() if project else None)


def _apply(
    clients: Iterable[Client], locate: Callable[[Client], Path], edit: Callable[[Client, Path], bool]
) -> list[HookEdit]:
    """One client's bad file does not hold up the others."""
    changes = []
    for client in clients:
        change = HookEdit(client.name, locate(client))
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
