"""The tables of docs/performance.md. The page chooses its rows, and a run renews their figures."""

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from bench.harness import Row

PATH = Path(__file__).parent.parent / "docs" / "performance.md"
_ROW = re.compile(r"^\| (?!bench )(\w+) \| (.+?) \| .+ \| .* \| .* \|$", re.MULTILINE)
_MACHINE = re.compile(r"^Measured on .*$", re.MULTILINE)


def line(name: str, row: Row) -> str:
    met = "" if row.met is None else "yes" if row.met else "**no**"
    cells = (name, row.what, row.figure, row.target, met)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def shown(page: str) -> list[tuple[str, str]]:
    """The benchmark and the measure of each row."""
    return _ROW.findall(page)


def renew(page: str, name: str, rows: Iterable[Row]) -> tuple[str, list[str]]:
    """The page with one benchmark's new figures, and the measures of that benchmark which got none."""
    new = {(name, row.what): line(name, row) for row in rows}
    stale = [what for bench, what in shown(page) if bench == name and (bench, what) not in new]
    if not new.keys().isdisjoint(shown(page)):
        system = f"{platform.machine()} {platform.system()}"
        machine = f"Measured on {os.cpu_count()} cores, {system}, Python {platform.python_version()}."
        page = _MACHINE.sub(machine, page)
    return _ROW.sub(lambda old: new.get((old[1], old[2]), old[0]), page), stale
