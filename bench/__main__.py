"""Run benchmarks, print their figures, and renew those that docs/performance.md shows."""

import argparse
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from bench import page

HERE = Path(__file__).parent


def _names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules([str(HERE)]) if not module.ispkg)
    return [name for name in modules if "\ndef measure(" in (HERE / f"{name}.py").read_text()]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(_names())}")
    parser.add_argument("--corpus", type=Path, help="the folder of recorded traffic, which some rows need")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    parser.add_argument("--shown", action="store_true", help="run the benchmarks that have rows on that page")
    options = parser.parse_args()
    shown = list(dict.fromkeys(name for name, _ in page.shown(page.PATH.read_text())))
    names = options.names or (shown if options.shown else _names())
    if len(names) > 1:  # a process each, so that one's memory and threads do not weigh on the next
        flags = ["--write"] * options.write + (["--corpus", str(options.corpus)] if options.corpus else [])
        return max(subprocess.call([sys.executable, "-m", "bench", name, *flags]) for name in names)
    rows = []
    for row in import_module(f"bench.{names[0]}").measure(options.corpus):
        rows.append(row)
        print(page.line(names[0], row), flush=True)
    if options.write:
        text, stale = page.renew(page.PATH.read_text(), names[0], rows)
        page.PATH.write_text(text)
        for what in stale:
            print(f"not measured, so the page keeps its old figure: {what}", file=sys.stderr)
    return 0


sys.exit(main())
