"""The sandbox's gate beside mitmproxy, each in its own process, in front of one TLS server on loopback."""

import contextlib
import http.client
import os
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.harness import ROOT, Row, median, memory_mb, peer, scratch_home, timings
from holdwire import Guard
from holdwire.doors.sandbox.gate import Gate, warm
from tests.doors.sandbox.gate.world import ANTHROPIC, GITHUB, Site

ROUNDS = 10
GIGABYTE = 1 << 30
TEXT = (ROOT / "docs/architecture.md").read_bytes()
CASES = (
    ("a download on an open connection", 100, None, False),
    ("a download on a new TLS connection", 20, None, True),
    ("a post of 10 KB of text, searched for secrets", 50, TEXT[:10_000], False),
)


class Way:
    """One way to the server: straight, or through a proxy's process."""

    def __init__(self, server: int, ca: Path, proxy: int = 0, pid: int = 0) -> None:
        self.server, self.proxy, self.pid = server, proxy, pid
        self._tls = ssl.create_default_context(cafile=ca)

    def connect(self) -> http.client.HTTPSConnection:
        connection = http.client.HTTPSConnection("localhost", self.proxy or self.server, context=self._tls)
        if self.proxy:
            connection.set_tunnel("localhost", self.server)
        return connection

    def cpu(self) -> float:
        return sum(psutil.Process(self.pid).cpu_times()[:2]) if self.pid else 0

    def times(self, count: int, body: bytes | None, anew: bool) -> list[float]:
        with contextlib.closing(self.connect()) as connection:

            def ask(number: int) -> None:
                connection.request("POST" if body else "GET", f"/file/{number}", body)
                assert connection.getresponse().read() == b"hello"
                if anew:
                    connection.close()

            return timings(ask, range(count + 1))[1:]

    def download(self) -> tuple[float, float]:
        """Seconds for a gigabyte, and by how many megabytes the proxy's peak memory grew."""
        before, started, size = memory_mb(self.pid, peak=True), time.perf_counter(), 0
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET", "/large")
            reply = connection.getresponse()
            time.sleep(1)  # a reader that stalls must stall the server too
            while piece := reply.read(1 << 20):
                size += len(piece)
        assert size == GIGABYTE
        return time.perf_counter() - started - 1, memory_mb(self.pid, peak=True) - before


@contextlib.contextmanager
def _running(command: list[object], port: int, home: Path) -> Iterator[int]:
    environ = {"HOME": str(home), "HOLDWIRE_HOME": str(home), "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(list(map(str, command)), env=environ, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _compare(ways: list[Way], what: str, count: int, body: bytes | None, anew: bool) -> Row:
    taken: list[list[float]] = [[] for _ in ways]
    for way in ways:
        way.times(5, body, anew)
    began = [way.cpu() for way in ways]
    for _ in range(ROUNDS):
        for times, way in zip(taken, ways, strict=True):
            times += way.times(count, body, anew)
    _, our_cpu, their_cpu = (
        (w.cpu() - b) * 1000 / (ROUNDS * count) for w, b in zip(ways, began, strict=True)
    )
    direct, ours, theirs = (median(times) / 1000 for times in taken)
    return Row(
        f"time that the sandbox's gate adds to {what}, median of {ROUNDS * count:,}",
        f"{ours - direct:.2f} ms ({our_cpu:.2f} ms of CPU); "
        f"mitmproxy {theirs - direct:.2f} ms ({their_cpu:.2f})",
        "at most half of mitmproxy's",
        ours - direct <= (theirs - direct) / 2,
    )


def measure(corpus: Path | None) -> Iterator[Row]:
    mitmdump = peer("mitmproxy", "mitmproxy") / "mitmdump"
    with scratch_home() as home, Site(home) as site, contextlib.ExitStack() as stack:
        server, ours, theirs = site.ports[443], _free_port(), _free_port()
        site.routes["/large"] = lambda h: h.stream([os.urandom(1 << 20)] * 1024, "application/octet-stream")
        (home / "policy.yaml").write_text(f"version: 1\nnetwork: {{ports: [{server}]}}\n")
        gate = stack.enter_context(_running([sys.executable, "-m", "bench.gate", ours, site.ca], ours, home))
        options = ["-q", "--listen-host", "127.0.0.1", "-p", theirs]
        options += ["--set", f"ssl_verify_upstream_trusted_ca={site.ca}"]
        mitmproxy = stack.enter_context(_running([mitmdump, *options], theirs, home))
        while not (home / ".mitmproxy/mitmproxy-dhparam.pem").exists():  # the last file that it makes
            assert psutil.Process(mitmproxy).status() != psutil.STATUS_ZOMBIE, "mitmdump did not start"
            time.sleep(0.05)
        ways = [
            Way(server, site.ca),
            Way(server, home / "ca.pem", ours, gate),
            Way(server, home / ".mitmproxy/mitmproxy-ca-cert.pem", theirs, mitmproxy),
        ]
        for case in CASES:
            yield _compare(ways, *case)
        seconds, grown = ways[1].download()
        figure = f"{grown:.1f} MB more, in {seconds:.1f} s"
        yield Row("the gate's peak memory over a 1 GB download by TLS", figure, "flat", grown < 20)

        warm()
        session = stack.enter_context(Guard()).session("bench", home)
        environ = {f"SETTING_{n}": f"/usr/lib/{n}" for n in range(60)} | {"A": GITHUB, "A_KEY": ANTHROPIC}
        ready = median(timings(lambda _: Gate(session, environ, home), range(50))) / 1000
        yield Row("making the gate's authority, stand-ins and environment, warm", f"{ready:.1f} ms")


if __name__ == "__main__":
    warm()
    given = {"SSL_CERT_FILE": sys.argv[2], "GH_TOKEN": GITHUB, "ANTHROPIC_API_KEY": ANTHROPIC}
    served = Gate(Guard(door="sandbox").session("bench", Path.home(), "run"), given, Path.home())
    served.start(socket.create_server(("127.0.0.1", int(sys.argv[1]))))
    time.sleep(3600)
