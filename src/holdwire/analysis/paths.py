"""Where a path lies: the workspace, a temp folder, home, the system, a device or Holdwire's own files."""

import errno
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from holdwire.model import Place, Target, Zone

# Stands for a part of a path or word that only running the command would reveal.
UNKNOWN = "\ufffc"

_TEMP = (
    "/tmp/", "/var/tmp/", "/dev/shm/", "/private/tmp/", "/private/var/tmp/", "/var/folders/",
    "/private/var/folders/", tempfile.gettempdir().rstrip("/") + "/",
)  # fmt: skip
_SYSTEM = frozenset(
    {"", "bin", "boot", "etc", "lib", "lib32", "lib64", "libx32", "opt", "private", "proc", "run", "sbin",
     "snap", "sys", "usr", "var", "System", "Library", "Applications", "nix"}
)  # fmt: skip
_UNNAMED = "/unnamed-workspace"  # relative paths lie in it, and no real absolute one does
_HOMES = ("home", "root", "Users")
_DRIVE = re.compile(r"([A-Za-z]):(?:[\\/]|$)")
_WINDOWS_SYSTEM = re.compile(r"/[A-Z]:(?:$|/(?i:windows|program ?(?:files[^/]*|data))(?:/|$))")

# Each client's hook settings, at user, project and machine level, and Holdwire's policy files. Letter case
# is ignored, as it is on the default file systems of macOS and Windows.
SETTINGS = (
    ".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json", ".codex/config.toml",
    ".codex/requirements.toml", ".cursor/hooks.json", ".gemini/settings.json", ".gemini/config/hooks.json",
    ".agents/hooks.json", ".copilot/hooks", ".copilot/config.json", ".copilot/settings.json", ".github/hooks",
    ".github/copilot/settings.json", ".github/copilot/settings.local.json", "etc/claude-code", "etc/codex",
    "etc/cursor", "etc/gemini-cli", "etc/github-copilot", "application support/claudecode",
    "program files/claudecode", "holdwire.yaml", "site-packages/holdwire", "uv/tools/holdwire",
    "pipx/venvs/holdwire", "bin/holdwire", "bin/holdwire-hook",
)  # fmt: skip
_GUARDED = re.compile("/(?:" + "|".join(map(re.escape, SETTINGS)) + ")(?:/|$)")
_GUARDED_PARTS = [name.split("/") for name in SETTINGS]
_SETTINGS_FOLDERS = (".claude", ".codex", ".cursor", ".gemini", ".copilot", ".agents")
_PROCESS_FOLDER = re.compile(r"/proc/[^/]+/(root|cwd)/(.*)")


def place(cwd: str, state: str, live: bool, guarded: tuple[str, ...] = ()) -> Place:
    """Where a session that begins in `cwd` runs. Its workspace is the repository around it, or `cwd`."""
    home = _posix(os.path.expanduser("~"))
    # Where this process runs says nothing of recorded or remote calls.
    here = _posix(os.getcwd()) if live else "/"
    cwd = _join(_posix(cwd) or (here if live else _UNNAMED), here, home)
    state = _posix(state)
    if live:
        cwd, home, state = _real(cwd), _real(home), _real(state)
        guarded = tuple(_real(_posix(path)) for path in guarded)
    workspace = folder = cwd
    while live and _can_be_workspace(folder, home):
        if os.path.lexists(folder + "/.git"):
            workspace = folder
            break
        folder = posixpath.dirname(folder)
    if live:
        guarded += _linked_settings(home) + _linked_settings(workspace)
    return Place(cwd, workspace if _can_be_workspace(workspace, home) else "", home, state, live, guarded)


def target(raw: str, place: Place, cwd: str = "", *, follow: bool = True) -> Target:
    """A path as an absolute target. A symlink is judged by where it points, unless `follow` is off."""
    path = str(absolute(raw, place, cwd))  # a subclass, such as a branch's folder, could not be recorded
    in_proc = path.startswith("/proc/")
    if in_proc and (door := _PROCESS_FOLDER.match(raw if raw[0] == "/" else path)):
        return target(("/" if door[1] == "root" else "./") + door[2], place, cwd, follow=follow)
    found = zone(path, place)
    if place.live and found not in ("guard", "device") and not in_proc:
        if ".." not in raw and not _has_link(path, place.cwd):
            real = path
        else:
            # `link/..` is above where the link points, so `..` is not tidied away first.
            spelt = _join(_posix(raw), cwd or place.cwd, place.home, tidy=False)
            folder, _, name = spelt.rpartition("/")
            whole = follow or name in ("", ".", "..")
            real = _real(spelt) if whole else _real(folder or "/").rstrip("/") + "/" + name
        if real != path:
            return Target("path", real, zone=zone(real, place), link=path)
    return Target("path", path, "", found)


def absolute(raw: str, place: Place, cwd: str = "") -> str:
    """A path made absolute by its text alone."""
    return _join(_posix(raw) if raw[1:2] == ":" else raw, cwd or place.cwd, place.home)


