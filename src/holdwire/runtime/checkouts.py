"""What git's own files say of a checkout. Nothing here starts git."""

import contextlib
import re
from pathlib import Path

_READ = 1 << 16
_ORIGIN = re.compile(r'(?m)^\s*+\[remote "origin"\][^\[]*?^[ \t]*+url *+= *+"?([^\s"]++)')


def read(path: Path) -> str:
    """The start of one of git's small files, or nothing."""
    with contextlib.suppress(OSError):
        if path.is_file():  # not a pipe, which would never end
            with path.open(errors="replace") as file:
                return file.read(_READ).strip()
    return ""


def git_folder(checkout: Path) -> Path:
    """The folder that a repository's worktrees share. Any folder can claim one, so it must point back."""
    link = checkout / ".git"
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if claim := read(link).removeprefix("gitdir: "):
            own = (checkout / claim).resolve()
            if own.parent.name == "worktrees" and (own / read(own / "gitdir")).resolve() == link:
                return own.parent.parent
    return link


def origin(checkout: Path) -> str:
    """The address of the remote `origin`, or nothing."""
    found = _ORIGIN.search(read(git_folder(checkout) / "config"))
    return found[1] if found else ""
