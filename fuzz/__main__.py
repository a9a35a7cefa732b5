"""Run harnesses under atheris. Each kind of failure is saved once, under .tools/fuzz, and the run goes on."""

import argparse
import contextlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

import atheris

from fuzz import NAMES

SOURCE = Path(__file__).parent.parent / "src"
FOUND = Path(__file__).parent.parent / ".tools" / "fuzz"
ODD = (
    "null", "true", "0", "-1", "1.5", "1e999", "9" * 30, '""', '"\\ud800"', '"\\u0000"',
    "[]", "{}", "[null]", "[{}]", '{"":[]}',
)  # fmt: skip
_VALUE = re.compile(r"(?<=[:,\[]) ?")


def mutate(data: bytes, size: int, seed: int) -> bytes:
    """Changed bytes seldom stay JSON, so half of the changes replace a whole value or copy a line."""
    chance, text = random.Random(seed), data.decode("latin-1")
    if chance.random() < 0.4 and (values := list(_VALUE.finditer(text))):
        start = chance.choice(values).end()
        with contextlib.suppress(ValueError, RecursionError):
            end = json.JSONDecoder().raw_decode(text, start)[1]
            return (text[:start] + chance.choice(ODD) + text[end:]).encode("latin-1")[:size]
    if chance.random() < 0.15 and (lines := data.splitlines(keepends=True)):
        lines.insert(chance.randrange(len(lines)), chance.choice(lines))
        return b"".join(lines)[:size]
    return bytes(atheris.Mutate(data, size))


def run(name: str, seconds: int, scratch: Path) -> None:
    """libFuzzer ends the process, so the caller owns `scratch`."""
    os.environ.update(HOME=str(scratch), HOLDWIRE_HOME=str(scratch / "state"))
    modules = (".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in SOURCE.rglob("*.py"))
    others = [each.removesuffix(".__init__") for each in modules if not each.startswith(NAMES[name])]
    with atheris.instrument_imports(include=["holdwire"], exclude=others, enable_loader_override=False):
        module = import_module(f"fuzz.{name}")
    (corpus := scratch / "corpus").mkdir()
    for number, seed in enumerate(module.seeds()):
        (corpus / str(number)).write_bytes(seed)

    def one(data: bytes) -> None:
        try:
            check(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            inner = re.search(r"failed with (\w+)", str(error))  # a failure that the guard made a denial
            kind = inner[1] if inner else type(error).__name__
            saved = FOUND / f"{name}-{kind}-{Path(frame.filename).stem}-{frame.lineno}"
            if not saved.exists() or len(data) < saved.stat().st_size:
                saved.write_bytes(data)
                Path(f"{saved}.txt").write_text(traceback.format_exc(), errors="replace")

    options = (
        f"-max_total_time={seconds} -max_len=8192 -len_control=50 -timeout=120 -print_final_stats=1".split()
    )
    with module.harness(scratch / "state") as check:
        arguments = [name, *options, f"-artifact_prefix={FOUND}/{name}-", str(corpus)]
        atheris.Setup(arguments, one, custom_mutator=mutate)
        atheris.Fuzz()


def report(name: str, seconds: int) -> bool:
    for old in FOUND.glob(f"{name}-*"):
        old.unlink()
    with tempfile.TemporaryDirectory(prefix="holdwire-") as scratch:
        command = [sys.executable, "-m", "fuzz", name, "--seconds", str(seconds), "--scratch", scratch]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    found = sorted(str(path) for path in FOUND.glob(f"{name}-*") if not path.suffix)
    count = re.search(r"number_of_executed_units: (\d+)", done.stderr)
    inputs, edges = (
        int(count[1]) if count else 0,
        max(map(int, re.findall(r"cov: (\d+)", done.stderr)), default=0),
    )
    print(f"{name}: {inputs:,} inputs, {edges:,} branches reached, {len(found)} kinds of failure")
    print(*found, done.stderr[-2000:] if done.returncode else "", sep="\n", end="", flush=True)
    return not (found or done.returncode)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each harness")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    FOUND.mkdir(parents=True, exist_ok=True)
    if options.scratch:
        run(options.names[0], options.seconds, options.scratch)
    return sum(not report(name, options.seconds) for name in options.names or NAMES)


sys.exit(main())
