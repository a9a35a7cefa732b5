"""The sandbox's view of the file system, as a table of mounts, and its translation for bubblewrap."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from holdwire.analysis.paths import is_within
from holdwire.doors.sandbox.placeholders import Placeholders

# `shown` is read-only, `shared` is written through to the outside, and `private` to a folder of Holdwire's.
# `scratch` is an empty folder whose content ends with the run. `hidden` is empty and read-only.
Access = Literal["shown", "shared", "private", "scratch", "hidden"]
_WRITTEN = ("shared", "private")
_STRICTER = {"shared": ("shown", "hidden"), "shown": ("hidden",)}
_MOST_LINKS = 40


class Mount(NamedTuple):
    access: Access
    source: str = ""


class Mounts:
    """What no mount covers is shown. The nearest mount above a path decides."""

    def __init__(self, placeholders: Placeholders) -> None:
        self._placeholders = placeholders
        self._table = {"/": Mount("shown", "/")}
        self._links: dict[str, str] = {}  # on the way to what is mounted, with where each points
        self._protected_links: dict[str, str] = {}

    def access(self, path: str) -> Access:
        return self._table[self._point(path)].access

    def _point(self, path: str) -> str:
        while path not in self._table:
            path = path.rpartition("/")[0] or "/"
        return path

    @property
    def shared(self) -> tuple[str, ...]:
        return tuple(path for path, mount in self._table.items() if mount.access == "shared")

    def put(self, path: str, access: Access, source: str = "") -> None:
        """Mount at a path that only the user can have chosen."""
        real, links = _resolve(path)
        self._links |= links
        self._table[real] = Mount(access, source)

    def put_within(self, path: str, access: Access, source: str = "") -> None:
        """The same in a folder that the sandbox sees empty, whatever link has that name outside."""
        self._table[path] = Mount(access, source)

    def expose(self, path: str, access: Access = "shown") -> None:
        """Bring in what exists outside, unless by way of a link that an earlier run could have left."""
        if not os.path.exists(path):
            return
        real, links = _resolve(path)
        if all(self.access(link) != "shared" for link in links):
            self._links |= links
            if self.access(real) not in ("shared", access):
                self._table[real] = Mount(access, real)

    def hide(self, path: str) -> None:
        """Take a path out of sight. A repository's policy can ask for this, so it lifts no protection."""
        if not os.path.exists(path) or (real := os.path.realpath(path)) == "/":
            return
        if self.access(real) in ("shown", "shared") and self.access(os.path.dirname(real)) != "private":
            self._table[real] = Mount("hidden", "" if os.path.isdir(real) else os.devnull)
        for below in sorted(each for each in self._table if each.startswith(f"{real}/")):
            if self._table[below].access == "shown" and self.access(os.path.dirname(below)) not in _WRITTEN:
                del self._table[below]

    def protect(self, path: str, missing: str | None = None, *, hold_place: bool = True) -> None:
        """Make a shared path read-only. Where nothing is, an empty folder or a file of `missing` is put."""
        if not (hold_place or os.path.lexists(path)):
            return
        real, links = _resolve(path)
        self._protected_links |= {link: to for link, to in links.items() if self.access(link) == "shared"}
        if self.access(real) == "shared":
            while not os.path.isdir(above := os.path.dirname(real)) and os.path.lexists(above):
                real = above  # a file that could be replaced by a folder
            if hold_place:
                self._placeholders.hold(real, missing, self._point(real))
            if os.path.exists(real):
                self._table[real] = Mount("shown", real)

    def arguments(self) -> list[str]:
        table = dict(self._table)
        for path in [*self._table, *self._protected_links]:
            # A mount point cannot be renamed, but the folders above it could be, and then made anew.
            while (path := os.path.dirname(path)) not in table and self.access(path) in _WRITTEN:
                access, source = self._table[point := self._point(path)]
                table[path] = Mount(access, source + path.removeprefix(point))
        words, last = [], []
        for path, (access, source) in sorted(table.items()):
            if source:
                words += ["--bind" if access in _WRITTEN else "--ro-bind", source, path]
            else:
                words += ["--tmpfs", path]
                last += ["--remount-ro", path] if access == "hidden" else []
            if path == "/":
                words += ["--dev", "/dev", "--proc", "/proc"]
        for link, to in self._links.items():
            if self.access(link) == "scratch" and not any(is_within(each, link) for each in table):
                words += ["--symlink", to, link]
        return words + last

    def lapsed(self, pid: int) -> list[tuple[str, str]]:
        """The read-only mounts that have gone, with their sources. Replacing a file outside does that."""
        try:
            with open(f"/proc/{pid}/mountinfo", "rb") as listing:
                escaped = [line.split(b" ")[4] for line in listing]
        except OSError:  # it has just ended
            return []
        present = {re.sub(rb"\\(\d{3})", lambda found: bytes([int(found[1], 8)]), each) for each in escaped}
        return [
            (path, mount.source)
            for path, mount in self._table.items()
            if present and os.fsencode(path) not in present and self._is_guarding(path, mount)
        ]

    def _is_guarding(self, path: str, mount: Mount) -> bool:
        is_stricter = mount.access in _STRICTER.get(self.access(os.path.dirname(path)), ())
        return is_stricter and os.path.exists(path)

    def restore_links(self) -> Iterator[str]:
        """Nothing can be mounted on a link, so one that was replaced is put back afterwards."""
        for link, to in self._protected_links.items():
            if not (os.path.islink(link) and os.readlink(link) == to):
                with contextlib.suppress(FileNotFoundError):
                    set_aside(link)
                os.symlink(to, link)
                yield link


def set_aside(path: str) -> None:
    folder = os.path.dirname(path)
    os.chmod(folder, os.stat(folder).st_mode | 0o700)  # the run may have made it read-only
    os.rename(path, f"{path}.sandbox-{os.urandom(3).hex()}")


def _resolve(path: str) -> tuple[str, dict[str, str]]:
    """Where a path really is, and each link on the way."""
    real, rest, links = "/", path.split("/"), dict[str, str]()
    followed = 0
    while rest:
        step = os.path.normpath(f"{real.rstrip('/')}/{rest.pop(0)}")
        if followed < _MOST_LINKS and os.path.islink(step):
            followed += 1
            links[step] = os.readlink(step)
            real = "/" if links[step].startswith("/") else real
            rest[:0] = links[step].split("/")
        else:
            real = step
    return real, links
