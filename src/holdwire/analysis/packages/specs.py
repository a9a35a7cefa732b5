"""What a command or a manifest asks a package manager for, and how one requirement is read."""

import re
import tomllib
from pathlib import Path

from msgspec import Struct

from holdwire.analysis.packages.names import VALID, Ecosystem, canonical

TABLE = tomllib.loads(Path(__file__).with_name("managers.toml").read_text("utf-8"))

_REMOTE = re.compile(
    r"(?:git\+|hg\+|svn\+|bzr\+)?((?:https?|ssh|git|ftp)://[^\s;'\"]++|git@[^\s;'\"]++)", re.I
)
_REQUIREMENT = re.compile(r"([\w.-]++)\s*+(?:\[[^\]]*+\])?\s*+(?:$|[<>=!~;(]|@(?!\s*+(?:file:|[./$])))")
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".tar.bz2", ".tar", ".egg")
_NPM = re.compile(r"(@?[^@]++)(?:@(.*+))?", re.DOTALL)
_FORGE = re.compile(r"(?:(github|gitlab|bitbucket):)?(\w[\w.-]*+/[\w.-]++)(?:#.*)?")
_FORGES = {None: "github.com", "github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
_LOCAL = ("file:", "link:", "workspace:", "portal:", "patch:", ".", "/", "~/")


class Wanted(Struct):
    """Filled in by the readers. Dicts stand for ordered sets."""

    ecosystem: Ecosystem
    names: dict[str, None] = {}
    remotes: dict[str, None] = {}  # URLs installed from directly
    indexes: dict[str, None] = {}
    files: list[str] = []  # further requirements, by path or URL

    def add(self, spec: str) -> None:
        """Take in one requirement as its ecosystem writes it. A local path is no package."""
        spec = spec.strip()
        if ":" in spec and (remote := _REMOTE.search(spec)):
            self.remotes[remote[1]] = None
        elif self.ecosystem == "npm":
            self._add_npm(spec)
        elif match := _REQUIREMENT.match(spec):
            self._add_name(match[1])

    def update(self, other: "Wanted") -> None:
        self.names |= other.names
        self.remotes |= other.remotes
        self.indexes |= other.indexes

    def drop(self, name: str) -> None:
        """Forget a name that turns out to be a folder of the project's own."""
        self.names.pop(canonical(self.ecosystem, name), None)

    def add_index(self, url: str) -> None:
        """Take in a place to look for packages. A folder or an index's label changes nothing by itself."""
        self.indexes.update(dict.fromkeys(re.findall(r"(?i)https?://[^\s'\"]++", url)))

    def _add_npm(self, spec: str) -> None:
        match = _NPM.fullmatch(spec.rpartition("@npm:")[2].removeprefix("npm:"))
        if not match or spec.startswith(_LOCAL) or (match[2] or "").startswith(_LOCAL):
            return
        forge = _FORGE.fullmatch(match[2] or match[1])
        if forge and not forge[2].endswith(_ARCHIVES):
            self.remotes[f"https://{_FORGES[forge[1]]}/{forge[2]}"] = None
        else:
            self._add_name(match[1])

    def _add_name(self, name: str) -> None:
        if VALID[self.ecosystem].fullmatch(name) and not name.endswith(_ARCHIVES):
            self.names[canonical(self.ecosystem, name)] = None
