"""Which kinds of project a folder holds, and which engines and agents go with them. It runs only git."""

import os
import posixpath
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

from msgspec import Struct

from holdwire.repo import git
from holdwire.repo.engines import running
from holdwire.repo.engines.table import ENGINES, HARNESSES, STACKS, is_kubernetes, kind_of
from holdwire.repo.settings import VENDORED

_SKIPPED = frozenset({*VENDORED, ".git", "venv", "__pycache__"})
_PLAIN = {".md", ".json", ".css", ".html", ".png", ".svg"}.union(*(stack.kinds for stack in STACKS.values()))
_SNIFFED = 300  # YAML files whose start is read
_LIKELY = re.compile("k8s|kube|deploy|manifest")
_SEARCHED = 5  # projects of one kind in which to look for an engine


class Found(Struct, frozen=True):
    name: str
    title: str
    files: int
    projects: list[str]  # folders, outermost first
    engines: list[str]


class Tool(Struct, frozen=True):
    name: str
    installed: bool
    install: str
    settings: list[str]


class Detected(Struct, frozen=True):
    root: str
    stacks: list[Found]
    engines: list[Tool]
    harnesses: list[str]


def detect(folder: Path) -> Detected:
    kinds: defaultdict[str, list[str]] = defaultdict(list)
    folders: set[str] = set()
    describes_objects = cache(lambda path: is_kubernetes(_start(f"{folder}/{path}")))
    is_installed = cache(lambda name, home: bool(running.program(ENGINES[name], folder, home)))
    found = _conclude(folder, kinds, folders, describes_objects, is_installed)
    # The tracked files are done with while git still looks for the others, which takes it longer.
    for paths in filter(None, git.listings(folder) if git.root_of(folder) else [_walk(folder)]):
        _sort(paths, kinds, folders)
        found = _conclude(folder, kinds, folders, describes_objects, is_installed)
    return found


def _conclude(
    folder: Path,
    kinds: defaultdict[str, list[str]],
    folders: set[str],
    describes_objects: Callable[[str], bool],
    is_installed: Callable[[str, str], bool],
) -> Detected:
    candidates = sorted(kinds[".yaml"], key=lambda path: not _LIKELY.search(path))[:_SNIFFED]
    kinds["kubernetes"] = list(filter(describes_objects, candidates))
    joined = {kind: "\0" + "\0".join(paths) + "\0" for kind, paths in kinds.items()}

    def named(name: str, *, suffix: bool = False) -> list[str]:
        ending = name if suffix and name[0] == "." else "/" + name
        if f"{name}\0" not in joined.get(kind_of(name), ""):
            return []
        return [path for path in kinds[kind_of(name)] if path == name or path.endswith(ending)]

    # An engine for the user's own rules goes with no stack.
    engines = [each for each in ENGINES.values() if len(each.stacks) < len(STACKS) or named(each.marker)]
    stacks = []
    for name, stack in STACKS.items():
        manifests = [path for manifest in stack.manifests for path in named(manifest, suffix=True)]
        if (files := sum(len(kinds[kind]) for kind in stack.kinds)) or manifests:
            homes = {posixpath.dirname(path) or "." for path in manifests}
            projects = sorted(homes, key=lambda home: (len(home), home))
            used = [engine.name for engine in engines if name in engine.stacks]
            stacks.append(Found(name, stack.title, files, projects, used))
    tools = []
    for engine in engines:
        if searched := [s.projects[:_SEARCHED] or ["."] for s in stacks if engine.name in s.engines]:
            installed = any(is_installed(engine.name, home) for each in searched for home in each)
            settings = [path for name in engine.settings for path in named(name)]
            shared = [path for name in engine.reads if engine.heading for path in named(name)]
            settings += (p for p in shared if engine.heading.encode() in _start(f"{folder}/{p}", 1 << 20))
            tools.append(Tool(engine.name, installed, engine.install, settings))
    inner = "/" + "/\0/".join(folders) + "/"
    harnesses = [
        name
        for name, signs in HARNESSES.items()
        if any(
            (folder / sign).exists() or (f"/{sign}" in inner if sign[-1] == "/" else named(sign))
            for sign in signs
        )
    ]
    return Detected(str(folder), stacks, tools, harnesses)


def _sort(paths: list[str], kinds: defaultdict[str, list[str]], folders: set[str]) -> None:
    """Add files to their kinds. Most go by their suffix alone, which saves most of the time."""
    present, kept = None, False
    for path in paths:
        parent, _, name = path.rpartition("/")
        if parent != present:
            present, kept = parent, _SKIPPED.isdisjoint(parent.split("/"))
            if kept:
                folders.add(parent)
        if kept:
            suffix = name[name.rfind(".") :]
            kinds[suffix if suffix in _PLAIN else kind_of(path)].append(path)


def _walk(folder: Path) -> list[str]:
    found: list[str] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _SKIPPED]
        prefix = f"{parent}/".removeprefix(str(folder)).lstrip("/")
        found += (prefix + name for name in names)
    return found


def _start(path: str, size: int = 4096) -> bytes:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb", 0) as file:
        return file.read(size).removeprefix(BOM_UTF8)
