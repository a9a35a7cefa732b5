"""Finding and calling bubblewrap, which makes the namespaces and mounts."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

from holdwire.doors.sandbox import NEEDS_LINUX
from holdwire.errors import HoldwireError

# With `--as-pid-1`, `inside.py` is the first process. Root keeps its capabilities unless they are dropped.
APART = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--as-pid-1", "--die-with-parent")
_NS_GET_USERNS = 0xB701
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"


def require() -> str:
    """The program, if all that a sandbox needs is here."""
    if sys.platform != "linux":
        raise HoldwireError(*NEEDS_LINUX)
    if not find_spec("cryptography"):
        raise HoldwireError("the sandbox is not installed", help="install Holdwire with its extra `sandbox`")
    if found := shutil.which("bwrap"):
        return found
    raise HoldwireError(
        "the sandbox needs bubblewrap, which is not installed",
        help="install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`",
    )


def prove() -> None:
    """Raises unless a sandbox can be made here, with read-only files and processes of its own."""
    program = require()
    view = "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"
    trial = "/bin/sh", "-c", "test $$ = 1 && test ! -w /tmp"
    done = subprocess.run([program, *APART, *view, *trial], capture_output=True, text=True, check=False)
    if done.returncode:
        raise HoldwireError(f"a sandbox cannot be made: {done.stderr.strip()}", advice())


def advice() -> str:
    with contextlib.suppress(OSError), open(_APPARMOR) as switch:
        if switch.read().strip() == "1":
            path = os.path.realpath(require())
            profile = f'abi <abi/4.0>, profile holdwire-bwrap "{path}" flags=(unconfined) {{ userns, }}'
            return (
                "AppArmor restricts user namespaces here, as on Ubuntu 24.04. Allow them for bubblewrap:\n"
                f"    echo '{profile}' | sudo tee /etc/apparmor.d/holdwire-bwrap\n"
                "    sudo apparmor_parser -r /etc/apparmor.d/holdwire-bwrap"
            )
    return (
        "bubblewrap needs user namespaces: `user.max_user_namespaces` and `kernel.unprivileged_userns_clone`"
        " must not be 0 in `sysctl`, and a container must allow them"
    )


def mount_again(pid: int, path: str, source: str) -> bool:
    """Add a read-only mount to a running sandbox, by util-linux. With no source, it is an empty folder."""
    what = ("--bind", source) if source else ("--types", "tmpfs", "tmpfs")
    try:
        with open(f"/proc/{pid}/ns/mnt") as namespace, open(fcntl.ioctl(namespace, _NS_GET_USERNS)) as owner:
            enter = f"--user=/proc/self/fd/{owner.fileno()}", f"--mount=/proc/{pid}/ns/mnt"
            mount = "/bin/mount", "--no-mtab", "--no-canonicalize", "--options=ro,nodev,nosuid", *what, path
            command = ["nsenter", "--preserve-credentials", *enter, *mount]
            subprocess.run(
                command, env={"PATH": os.defpath}, pass_fds=[owner.fileno()], check=True, timeout=10
            )
    except (OSError, subprocess.SubprocessError):
        return False
    return True
