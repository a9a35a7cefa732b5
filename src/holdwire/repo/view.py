"""One state of a repository's files, told as the working tree with some files swapped for git's blobs."""

import contextlib
import os
import posixpath
import shutil
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path

from holdwire.repo import git
from holdwire.repo.diagnostic import FileText

_LINK = "120000"


def folders_above(path: str) -> Iterator[str]:
    """Nearest first. The root is the empty name."""
    while path:
        path = posixpath.dirname(path)
        yield path


class FileTree:
    def __init__(self, root: Path, overlay: Mapping[str, git.Blob | None] | None = None) -> None:
        self.root = root
        self.overlay = overlay or {}
        self._lock = threading.Lock()
        self._blobs: dict[str, bytes] = {}
        self._documents: dict[str, FileText] = {}

    @cached_property
    def files(self) -> list[str]:
        return list(filter(self.has, dict.fromkeys(chain(*git.listings(self.root), self.overlay))))

    @cached_property
    def modules(self) -> frozenset[str]:
        """Of the Python modules and packages, wherever they lie."""
        modules = (path for path in self.files if path.endswith((".py", ".pyi", ".pyx")))
        return frozenset(part.partition(".")[0] for path in modules for part in path.split("/"))

    def has(self, path: str) -> bool:
        if path in self.overlay:
            return self.overlay[path] is not None
        return os.access(f"{self.root}/{path}", os.F_OK, follow_symlinks=False)

    def is_plain(self, path: str) -> bool:
        """Whether it is a file, and no symlink: a link may lead out of the repository."""
        if path in self.overlay:
            return (blob := self.overlay[path]) is not None and blob.mode != _LINK
        return os.path.isfile(f"{self.root}/{path}") and not os.path.islink(f"{self.root}/{path}")

    def listing(self, folder: str) -> set[str]:
        """The paths directly in a folder."""
        found = {path for path in self.overlay if path.rpartition("/")[0] == folder}
        with contextlib.suppress(OSError):
            found.update(posixpath.join(folder, name) for name in os.listdir(self.root / folder))
        return {path for path in found if self.overlay.get(path, True)}

    def read(self, path: str) -> bytes | None:
        """As git would store it: a symlink's content is where it points."""
        if path not in self.overlay:
            whole = f"{self.root}/{path}"
            if os.path.islink(whole):
                return os.fsencode(os.readlink(whole))
            return Path(whole).read_bytes() if os.path.isfile(whole) else None
        if (blob := self.overlay[path]) is None:
            return None
        self.fetch([path])
        return self._blobs[blob.id]

    def fetch(self, paths: Collection[str]) -> None:
        """Get the blobs of these files with one call of git."""
        with self._lock:
            blobs = filter(None, map(self.overlay.get, paths))
            if missing := {blob.id for blob in blobs if blob.id not in self._blobs}:
                self._blobs |= git.contents(self.root, missing)

    def document(self, path: str) -> FileText:
        if path not in self._documents:
            outside = path.startswith(("/", "../"))
            self._documents[path] = FileText(b"" if outside else self.read(path) or b"")
        return self._documents[path]

    @contextlib.contextmanager
    def on_disk(
        self, paths: Collection[str], copied: Callable[[str], object], *, apart: bool
    ) -> Iterator[Path]:
        """A folder where an engine finds this state: the root itself, unless it differs or must stay `apart`.

        `paths`, the overlay, and their neighbours that are `copied` become real files. The rest are links
        into the working tree, so that installed packages and shared settings are found.
        """
        if not (self.overlay or apart):
            yield self.root
            return
        real = {*paths, *self.overlay}
        folders = {"", *(folder for path in real if self.has(path) for folder in folders_above(path))}
        self.fetch(real)
        with tempfile.TemporaryDirectory(prefix="holdwire-", ignore_cleanup_errors=True) as scratch:
            mirror = Path(scratch).resolve() / (self.root.name or "root")
            for folder in sorted(folders):
                (mirror / folder).mkdir()
                for path in self.listing(folder) - folders:
                    if not (self.is_plain(path) and (path in real or copied(path))):
                        os.symlink(self.root / path, mirror / path)
                    elif blob := self.overlay.get(path):
                        (mirror / path).write_bytes(self._blobs[blob.id])
                        (mirror / path).chmod(int(blob.mode, 8) & 0o777)
                    else:
                        shutil.copy(self.root / path, mirror / path)
            yield mirror
