"""`holdwire allow`: vouch for packages by name, as an edit to the policy."""

from functools import reduce
from pathlib import Path
from typing import Annotated

import typer

from holdwire.analysis.packages.names import VALID, canonical
from holdwire.cli import homes
from holdwire.cli.options import Json
from holdwire.cli.output import report
from holdwire.errors import HoldwireError
from holdwire.policy.edit import allow_package
from holdwire.policy.files import edit_file

_HELP = "write `--pypi NAME` or `--npm NAME`"


def allow(
    packages: Annotated[
        list[str] | None, typer.Argument(help="Packages as `pypi:NAME` or `npm:NAME`.")
    ] = None,
    pypi: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A Python package.")] = None,
    npm: Annotated[list[str] | None, typer.Option(metavar="NAME", help="An npm package.")] = None,
    policy: Annotated[Path | None, typer.Option(help="The policy file to edit. Default: your own.")] = None,
    json: Json = False,
) -> None:
    """Allow a package by name."""
    given = [
        *(packages or ()),
        *(f"pypi:{name}" for name in pypi or ()),
        *(f"npm:{name}" for name in npm or ()),
    ]
    if not (allowed := list(dict.fromkeys(map(_package, given)))):
        raise HoldwireError("no package was named", help=_HELP)

    def change(text: str) -> str:
        return reduce(allow_package, allowed, text)

    with homes.acting() as (control, person):
        if policy:
            edit_file(control.home, policy, change)
            control.act("policy.edit", person, str(policy.absolute()), allowed=allowed)
        elif (after := change(before := control.versions.text())) != before:
            control.versions.apply(after, person, f"allow {', '.join(allowed)}")
        path = policy or control.versions.path
    report(json, {"allowed": allowed, "policy": path}, f"allowed {', '.join(allowed)} in {path}")


def _package(given: str) -> str:
    prefix, _, name = given.partition(":")
    for ecosystem, valid in VALID.items():
        if prefix.lower() == ecosystem:
            if not valid.fullmatch(name):
                raise HoldwireError(
                    f"`{name}` is no {ecosystem} package name", help="give the name alone, with no version"
                )
            return f"{ecosystem}:{canonical(ecosystem, name)}"
    raise HoldwireError(f"`{given}` names no ecosystem", help=_HELP)
