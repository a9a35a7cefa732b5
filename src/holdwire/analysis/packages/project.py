"""What is already so on this machine: the packages that a project declares, and the indexes in use."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from holdwire.analysis import urls
from holdwire.analysis.packages import manifests
from holdwire.analysis.packages.names import Ecosystem, canonical
from holdwire.analysis.packages.specs import TABLE, Wanted
from holdwire.model import Place

LARGEST = 1 << 20  # bytes of one manifest

INDEX_VARIABLE = re.compile(
    r"(?P<pypi>(?:pip|uv)_(?:(?:extra_)?index_url|find_links|index|default_index)|pipenv_pypi_mirror|pdm_pypi_url)"
    r"|(?:p?npm|bun)_config_(?:\S+:)?registry|yarn_(?:npm_)?registry(?:_server)?",
    re.IGNORECASE,
)
_NPM_DEFINITIONS = (
    "node_modules/@npmcli/config/lib/definitions/definitions.js",
    "lib/utils/config/definitions.js",
)


def load(path: str, ecosystem: Ecosystem, read: manifests.Reader) -> Wanted | None:
    """What a file asks for: nothing if it is no plain file, and None if it is too large. Do not change it."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Wanted(ecosystem)
        if status.st_size > LARGEST:
            return None
        return _parse(path, ecosystem, read, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    except (OSError, ValueError):
        return Wanted(ecosystem)


@lru_cache(maxsize=256)
def _parse(path: str, ecosystem: Ecosystem, read: manifests.Reader, _version: tuple[int, ...]) -> Wanted:
    wanted = Wanted(ecosystem)
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        read(file.read(LARGEST), wanted)
    return wanted


def _load_all(paths: list[str], ecosystem: Ecosystem) -> Iterator[Wanted]:
    for path in paths:
        found = manifests.reader(path)
        if found and found[0] == ecosystem and (wanted := load(path, *found)):
            yield wanted


def _folders(place: Place) -> list[Path]:
    """The current folder and those above it, as far as the workspace goes."""
    if not (place.live and place.workspace):
        return []
    cwd, workspace = Path(place.cwd), Path(place.workspace)
    return [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(workspace)] or [workspace]


def _listing(folder: Path) -> tuple[frozenset[str], tuple[str, ...]]:
    """The Python distributions that are installed in a folder, and the manifests in it."""
    try:
        return _list(folder, folder.stat().st_mtime_ns)
    except (OSError, ValueError):
        return frozenset(), ()


@lru_cache(maxsize=64)
def _list(folder: Path, _version: int) -> tuple[frozenset[str], tuple[str, ...]]:
    names = os.listdir(folder)
    installed = (canonical("pypi", name.partition("-")[0]) for name in names if name.endswith(".dist-info"))
    return frozenset(installed), tuple(filter(manifests.reader, (f"{folder}/{name}" for name in names)))


def _manifests(place: Place) -> list[str]:
    folders = (listed for folder in _folders(place) for listed in (folder, folder / "requirements"))
    return [path for folder in folders for path in _listing(folder)[1]]


def uses(ecosystem: Ecosystem, name: str, place: Place) -> bool:
    """Whether the project declares a package, or has it installed already."""
    if any(name in wanted.names for wanted in _load_all(_manifests(place), ecosystem)):
        return True
    if ecosystem == "npm":
        return any(os.path.isfile(f"{folder}/node_modules/{name}/package.json") for folder in _folders(place))
    libraries = (
        library
        for folder in _folders(place)
        for environment in (".venv", "venv")
        for library in (folder / environment).glob("lib/python*/site-packages")
    )
    return any(name in _listing(library)[0] for library in libraries)


def declared(ecosystem: Ecosystem, place: Place) -> Wanted:
    """All that the project's manifests ask for, as they are on disk now."""
    whole = Wanted(ecosystem)
    for wanted in _load_all(_manifests(place), ecosystem):
        whole.update(wanted)
    return whole


def has_program(name: str, place: Place) -> bool:
    """Whether npx would find `name` among the project's own programs, and so fetch nothing."""
    return "/" not in name and any(
        os.path.isfile(f"{folder}/node_modules/.bin/{name}") for folder in _folders(place)
    )


def index_key(url: str) -> str:
    """One spelling for the URLs that name one index."""
    found = urls.target(url)
    return found.value.rstrip("/").removesuffix("/simple") if found else url


def usual_indexes(ecosystem: Ecosystem, place: Place) -> set[str]:
    """The keys of the indexes that an install would use anyway: built in, the user's and the project's."""
    usual = Wanted(ecosystem)
    usual.add_index(_BUILT_IN[ecosystem]())
    if place.live:
        usual.indexes |= declared(ecosystem, place).indexes
        settings = [os.path.join(place.home, path) for path in TABLE["machine"]["settings"]]
        for wanted in _load_all(settings, ecosystem):
            usual.indexes |= wanted.indexes
        for name, value in os.environ.items():
            if (match := INDEX_VARIABLE.fullmatch(name)) and bool(match["pypi"]) == (ecosystem == "pypi"):
                usual.add_index(value)
    return set(map(index_key, usual.indexes))


def on_default_site(service: str, host: str) -> bool:
    """Whether a host is on the site of a package manager's default index."""
    index = urls.target(_BUILT_IN[service]()) if service in _BUILT_IN else None
    return index is not None and urls.site(index.host) == urls.site(host)


# A package manager's own source says what its default index is. It is read as text, never run. Where it
# cannot be found, the default counts as a change like any other: a hold too many, never one too few.


@cache
def _built_in_pip() -> str:
    import sys
    import sysconfig
    from zipfile import Path as ZipPath

    wheels = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl")
    roots: list[Path | ZipPath] = [*map(ZipPath, wheels), Path(sysconfig.get_path("purelib"))]
    roots.append(Path(sys.base_prefix, "lib/python3/dist-packages"))
    sources = (root / "pip/_internal/models/index.py" for root in roots)
    return _first_in(sources, r"\nPyPI = PackageIndex\(\s*\"(\S+)\"")


@cache
def _built_in_npm() -> str:
    import shutil

    if not (program := shutil.which("npm")):
        return ""
    folder = Path(program).resolve().parent
    roots = folder.parent, folder / "node_modules/npm", folder.parent.parent / "npm"
    sources = (root / path for root in roots for path in _NPM_DEFINITIONS)
    return _first_in(sources, r"'registry', \{\s*default: '(\S+)'")


def _first_in(sources: Iterable[Any], pattern: str) -> str:
    found = (re.search(pattern, source.read_text("utf-8")) for source in sources if source.is_file())
    return next((match[1] for match in found if match), "")


_BUILT_IN = {"pypi": _built_in_pip, "npm": _built_in_npm}
