"""A real server on a scratch home, and a load for it on loopback."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import uvloop

from holdwire.edge.client import Client
from holdwire.state import Control
from holdwire.state.tokens import Tokens

POLICY = 'version: 1\nrules:\n  - {id: large, tool: send_money, when: "args.amount > 1000", verdict: hold}\n'
PAGE = (
    "Order 4821 has shipped. Questions go to help@example.com, or see https://shop.example.com/orders. " * 10
)
CALLS: list[tuple[str, Callable[[int], dict[str, Any]]]] = [
    ("search_orders", lambda n: {"query": f"order {n}", "limit": 10}),
    ("send_email", lambda n: {"to": "lee@example.com", "subject": f"Order {n}", "body": "It has shipped."}),
    ("shell", lambda n: {"command": f"git log --oneline -n {n} | grep fix"}),
    ("read_file", lambda n: {"path": f"/srv/app/src/module_{n}.py"}),
]


class Running:
    """`holdwire serve` on a home, with an operator's token."""

    def __init__(self, home: Path) -> None:
        self.home = home
        (home / "policy.yaml").write_text(POLICY)
        with Control(home) as control:
            self.token = Tokens(control).create("operator", "bench", "bench")[1]
            self.agent_token = Tokens(control).create("agent", "edges", "bench")[1]
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "holdwire", "serve", "--port", "0", "--json"]
        env = {**os.environ, "HOLDWIRE_HOME": str(self.home)}
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert self.process.stdout
        with self.process.stdout as printed:
            self.url = json.loads(printed.readline())["url"]
        self.client = Client(self.url, self.token)
        self.client.get("/healthz", object)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.client.close()

    def post(self, path: str, **body: object) -> dict[str, Any]:
        return self.client.post(path, body, dict[str, Any])

    def request(self, path: str, **body: object) -> bytes:
        data = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {self.agent_token}\r\n"
        return f"{head}content-type: application/json\r\ncontent-length: {len(data)}\r\n\r\n".encode() + data

    def openings(self, sessions: int) -> Iterator[bytes]:
        """A prompt and an untrusted result for each session, so that every later call is traced."""
        for n in range(sessions):
            who = {"agent": f"agent-{n % 50}", "session": f"s{n}"}
            text = "Look up order 4821 and send an email about it to lee@example.com"
            yield self.request("/v1/prompt", **who, text=text, cwd="/srv/app")
            yield self.request("/v1/observe", **who, id="first", result=PAGE)

    def checks(self, sessions: int, count: int) -> Iterator[bytes]:
        """No two in a row of 20,000 are alike."""
        made = []
        for n in range(min(count, 20_000)):
            tool, args = CALLS[n * 7 // 3 % len(CALLS)]
            who = {"agent": f"agent-{n % sessions % 50}", "session": f"s{n % sessions}"}
            made.append(self.request("/v1/check", **who, tool=tool, args=args(n)))
        return itertools.islice(itertools.cycle(made), count)


@contextlib.contextmanager
def running(home: Path | None = None) -> Iterator[Running]:
    with (
        tempfile.TemporaryDirectory(prefix="holdwire-", dir=home) as folder,
        contextlib.closing(Running(Path(folder))) as server,
    ):
        yield server


class _Connection(asyncio.Protocol):
    """Sends the next request when the last is answered."""

    def __init__(self, requests: Iterator[bytes], answered: Callable[[float, bytes], None]) -> None:
        self._requests, self._answered, self._buffer = requests, answered, b""
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._send()

    def _send(self) -> None:
        if request := next(self._requests, None):
            self._sent = time.perf_counter()
            self._transport.write(request)
        else:
            self._transport.close()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, _, body = self._buffer.partition(b"\r\n\r\n")
        if body and len(body) >= int(head.partition(b"content-length: ")[2].split()[0]):
            self._answered((time.perf_counter() - self._sent) * 1000, self._buffer)
            self._buffer = b""
            self._send()

    def connection_lost(self, _: object) -> None:
        self.done.set_result(None)


def load(
    server: Running, requests: Iterator[bytes], connections: int, seen: Callable[[bytes], object] = len
) -> list[float]:
    """Milliseconds that each answer took. All must be 200."""
    taken: list[float] = []
    refused: list[bytes] = []

    def answered(milliseconds: float, response: bytes) -> None:
        taken.append(milliseconds)
        (seen if response.startswith(b"HTTP/1.1 200") else refused.append)(response)

    async def drive() -> None:
        loop, port = asyncio.get_running_loop(), int(server.url.rpartition(":")[2])
        opened = [
            await loop.create_connection(lambda: _Connection(requests, answered), "127.0.0.1", port)
            for _ in range(connections)
        ]
        await asyncio.gather(*(connection.done for _, connection in opened))

    uvloop.run(drive())
    assert not refused, refused[0]
    return taken
