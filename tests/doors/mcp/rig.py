"""Gateways for tests: a relay in this process, the real command on pipes, and real servers on loopback."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from holdwire.doors.mcp.client import McpClient, starter
from holdwire.doors.mcp.http import HttpGateway
from holdwire.doors.mcp.relay import Relay, Request, ToServer
from holdwire.doors.mcp.remote import Remote
from holdwire.doors.mcp.screener import Screener
from holdwire.doors.mcp.settings import GatewaySettings
from holdwire.wire import loopback
from tests.doors.hooks.driver import eventually
from tests.table import CWD

HERE = Path(__file__).parent
PROGRAMS = HERE.parents[2] / ".tools/mcp/node_modules/.bin"
NODE = PROGRAMS.parents[1] / "node/bin/node"
HOLDWIRE = [sys.executable, "-m", "holdwire", "mcp"]
SDK_SERVER = [sys.executable, str(HERE / "sdk_server.py")]
needs_npm = pytest.mark.skipif(not NODE.exists(), reason="run .ci/setup.d/mcp.sh")


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, tool, args=None, **meta):
    return request(id, "tools/call", name=tool, arguments=args or {}, _meta=meta)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def said(reply):
    return reply["result"]["content"][0]["text"]


def screener(guard, server="shop", piped=True, **settings):
    settings = GatewaySettings(**{"cwd": CWD, **settings})
    client = starter(guard, settings) if piped else McpClient(guard, settings, None)
    return Screener(guard, client, server, settings, lambda _: None)


class Line:
    """Both ends of a relay."""

    def __init__(self, guard, **settings):
        self.screener = screener(guard, **settings)
        self.relay = Relay(self.screener)

    def client(self, message, now=0):
        return self.relay.from_client(
            message if isinstance(message, bytes) else json.dumps(message).encode(), now
        )

    def server(self, now=0, **message):
        (shown,) = self.relay.from_server(json.dumps({"jsonrpc": "2.0", **message}).encode(), now)
        return json.loads(shown)

    def verdict(self, tool, args=None, result=None):
        id = os.urandom(4).hex()
        (command,) = self.client(call(id, tool, args))
        if isinstance(command, ToServer):
            self.server(id=id, result=result or text(""))
            return "allow"
        return "hold" if isinstance(command, Request) else "deny"

    def listed(self, *tools):
        self.client(request("list", "tools/list"))
        return [tool["name"] for tool in self.server(id="list", result={"tools": tools})["result"]["tools"]]


class Piped:
    def __init__(self, process):
        self.process = process

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.receive()


@contextlib.contextmanager
def started(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), **pipes | options) as process:
        try:
            yield Piped(process)
        finally:
            process.terminate()


def scripted(tools):
    return [sys.executable, "-S", HERE / "scripted.py", tools]


@contextlib.contextmanager
def listening(guard, url, **settings):
    with loopback.running(
        HttpGateway(screener(guard, piped=False, **settings), Remote(url, guard.home, print))
    ) as address:
        yield f"{address}/mcp"


@contextlib.contextmanager
def everything_over_http():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [PROGRAMS / "mcp-server-everything", "streamableHttp"]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with started(command, env={"PATH": os.environ["PATH"], "PORT": str(port)}, **quiet):
        eventually(is_up)
        yield f"http://127.0.0.1:{port}/mcp"


def conformance(url, folder):
    """Each check's status, by scenario."""
    command = [
        NODE,
        PROGRAMS / "conformance",
        "server",
        "--url",
        url,
        "--suite",
        "all",
        "--output-dir",
        folder,
    ]
    subprocess.run(command, capture_output=True, timeout=100, check=False)
    return {
        (path.parent.name.rsplit("-", 6)[0], check["id"]): check["status"]
        for path in Path(folder).rglob("checks.json")
        for check in json.loads(path.read_text())
        if check["status"] != "INFO"
    }


def stdio(*command, cwd=None):
    import mcp  # slow to import, and most users of this file need none of it

    program, *args = map(str, command)
    return mcp.StdioServerParameters(command=program, args=args, env=dict(os.environ), cwd=cwd)


def play(server, script, **options):
    import mcp

    async def main():
        async with mcp.Client(server, **options) as client:
            return await script(client)

    return asyncio.run(main())
