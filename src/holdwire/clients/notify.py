"""Tells the person at the desktop that a call waits for them."""

import contextlib
import html
import subprocess
import sys

# The words are arguments to the script, never part of it.
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def notify(title: str, body: str) -> None:
    """Does nothing on a machine without a desktop: `holdwire holds` lists the call all the same."""
    if sys.platform == "darwin":
        command = ["osascript", "-e", _APPLESCRIPT, title, body]
    else:
        markup = html.escape(body, quote=False).replace("\\", "\\\\")
        command = ["notify-send", "--app-name=Holdwire", "--urgency=critical", "--", title, markup]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(command, capture_output=True, timeout=3, check=False)
