"""The size of the base install, in a fresh environment. It needs a package index."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row

PROJECT = Path(__file__).parent.parent


def _megabytes(folder: str) -> int:
    return int(subprocess.check_output(["du", "-sm", folder]).split()[0])


def measure(corpus: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="holdwire-") as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        empty = _megabytes(folder)
        subprocess.run([f"{folder}/bin/pip", "install", "--quiet", "--compile", PROJECT], check=True)
        whole = _megabytes(folder)
    yield Row(
        "a fresh virtual environment after `pip install .`, with bytecode, by `du -sm`",
        f"{whole} MB, of which {empty} MB are the empty environment",
        "under 200 MB",
        whole < 200,
    )
