"""What saving a call's losses adds to its check."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.harness import Row, median, scratch_home, timings
from holdwire import Guard
from holdwire.core.saving import SAVED
from holdwire.core.session import Session

ROUNDS = 21
COMMANDS = ("cp .env.example .env", "rm -r p0/d0", "git restore p0/d0", "git reset --hard", "git clean -fdx")


def _make(project: Path, files: int) -> None:
    for number in range(files):
        path = project / f"p{number // 2000}/d{number // 50}/f{number % 50}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 20)
    (project / ".gitignore").write_text(".env\n")
    time.sleep(1.1)  # git reads every file that is as new as its index
    author = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0")
    for command in ("init", "-q"), ("add", "."), ("commit", "-qm", "first"):
        subprocess.run(["git", *author, *command], cwd=project, check=True)


def _work(project: Path) -> None:
    """Five edits, five new files and an ignored one, none of which the store has seen."""
    for name in (".env", *(f"p0/d0/{kind}{number}.py" for kind in ("f", "new") for number in range(5))):
        (project / name).write_text(f"{name} {time.time_ns()}\n" * 100)


def _check(session: Session, command: str) -> None:
    assert SAVED in session.check("Bash", {"command": command}).evidence


def measure(corpus: Path | None) -> Iterator[Row]:
    for files in 1000, 50_000:
        with scratch_home(), tempfile.TemporaryDirectory() as folder, Guard() as guard:
            _make(Path(folder), files)
            session = guard.session(cwd=folder)
            check = partial(_check, session)
            for command in COMMANDS:
                taken = []
                for _ in range(ROUNDS):
                    _work(Path(folder))
                    taken += timings(check, [command])
                ms = median(taken) / 1000
                what = f"`{command}`, check and snapshot, {files:,} files with 11 unsaved, median"
                yield Row(what, f"{ms:.0f} ms", "under 50 ms", ms < 50)
