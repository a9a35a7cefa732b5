"""`holdwire undo`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from holdwire.analysis import paths
from holdwire.cli import homes, output
from holdwire.cli.options import Json
from holdwire.errors import HoldwireError
from holdwire.undo.restore import changes, missing, restore
from holdwire.undo.snapshot import Snapshot
from holdwire.undo.store import Store

_SHOWN = 40


def undo(
    id: Annotated[int | None, typer.Argument(help="A snapshot's number. Default: the latest.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the snapshots, and restore nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    json: Json = False,
) -> None:
    """Bring back the work that an agent's call destroyed in this workspace. Newer work is saved first.

    The exit status is 1 when there is nothing to restore.
    """
    with homes.acting() as (control, person), Store(control.home, _workspace(control.home)) as store:
        snapshots = store.snapshots()
        if listing:
            rows = ((each.id, _when(each), f"{each.size:,}", each.cause) for each in snapshots)
            empty = f"No snapshot was taken in {store.workspace}."
            return output.listing(json, snapshots, ("snapshot", "time", "bytes", "taken as"), rows, empty)
        if id is not None and not (snapshots := [each for each in snapshots if each.id == id]):
            raise HoldwireError(f"this workspace has no snapshot {id}", help="`--list` shows those it has")
        for snapshot in snapshots:  # a call that was refused or failed has left nothing to restore
            work = missing(store, snapshot)
            if planned := list(changes(work, store.workspace)):
                break
        else:
            output.report(json, {"snapshot": None}, f"There is nothing to restore in {store.workspace}.")
            raise typer.Exit(1)
        lines = [f"  {verb:<8}{name}" for verb, name in planned[:_SHOWN]]
        lines += [f"  and {len(planned) - _SHOWN:,} more"] * (len(planned) > _SHOWN)
        say = output.warn if json else output.say
        say("\n".join([f"Snapshot {snapshot.id}, {_when(snapshot)}: {snapshot.cause}", *lines]))
        if not yes:
            typer.confirm("Restore this?", abort=True, err=True)
        saved = restore(store, snapshot, work)
        control.act("undo", person, store.workspace, snapshot=snapshot.id, changes=len(planned))
    kept = f" What it replaced is saved: `holdwire undo {saved}` brings that back." if saved else ""
    return output.report(
        json, {"snapshot": snapshot.id, "changes": planned, "saved": saved}, f"Restored.{kept}"
    )


def _workspace(home: Path) -> str:
    """This folder's repository, or outside one the nearest folder that has snapshots."""
    place = paths.place("", str(home), True)
    start = place.workspace or place.cwd
    for folder in () if os.path.lexists(f"{start}/.git") else (start, *map(str, Path(start).parents)):
        with Store(home, folder) as store:
            if store.snapshots():
                return folder
    return start


def _when(snapshot: Snapshot) -> str:
    return output.clock(int(snapshot.time * 1e6))
