"""Puts the gateway in front of the servers in a client's configuration, and takes it out again."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import Struct

from holdwire.clients import commented
from holdwire.clients.catalogue import CLIENTS
from holdwire.clients.messages import part
from holdwire.doors.hooks import settings
from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.text import did_you_mean

Entry = MutableMapping[str, Any]

# The flags keep a project's own files and variables from standing in for Holdwire's modules.
_LAUNCH = ["-E", "-P", "-m", "holdwire", "mcp"]
HEADERS = "HOLDWIRE_HEADERS"  # a variable, as any user can read a process's arguments
_WAS = "HOLDWIRE_WRAPPED"  # what a remote entry called its address, its headers and its type
_ADDRESSES, _HEADER_KEYS = ("httpUrl", "url", "serverUrl"), ("headers", "http_headers")
_CLIENTS_OWN = re.compile("(?i)auth|helper|env")  # keys by which the client itself gets credentials
_SECTIONS = ("mcpServers", "mcp_servers", "servers")


class ServerEdit(Struct):
    server: str
    changed: bool
    note: str


def files() -> dict[str, tuple[Path, str]]:
    """By client: the user's file, and a project's if it has one."""
    home = Path.home()
    desktop = home / "Library/Application Support" if sys.platform == "darwin" else home / ".config"
    return {
        "claude-code": (Path(os.environ.get("CLAUDE_CONFIG_DIR") or home) / ".claude.json", ".mcp.json"),
        "claude-desktop": (desktop / "Claude/claude_desktop_config.json", ""),
        "codex": (CLIENTS["codex"].user_folder() / "config.toml", ".codex/config.toml"),
        "copilot": (CLIENTS["copilot"].user_folder() / "mcp-config.json", ""),
        "cursor": (home / ".cursor/mcp.json", ".cursor/mcp.json"),
        "gemini": (home / ".gemini/settings.json", ".gemini/settings.json"),
        "vscode": (desktop / "Code/User/mcp.json", ".vscode/mcp.json"),
    }


def locate(target: str, project: bool) -> Path:
    """The file of a client, or the file itself."""
    known = files()
    if target.lower() in known:
        user, local = known[target.lower()]
        if project and not local:
            raise HoldwireError(f"`{target}` has no configuration in a project", "leave out --project")
        return Path(local).absolute() if project else user
    if not os.path.isfile(target):
        advice = did_you_mean(target, known) or f"the clients are {', '.join(known)}"
        raise HoldwireError(f"`{target}` is neither a client nor a file", advice)
    return Path(target).absolute()


def wrap(path: Path, options: list[str], *, remote: bool = False) -> list[ServerEdit]:
    """`options` are the gateway's. A server that is wrapped already keeps those that it has."""

    def edit(name: str, entry: Entry) -> tuple[bool, str]:
        command, args = entry.get("command"), entry.get("args", [])
        launch = [*_LAUNCH, f"--name={name}", *options]
        if command is None:
            refusal = _wrap_remote(entry, launch) if remote else "it is remote, so add --remote"
            return not refusal, f"not guarded: {refusal}" if refusal else "wrapped"
        if not (isinstance(command, str) and isinstance(args, list)):
            return False, "not guarded: its `command` is not text, or its `args` are not a list"
        if _is_holdwire(command, args):
            moved = args[: len(_LAUNCH)] == _LAUNCH and command != sys.executable
            if moved:
                entry["command"] = sys.executable
            return moved, "now uses this copy of Holdwire" if moved else "already wrapped"
        if not args and " " in command and not os.path.isfile(command):
            return False, "not guarded: move the arguments in its `command` to `args` first"
        entry["command"] = sys.executable
        entry["args"] = [*launch, "--", command, *args]
        return True, "wrapped"

    return _edit(path, edit)


def _wrap_remote(entry: Entry, launch: list[str]) -> str:
    """Make it a local entry, or say why not. Clients fill in variables there as they do in a remote one."""
    address = next((key for key in _ADDRESSES if isinstance(entry.get(key), str)), None)
    if not address or entry.get("type") in ("sse", "ws") or entry[address].rstrip("/").endswith("/sse"):
        return "it has no Streamable HTTP address"
    if own := next(filter(_CLIENTS_OWN.search, entry), None):
        return f"only the client can use its `{own}`"
    headers = next((key for key in _HEADER_KEYS if key in entry), "")
    env = {_WAS: f"{address},{headers},{entry.get('type', '')}"}
    if headers:
        env[HEADERS] = json.dumps(entry.pop(headers))
    if "type" in entry:
        entry["type"] = "stdio"
    entry.update(command=sys.executable, args=[*launch, "--url", entry.pop(address)], env=env)
    return ""


def _unwrap_remote(entry: Entry) -> None:
    address, headers, kind = entry["env"][_WAS].split(",", 2)
    if kind:
        entry["type"] = kind
    entry[address] = entry["args"][entry["args"].index("--url") + 1]
    if HEADERS in entry["env"]:
        entry[headers or "headers"] = json.loads(entry["env"][HEADERS])
    for key in ("command", "args", "env"):
        del entry[key]


def unwrap(path: Path) -> list[ServerEdit]:
    def edit(name: str, entry: Entry) -> tuple[bool, str]:
        command, args = entry.get("command"), entry.get("args")
        if not (isinstance(args, list) and _is_holdwire(str(command), args)):
            return False, "not wrapped"
        if _WAS in part(entry, "env"):
            try:
                _unwrap_remote(entry)
            except (ValueError, IndexError):
                raise HoldwireError(f"`{name}` in `{path}` was edited", "unwrap it by hand") from None
            return True, "unwrapped"
        if "--" not in args[:-1]:
            return False, "not wrapped"
        entry["command"], *rest = args[args.index("--") + 1 :]
        if rest:
            entry["args"] = rest
        else:
            del entry["args"]
        return True, "unwrapped"

    return _edit(path, edit)


def _is_holdwire(command: str, args: list[Any]) -> bool:
    return args[: len(_LAUNCH)] == _LAUNCH or (
        os.path.basename(command) == "holdwire" and args[:1] == ["mcp"]
    )


def _edit(path: Path, edit: Callable[[str, Entry], tuple[bool, str]]) -> list[ServerEdit]:
    is_toml = path.suffix.lower() == ".toml"
    try:
        before = path.read_bytes()
        text = before.decode("utf-8-sig")
        document = tomlkit.parse(text) if is_toml else json.loads(commented.strict(text).strip() or "{}")
    except FileNotFoundError:
        raise HoldwireError(f"`{path}` does not exist", "name the file, or add --project") from None
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        raise HoldwireError(
            f"`{path}` is not plain {'TOML' if is_toml else 'JSON'} in UTF-8, and is unchanged: {error}",
            "mend it, or put `holdwire mcp --` before each server's command by hand",
        ) from None
    outcomes = [ServerEdit(name, *edit(name, entry)) for name, entry in _servers(document)]
    if any(outcome.changed for outcome in outcomes):
        if path.read_bytes() != before:
            raise HoldwireError(
                f"`{path}` changed meanwhile, and is left as it is", "close the client and try again"
            )
        if is_toml:
            write_atomic(path, tomlkit.dumps(document).encode())
        else:
            settings.write(path, document)
    return outcomes


def _servers(document: Any) -> Iterator[tuple[str, Entry]]:
    # Claude Code keeps each project's private servers in the user's file.
    for scope in (document, *part(document, "projects").values()):
        for section in _SECTIONS:
            for name, entry in part(scope, section).items():
                if isinstance(entry, MutableMapping):
                    yield name, entry
