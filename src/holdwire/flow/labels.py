"""Which files and variables hold a secret, and how it came to be in each."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct, structs

from holdwire.analysis import decoys
from holdwire.analysis.secrets import UNSCANNED, About, is_fixture, is_secret_file
from holdwire.analysis.secrets.formats import service_named
from holdwire.analysis.secrets.names import is_secret_name
from holdwire.model import Place

_CHAIN = 8


class Load(Struct, frozen=True, array_like=True):
    """A secret that data holds."""

    about: About
    chain: tuple[str, ...] = ()  # the files that it passed through since its source
    doubt: bool = False  # it lies in a folder that was taken, perhaps with exclusions
    stale: bool = False  # it may have been taken out since, which only the disk can tell

    def through(self, step: str) -> "Load":
        chain = (*self.chain, step)
        return structs.replace(self, chain=chain if len(chain) <= _CHAIN else (*chain[:3], "…", *chain[-4:]))

    @property
    def weight(self) -> tuple[bool, ...]:
        return not self.doubt, bool(self.about.decoy), not self.stale, self.about != UNSCANNED

    def __str__(self) -> str:
        about = self.about
        if about.decoy:
            what = f"the decoy {about.decoy}, planted in {about.source}"
        elif about.kind == "file":
            what = f"the secret file {about.source}"
        elif about.kind == "environment":
            what = f"the variable {about.name}" if about.name else "the whole environment"
        elif about == UNSCANNED:
            what = "more than can be searched for secrets"
        else:
            what = about.name or f"a secret ({about.kind})"
            what += f" from {about.source}" if about.source else ""
        return " → ".join((what, *self.chain))


TOO_MUCH = Load(UNSCANNED, doubt=True)


class Labels:
    """Loads by carrier: an absolute path or `env:NAME`."""

    __slots__ = ("_below", "loads")

    def __init__(self) -> None:
        self.loads: dict[str, Load] = {}
        self._below: dict[str, set[str]] = {}  # by folder

    def put(self, carrier: str, load: Load | None) -> None:
        if load:
            self.loads[carrier] = load
            for folder in _folders(carrier):
                self._below.setdefault(folder, set()).add(carrier)
        elif self.loads.pop(carrier, None):
            for folder in _folders(carrier):
                self._below[folder].discard(carrier)

    def of(self, carrier: str) -> Iterator[Load]:
        """The loads of a carrier itself, and of the folders that it was copied with."""
        if self.loads:
            if load := self.loads.get(carrier):
                yield load
            for folder in _folders(carrier):
                if (load := self.loads.get(folder)) and not load.doubt:
                    yield load

    def below(self, folder: str) -> Iterator[tuple[str, Load]]:
        return ((path, self.loads[path]) for path in self._below.get(folder, ()))


def _folders(path: str) -> Iterator[str]:
    while path.count("/") > 1:
        path = path.rpartition("/")[0]
        yield path


def carried(carrier: str, place: Place, labels: Sequence[Labels], index: decoys.DecoyIndex) -> Iterator[Load]:
    """The loads of a file or variable, by its name and its labels."""
    yield from (load for each in labels for load in each.of(carrier))
    if carrier == "env:*":
        yield Load(About("environment"))
    elif carrier.startswith("env:"):
        if is_secret_name(name := carrier[4:]):
            yield Load(About("environment", name, service=service_named(name)))
    else:
        if decoy := index.places.get(carrier):
            yield Load(decoys.describe(decoy))
        if is_secret_file(carrier) and not is_fixture(carrier, place.workspace):
            yield Load(About("file", source=carrier))


def held(folder: str, place: Place, labels: Sequence[Labels], index: decoys.DecoyIndex) -> Iterator[Load]:
    """The same for all that lies in a folder."""
    if folder in (place.home, "/", "/etc", "/root", "/home"):
        yield Load(About("file", source=folder.rstrip("/") + "/…"), doubt=True)
    if index.places or any(each.loads for each in labels):
        yield from (load for _, load in inside(folder, place, labels, index))


def gravest(loads: Iterable[Load]) -> Load | None:
    return max(loads, key=lambda load: load.weight, default=None)


def inside(
    carrier: str, place: Place, labels: Sequence[Labels], index: decoys.DecoyIndex
) -> Iterator[tuple[str, Load]]:
    """What a folder or a pattern takes along."""
    folder, pattern = carrier, ""
    if "*" in carrier or "?" in carrier:
        folder, pattern = posixpath.dirname(carrier.replace("?", "*").partition("*")[0]), carrier
    # A project is often sent whole, less what is ignored; a folder that the agent filled is not.
    doubt = place.workspace == folder and not pattern
    for path, load in (item for each in labels for item in each.below(folder)):
        if not pattern or _matches(path, pattern):
            yield path, structs.replace(load, doubt=doubt or load.doubt)
    for path, decoy in index.places.items():
        if path.startswith(folder.rstrip("/") + "/") and (not pattern or _matches(path, pattern)):
            yield path, Load(decoys.describe(decoy), doubt=True)


def _matches(path: str, pattern: str) -> bool:
    """As a shell would: part by part, a leading dot spelt out, and a folder with all that it holds."""
    parts, wanted = path.split("/"), pattern.split("/")
    return len(parts) >= len(wanted) and all(
        fnmatchcase(part, want) and (want[:1] == "." or part[:1] != ".")
        for part, want in zip(parts, wanted, strict=False)
    )
