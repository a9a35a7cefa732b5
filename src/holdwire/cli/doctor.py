"""`holdwire doctor` and `holdwire selftest`."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import typer

from holdwire.cli.options import Json
from holdwire.cli.output import print_json, say
from holdwire.doors.hooks import checks
from holdwire.doors.sandbox import bubblewrap
from holdwire.errors import HoldwireError
from holdwire.home import locate


def doctor(json: Json = False) -> None:
    """Run each installed hook as its client would, and check the policy, the ledger and the sandbox."""
    _examine(lambda home: [*checks.installed_hooks(home, Path.cwd()), _sandbox()], json)


def selftest(json: Json = False) -> None:
    """The checks of hooks and state without any client, on the hooks that `install` would write."""
    _examine(checks.own_hooks, json)


def _sandbox() -> checks.Diagnosis:
    try:
        bubblewrap.prove()
    except HoldwireError as error:  # only `holdwire run` needs it, and that refuses to start
        return checks.Diagnosis("warning", "sandbox", error.message, error.help)
    return checks.Diagnosis("ok", "sandbox", "`holdwire run` can confine a command here")


def _examine(hooks: Callable[[Path], Iterable[checks.Diagnosis]], json: bool) -> None:
    home = locate()
    if sys.platform == "win32":
        found = [checks.Diagnosis("warning", "hooks", "they do not run on Windows", "use WSL")]
    else:
        found = [checks.permissions(home), *hooks(home)]
    found += checks.state(home, Path.cwd())
    ok = all(check.status != "failed" for check in found)
    if json:
        print_json({"ok": ok, "checks": found})
    else:
        for check in found:
            say(f"{check.status:<8} {check.subject:<12} {check.detail}")
            if check.help:
                say(f"{'':<21} help: {check.help}")
    raise typer.Exit(0 if ok else 1)
