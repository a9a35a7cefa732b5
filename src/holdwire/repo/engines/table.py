"""The kinds of project that the gate knows, and their engines. Another is one entry in `table.toml`."""

from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from holdwire.repo.diagnostic import Unit

Stage = Literal["post-edit", "pre-commit", "pre-push", "ci"]
STAGES: tuple[Stage, ...] = get_args(Stage)
WORKFLOWS = ".github/workflows/"


class Stack(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    kinds: tuple[str, ...]  # its files, as `kind_of` names them
    manifests: tuple[str, ...] = ()  # the names that mark a project's folder, or their suffixes


class Linter(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    stacks: tuple[str, ...]
    command: str  # the files follow it, unless it checks a whole project
    install: str
    reader: str = "sarif"
    first: Stage = "post-edit"  # the first stage that can wait for it
    settings: tuple[str, ...] = ()  # its own files; it runs in the nearest folder that has one
    marker: str = ""  # it runs only below this file, in that file's folder
    outermost: bool = False  # of several such folders it takes the top one, not the nearest
    whole: bool = False  # it checks the project, and takes no list of files
    reads: tuple[str, ...] = ()  # other files that change its findings
    heading: str = ""  # shows its settings inside one of those
    starter: str = ""  # what `repo init` writes as its first settings file
    flag: str = ""  # how to name its settings file, if it does not look for it
    warns: bool = False  # its own settings say which findings fail, so a warning stays one
    exits: tuple[int, ...] = (0, 1)  # the statuses of a run that finished
    unit: Unit = "points"  # what its columns count


class _Table(Struct, forbid_unknown_fields=True):
    stacks: dict[str, Stack]
    harnesses: dict[str, tuple[str, ...]]
    engines: list[Linter]
    targets: tuple[str, ...]
    protected: dict[str, tuple[str, ...]]
    hooks: dict[str, str]
    same: dict[str, str]


TABLE = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Table)
STACKS, HARNESSES = TABLE.stacks, TABLE.harnesses
SCRIPTS = STACKS["javascript"].kinds + STACKS["typescript"].kinds
ENGINES = {engine.name: engine for engine in TABLE.engines}
SETTINGS = frozenset({"holdwire-repo.yaml", *(name for engine in TABLE.engines for name in engine.settings)})
_NOT_DOCKER = (".dockerignore", ".md", ".py", ".go", ".json", ".rb", ".sh", ".txt", *SCRIPTS)


def is_setting(path: str) -> bool:
    return path.rpartition("/")[2] in SETTINGS


def kind_of(path: str) -> str:
    """A file's suffix, or a word for the files that go by their name or place."""
    name = path[path.rfind("/") + 1 :]
    suffix = name[name.rfind(".") :] if "." in name else ""
    if suffix in (".yml", ".yaml"):
        return "workflow" if path == WORKFLOWS + name else ".yaml"
    if "erfile" in name and suffix not in _NOT_DOCKER:
        parts = name.lower().replace("-", ".").split(".")
        if {"dockerfile", "containerfile"} & {parts[0], parts[-1]}:
            return "dockerfile"
    return suffix


def is_kubernetes(data: bytes) -> bool:
    """Whether YAML describes objects. A Helm template is no YAML yet."""
    text = b"\n" + data
    return b"\napiVersion:" in text and b"\nkind:" in text and b"\nmetadata:" in text and b"{{" not in text
