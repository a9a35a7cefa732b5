"""`holdwire repo`: detect, set up and run the repository gate."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from holdwire.cli import choices, group, output, repo_protect, repo_trust
from holdwire.cli.options import Base, Json
from holdwire.cli.output import print_json, say, warn
from holdwire.errors import HoldwireError
from holdwire.repo import changes, ci, git, records, setup
from holdwire.repo.changes import ChangeSet
from holdwire.repo.detect import detect
from holdwire.repo.engines.table import ENGINES, Stage
from holdwire.repo.view import FileTree
from holdwire.state import Control
from holdwire.text import counted, did_you_mean

if TYPE_CHECKING:
    from holdwire.repo.gate import GateReport

app = group()

Shape = Literal["text", "json", "lsp", "sarif"]
Format = Annotated[Shape, typer.Option("--format", help="How to print the diagnostics.")]
_FIX_ROUNDS = 5
_NOTHING = (
    "nothing has changed, so nothing can fail: --all reports old faults too",
    "nothing is staged, so nothing was checked: `git add` what you mean to commit",
)


@app.command("detect")
def show_detected(json: Json = False) -> None:
    """Show the kinds of project here, their engines, and the agents in use."""
    found = detect(Path.cwd())
    if json:
        print_json(found)
        return
    for stack in found.stacks:
        more = f" and {len(stack.projects) - 5} more" if len(stack.projects) > 5 else ""
        where = f", in {', '.join(stack.projects[:5])}{more}" if stack.projects else ""
        say(f"{stack.title}: {counted(stack.files, 'file')}{where}")
    for tool in found.engines:
        say(f"  {tool.name}: " + ("installed" if tool.installed else f"missing ({tool.install})"))
    if found.harnesses:
        say(f"agents: {', '.join(found.harnesses)}")
    if not found.stacks:
        say("no known kind of project is here; the checks for secrets still apply")


@app.command()
def init(
    undo: Annotated[bool, typer.Option("--undo", help="Take back what `init` did.")] = False,
    json: Json = False,
) -> None:
    """Write the missing settings, install the git hooks, and let agents' hooks run this project's engines."""
    with repo_protect.as_person() as (control, root, person):
        found = detect(root)
        done = setup.undo(control, root, person) if undo else setup.init(control, root, found, person)
    missing = [] if undo else [tool for tool in found.engines if not tool.installed]
    notes = (f"{tool.name} is not installed, and will not run: {tool.install}" for tool in missing)
    output.report(json, {"changes": done, "missing": missing}, *done or ["nothing to change"], *notes)


@app.command()
def run(
    stage: Annotated[Stage, typer.Argument(metavar="STAGE")],
    files: Annotated[
        list[Path] | None, typer.Argument(help="For post-edit. Default: all changed files.")
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Apply safe fixes, in post-edit.")] = False,
    base: Base = "",
    commit: Annotated[str, typer.Option(help="Check this commit, not the working tree.")] = "",
    pushed: Annotated[bool, typer.Option("--pushed", help="Read git's pre-push input.")] = False,
    old_too: Annotated[bool, typer.Option("--all", help="Report old faults too, in every file.")] = False,
    shape: Format = "text",
    json: Json = False,
) -> None:
    """Run a stage: post-edit, pre-commit, pre-push or ci. Exit 1 if the change introduced a fault."""
    from holdwire.repo import gate

    if (files or fix) and stage != "post-edit":
        raise HoldwireError("files and --fix are for the stage `post-edit`")
    if (base or commit or pushed) and stage not in ("pre-push", "ci"):
        raise HoldwireError("--base, --commit and --pushed are for the stages `pre-push` and `ci`")
    root = git.require_root(Path.cwd())
    failed = False
    with Control() as control:
        if stage == "post-edit":
            found = [_edited(root, files or [])]
        elif stage == "pre-commit":
            found = [changes.staged(root)]
        else:
            found = _shared(control, root, stage, base, commit, pushed)
        for change in found:
            report = gate.run(stage, change, control.home, old_too=old_too)
            for _ in range(_FIX_ROUNDS if fix else 0):
                if not (fixed := gate.apply_safe_fixes(report, change, control.home)):
                    break
                warn(f"applied safe fixes to {counted(fixed, 'file')}")
                change = changes.edited(root, change.paths)
                report = gate.run(stage, change, control.home, old_too=old_too)
            _print(report, change.new, "json" if json else shape)
            if not (change.paths or old_too or report.failed):
                warn(_NOTHING[stage == "pre-commit"])
            if records.note(control, root, report, "command", stage):
                warn(records.HALT)
            failed |= report.failed
    raise typer.Exit(failed)


def _edited(root: Path, files: list[Path]) -> ChangeSet:
    """A folder stands for the changed files in it."""
    folders = [file.resolve() for file in files if file.is_dir() and file.resolve().is_relative_to(root)]
    paths = [repo_protect.inside(root, file) for file in files if file.resolve() not in folders]
    if folders or not paths:
        everything = changes.since(root, git.commit(root, "HEAD"))
        if not files or root in folders:
            return everything
        paths += (path for path in everything.paths if any(map((root / path).is_relative_to, folders)))
    return changes.edited(root, list(dict.fromkeys(paths)))


def _shared(
    control: Control, root: Path, stage: str, base: str, commit: str, pushed: bool
) -> list[ChangeSet]:
    adopted = records.adopted(control, root)
    if pushed:
        return changes.pushed(root, adopted, sys.stdin)
    if commit and not git.commit(root, commit):
        raise HoldwireError(f"there is no commit `{commit}`")
    tip = commit or "HEAD"
    if base:
        start = changes.named_base(root, base, tip)
    elif stage == "pre-push":
        start = changes.usual_base(root, adopted, tip)
    elif not (start := ci.base(root, adopted, tip)):
        warn(ci.EVERYTHING)
    return [changes.since(root, start, commit and git.commit(root, commit))]


@app.command("format")
def convert(
    engine: Annotated[
        str,
        typer.Argument(
            help="The engine that wrote it, or `sarif` for any SARIF.", autocompletion=choices.engines
        ),
    ],
    files: Annotated[
        list[Path] | None, typer.Argument(help="For clang-format: the files it was given.")
    ] = None,
    shape: Format = "text",
    json: Json = False,
) -> None:
    """Convert an engine's output on standard input to text, LSP JSON or SARIF."""
    from holdwire.repo import gate
    from holdwire.repo.engines import readers

    known = ENGINES.get(engine.lower())
    if known is None and engine.lower() != "sarif":
        help = did_you_mean(engine, ENGINES) or f"use `sarif` or one of: {', '.join(ENGINES)}"
        raise HoldwireError(f"unknown engine `{engine}`", help=help)
    root = git.root_of(Path.cwd()) or Path.cwd()
    view, paths = FileTree(root), [repo_protect.inside(root, file) for file in files or ()]
    reading = readers.EngineRun(
        view, root, os.path.relpath(Path.cwd(), root), paths, known.unit if known else "utf-16"
    )
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    try:
        found = readers.read(known.reader if known else "sarif", engine.lower(), text, reading)
    except HoldwireError as error:
        raise HoldwireError(error.message, f"make it with `{known.command}`" if known else "") from error
    _print(gate.GateReport("post-edit", "", [], gate.tidy(found)), view, "json" if json else shape)


def _print(report: "GateReport", view: FileTree, shape: Shape) -> None:
    from holdwire.repo import report as shapes

    if shape == "json":
        print_json(shapes.plain(report))
    elif shape == "sarif":
        print_json(shapes.sarif(report, view))
    else:
        if shape == "lsp":
            print_json(shapes.lsp(report, view))
        else:
            for line in shapes.lines(report):
                say(line)
        if report.outcomes:
            (say if shape == "text" else warn)(shapes.summary(report))


app.add_typer(repo_protect.app)
app.add_typer(repo_trust.app)
