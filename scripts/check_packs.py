"""Compare packs with the tools that their real servers list.

    python scripts/check_packs.py FOLDER [PACK...]

Each server in `pack_servers.toml` is installed under FOLDER, started with fake credentials, an empty
home and no network, and asked for `tools/list`. No tool is called. The answer is kept in the server's
folder as `tools.json`: delete that to ask again. This needs Linux, Node.js 22 and uv.
"""

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec

from holdwire.analysis.tools import packs

SERVERS = Path(__file__).with_name("pack_servers.toml")
INSTALL_SECONDS = 400
ANSWER_SECONDS = 90
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "check", "version": "1"}}
# Some servers do not start without a file of credentials.
FILES = {
    "oauth.json": {
        "installed": {"client_id": "fake", "client_secret": "fake", "redirect_uris": ["https://example.com"]}
    },
    "kubeconfig": {
        "current-context": "fake",
        "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
        "clusters": [{"name": "fake", "cluster": {"server": "https://cluster.example.com"}}],
    },
}

Tool = dict[str, Any]


class Server(msgspec.Struct, forbid_unknown_fields=True):
    pack: str
    command: str
    npm: str = ""
    pypi: str = ""
    env: str = ""

    @property
    def release(self) -> str:
        """Its package and version. `pypi` may go on with bounds for other packages."""
        return self.npm or self.pypi.split()[0]


def servers() -> list[Server]:
    return msgspec.convert(tomllib.loads(SERVERS.read_text())["servers"], list[Server])


def install(server: Server, folder: Path) -> Path:
    """Install the server, and return the folder of its programs."""
    if server.npm:
        programs = folder / "node_modules/.bin"
        steps = [["npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", server.npm]]
    else:
        programs = folder / "venv/bin"
        steps = [
            ["uv", "venv", "--clear", "--python", "3.12", "venv"],
            ["uv", "pip", "install", "-p", "venv", *server.pypi.split()],
        ]
    if not (programs / server.command.split()[0]).exists():
        for step in steps:
            subprocess.run(step, cwd=folder, check=True, capture_output=True, timeout=INSTALL_SECONDS)
    return programs


def list_tools(command: list[str], home: Path, env: dict[str, str]) -> list[Tool]:
    """Start a server over stdio, and return every page of its `tools/list`."""
    with (
        (home / "stderr.log").open("w") as log,
        subprocess.Popen(
            command,
            cwd=home,
            env=env | {"HOME": str(home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        timer = threading.Timer(ANSWER_SECONDS, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        try:
            ask(process, "initialize", HELLO)
            send(process, {"method": "notifications/initialized"})
            pages = [ask(process, "tools/list", {})]
            while cursor := pages[-1].get("nextCursor"):
                pages.append(ask(process, "tools/list", {"cursor": cursor}))
            return [tool for page in pages for tool in page["tools"]]
        finally:
            timer.cancel()
            os.killpg(process.pid, signal.SIGKILL)


def send(process: subprocess.Popen[str], message: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)


def ask(process: subprocess.Popen[str], method: str, params: dict[str, Any]) -> Any:
    send(process, {"id": method, "method": method, "params": params})
    for line in process.stdout or ():
        if line.startswith("{") and (answer := json.loads(line)).get("id") == method:
            if "error" in answer:
                raise ConnectionError(f"`{method}` failed: {answer['error']}")
            return answer["result"]
    raise ConnectionError(f"no answer to `{method}`: see stderr.log in the server's home")


def tools_of(server: Server, root: Path) -> list[Tool]:
    folder = root / re.sub(r"[^\w.]+", "-", server.release).strip("-")
    kept, home = folder / "tools.json", folder / "home"
    if not kept.exists():
        home.mkdir(parents=True, exist_ok=True)
        for name, content in FILES.items():
            (home / name).write_text(json.dumps(content))
        env = dict(pair.split("=", 1) for pair in server.env.split())
        env["PATH"] = f"{install(server, folder)}{os.pathsep}{os.environ['PATH']}"
        offline = ["unshare", "--map-root-user", "--net", *shlex.split(server.command)]
        kept.write_text(json.dumps(list_tools(offline, home, env)))
    return msgspec.json.decode(kept.read_bytes(), type=list[Tool])


def differences(pack: str, tools: list[Tool]) -> list[str]:
    """The listed tools that a pack lacks. It may also hold those of other releases and servers."""
    entries = packs.entries(pack)
    return [f"`{tool['name']}` is not in the pack" for tool in tools if tool["name"] not in entries]


def check(server: Server, root: Path) -> bool:
    try:
        tools = tools_of(server, root)
        faults = differences(server.pack, tools) if tools else ["it lists no tools"]
    except (OSError, subprocess.SubprocessError) as error:
        faults = [str(error)]
    report = "\n  ".join(["differs", *faults]) if faults else "matches"
    sys.stdout.write(f"{server.pack}, {server.release}: {report}\n")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare packs with their real servers.")
    parser.add_argument("folder", type=Path, help="where to install the servers")
    parser.add_argument("packs", nargs="*", help="the packs to check (default: all)")
    args = parser.parse_args()
    if unknown := set(args.packs) - {server.pack for server in servers()}:
        parser.error(f"no server is listed for {', '.join(sorted(unknown))}")
    chosen = [server for server in servers() if not args.packs or server.pack in args.packs]
    with ThreadPoolExecutor(4) as pool:
        return 0 if all(list(pool.map(lambda server: check(server, args.folder.resolve()), chosen))) else 1


if __name__ == "__main__":
    sys.exit(main())
