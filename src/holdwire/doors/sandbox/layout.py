"""What one run's sandbox shows: `layout.toml`, the workspace, the client's state and the policy's grants."""

import glob
import json
import os
import pwd
import shlex
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import tomlkit

from holdwire.analysis.paths import is_within
from holdwire.clients.catalogue import CLIENTS, Client
from holdwire.doors.hooks import launch, managed, settings, trust
from holdwire.doors.sandbox import rules
from holdwire.doors.sandbox.mounts import Access, Mounts
from holdwire.doors.sandbox.placeholders import Placeholders
from holdwire.doors.sandbox.repositories import Repositories
from holdwire.errors import HoldwireError
from holdwire.model import Place
from holdwire.policy import Policy
from holdwire.policy.schema import many

TABLE = tomllib.loads(Path(__file__).with_name("layout.toml").read_text())
_PACKAGE = str(Path(__file__).parents[2])


class Layout:
    """`kept` is the project's folder in Holdwire's `home`, and `folder` the run's."""

    def __init__(
        self, place: Place, home: Path, kept: Path, folder: Path, disguise: Callable[[str, str], str]
    ) -> None:
        self._disguise = disguise
        self._place, self._home, self._kept, self._folder = place, home, kept, folder
        self._files = 0
        self._homes = {place.home, *(entry.pw_dir for entry in _account() if entry.pw_dir != "/")}
        self.placeholders = Placeholders()
        self.mounts = Mounts(self.placeholders)
        self.repositories = Repositories(place.workspace)
        self.grants_sockets = False

    def arrange(self, policy: Policy, agent: str, program: str, client: Client | None, path: str) -> None:
        """Later steps outrank earlier ones. `path` is the command's PATH."""
        mounts, place, granted = self.mounts, self._place, policy.document.sandbox
        readable, writable = (self._named(many(each)) for each in (granted.read, granted.write))
        emptied = [*TABLE["emptied"], *self._homes, os.path.expanduser("~"), *_values("emptied_variables")]
        for folder in filter(os.path.isdir, emptied):
            mounts.put(folder, "scratch")
        for folder in filter(None, (place.workspace, self.repositories.outside)):
            mounts.put(folder, "shared", folder)
        self._grant(readable, writable)
        for each in CLIENTS.values():
            mounts.hide(str(each.user_folder()))
        self._show_programs(program, path)
        self._furnish_home(path)
        if client:
            self._furnish_client(client)
        self._hide_secrets([*readable, *writable])
        self._protect()
        self._grant(readable, writable)
        rules.bind_path_rules(mounts, policy, agent, place, [*readable, *writable])
        rules.bind_freeze(mounts, place)
        self._ignore_placeholders()
        mounts.hide(place.state)
        mounts.put(str(self._home), "hidden")
        mounts.put_within(f"{place.state}/{launch.FOLDER}", "shown", str(self._folder / launch.FOLDER))

    def _named(self, names: tuple[str, ...]) -> list[str]:
        expanded = (os.path.expandvars(os.path.expanduser(name)) for name in names)
        return [os.path.normpath(os.path.join(self._place.workspace, name)) for name in expanded]

    def _grant(self, readable: list[str], writable: list[str]) -> None:
        for path in writable:
            if is_within(self._place.home, os.path.realpath(path).rstrip("/")):
                raise HoldwireError(
                    f"`sandbox.write` has `{path}`, where the shell's start-up files are",
                    help="name the folders inside it that must be written",
                )
            self.mounts.expose(path, "shared")
        for path in readable:
            self.mounts.expose(path)

    def _show_programs(self, program: str, path: str) -> None:
        """Each folder of programs, with the installation that it belongs to."""
        real = os.path.realpath(program)
        shown = [os.path.join(home, name) for home in self._homes for name in TABLE["toolchains"]]
        shown += [sys.prefix, sys.base_prefix, sys.executable, _PACKAGE]
        for folder in filter(os.path.isabs, path.split(os.pathsep)):
            above = os.path.dirname(folder.rstrip("/"))
            is_installation = os.path.isdir(f"{above}/lib") and not above.endswith("/.local")
            shown += [above, folder] if is_installation or above.endswith("/node_modules") else [folder]
        if self.mounts.access(os.path.realpath(os.path.dirname(program))) != "shared":
            above, modules, _ = real.partition("/node_modules/")
            shown += [above + modules, program]
        for each in filter(os.path.exists, dict.fromkeys(shown)):
            real = os.path.realpath(each)
            if not any(is_within(home, real) for home in (*self._homes, "/tmp")):
                self.mounts.expose(each)

    def _furnish_home(self, path: str) -> None:
        home, empty = self._place.home, self._file("")
        profile = self._file(f"export PATH={shlex.quote(path)}\n")
        files = dict.fromkeys(TABLE["startup"], empty) | dict.fromkeys(TABLE["profiles"], profile)
        for name in TABLE["settings"]:
            if os.path.isfile(f"{home}/{name}"):
                files[name] = self._file(self._disguise(_text(f"{home}/{name}"), f"{home}/{name}"))
        for name, source in files.items():
            self._put_at_home(name, "shown", source)
        for name in TABLE["caches"]:
            self._put_at_home(name, "private", self._private(name))

    def _put_at_home(self, name: str, access: Access, source: str) -> None:
        """Unless the policy has granted what is there."""
        if self.mounts.access(path := f"{self._place.home}/{name}") == "scratch":
            self.mounts.put_within(path, access, source)

    def _furnish_client(self, client: Client) -> None:
        mounts, entry = self.mounts, TABLE["clients"].get(client.name, {})
        folder, private = os.path.realpath(client.user_folder()), self._private(client.name)
        mounts.put(str(client.user_folder()), "private", private)

        def put(name: str, access: Access, source: str) -> None:
            first = os.path.join(private, name.partition("/")[0])
            if os.path.islink(first):  # left by an earlier run, to lead the mount elsewhere
                os.unlink(first)
            if "/" in name:
                os.makedirs(first, exist_ok=True)
            above = client.user_folder().parent.resolve() if name.startswith("../") else folder
            mounts.put_within(f"{above}/{name.removeprefix('../')}", access, source)

        for name in entry.get("settings", ()):
            if not os.path.exists(source := f"{folder}/{name}"):
                blank = "{}" if name.endswith(".json") else ""
                source = self._file(blank) if "." in name else ""
            put(name, "shown" if source else "hidden", source)
        put(client.file, "shown", self._hook_settings(client))
        if client is trust.CODEX:
            put("config.toml", "shown", self._codex_settings(f"{folder}/config.toml"))
        for name in (*entry.get("logins", ()), *entry.get("copies", ())):
            if os.path.isfile(source := os.path.normpath(client.user_folder() / name)):
                put(name, "private", source if name in entry.get("logins", ()) else self._file(_text(source)))

    def _hook_settings(self, client: Client) -> str:
        """The user's, with Holdwire's hooks if they are not installed."""
        document = settings.read(client, client.settings(None))
        is_managed = managed.is_installed(client) and managed.own_home() == self._home
        if not is_managed and not any(
            settings.installed(client, each)
            for each in (document, settings.read(client, client.settings(Path(self._place.workspace))))
        ):
            document = settings.with_hooks(client, document, self._home, settings.WAIT)
        return self._file(json.dumps(document))

    def _codex_settings(self, path: str) -> str:
        """Codex stops unless it can store trust. In a project with no settings, that grants nothing."""
        try:
            document = tomlkit.parse(Path(path).read_text("utf-8-sig") if os.path.isfile(path) else "")
        except ValueError as error:
            raise HoldwireError(f"`{path}` is not TOML in UTF-8: {error}") from None
        # Its background server would end with the run, and takes a copy of 400 MB for each project.
        document.setdefault("features", {})["daemon_auto_start"] = False
        folders = {self._place.workspace, self._place.cwd}
        if not any(glob.glob(f"{glob.escape(folder)}/.codex/*") for folder in folders):
            for folder in folders:
                document.setdefault("projects", {}).setdefault(folder, {"trust_level": "trusted"})
        return self._file(tomlkit.dumps(document))

    def _hide_secrets(self, granted: list[str]) -> None:
        named = [os.path.join(home, name) for home in self._homes for name in TABLE["secrets"]]
        for path in {*named, *_values("secret_variables")}:
            self.mounts.hide(path)
        # A read-only mount does not stop a connection.
        for line in _text("/proc/net/unix").splitlines():
            path = line.split(None, 7)[-1]
            if path.startswith("/") and os.path.exists(path) and Path(path).is_socket():
                if any(is_within(os.path.realpath(path), os.path.realpath(each)) for each in granted):
                    self.grants_sockets = True
                else:
                    self.mounts.hide(path)

    def _protect(self) -> None:
        mounts, place = self.mounts, self._place
        for folder in {place.workspace, place.cwd}:
            for name in TABLE["protected"]:
                mounts.protect(f"{folder}/{name}")
        for name in TABLE["protected_if_present"]:
            mounts.protect(f"{place.workspace}/{name}", hold_place=False)
        # The workspace may be a folder of dot files that the home links to, or hold Holdwire itself.
        linked = [
            f"{place.home}/{name}" for key in ("startup", "profiles", "settings") for name in TABLE[key]
        ]
        for path in (*linked, *place.guarded, sys.prefix, _PACKAGE):
            mounts.protect(path, hold_place=False)
        self.repositories.protect(mounts, [f"{place.home}/.gitconfig", f"{place.home}/.config/git/config"])

    def _ignore_placeholders(self) -> None:
        """Or `git clean` and `git stash -u` would fail to remove them."""
        name, workspace = ".config/git/ignore", self._place.workspace
        own = _text(path) if os.path.isfile(path := f"{self._place.home}/{name}") else ""
        held = [each for each in self.placeholders.held if self.mounts.access(each) == "shown"]
        lines = [f"{each.removeprefix(workspace)}/" for each in held]
        self._put_at_home(name, "shown", self._file("\n".join([own, *lines, ""])))

    def _private(self, name: str) -> str:
        folder = self._kept / name.replace("/", "-")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return str(folder)

    def _file(self, text: str) -> str:
        self._files += 1
        path = self._folder / str(self._files)
        path.write_bytes(os.fsencode(text))
        return str(path)


def logins(client: Client) -> list[Path]:
    names = TABLE["clients"].get(client.name, {}).get("logins", ())
    return [(client.user_folder() / name).resolve() for name in names]


def _account() -> list[pwd.struct_passwd]:
    try:
        return [pwd.getpwuid(os.getuid())]
    except KeyError:  # a container's user may have no name
        return []


def _values(key: str) -> list[str]:
    """The paths in the variables that the table lists under `key`."""
    paths = (path for name in TABLE[key] for path in os.environ.get(name, "").split(os.pathsep))
    return [path for path in paths if os.path.isabs(path) and path.strip("/")]


def _text(path: str) -> str:
    """In any encoding, for `_file` to write back as it was."""
    return os.fsdecode(Path(path).read_bytes())
