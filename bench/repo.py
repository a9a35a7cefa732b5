"""The repository gate: feedback through the hook, a commit, detection, and three real projects."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import HOLDWIRE, PEERS, Row, median, scratch_home, timings
from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import launch, probe, settings
from holdwire.repo.detect import detect
from holdwire.repo.engines.table import ENGINES

PROJECTS = ("flask==3.1.2", "httpx==0.28.1", "markupsafe==3.0.3")
_ENGINES = PEERS.parent / "engines"
_ENGINE_PATH = [_ENGINES / each for each in ("pip/bin", "conda/bin", "npm/node_modules/.bin")]
_FUNCTION = '''

def total_{n}(rows: list[dict], limit: int = {n}) -> str:
    """Add up the amounts that stay below the limit."""
    try:
        amounts = [row["amount"] for row in rows if row["amount"] < limit]
    except KeyError as error:
        raise ValueError(f"a row of {{os.getcwd()}} has no amount") from error
    return json.dumps({{"total": sum(amounts), "count": len(amounts)}})
'''
MODULE = "import json\nimport os\n" + "".join(_FUNCTION.format(n=n) for n in range(56))
FAULT = "\n\ntry:\n    total_1([])\nexcept Exception:\n    pass\n"


def git(root: Path, *args: str) -> None:
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")
    subprocess.run(["git", *identity, *args], cwd=root, check=True, capture_output=True)


def gate(root: Path, *args: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([HOLDWIRE, "repo", *args], cwd=root, capture_output=True, text=True, check=False)


def adopt(root: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")
    gate(root, "init").check_returncode()
    return root


def post_edit(folder: Path, home: Path) -> Iterator[Row]:
    root = adopt(folder, {"app/totals.py": MODULE, "pyproject.toml": '[project]\nname = "app"\n'})
    client, path = CLIENTS["claude-code"], root / "app/totals.py"
    engine = [*ENGINES["ruff"].command.split(), str(path)]

    def fire(hook: str, text: str, turn: int) -> tuple[float, str]:
        args = {"file_path": str(path), "old_string": "# old", "new_string": text}
        fields = probe.payload(client, hook, "s", str(root), "Edit", args, "done") | {
            "tool_use_id": str(turn)
        }
        command = settings.command(client, hook, home, 0)
        start = time.perf_counter()
        reply = probe.run(command, json.dumps(fields).encode(), 60)
        return (time.perf_counter() - start) * 1000, reply.text

    for title, tail in (("a clean edit", ""), ("an edit with a fault", FAULT)):
        hooked, alone, bare = [], [], []
        for turn in range(31):
            # A fault that came three times running would halt the loop.
            added = f"# edit {turn}\n" + tail * (1 + turn % 2)
            bare.append(fire("PreToolUse", added, hash((title, turn)))[0])
            path.write_text(MODULE + added)
            ms, said = fire("PostToolUse", added, hash((title, turn)))
            assert ("errors.swallowed" in said) == bool(tail), said
            hooked.append(ms)
            alone += timings(
                lambda _: subprocess.run(engine, cwd=root, capture_output=True, check=False), [0]
            )
        ms, more = median(hooked), median(hooked) - median(alone) / 1000
        what = f"post-edit through the hook, 500 lines of Python, {title}"
        yield Row(f"{what}, median", f"{ms:.0f} ms", "< 50 ms", ms < 50)
        figure = f"{more:.0f} ms, of which any hook takes {median(bare):.0f}"
        yield Row("the same, beyond Ruff's own time", figure, "≤ 15 ms", more <= 15)
    launch.stop(home)


def pre_commit(folder: Path) -> Iterator[Row]:
    names = [f"app/part{n // 10}/module{n}.py" for n in range(50)]
    root = adopt(folder, dict.fromkeys(names, MODULE) | {"pyproject.toml": '[project]\nname = "app"\n'})
    for name in names:
        (root / name).write_text(f"{MODULE}# {name}\n")
    git(root, "add", "-A")
    ms = median(timings(lambda _: gate(root, "run", "pre-commit").check_returncode(), range(5))) / 1000
    yield Row(
        "pre-commit on 50 Python files of 500 lines, whole command", f"{ms:.0f} ms", "< 1,000 ms", ms < 1000
    )


def detection(folder: Path) -> Iterator[Row]:
    suffixes = (".py", ".ts", ".go", ".md", ".json", ".yaml", ".tsx", ".rs", ".png", ".css")
    names = (f"packages/p{n // 500}/src/d{n // 20 % 25}/file{n}{suffixes[n % 10]}" for n in range(50_000))
    manifests = {f"packages/p{n}/package.json": "{}" for n in range(100)}
    root = adopt(folder, dict.fromkeys(names, "") | manifests)
    ms = median(timings(detect, [root] * 7)) / 1000
    yield Row(
        "detection among 50,000 files in 2,700 folders, after start-up", f"{ms:.0f} ms", "< 100 ms", ms < 100
    )


def unpack(requirement: str, folder: Path) -> Path:
    """A project's source distribution, from the package index."""
    name, store = requirement.partition("=")[0], PEERS / "sources"
    if not any(store.glob(f"{name}-*.tar.gz")):
        options = ["--quiet", "--no-deps", "--no-binary", name, "--dest", str(store)]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
    with tarfile.open(next(store.glob(f"{name}-*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


def real_projects(folder: Path) -> Iterator[Row]:
    for number, requirement in enumerate(PROJECTS):
        root = adopt(unpack(requirement, folder / str(number)), {})

        def count(*args: str, root: Path = root) -> int:
            report = json.loads(gate(root, "run", *args, "--json").stdout)
            return len(report["diagnostics"]) + sum(each["status"] == "error" for each in report["gates"])

        untouched, old = sum(map(count, ("post-edit", "pre-commit", "pre-push", "ci"))), count("ci", "--all")
        sources = [path for path in root.rglob("*.py") if path.stat().st_size]
        for path in sources:
            path.write_bytes(b"# A harmless line.\n" + path.read_bytes())
        git(root, "add", "-A")
        moved = count("pre-commit")
        sources[0].write_bytes(sources[0].read_bytes() + FAULT.encode())
        caught = "errors.swallowed" in gate(root, "run", "post-edit", str(sources[0])).stdout
        yield Row(
            f"{root.name}, {old} old faults: findings untouched / with a line added to {len(sources)} files",
            f"{untouched} / {moved}, and a planted fault is {'caught' if caught else 'missed'}",
            "0 untouched",
            untouched == 0 and caught,
        )


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home() as home, tempfile.TemporaryDirectory(prefix="holdwire-") as scratch:
        folder = Path(scratch).resolve()
        os.environ["PATH"] = os.pathsep.join(
            map(str, [Path(HOLDWIRE).parent, *_ENGINE_PATH, os.environ["PATH"]])
        )
        assert shutil.which("ruff"), "the bench needs Ruff, which the `dev` extra has"
        yield from post_edit(folder / "edit", home)
        yield from pre_commit(folder / "commit")
        yield from detection(folder / "large")
        yield from real_projects(folder / "real")
