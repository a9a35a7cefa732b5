"""Finding an engine's program, and running it on one state of the repository."""

import os
import posixpath
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from holdwire.errors import HoldwireError
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.engines import readers
from holdwire.repo.engines.table import STACKS, Linter, is_kubernetes, is_setting, kind_of
from holdwire.repo.view import FileTree, folders_above

_BATCH = 500  # files on one command line
_LOCAL = ("node_modules/.bin", ".venv/bin", "venv/bin")
_QUIET = {"NO_COLOR": "1", "DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1"}


class Job(NamedTuple):
    engine: Linter
    folder: str
    files: list[str]


def claimed(engine: Linter, view: FileTree, paths: Iterable[str]) -> list[str]:
    """The files among these that an engine reads."""
    kinds = {kind for stack in engine.stacks for kind in STACKS[stack].kinds}
    return [
        path
        for path in paths
        if (kind := kind_of(path)) in kinds
        or (kind == ".yaml" and "kubernetes" in kinds and is_kubernetes(view.document(path).data))
        or (engine.whole and path.rpartition("/")[2] in (*engine.reads, *engine.settings))
    ]


def jobs(engine: Linter, view: FileTree, paths: list[str]) -> list[Job]:
    """One for each project of a monorepo that has some of these files."""
    names = (engine.marker,) if engine.marker else engine.settings
    homes: dict[str, str | None] = {}
    groups: dict[str, list[str]] = {}
    for path in paths:
        if (parent := posixpath.dirname(path)) not in homes:
            above = list(folders_above(path))[:: -1 if engine.outermost else 1]
            having = (f for f in above if any(view.has(posixpath.join(f, name)) for name in names))
            homes[parent] = next(having, None if engine.marker else "")
        if (home := homes[parent]) is not None:
            groups.setdefault(home, []).append(path)
    return [Job(engine, folder, files) for folder, files in groups.items()]


def program(engine: Linter, root: Path, folder: str = "") -> str | None:
    """The project's own copy, or else the one on the PATH or beside Holdwire."""
    above = folders_above(posixpath.join(folder, "_"))
    local = [f"{root / each}/{name}" for each in above for name in _LOCAL]
    system = [each for each in os.get_exec_path() if os.path.isabs(each)]
    path = os.pathsep.join([*local, *system, os.path.dirname(sys.executable)])
    return shutil.which(engine.command.partition(" ")[0], path=path)


def run(
    job: Job, executable: str, view: FileTree, seconds: float, begun: Callable[[], None] = lambda: None
) -> list[Diagnostic]:
    """Raises HoldwireError if the engine fails, which is not the same as finding faults."""
    engine, folder = job.engine, job.folder
    command = [executable, *shlex.split(engine.command)[1:]]
    if engine.flag and view.has(posixpath.join(folder, engine.settings[0])):
        command += (engine.flag, engine.settings[0])
    below = posixpath.join(folder, "")
    inside = [path for path in view.files if path.startswith(below)] if engine.whole else []
    files = [path for path in (claimed(engine, view, inside) or job.files) if view.is_plain(path)]
    if not files:
        return []

    def copied(path: str) -> bool:
        return is_setting(path) or path.rpartition("/")[2] in engine.reads

    found = []
    # An engine that builds the project leaves lock files and caches, so it gets a copy.
    with view.on_disk(files, copied, apart=engine.whole) as top:
        batches = [[]] if engine.whole else [files[at : at + _BATCH] for at in range(0, len(files), _BATCH)]
        for batch in batches:
            names = [posixpath.relpath(f"/{path}", f"/{folder}") for path in batch]
            operands = [f"./{name}" if name[0] in "-@" else name for name in names]
            status, output, errors = execute([*command, *operands], top / folder, seconds, begun)
            said = " ".join((errors or output).split())[:400].replace(str(top), str(view.root))
            failure = HoldwireError(f"`{engine.name}` ended with status {status}: {said}")
            text = output + errors if engine.reader == "msbuild" else output
            if status not in engine.exits or (status and not text.strip()):
                raise failure
            if engine.reader == "clang-format" and output.count("<?xml") < len(batch) > 1:
                # It passes over an empty or ignored file without a word, and names none.
                batches += (batch[: len(batch) // 2], batch[len(batch) // 2 :])
                continue
            reading = readers.EngineRun(view, top, folder, batch, engine.unit, engine.warns)
            read = readers.read(engine.reader, engine.name, text, reading)
            if status and not read:
                raise failure
            found += read
    return found


def execute(
    command: list[str], folder: Path, seconds: float, begun: Callable[[], None] = lambda: None
) -> tuple[int, str, str]:
    # In a git hook these name the real index, which an engine's own use of git must not touch.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | _QUIET
    try:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, start_new_session=True,
        )  # fmt: skip
    except OSError as error:
        raise HoldwireError(f"`{command[0]}` cannot start: {error.strerror}") from error
    with process:
        begun()
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as error:
            os.killpg(process.pid, signal.SIGKILL)
            raise HoldwireError(f"`{command[0]}` did not finish in {seconds:.0f} s") from error
    return process.returncode, output.decode(errors="replace"), errors.decode(errors="replace")
