"""Runs: what each unattended run in the sandbox did."""

from holdwire.console.paging import paged
from holdwire.console.view import Names, View
from holdwire.doors.sandbox import runs


def _text(run: runs.Run) -> str:
    return " ".join([run.command, run.workspace, run.agent, run.session, *run.hosts, *run.files])


async def listed(view: View) -> Names:
    control = view.server.control
    found = [] if view.masked else reversed(runs.table(control).all().values())
    return {"page": paged(view, "runs", found, _text, 5), "pending": control.holds.pending_ids()}


REGIONS = {"runs/list": listed}
