"""`holdwire move-in`."""

from holdwire.cli import output
from holdwire.cli.options import Json
from holdwire.doors.hooks import launch
from holdwire.errors import HoldwireError
from holdwire.home import database_url, open_home
from holdwire.server import process
from holdwire.state import Control
from holdwire.state.caller import user_name
from holdwire.text import counted


def move_in(json: Json = False) -> None:
    """Move this home's state and ledger into the new, shared database that HOLDWIRE_DATABASE_URL names."""
    home = open_home()
    if not database_url(home):
        raise HoldwireError("there is no shared database", "set HOLDWIRE_DATABASE_URL and HOLDWIRE_KEY")
    if process.running(home):
        raise HoldwireError("a server runs on this home", "`holdwire stop` ends it")
    from holdwire.state import moving  # late, as psycopg is an extra

    launch.stop(home)  # the next hook starts it again
    moved = moving.move_in(home)
    with Control(home) as control:
        control.act("control.move-in", user_name())
    counts = (
        counted(moved.sessions, "session"),
        counted(moved.holds, "hold"),
        counted(moved.records, "record"),
    )
    output.report(json, moved, f"Moved in: {', '.join(counts)}, and the policy, containment and tokens.")
