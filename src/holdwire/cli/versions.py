"""`holdwire policy versions`, `diff`, `apply`, `rollback` and `hold-mode`, here or on a server."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from holdwire import policy
from holdwire.cli import choices, group, output, remote
from holdwire.cli.options import Json, Note, Server
from holdwire.policy.reader import read_text
from holdwire.state import Control, enrolment
from holdwire.state import versions as history
from holdwire.state.caller import require_person
from holdwire.state.versions import Version

app = group()

File = Annotated[Path, typer.Argument(help="A policy.")]


class Switch(StrEnum):
    on = "on"
    off = "off"


@app.command()
def versions(server: Server = None, json: Json = False) -> None:
    """List the versions that the policy in force has had."""
    if server:
        found = remote.reader(server).get("/v1/policy/versions", list[Version])
    else:
        with Control() as control:
            found = control.versions.all()
    if json:
        output.print_json(found)
    elif not found:
        output.say("No policy has been applied yet.")
    else:
        rows = ((v.number, output.clock(int(v.time * 1e6)), v.by, v.note) for v in found)
        output.table(("version", "time", "by", "note"), rows)


@app.command()
def diff(file: File, server: Server = None, json: Json = False) -> None:
    """Show how a file differs from the policy in force."""
    text = read_text(file)
    if server:
        changes = remote.reader(server).post("/v1/policy/diff", {"text": text}, dict[str, str])["diff"]
    else:
        with Control() as control:
            changes = history.diff(control.versions.text(), text)
    output.report(json, {"diff": changes}, changes or "There is no difference.")


@app.command()
def apply(
    file: File,
    note: Note = "",
    server: Server = None,
    json: Json = False,
) -> None:
    """Put a policy in force. The one that it replaces is kept as a version."""
    text = policy.load(file).text
    if server:
        version = remote.operator(server).post("/v1/policy", {"text": text, "note": note}, Version)
    else:
        with Control() as control:
            version = control.versions.submit(text, require_person(control), note)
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
        operator = remote.operator(server)
        preview = operator.post("/v1/policy/diff", {"number": number}, dict[str, str])
        changes = preview.pop("diff")
        version = operator.post("/v1/policy/rollback", {"number": number, **preview}, Version)
    else:
        with Control() as control:
            before = control.versions.text()
            version = control.versions.roll_back(number, require_person(control), history.base_of(before))
        changes = history.diff(before, version.text)
    done = f"Version {number} is in force again, as version {version.number}."
    output.report(json, version, f"{changes}\n{done}".lstrip())


@app.command()
def hold_mode(
    switch: Annotated[Switch, typer.Argument(case_sensitive=False)], server: Server = None, json: Json = False
) -> None:
    """Off records holds and lets them run. Denials stand, as do holds from containment, errors or limits."""
    if server:
        remote.operator(server).post("/v1/hold-mode", {"on": switch is Switch.on}, object)
    else:
        with Control() as control:
            enrolment.require_own_policy(control.home)
            control.set_hold_mode(switch is Switch.on, require_person(control))
    output.report(json, {"hold_mode": switch is Switch.on}, f"Hold mode is {switch}.")
