"""The `holdwire` command. Each command lives in a module that is imported only when it runs."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from holdwire import __version__
from holdwire.cli.commands import COMMANDS, JOBS
from holdwire.errors import HoldwireError
from holdwire.text import visible

# Plain help keeps `--help` quick; a traceback with local variables could show secrets.
_PLAIN: dict[str, Any] = {
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "add_completion": False,
}
COMPLETE = "_HOLDWIRE_COMPLETE"  # the variable by which a shell asks for completions


def group() -> typer.Typer:
    """A command with subcommands. Its help is its callback's, or else its summary in the table."""
    return typer.Typer(no_args_is_help=True, **_PLAIN)


class _LazyGroup(TyperGroup):
    """Lists commands from the table, and imports one only to run or complete it."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (_, summary) in COMMANDS.items():
            self.commands[name] = TyperCommand(name, help=summary)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args and args[0] in COMMANDS:
            self.commands[args[0]] = load(args[0])
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Typer would exit with 1, which here is an answer
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(141) from None


def load(name: str) -> Any:
    module, attribute = COMMANDS[name][0].split(":")
    found = getattr(import_module(f"holdwire.cli.{module}"), attribute)
    if not isinstance(found, typer.Typer):
        function, found = found, typer.Typer(**_PLAIN)
        found.command(name)(function)
    command = typer.main.get_command(found)
    command.name, command.help = name, command.help or COMMANDS[name][1]
    return command


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"holdwire {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN
)


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    """A firewall for AI agents: allow, hold or deny every tool call before it runs.

    The exit status is 0 for success, 1 when a check or a gate says no, and 2 for an error.
    """


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"cannot use `{error.filename2 or error.filename}`: {error.strerror.lower()}"
    return "the input is not text in UTF-8" if isinstance(error, UnicodeError) else str(error)


def fail(error: Exception) -> NoReturn:
    print(f"error: {visible(_cause(error), lines=True)}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    atexit.register(gc.freeze)  # collecting every module at the end would take a tenth of a short command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may have no arrow
    if COMPLETE in os.environ:
        from typer.completion import completion_init  # type: ignore[attr-defined]  # it has no `__all__`

        completion_init()
    try:
        app(prog_name="holdwire", complete_var=COMPLETE)
    except (HoldwireError, OSError, UnicodeError) as error:
        fail(error)
