"""Hooks in a client's system-wide settings, which serve every user of a machine, each from their own home."""

import os
import pwd
import stat
import sys
from pathlib import Path

from holdwire.clients.catalogue import Client
from holdwire.doors.hooks import settings
from holdwire.errors import HoldwireError

# The relay looks `~` up in the list of accounts, because a project can change a hook's variables.
HOME = Path("~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share", "holdwire")


def file(client: Client, root: Path = Path("/")) -> Path:
    if not client.managed:
        raise HoldwireError(
            f"{client.title} has no managed settings", help="each user must install its hooks"
        )
    return root / client.managed.lstrip("/")


def install(client: Client, path: Path, wait: int) -> bool:
    """Whether the file changed. Every user can read what is made, whatever the umask."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)
    changed = settings.install(client, path, HOME, wait)
    path.chmod(stat.S_IMODE(path.stat().st_mode) | 0o444)
    return changed


def require_shared_installation() -> None:
    """Every user will run this code. So all must be able to read it, and none to change it for the others."""
    named = Path(sys.executable), settings.RELAY
    for path in sorted({each for end in (*named, *map(Path.resolve, named)) for each in (end, *end.parents)}):
        status = path.stat()
        is_sticky = status.st_mode & stat.S_ISVTX
        if status.st_uid not in (0, os.geteuid()) or (status.st_mode & 0o022 and not is_sticky):
            problem = "can be changed by other users than root"
        elif not status.st_mode & (stat.S_IROTH if path.suffix == ".py" else stat.S_IXOTH):
            problem = "is closed to other users"
        else:
            continue
        raise HoldwireError(
            f"this installation cannot serve every user: `{path}` {problem}",
            help="as root, install Holdwire and its Python in a shared folder, such as /opt/holdwire",
        )


def own_home() -> Path | None:
    """The home that managed hooks use for this user."""
    try:
        return Path(pwd.getpwuid(os.geteuid()).pw_dir, *HOME.parts[1:])
    except KeyError:
        return None


def serves_everyone(entries: dict[str, settings.Document]) -> bool:
    return any(str(HOME) in settings.command_of(entry) for entry in entries.values())


def is_installed(client: Client) -> bool:
    """Hooks of the user's own would then have each call decided twice."""
    try:
        return serves_everyone(settings.installed(client, settings.read(client, file(client))))
    except (HoldwireError, OSError):
        return False
