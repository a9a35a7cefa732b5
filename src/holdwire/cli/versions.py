"""`holdwire policy versions`, `diff`, `apply`, `rollback` and `hold-mode`, here or on a server."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from holdwire import policy
from holdwire.cli import choices, group, homes, output, remote
from holdwire.cli.options import Json, Note, Server
from holdwire.policy.reader import read_text
from holdwire.state import Control, enrolment
from holdwire.state import versions as history
from holdwire.state.versions import Version

app = group()

File = Annotated[Path, typer.Argument(help="A policy.")]


@app.command()
def versions(server: Server = None, json: Json = False) -> None:
    """List the versions that the policy in force has had."""
    found = homes.read(server, "/v1/policy/versions", list[Version], lambda own: own.versions.all())
    rows = ((v.number, output.clock(int(v.time * 1e6)), v.by, v.note) for v in found)
    output.listing(json, found, ("version", "time", "by", "note"), rows, "No policy has been applied yet.")


@app.command()
def diff(file: File, server: Server = None, json: Json = False) -> None:
    """Show how a file differs from the policy in force."""
    text = read_text(file)
    if server:
        changes = remote.reader(server).post("/v1/policy/diff", {"text": text}, dict[str, str])["diff"]
    else:
        with Control() as control:
            changes = history.diff(control.versions.in_force(), text)
    output.report(json, {"diff": changes}, changes or "There is no difference.")


@app.command()
def apply(file: File, note: Note = "", server: Server = None, json: Json = False) -> None:
    """Put a policy in force. The one that it replaces is kept as a version."""
    text = policy.load(file).text
    body = {"text": text, "note": note}
    version = homes.act(
        server, "/v1/policy", body, Version, lambda own, by: own.versions.submit(text, by, note)
    )
    output.report(json, version, f"Version {version.number} is in force.")


@app.command()
def rollback(
    number: Annotated[
        int, typer.Argument(help="As `holdwire policy versions` shows it.", autocompletion=choices.versions)
    ],
    server: Server = None,
    json: Json = False,
) -> None:
    """Put an earlier version in force again, and show what that changes."""
    if server:
        operator = homes.operator(server)
        preview = operator.post("/v1/policy/diff", {"number": number}, dict[str, str])
        changes = preview.pop("diff")
        version = operator.post("/v1/policy/rollback", {"number": number, **preview}, Version)
    else:
        with homes.acting() as (control, person):
            base, before = history.base_of(control.versions.text()), control.versions.in_force()
            version = control.versions.roll_back(number, person, base)
        changes = history.diff(before, version.text)
    done = f"Version {number} is in force again, as version {version.number}."
    output.report(json, version, f"{changes}\n{done}".lstrip())


@app.command()
def hold_mode(
    switch: Annotated[Literal["on", "off"], typer.Argument(case_sensitive=False)],
    server: Server = None,
    json: Json = False,
) -> None:
    """Off records holds and lets them run. Denials stand, as do holds from containment, errors or limits."""
    on = switch == "on"

    def here(control: Control, person: str) -> None:
        enrolment.require_own_policy(control.home)
        control.set_hold_mode(on, person)

    homes.act(server, "/v1/hold-mode", {"on": on}, object, here)
    output.report(json, {"hold_mode": on}, f"Hold mode is {switch}.")
