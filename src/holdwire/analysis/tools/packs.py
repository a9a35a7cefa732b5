"""Packs: what is known about the tools of a client or an MCP server. `docs/tools.md` gives the format."""

import re
from functools import cache, lru_cache

import msgspec
from msgspec import Struct

from holdwire.analysis.tools import words
from holdwire.model import EffectKind, Given, ResultKind, Role, Stake

# Words in the name that a user gives a server which do not say whose it is.
_PADDING = frozenset({"ai", "claude", "com", "io", "local", "mcp", "official", "plugin", "remote", "server"})


class Listing(Struct, frozen=True, forbid_unknown_fields=True):
    """Which tools a pack is for. Each value is a list that is split at spaces."""

    servers: str = ""  # names of the server, as words joined by dashes
    bare: str = ""  # the tools that are known by name alone, when no server is named. Each may end in `*`


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    """Tools that are alike. What is left out follows from the effect and the name."""

    names: str
    effect: EffectKind
    stake: Stake | None = None
    step: bool = False
    inside: bool = False  # set for the steps of a client, whose pack has no `servers`
    verb: str | None = None
    nouns: str = ""
    private: bool | None = None
    result: ResultKind | None = None
    outsider: str = ""
    remembers: bool | None = None
    given: Given = ""
    roles: dict[str, Role] = {}


class Pack(Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    checked: str  # what its tools were compared with
    tools: list[Entry]
    # These hold for all of its tools. An entry adds to them, or has its own `private`.
    nouns: str = ""
    private: bool | None = None
    outsider: str = ""
    roles: dict[str, Role] = {}


@cache
def index() -> dict[str, Listing]:
    return msgspec.convert(words.load("packs/index.toml"), dict[str, Listing])


def load(name: str) -> Pack:
    return msgspec.convert(words.load(f"packs/{name}.toml"), Pack)


@cache
def entries(name: str) -> dict[str, Entry]:
    """A pack's entries by tool. A pack is read only when one of its tools is called."""
    pack = load(name)
    merged = (
        msgspec.structs.replace(
            entry,
            inside=entry.step and not index()[name].servers,
            nouns=f"{pack.nouns} {entry.nouns}",
            private=pack.private if entry.private is None else entry.private,
            outsider=f"{pack.outsider} {entry.outsider}",
            roles=pack.roles | entry.roles,
        )
        for entry in pack.tools
    )
    return {tool: entry for entry in merged for tool in entry.names.split()}


def find(server: str, tool: str) -> Entry | None:
    """The entry for a server's tool, or for a tool whose server is not known.

    A server's name may go on after the listed one, as `github-work` does.
    """
    listed = _of_server(server_key(server)) if server else with_bare(tool)
    return next(filter(None, (entries(name).get(tool) for name in listed)), None)


@lru_cache(maxsize=1024)
def _of_server(key: str) -> list[str]:
    return [
        name
        for name, listing in index().items()
        if f"{key}-".startswith(tuple(f"{each}-" for each in listing.servers.split()))
    ]


def server_key(server: str) -> str:
    """`github` for `github-mcp-server`, `claude_ai_GitHub` and `plugin_github_github`."""
    parts = re.findall(r"[a-z0-9]+", server.lower())
    return "-".join(dict.fromkeys(part for part in parts if part not in _PADDING))


def with_bare(tool: str) -> list[str]:
    """The packs that know a tool by its name alone."""
    return [name for name, (whole, starts) in _bare().items() if tool in whole or tool.startswith(starts)]


@cache
def _bare() -> dict[str, tuple[set[str], tuple[str, ...]]]:
    """For each pack, its whole names, and how its other names start."""
    return {
        pack: (set(names), tuple(name[:-1] for name in names if name[-1] == "*"))
        for pack, listing in index().items()
        if (names := listing.bare.split())
    }
