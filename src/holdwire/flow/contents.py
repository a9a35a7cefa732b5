"""Searching the files and folders that a call would send, within one budget for the whole call."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from holdwire.analysis.paths import entries
from holdwire.analysis.secrets import UNSCANNED, About, Known, is_fixture, is_secret_file, scan, sure
from holdwire.analysis.secrets.files import holds_credentials, values_in
from holdwire.analysis.secrets.scanner import Tally, search
from holdwire.flow.labels import TOO_MUCH, Load
from holdwire.model import Place

MOST_BYTES = 1 << 28
MOST_FILES = 50_000
MOST_STEPS = 10_000_000
STUCK_SECONDS = 20.0  # git may wait for ever, as on a named pipe, and waiting cannot be counted
_PIECE = 1 << 18
_OVERLAP = 1 << 14  # longer than any secret
_LEAST_COST = MOST_BYTES // MOST_FILES // 4  # of a piece, since opening a small file is work too
_MOST_SETTINGS = 500
_DEPENDENCIES = frozenset({"node_modules", "site-packages", "__pycache__"})  # their keys are not the user's
TEMPLATE = re.compile(r"\.(?:example|sample|template|dist)(?:\.\w+)?\Z")


class Contents:
    """One call's search. What it cannot finish is reported as `TOO_MUCH`, and never as clean."""

    def __init__(self, place: Place, known: Sequence[Known], key: bytes) -> None:
        self.place = place
        self._session, self._key = known, key
        self._bytes, self._files = MOST_BYTES, MOST_FILES
        self._tally = Tally()
        self._deadline = time.monotonic() + STUCK_SECONDS

    @property
    def seconds_left(self) -> float:
        """Until git counts as stuck. The search itself is bounded by its work alone."""
        return self._deadline - time.monotonic()

    @cached_property
    def _known(self) -> Sequence[Known]:
        """Also the values in the project's own secret files, so that anyone's copy of one is recognised."""
        names = [
            os.path.join(folder, entry.name)
            for folder in {self.place.workspace, self.place.cwd} - {""}
            for entry in islice(entries(folder), MOST_FILES)
        ]
        published = b"".join(start_of(path) for path in names if TEMPLATE.search(path))
        values = Known(self._key)
        for path in filter(self._is_named_secret, names):
            for name, value, host in islice(values_in(start_of(path)), _MOST_SETTINGS):
                if value not in published and not scan(value, self._session):
                    values.add(
                        values.marks(value), About("secret", name, path, hosts=(host,) if host else ())
                    )
        return (*self._session, values) if values.entries else self._session

    def _is_named_secret(self, path: str) -> bool:
        return is_secret_file(path) and not is_fixture(path, self.place.workspace)

    def of(self, path: str) -> Iterator[Load]:
        """The secrets in a file. Those in a folder are in doubt, as the command may leave files out."""
        if not os.path.isdir(path):
            yield from self._file(path)
            return
        folders = [path]
        while folders:
            for entry in entries(folders.pop()):
                self._files -= 1
                if self._files < 0:
                    yield TOO_MUCH
                    return
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _DEPENDENCIES and not entry.path.endswith("/.git/objects"):
                        folders.append(entry.path)
                elif load := next(self.taken_along(entry.path), None):
                    yield replace(load, doubt=True)
                    return

    def taken_along(self, path: str) -> Iterator[Load]:
        """The secrets in a file that the call does not name."""
        return self._unnamed(path, start_of(path) if is_secret_file(path) else b"", self._file(path))

    def added(self, path: str, text: bytes) -> Iterator[Load]:
        """The secrets in what commits add to a file."""
        return self._unnamed(path, text[:_PIECE], self.in_text(path, text))

    def _unnamed(self, path: str, start: bytes, found: Iterator[Load]) -> Iterator[Load]:
        load = None
        for load in found:
            # Taking a decoy along with its folder is carelessness, and no reason for a quarantine.
            yield replace(load, doubt=True) if load.about.decoy and load.about.source == path else load
        if not load and self._is_named_secret(path) and holds_credentials(start):
            # A `secrets.yaml` is as often a manifest that only refers to secrets.
            yield Load(About("file", source=path), doubt=path.endswith((".yaml", ".yml")))

    def in_text(self, path: str, text: bytes) -> Iterator[Load]:
        return self._search(path, (text[at : at + _PIECE] for at in range(0, len(text), _PIECE)))

    def _file(self, path: str) -> Iterator[Load]:
        with contextlib.suppress(OSError, ValueError):  # what cannot be read is judged by its name
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and status.st_size:
                with open(path, "rb") as file:
                    if status.st_size > self._bytes:
                        yield from self.in_text(path, file.read(_PIECE))
                        yield TOO_MUCH
                    else:
                        yield from self._search(path, iter(lambda: file.read(_PIECE), b""))

    def _search(self, path: str, pieces: Iterator[bytes]) -> Iterator[Load]:
        fixture, tail = is_fixture(path, self.place.workspace), b""
        for piece in pieces:
            self._bytes -= max(len(piece), _LEAST_COST)
            if self._bytes < 0 or self._tally.steps > MOST_STEPS:
                yield TOO_MUCH
                return
            for secret in sure(search(tail + piece, self._known, self._tally)):
                if secret.about is UNSCANNED:
                    yield TOO_MUCH
                elif secret.about.source:
                    yield Load(secret.about, () if secret.about.source == path else (path,))
                elif not fixture:
                    yield Load(replace(secret.about, source=path))
            tail = piece[-_OVERLAP:]


def start_of(path: str) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):  # not a pipe, which would never end
            with open(path, "rb") as file:
                return file.read(_PIECE)
    return b""
