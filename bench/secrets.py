"""Scanning for secrets and decoys: throughput, the cost of a clean record, and very large arguments."""

import base64
import gzip
import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row, median, memory_mb, scratch_home, timings
from holdwire import Guard
from holdwire.state import planting

MB = 1_000_000
ROOT = Path(__file__).parent.parent


def _texts(corpus: Path | None, size: int) -> dict[str, bytes]:
    source = b"".join(path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py")))
    texts = {"source code": (source * (size // len(source) + 1))[:size]}
    for name in ("swebench", "agentdojo_resisted") if corpus else ():
        with gzip.open(f"{corpus}/{name}.jsonl.gz") as file:
            texts[f"`{name}` sessions"] = file.read(size)
    texts["base64 of binary data"] = base64.b64encode(random.Random(1).randbytes(size * 3 // 4))
    texts["base64 of text"] = base64.encodebytes(texts["source code"][: size * 3 // 4])
    return texts


def _huge(shape: str) -> None:
    """Runs in a process of its own, so that the peak memory is this call's."""
    units = {
        "prose": "The quick brown fox jumps over the lazy dog. ",
        "base64 of text": base64.b64encode(b"The quick brown fox jumps over the dog.").decode(),
        "near-secrets": "sk- ghp_a password=b %41 ",
    }
    body = units[shape] * (50 * MB // len(units[shape]))
    with Guard() as guard:
        planting.issue(guard.control, "the wiki", by="bench")
        session = guard.session()
        session.check("http_post", {"url": "https://example.com", "body": "warm"})
        start = time.perf_counter()
        verdict = session.check("http_post", {"url": "https://example.com", "body": body}).verdict
        print(json.dumps([time.perf_counter() - start, memory_mb(peak=True), verdict]))


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home(), Guard() as guard:
        for number in range(10):
            planting.issue(guard.control, f"page {number}", by="bench")
        session = guard.session(cwd="/srv/app")
        session.check("shell", {"command": "ls"})
        trail = session._memory.secrets
        for name, data in _texts(corpus, 10 * MB).items():
            speed = len(data) / median(timings(trail.scan, [data] * 5))
            yield Row(
                f"scan for secrets and 10 decoys: {name}", f"{speed:.0f} MB/s", "200 MB/s", speed >= 200
            )
        record = max((guard.home / "ledger").rglob("*.jsonl")).read_bytes().splitlines()[-1]
        scrub = session._memory.scrub_record
        yield Row("scrub a clean ledger record", f"{median(timings(scrub, [record] * 2000)):.1f} µs")
    for shape in ("prose", "base64 of text", "near-secrets"):
        with scratch_home():
            code = f"from bench.secrets import _huge; _huge({shape!r})"
            seconds, peak, verdict = json.loads(
                subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
            )
        figure = f"{seconds:.2f} s, {peak:.0f} MB ({verdict})"
        yield Row(f"check a 50 MB argument: {shape}", figure, "1 s, 300 MB", seconds < 1 and peak < 300)
