"""`holdwire stop`."""

import sys

from holdwire.cli.options import Json
from holdwire.cli.output import report
from holdwire.home import locate

NAMES = {
    "server": "the server",
    "hooks": "the hooks' resident process",
    "sandbox": "the sandbox's resident process",
}


def stop(json: Json = False) -> None:
    """Stop the server and the resident processes, which start again when needed. No state is lost."""
    stopped = []
    if sys.platform != "win32":
        from holdwire.doors.hooks import launch
        from holdwire.server import process

        if process.stop(locate()):
            stopped.append("server")
        stopped += [door for door in ("hooks", "sandbox") if launch.stop(locate(), door)]
    names = " and ".join(NAMES[name] for name in stopped)
    report(json, {"stopped": stopped}, f"Stopped {names}." if stopped else "Nothing was running.")