def zone(path: str, place: Place) -> Zone:
    """The zone of an absolute path."""
    inside = path + "/"
    lower = path.lower()
    named = (
        "/." in lower or "holdwire" in lower or "/etc/" in lower or "claudecode" in lower
    ) and _GUARDED.search(lower)
    if named or inside.startswith(place.state + "/") or path in place.guarded:
        return "guard"
    if place.workspace and inside.startswith(place.workspace + "/"):
        return "outside" if "/.git/" in inside else "workspace"
    if inside.startswith(place.home + "/"):
        return "home"
    if inside.startswith(_TEMP):
        return "temp"
    top = inside.split("/", 2)[1]
    if top == "dev":
        return "device"
    if top in _SYSTEM or _WINDOWS_SYSTEM.match(path):
        return "system"
    return "home" if top in _HOMES or path[2:9].lower() == ":/users" else "outside"


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder + "/")


def entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """What a folder holds. Nothing, if it cannot be read."""
    with suppress(OSError, ValueError), os.scandir(folder) as found:
        yield from found


def is_pattern(path: str) -> bool:
    return "*" in path or "?" in path or "[" in path


def in_state(path: str, place: Place) -> bool:
    """Whether a path, or something that it matches as a pattern, lies in Holdwire's home."""
    if (path + "/").lower().startswith(place.state.lower() + "/"):
        return True
    parts, state = path.split("/"), place.state.split("/")
    return len(parts) >= len(state) and is_pattern(path) and all(map(fits, state, parts))


def holds_state(path: str, place: Place) -> bool:
    """Whether a folder has Holdwire's home somewhere below it."""
    return place.state.startswith(path.rstrip("/") + "/")


def holds_settings(path: str) -> bool:
    """Whether a path is a client's settings folder, which cannot go without taking the hooks along."""
    name = path.rpartition("/")[2].lower()
    if name[1:2].isalpha() and is_pattern(name):
        return any(fits(folder, name) for folder in _SETTINGS_FOLDERS)
    return name in _SETTINGS_FOLDERS or path.endswith("/.gemini/config")


def matches_settings(pattern: str, place: Place) -> bool:
    """Whether a shell pattern reaches a client's hook settings or a policy file."""
    parts = pattern.lower().split("/")
    for guarded in _GUARDED_PARTS:
        tail = parts[-len(guarded) :]
        # The telling part of the name must be begun, or every `*.yaml` and `bin/*` would count.
        spelt = tail[0][:2] == guarded[0][:2] if guarded[0][0] == "." else tail[-1][:2] == guarded[-1][:2]
        if len(tail) == len(guarded) and spelt and all(map(fits, guarded, tail)):
            return True
    return in_state(pattern, place)


def fits(name: str, pattern: str) -> bool:
    """Whether the shell would expand a pattern to this name."""
    return len(pattern) < 256 and fnmatchcase(name, pattern) and (name[:1] != "." or pattern[:1] == ".")


def workspace_at(folder: str) -> str:
    """The workspace of a command that starts in this folder on another machine."""
    return folder if _can_be_workspace(folder, "/root") else ""


@lru_cache(maxsize=256)
def _linked_settings(folder: str) -> tuple[str, ...]:
    """Where a folder's hook settings really lie, when they are links into a folder of dot files."""
    named = [f"{folder}/{name}" for name in SETTINGS if name[0] == "." or name == "holdwire.yaml"]
    return tuple(_real(path) for path in named if _has_link(path, folder))


def _can_be_workspace(folder: str, home: str) -> bool:
    parts = folder.split("/")
    if (home + "/").startswith(folder.rstrip("/") + "/") or (parts[1] in _HOMES[::2] and len(parts) < 4):
        return False
    if parts[1] == "etc" or folder in ("/root", "/dev", "/usr/bin", "/usr/lib", "/usr/local", "/var/lib"):
        return False
    return len(parts) > 2 or parts[1] not in _SYSTEM


def _posix(path: str) -> str:
    """`C:\\Users\\lee` becomes `/C:/Users/lee`, so that one set of rules serves every platform."""
    drive = _DRIVE.match(path)
    return f"/{drive[1].upper()}:{path[2:]}".replace("\\", "/") if drive else path


def _join(path: str, cwd: str, home: str, *, tidy: bool = True) -> str:
    first = path[:1]
    if first == "~":
        user, slash, rest = path.partition("/")
        folder = home if user == "~" else "/root" if user == "~root" else "/home/" + user[1:]
        path = folder + slash + rest
    elif first != "/":
        path = f"{cwd}/{path}"
    if tidy and ("/." in path or "//" in path or path[-1] == "/"):
        return "/" + posixpath.normpath(path).lstrip("/")
    return path


def _real(path: str) -> str:
    if len(path) > 4096 or "\0" in path or path[2:3] == ":":
        return path
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):
        return path


def _has_link(path: str, real_folder: str) -> bool:
    """A quick look at only those parts of a path that lie below a folder known to be real."""
    end = len(real_folder) if path.startswith(real_folder + "/") else 0
    while end >= 0:
        end = path.find("/", end + 1)
        try:
            return bool(os.readlink(path if end < 0 else path[:end]))
        except OSError as error:
            if error.errno != errno.EINVAL:  # nothing is there, rather than something that is no link
                break
        except ValueError:
            break
    return False


def with_gaps(text: str) -> str:
    """Analysis's own words, with an ellipsis for each part that it does not know."""
    return text.replace(UNKNOWN, "…")
