"""`holdwire allow`: vouch for hosts and packages by name, as an edit to the policy."""

from functools import reduce
from pathlib import Path
from typing import Annotated

import typer

from holdwire.analysis.packages.names import VALID, canonical
from holdwire.cli import homes
from holdwire.cli.options import Json
from holdwire.cli.output import report
from holdwire.errors import HoldwireError
from holdwire.policy.edit import allow_package, trust_host
from holdwire.policy.files import edit_file
from holdwire.policy.patterns import host_key

_HELP = "write a host such as `api.example.com`, or `--pypi NAME` or `--npm NAME`"


def allow(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Hosts, mail addresses, and packages as `pypi:NAME` or `npm:NAME`."),
    ] = None,
    pypi: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A Python package.")] = None,
    npm: Annotated[list[str] | None, typer.Option(metavar="NAME", help="An npm package.")] = None,
    policy: Annotated[Path | None, typer.Option(help="The policy file to edit. Default: your own.")] = None,
    json: Json = False,
) -> None:
    """Vouch for a host, with its subdomains, or for a package."""
    given = list(names or ())
    given += [f"pypi:{name}" for name in pypi or ()] + [f"npm:{name}" for name in npm or ()]
    packages = list(dict.fromkeys(filter(None, map(_package, given))))
    hosts = list(dict.fromkeys(_host(name) for name in given if not _package(name)))
    if not (allowed := hosts + packages):
        raise HoldwireError("no host or package was named", help=_HELP)

    def change(text: str) -> str:
        return reduce(allow_package, packages, reduce(trust_host, hosts, text))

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
    if (ecosystem := prefix.lower()) not in VALID:
        return ""
    if not VALID[ecosystem].fullmatch(name):
        raise HoldwireError(
            f"`{name}` is no {ecosystem} package name", "give the name alone, with no version"
        )
    return f"{ecosystem}:{canonical(ecosystem, name)}"


def _host(given: str) -> str:
    """A bare word is more likely a package, and as a host it would cover a whole top-level domain."""
    if "." not in given.strip("*.") and "::" not in given:
        raise HoldwireError(f"`{given}` is no host and names no ecosystem", help=_HELP)
    return host_key(given)
