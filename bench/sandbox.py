"""`holdwire run`: its start beside Anthropic's sandbox runtime, and a build inside beside one outside.

`srt` needs socat and ripgrep on PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.harness import PEERS, Row, median, scratch_home, timings
from holdwire.doors.hooks import launch

SRT = "@anthropic-ai/sandbox-runtime@0.0.78"
STARTS, BUILDS, FILES = 31, 5, 10_000
RUN = (sys.executable, "-m", "holdwire", "run", "--")
BUILD = (
    "sh",
    "-ec",
    f"cp -r src out; {sys.executable} -m compileall -q out; tar cf out.tar out; rm -r out; tar xf out.tar;"
    " git hash-object out/*/*.py >/dev/null; rm -r out out.tar",
)


def _srt(settings: Path) -> tuple[str | Path, ...]:
    program = PEERS / "srt/node_modules/.bin/srt"
    if not program.exists():
        subprocess.run(
            ["npm", "install", "--silent", "--no-package-lock", "--prefix", PEERS / "srt", SRT], check=True
        )
    files = {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []}
    settings.write_text(
        json.dumps({"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": files})
    )
    return program, "--settings", settings


def _in_turn(run: Callable[[object], object], commands: list[object], rounds: int) -> list[float]:
    """Each command's median, in milliseconds."""
    taken = timings(run, commands * rounds)
    return [median(taken[at :: len(commands)]) / 1000 for at in range(len(commands))]


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder
        project = Path(folder, "project")
        project.mkdir()

        def run(command) -> None:
            subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, check=True)

        try:
            run(("git", "init", "-q"))
            srt = _srt(Path(folder, "srt.json"))
            (cold,) = _in_turn(run, [(*RUN, "true")], 1)
            yield Row("`holdwire run -- true`, the first time", f"{cold:.0f} ms")
            ours, theirs = _in_turn(run, [(*RUN, "true"), (*srt, "true")], STARTS)
            what = f"`holdwire run -- true`, warm, in turn with `srt true`, median of {STARTS}"
            yield Row(what, f"{ours:.0f} ms; srt {theirs:.0f} ms", "half of srt's", 2 * ours <= theirs)

            for number in range(FILES):
                path = project / f"src/d{number // 50}/f{number}.py"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"def f(x):\n    return x + {number}\n" * 20)
            inside, outside = _in_turn(run, [(*RUN, *BUILD), BUILD], BUILDS)
            what = (
                f"copying, compiling, packing and hashing {FILES:,} files, start included, median of {BUILDS}"
            )
            figure = f"{inside / 1000:.2f} s inside; {outside / 1000:.2f} s outside"
            yield Row(what, figure, "within 5%", inside <= 1.05 * outside)
        finally:
            launch.stop(home, "sandbox")
