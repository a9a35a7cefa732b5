"""Starts and stops a resident process. A home has at most one for the hooks, and one for the sandbox.

Whoever wins the lock binds the socket and hands both to the new process. Hooks that race it wait in the
socket's queue, and the kernel frees the lock however that process ends.
"""

import contextlib
import hashlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from holdwire.errors import HoldwireError
from holdwire.home import open_home
from holdwire.runtime import locks
from holdwire.runtime.processes import end

FOLDER, SOCKET, LOCK, LOG = "hooks", "socket", "lock", "log"
_PACKAGE = Path(__file__).parents[2]
_GRACE = 5  # seconds that a stopping process gets before it is killed

# The process outlives the client that started it and serves other projects, so it inherits only these.
_INHERITED = (
    "HOLDWIRE_", "HOME", "USER", "PATH", "TMPDIR", "LANG", "LC_", "XDG_", "DISPLAY", "WAYLAND_DISPLAY",
    "DBUS_SESSION_BUS_ADDRESS", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME",
    "SSL_CERT_",
)  # fmt: skip
# `-I` keeps out a project's PYTHONPATH, but also the folder of `pip install --user`, so ours is added.
_BOOT = (
    "import sys; sys.argv[1] in sys.path or sys.path.insert(0, sys.argv[1]);"
    "from holdwire.doors.{door}.resident import main; main(*sys.argv[2:])"
)


def connect(home: str, stamp: str, door: str = FOLDER) -> socket.socket:
    """A connection to the resident process, started if need be. The relay's deadline bounds the wait."""
    folder = open_home(home) / door
    folder.mkdir(mode=0o700, exist_ok=True)
    os.chdir(folder)
    os.umask(0o077)
    with open(LOCK, "a") as lock:
        while True:
            connection = socket.socket(socket.AF_UNIX)
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                connection.connect(SOCKET)
                return connection
            connection.close()
            if locks.take(lock.fileno()):
                return _start(home, stamp, door, lock.fileno())
            time.sleep(0.01)


def _start(home: str, stamp: str, door: str, lock: int) -> socket.socket:
    os.ftruncate(lock, 0)
    Path(SOCKET).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, open(LOG, "wb") as log:
        listener.bind(SOCKET)
        listener.listen(socket.SOMAXCONN)
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(SOCKET)
        inherited = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        root, boot = str(_PACKAGE.parent), _BOOT.format(door=door)
        process = subprocess.Popen(
            [sys.executable, "-I", "-c", boot, root, stamp, sources(), str(listener.fileno()), str(lock)],
            env={**inherited, "HOLDWIRE_HOME": home},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(listener.fileno(), lock),
            start_new_session=True,
        )
    os.write(lock, str(process.pid).encode())
    return connection


def sources() -> str:
    """A digest that changes with any file of a package that runs from its source folder.

    An installed package is replaced whole, which the relay's stamp shows at far less cost.
    """
    digest = hashlib.sha256()
    folders = [] if _PACKAGE.parent.name in ("site-packages", "dist-packages") else [str(_PACKAGE)]
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):  # it is being edited
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.name == "__pycache__" or entry.name.startswith("."):
                    continue
                if entry.is_dir():
                    folders.append(entry.path)
                else:
                    status = entry.stat()
                    digest.update(b"%d %d %d " % (status.st_ino, status.st_size, status.st_ctime_ns))
    return digest.hexdigest()


def refusal(client: str, hook: str, error: Exception) -> bytes:
    """The relay's reply when it got none."""
    from holdwire.clients.catalogue import CLIENTS

    cause = error.message if isinstance(error, HoldwireError) else error
    reason = (
        f"Holdwire could not check this, so it was stopped: {cause}\n"
        "  remedy: ask the user to run `holdwire stop` and then `holdwire doctor` in their own terminal"
    )
    text, status = CLIENTS[client].refusal(hook, reason)
    return f"{status}{text}".encode(errors="replace")


def running(home: Path, door: str = FOLDER) -> int | None:
    """The id of the resident process, if there is one."""
    with contextlib.suppress(FileNotFoundError), open(home / door / LOCK) as lock:
        for _ in range(_GRACE * 100):  # the id is written just after the lock is taken
            if locks.take(lock.fileno(), shared=True):
                break
            if pid := os.pread(lock.fileno(), 32, 0):
                return int(pid)
            time.sleep(0.01)
    return None


def stop(home: Path, door: str = FOLDER) -> bool:
    """End the resident process and wait for it. False when there was none."""
    return end("the resident process", lambda: running(home, door), _GRACE)
