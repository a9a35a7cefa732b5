"""Planting and removing decoys. A user's data is never overwritten or deleted."""

import os
from pathlib import Path

from holdwire.analysis import decoys
from holdwire.analysis.decoys import KINDS, Decoy
from holdwire.errors import HoldwireError
from holdwire.state import Control
from holdwire.state.remarks import require_no_secret
from holdwire.state.storage import Table
from holdwire.text import did_you_mean

_LARGEST = 1 << 16


def table(control: Control) -> Table[Decoy]:
    return control.table("decoys", Decoy, watched=True)


def planted(control: Control) -> list[Decoy]:
    return list(table(control).all().values())


def _make(kind: str, place: str) -> tuple[Decoy, str]:
    if kind not in KINDS:
        help = did_you_mean(kind, KINDS) or f"use one of {', '.join(KINDS)}"
        raise HoldwireError(f"unknown kind of decoy `{kind}`", help=help)
    require_no_secret("the decoy's place", place)
    return decoys.make(kind, place)


def _register(control: Control, decoy: Decoy, by: str) -> None:
    table(control).put(decoy.id, decoy)
    control.act("decoy.plant", by, decoy.id, place=decoy.place, format=decoy.kind)


def issue(control: Control, place: str, kind: str = "env", *, by: str) -> tuple[Decoy, str]:
    """A decoy and its text, for a place that is not a file here, such as a wiki page or a mock tool."""
    decoy, text = _make(kind, place)
    _register(control, decoy, by)
    return decoy, text


def plant(control: Control, path: Path, kind: str = "env", *, by: str) -> Decoy:
    """Write a decoy to a new file. Given a folder, it picks a name that no real tool loads."""
    path = path.expanduser()
    if path.is_dir() and kind in KINDS:
        path /= KINDS[kind].file
    path = path.parent.resolve() / path.name
    decoy, text = _make(kind, path.as_posix())
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise HoldwireError(f"`{path}` already exists", help="name a new file: none is overwritten") from None
    except OSError as error:
        raise HoldwireError(f"cannot create `{path}`: {error.strerror}", help="name another place") from error
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
        _register(control, decoy, by)
    except BaseException:
        path.unlink()
        raise
    return decoy


def condition(decoy: Decoy) -> str:
    """`planted`, `changed`, `missing`, or `elsewhere` for a decoy that is not a file."""
    path = Path(decoy.place)
    if not path.is_absolute():
        return "elsewhere"
    if path.is_symlink() or not path.is_file():
        return "changed" if os.path.lexists(path) else "missing"
    with path.open("rb") as file:
        return "planted" if decoys.digest(file.read(_LARGEST)) == decoy.digest else "changed"


def find(control: Control, name: str) -> list[Decoy]:
    """The decoys with this id or place."""
    every = planted(control)
    names = (name, Path(name).expanduser().resolve().as_posix())
    if found := [decoy for decoy in every if decoy.id == name or decoy.place in names]:
        return found
    help = did_you_mean(name, [decoy.id for decoy in every]) or "`holdwire decoy list` shows them"
    raise HoldwireError(f"no decoy has the id or place `{name}`", help=help)


def remove(control: Control, decoy: Decoy, *, by: str) -> bool:
    """Forget a decoy. Its file is deleted only if it is just as planted; the result says whether it was."""
    if untouched := condition(decoy) == "planted":
        os.unlink(decoy.place)
    table(control).delete(decoy.id)
    control.act("decoy.remove", by, decoy.id, place=decoy.place)
    return untouched
