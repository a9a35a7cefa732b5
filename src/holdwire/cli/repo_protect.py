"""`holdwire repo`: freezing, locking and the write broker."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from holdwire.cli import group, homes
from holdwire.cli.options import AlwaysJson, Json
from holdwire.cli.output import print_json, report, warn
from holdwire.errors import HoldwireError
from holdwire.repo import broker, freeze, git, records
from holdwire.state import Control
from holdwire.text import counted

app = group()

Files = Annotated[list[Path] | None, typer.Argument()]


@contextlib.contextmanager
def as_person() -> Iterator[tuple[Control, Path, str]]:
    """`homes.acting`, with the repository's root."""
    root = git.require_root(Path.cwd())
    with homes.acting() as (control, person):
        yield control, root, person


def inside(root: Path, file: Path, *, present: bool = True) -> str:
    """A file's path from the root."""
    path = file.resolve()
    if path == root:
        raise HoldwireError(f"`{file}` is the whole repository", help="name what is in it")
    if root not in path.parents:
        raise HoldwireError(f"`{file}` is not in the repository `{root}`")
    if present and not path.is_file():
        raise HoldwireError(f"`{file}` is not a file")
    return str(path.relative_to(root))


@app.command("freeze")
def freeze_files(
    globs: Annotated[list[str] | None, typer.Argument(help="More to freeze, as in .gitignore.")] = None,
    json: Json = False,
) -> None:
    """Keep agents from changing tests, specs and gate settings, as they are now."""
    with as_person() as (control, root, person):
        named = [f"/{inside(root, Path(g), present=False)}" if Path(g).exists() else g for g in globs or ()]
        files = list(freeze.freeze(control.home, root, named).digests)
        control.act("repo.freeze", person, str(root), files=len(files))
        if records.adopted(control, root) is None:
            warn("no git hook checks the digests yet: run `holdwire repo init`")
    report(json, {"frozen": files}, f"froze {counted(len(files), 'file')}")


@app.command()
def unfreeze(json: Json = False) -> None:
    """Let agents change the frozen files again."""
    with as_person() as (control, root, person):
        freeze.unfreeze(control.home, root)
        control.act("repo.unfreeze", person, str(root))
    report(json, {"frozen": []}, "nothing is frozen now")


@app.command()
def lock(files: Files = None, json: Json = False) -> None:
    """Make governance files read-only, for every agent. Default: AGENTS.md, CODEOWNERS and their like."""
    with as_person() as (control, root, person):
        done = freeze.lock(control.home, root, [inside(root, file) for file in files or ()])
        control.act("repo.lock", person, str(root), files=done)
    lines = [f"locked {path}" for path in done] or ["there is no governance file; name the files to lock"]
    report(json, {"locked": done}, *lines)


@app.command()
def unlock(files: Files = None, json: Json = False) -> None:
    """Give locked files their mode back. Default: all."""
    with as_person() as (control, root, person):
        done = freeze.unlock(control.home, root, [inside(root, file, present=False) for file in files or ()])
        control.act("repo.unlock", person, str(root), files=done)
    report(json, {"unlocked": done}, "\n".join(f"unlocked {path}" for path in done) or "nothing is locked")


@app.command()
def status(json: Json = False) -> None:
    """Show what is set up, frozen and locked. Exit 1 if a protected file has changed."""
    root = git.require_root(Path.cwd())
    with Control() as control:
        is_set_up = records.adopted(control, root) is not None
        protection = freeze.of(control.home, root)
    broken = {each.path: each.message for each in freeze.in_working_tree(protection, root)}
    lists = {"frozen": [*protection.digests], "locked": [*protection.locks], "halted": protection.halted}
    report(
        json,
        {"set_up": is_set_up, **lists, "changed": broken},
        "the gate is set up" if is_set_up else "the gate is not set up: run `holdwire repo init`",
        f"frozen files: {len(protection.digests):,}" if protection.globs else "nothing is frozen",
        f"locked: {', '.join(protection.locks)}" if protection.locks else "nothing is locked",
        *(f"{path}: the next edit by an agent waits for a person" for path in protection.halted),
        *(f"{path}: {message}" for path, message in broken.items()),
    )
    raise typer.Exit(bool(broken))


@app.command()
def write(
    path: Path,
    expect: Annotated[str, typer.Option(help="The file's present SHA-256, or `absent`.")],
    json: AlwaysJson = True,
) -> None:
    """Write standard input to a file, only if it is unchanged. Prints a receipt; exit 1 on a conflict."""
    try:
        print_json(broker.write(path, sys.stdin.buffer.read(), expect, by="command"))
    except broker.Conflict as conflict:
        warn(f"conflict: {conflict}")
        raise typer.Exit(1) from conflict
