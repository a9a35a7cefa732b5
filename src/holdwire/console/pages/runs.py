"""Runs: what each unattended run in the sandbox did."""

from holdwire.console.paging import paged
from holdwire.console.view import Names, View
from holdwire.doors.sandbox import runs


async def listed(view: View) -> Names:
    control = view.server.control
    found = [] if view.masked else reversed(runs.table(control).all().values())
    page = paged(view, "runs", found, lambda run: f"{run.command} {run.workspace}", 5)
    return {"page": page, "pending": control.holds.pending_ids()}


REGIONS = {"runs/list": listed}
