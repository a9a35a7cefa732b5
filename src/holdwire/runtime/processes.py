"""Stopping a process that a home has one of."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from holdwire.errors import HoldwireError


def end(name: str, running: Callable[[], int | None], grace: float) -> bool:
    """End the process that `running` finds and wait, killing it after `grace` seconds. False for none."""
    if (pid := running()) is None:
        return False
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        until = time.monotonic() + grace
        while time.monotonic() < until:
            if running() != pid:
                return True
            time.sleep(0.01)
    raise HoldwireError(f"{name} `{pid}` does not stop")
