"""Finding and calling bubblewrap, which makes the namespaces and mounts."""

import fcntl
import os
import shutil
import subprocess

from holdwire.doors.sandbox.mounts import Mounts
from holdwire.errors import HoldwireError

# With `--as-pid-1`, `inside.py` is the first process. Root keeps its capabilities unless they are dropped.
_APART = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--as-pid-1", "--die-with-parent")
_NS_GET_USERNS = 0xB701


def find() -> str:
    if found := shutil.which("bwrap"):
        return found
    raise HoldwireError(
        "the sandbox needs bubblewrap, which is not installed, so nothing ran",
        help="install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`",
    )


def arguments(program: str, mounts: Mounts, cwd: str) -> list[str]:
    return [program, *_APART, *mounts.arguments(), "--chdir", cwd]


def mount_again(pid: int, path: str, source: str) -> bool:
    """Add a read-only mount to a running sandbox, by util-linux. With no source, it is an empty folder."""
    what = ("--bind", source) if source else ("--types", "tmpfs", "tmpfs")
    try:
        with open(f"/proc/{pid}/ns/mnt") as namespace, open(fcntl.ioctl(namespace, _NS_GET_USERNS)) as owner:
            enter = f"--user=/proc/self/fd/{owner.fileno()}", f"--mount=/proc/{pid}/ns/mnt"
            mount = "/bin/mount", "--no-mtab", "--no-canonicalize", "--read-only", *what, path
            command = ["nsenter", "--preserve-credentials", *enter, *mount]
            subprocess.run(
                command, env={"PATH": os.defpath}, pass_fds=[owner.fileno()], check=True, timeout=10
            )
    except (OSError, subprocess.SubprocessError):
        return False
    return True
