"""Patterns on names, hosts and paths.

Where a pattern could be read two ways, a rule that stops calls takes the `broad` reading and one that
lets them through takes the narrow one.
"""

import fnmatch
import ipaddress
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator

from holdwire.analysis import paths, tool_names
from holdwire.errors import PolicyError
from holdwire.model import Effect, Facts, Target
from holdwire.policy.reader import quoted

UNKNOWN = "…"  # a word that is not known until the command runs
is_glob = re.compile(r"[*?\[]").search
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
_COPIERS = frozenset({"cp", "mv", "scp", "rsync", "rclone", "ditto", "tar", "zip", "7z", "7za", "jar"})
_SEARCHERS = re.compile(r"(?i).*grep.*|rg|ag|ack|diff|search_file_content")  # programs, and clients' tools
# Any folders below a known one: a recursive glob, or where `find` comes upon a file.
_DESCENT = re.compile(rf"(?<=[^/])/(?:\*\*(?=/|$)|{paths.UNKNOWN}(?=/))")
_FILE = re.compile(r"\.env|.+\.[a-z]{2,6}")  # a name that is seldom a folder's
_RG_OPENS_HIDDEN = re.compile(r"--(?:hidden|unrestricted|i?glob|type)|-[A-Za-z]*[.ugt]")


def fold(text: str) -> str:
    """One spelling for any letter case, and for an accent that is written apart from its letter."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.lower())


def spellings(tool: str) -> tuple[str, ...]:
    """A tool's name, and what it may be without the prefix of an MCP server."""
    name = fold(tool)
    return name, *tool_names.without_server(name)


def specificity(pattern: str) -> tuple[bool, int]:
    """Sorts the pattern that says most about a name first."""
    return bool(is_glob(pattern)), -len(pattern.replace("*", ""))


class Names:
    """Globs on a name, in any letter case."""

    __slots__ = ("_exact", "_globs")

    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact = frozenset(fold(pattern) for pattern in patterns)
        self._globs = [pattern for pattern in self._exact if is_glob(pattern)]

    def __contains__(self, name: str) -> bool:
        name = fold(name)
        if name in self._exact:
            return True
        return bool(self._globs) and any(fnmatch.fnmatchcase(name, glob) for glob in self._globs)

    def has_tool(self, tool: str, broad: bool) -> bool:
        return tool in self or (broad and any(name in self for name in spellings(tool)[1:]))


def host_key(pattern: str) -> str:
    """A host pattern in the spelling that targets have."""
    text = re.sub(r"^[a-z]+://([^/]*)/?$", r"\1", pattern.strip().lower())
    if text == "*":
        return text
    try:
        network = ipaddress.ip_network(text.strip("[]"), strict=False)
    except ValueError:
        pass
    else:
        return str(network.network_address if network.num_addresses == 1 else network)
    user, at, domain = text.rpartition("@")
    wild = "*." if domain.startswith(("*.", ".")) and not at else ""
    name = domain.removeprefix("*").removeprefix(".") if wild else domain
    if not re.search(r"[/:*\s]", name):
        from holdwire.analysis import urls

        name = urls.host(name)
    if not _HOST.fullmatch(name) or (is_glob(user) and user != "*") or "/" in user:
        raise PolicyError(
            f"{quoted(pattern)} is not a host",
            help="write `example.com`, `*.example.com`, `lee@example.com` or `10.0.0.0/8`: no port or path",
        )
    return f"{user.strip('*')}{at}{wild}{name}"


def host_keys(target: Target) -> Iterator[str]:
    """Every host pattern that covers a target, networks aside."""
    host = target.host
    if target.kind == "address":
        yield target.value.lower()
        yield "@" + host
    if target.zone == "loopback":
        yield "localhost"
    yield host
    # A real name has at most 253 characters, and a longer one must not cost more.
    host = host[-255:]
    while host := host.partition(".")[2]:
        yield host
        yield "*." + host
    yield "*"


class HostSet:
    """Hosts with their subdomains, mail addresses and networks."""

    __slots__ = ("keys", "networks")

    def __init__(self, patterns: Iterable[str]) -> None:
        self.keys = frozenset(map(host_key, patterns))
        self.networks = [ipaddress.ip_network(key) for key in self.keys if "/" in key]

    def __contains__(self, target: Target) -> bool:
        if not target.host:
            return False
        if not self.keys.isdisjoint(host_keys(target)):
            return True
        if not self.networks:
            return False
        try:
            address = ipaddress.ip_address(target.host.strip("[]"))
        except ValueError:
            return False
        return any(address in network for network in self.networks)


def components(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part]


def path_names(target: Target) -> tuple[str, ...]:
    """Where a path target really is, then the name that it was reached by if that differs."""
    if target.kind != "path":
        return ()
    return (target.value, target.link) if target.link else (target.value,)


def bases(facts: Facts) -> dict[str, str]:
    """The folder behind each anchor of a path pattern."""
    return {"root": "/", "home": facts.home, "workspace": facts.workspace}


def takes_all(effect: Effect) -> bool:
    """Whether an effect on a folder is one on everything in it, as deleting, copying or searching is."""
    if effect.kind == "read" and (effect.via in _COPIERS or _SEARCHERS.fullmatch(effect.via)):
        return True
    return effect.kind == "delete" or any(_DESCENT.search(target.value) for target in effect.targets)


