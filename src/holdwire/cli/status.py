"""`holdwire status`."""

import time
from typing import Annotated

import typer
from msgspec.structs import replace

from holdwire.analysis import paths
from holdwire.cli import homes, output
from holdwire.cli.options import Json, Server
from holdwire.state import Control, enrolment
from holdwire.state.roster import AgentRow, Status, killed_sessions
from holdwire.text import counted, visible

_TRIAL = ":holdwire-doctor"  # in the names that `doctor` and `selftest` call under


def _local(control: Control) -> Status:
    found = homes.roster(control).status()
    if (enrolled := enrolment.load(control.home)) is None:
        return found
    from holdwire.edge.mirror import Mirror

    containment = Mirror(control, enrolled.url).containment()
    for agent, standing in containment.standings.items():
        found.agents.setdefault(agent, AgentRow()).standing = standing
    killed = killed_sessions(containment, control.killed.all())
    return replace(found, policy=f"from {enrolled.url}", hold_mode=containment.hold_mode, killed=killed)


def _line() -> str:
    """It reads no ledger, as a client asks for it many times a minute."""
    with Control() as control:
        left = (control.paused.get(paths.place("", str(control.home), True).workspace) or 0) - time.time()
        containment, waiting = control.containment(), control.holds.waiting()
    quarantined = list(containment.standings.values()).count("quarantined")
    parts = (
        left > 0 and f"paused for {int(left // 60) + 1} min",
        not containment.hold_mode and "hold mode off",
        quarantined and f"{counted(quarantined, 'agent')} quarantined",
        containment.killed and f"{counted(len(containment.killed), 'session')} killed",
        f"{counted(waiting, 'hold')} waiting",
    )
    return f"Holdwire: {', '.join(str(part) for part in parts if part)}"


def status(
    line: Annotated[bool, typer.Option("--line", help="One line on this machine, for a status bar.")] = False,
    server: Server = None,
    json: Json = False,
) -> None:
    """Show the recent agents, what is contained, the waiting holds and the policy in force."""
    if line:
        return output.report(json, {"line": (said := _line())}, said)
    found = homes.read(server, "/v1/status", Status, _local)
    if json:
        return output.print_json(found)
    output.say(f"server: {server}" if server else f"home: {found.home}")
    output.say(f"policy: {found.policy}")
    output.say(f"holds: {found.holds} waiting" + ("" if found.hold_mode else " (hold mode is off)"))
    for each in found.killed:
        whose, why = (
            f"`{each.agent}`" if each.agent else "any agent",
            f": {each.reason}" if each.reason else "",
        )
        output.say(visible(f"killed: session `{each.session}` of {whose}{why}"))
    agents = {
        name: row for name, row in found.agents.items() if _TRIAL not in name or row.standing != "normal"
    }
    if trials := len(found.agents) - len(agents):
        output.say(f"not listed: {counted(trials, 'trial agent')} of `holdwire doctor`")
    if not agents:
        hint = "" if trials else " `holdwire install` guards a coding agent."
        return output.say(f"No agent has made a call yet.{hint}")
    output.say()
    return output.table(
        ("agent", "standing", "ran", "waiting", "stopped", "would stop", "last call", "last session"),
        (
            (
                agent,
                f"{row.standing}: {row.reason}" if row.reason else row.standing,
                row.allow,
                row.hold,
                row.deny,
                row.would,
                output.clock(row.time) if row.time else "-",
                row.session or "-",
            )
            for agent, row in agents.items()
        ),
    )
