"""A walk is a data file: a small project, and the commands that a user would type in it.

Unlike a scenario's steps they really run, in a scratch home, so only the built-in walks can be played.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from string import Template

import msgspec
from msgspec import Struct

from holdwire.demo import scenario, stage
from holdwire.home import scratch

_PASSED_ON = ("LANG", "LC_ALL", "PYTHONPATH", "TZ")


class Walk(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    commands: list[str]
    files: dict[str, str]


def load(name: str) -> Walk:
    return msgspec.yaml.decode(scenario.built_in("walks")[name].read_bytes(), type=Walk)


def play(walk: Walk) -> Iterator[tuple[str, str]]:
    """Each command, and what it printed."""
    with scratch() as folder:
        project = folder / "home" / "project"
        for name, text in walk.files.items():
            path = (project / name).resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).safe_substitute(secret=stage.fake_key()))
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
            "HOME": str(project.parent),
            "HOLDWIRE_HOME": str(folder / "holdwire"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        }

        def run(command: str) -> str:
            return subprocess.run(
                f"({command}) 2>&1 </dev/null",
                shell=True,
                cwd=project,
                env=environment,
                capture_output=True,
                text=True,
            ).stdout

        try:
            yield from ((command, run(command)) for command in walk.commands)
        finally:
            run("holdwire stop")