def passes_over(effect: Effect, facts: Facts, pattern: "PathPattern") -> bool:
    """Whether ripgrep leaves the pattern's files unread: it only lists, or they are hidden."""
    if effect.via != "rg":
        return False
    hidden = bool(pattern.parts) and pattern.parts[-1].startswith(".")
    commands = [command for command in facts.commands if command[0] == "rg"]
    return bool(commands) and all(
        command[1:2] == ("--files",)
        or (hidden and not any(_RG_OPENS_HIDDEN.match(word) or word == UNKNOWN for word in command))
        for command in commands
    )


def path_patterns(pattern: str, broad: bool) -> "list[PathPattern]":
    """A bare name also stands at the top of the workspace, where a glob or a folder above reaches it."""
    bare = broad and not re.search(r"^[~$]|[/\\*?\[]", pattern.rstrip("/")) and pattern.strip("./")
    return [PathPattern(each, broad) for each in ([pattern, f"./{pattern}"] if bare else [pattern])]


class PathPattern:
    """A path glob. It covers what it names and everything beneath that."""

    __slots__ = ("_broad", "anchor", "key", "parts")

    def __init__(self, pattern: str, broad: bool) -> None:
        text = re.sub(r"^(\$HOME|\$\{HOME\})(?=/|$)", "~", pattern.strip()).replace("\\", "/")
        parts = [part for part in components(posixpath.normpath(text)) if part != "."]
        if ".." in components(text) or re.search(r"^~[^/]|^\$|\{.*,.*\}", text):
            raise PolicyError(
                f"cannot match the path {quoted(pattern)}",
                help="start at `/`, `~/` or the workspace, and use no `..`, variable or braces",
            )
        if text.startswith("~"):
            self.anchor, parts = "home", parts[1:]
        elif text.startswith("/") or _DRIVE.match(text):
            self.anchor = "root"
        else:
            if "/" not in text.rstrip("/") and parts:
                parts.insert(0, "**")
            self.anchor = "root" if broad and parts[:1] == ["**"] else "workspace"
        parts = [part for at, part in enumerate(parts) if parts[at : at + 2] != ["**", "**"]]
        # Some file systems ignore letter case and how accents are composed, so a stop does too.
        self.parts = [fold(part) for part in parts] if broad else parts
        self._broad = broad
        self.key = next((key for part in reversed(parts) if (key := _key(fold(part)))), "")

    def covers(self, path: str, facts: Facts, whole: bool) -> bool:
        """Whether `path` is covered. With `whole`, so is a folder that holds what is covered."""
        descent = _DESCENT.search(path) if self._broad and whole else None
        if descent and self._may_hold(fold(path.rpartition("/")[2])):
            return self.covers(path[: descent.start()], facts, whole) or self.covers(path, facts, False)
        base = bases(facts)[self.anchor]
        if not base and not self._broad:
            return False
        if self._broad:
            base, path = fold(base), fold(path)
        names, start = components(path), components(base)
        parts = self.parts if base else ["**", *self.parts]
        for wanted, name in zip(start, names, strict=False):
            if wanted != name and not self._may_be(name, wanted):
                return False
        if len(names) < len(start):
            return self._broad and whole
        reached = {0}
        for name in names[len(start) :]:
            reached |= {at + 1 for at in reached if parts[at : at + 1] == ["**"]}
            if len(parts) in reached:
                return True
            reached = {
                at if parts[at] == "**" else at + 1
                for at in reached
                if parts[at] == name
                or fnmatch.fnmatchcase(name, parts[at])
                or ("**" not in parts[:at] and self._may_be(name, parts[at]))
            }
            if not reached:
                return False
        if any(parts[at:] in ([], ["**"]) for at in reached):
            return True
        return self._broad and whole and any("**" not in parts[: at + 1] for at in reached)

    def _may_hold(self, sought: str) -> bool:
        """Whether a search by name could find what is covered. Only a folder can hold any name."""
        sought = sought.replace(paths.UNKNOWN, "*")
        if not (self.parts and _FILE.fullmatch(self.parts[-1])):
            return True
        return any(
            fnmatch.fnmatchcase(part, sought) or fnmatch.fnmatchcase(sought, part) for part in self.parts
        )

    def _may_be(self, name: str, wanted: str) -> bool:
        """Whether a glob in a command could expand to `wanted`."""
        hidden = wanted.startswith(".") and not name.startswith(".")
        return self._broad and not hidden and bool(is_glob(name)) and fnmatch.fnmatchcase(wanted, name)


def _key(part: str) -> str:
    """What every name that fits `part` has in common: itself, or its extension."""
    if not is_glob(part):
        return part
    _, dot, extension = part.rpartition(".")
    return f"*.{extension}" if dot and not re.search(r"[*?\[\]]", extension) else ""


def path_keys(path: str) -> Iterator[str]:
    """The keys of all patterns that can cover a path which is neither a glob nor being removed."""
    for name in components(fold(path)):
        yield name
        if "." in name:
            yield "*." + name.rpartition(".")[2]
