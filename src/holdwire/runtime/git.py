"""Asking git what a command would stage, push or discard. The agent writes the repository's settings, so no
program that they name may run: no hook, filter, diff driver, file monitor, signature check or fetch.
"""

import contextlib
import io
import os
import re
import stat
import subprocess
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence

from holdwire.errors import HoldwireError

MOST_OUTPUT = 1 << 26

_SETTINGS = {
    "core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.quotePath": "false",
    "log.showSignature": "false", "protocol.allow": "never", "safe.directory": "*",
}  # fmt: skip
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_ALLOW_PROTOCOL": ""}
_PATCH = (
    "--patch", "--unified=0", "--text", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv",
    "--ignore-submodules", "--src-prefix=a/", "--dst-prefix=b/",
)  # fmt: skip
_SECTION = re.compile(rb"^diff --(?:git|cc) ", re.M)
_NEW_NAME = re.compile(rb'^\+\+\+ "?b/(.*?)"?\t?\n', re.M)
_ADDED = re.compile(rb"^ ?\++(.*)", re.M)


class Unanswered(HoldwireError):
    """Git is missing, failed, took too long or printed too much."""


def git_mode(mode: int) -> str:
    """The mode that git records for a file or a link."""
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"


def read_batch(output: bytes) -> dict[str, bytes]:
    """The objects that `git cat-file --batch` found, by id."""
    found, answer = {}, io.BytesIO(output)
    for header in answer:
        id, *_, size = header.split()
        if size.isdigit():
            found[id.decode()] = answer.read(int(size) + 1)[:-1]
    return found


class Repository:
    def __init__(self, folder: str, seconds_left: Callable[[], float]) -> None:
        self._seconds_left = seconds_left
        self._settings = dict(_SETTINGS)
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self.root = folder
        top = self.run("rev-parse", "--show-toplevel", failures=(128,))
        self.exists = bool(top)
        self.root = os.fsdecode(top.removesuffix(b"\n")) or folder

    @contextlib.contextmanager
    def begun(self) -> Iterator[None]:
        """Treat a plain folder as `git init` would leave it, without touching it."""
        if self.exists:
            yield
            return
        with tempfile.TemporaryDirectory(prefix="holdwire-") as scratch:
            self.run("init", "--quiet", "--bare", "--template=", scratch)
            self._environment |= {"GIT_DIR": scratch, "GIT_WORK_TREE": self.root}
            yield

    def disable_filters(self) -> None:
        """Call this before git compares working files, which it would pass through them."""
        filters = self.run("config", "-z", "--name-only", "--get-regexp", r"^filter\.", failures=(1,))
        for name in filter(None, map(os.fsdecode, filters.split(b"\0"))):
            self._settings[name] = ""

    def commit(self, revision: str) -> str:
        """The id of a commit, or nothing if there is none of that name."""
        question = ("rev-parse", "--quiet", "--verify", "--end-of-options", revision + "^{commit}")
        return self.run(*question, failures=(1, 128)).decode().strip()

    def blobs(self, ids: Collection[str]) -> dict[str, bytes]:
        """The content of those that git still has."""
        return read_batch(self.run("cat-file", "--batch", given="\n".join(ids).encode(), most=-1))

    def untracked(self, paths: Sequence[str], *, ignored: bool) -> list[str]:
        exclusions = () if ignored else ("--exclude-standard",)
        return self._paths(self.run("ls-files", "-z", "--others", *exclusions, "--", *paths))

    def ignored(self, paths: Sequence[str]) -> list[str]:
        given = b"\0".join(os.fsencode(os.path.relpath(path, self.root)) for path in paths)
        return self._paths(self.run("check-ignore", "-z", "--stdin", given=given, failures=(1, 128)))

    def unstaged(self, paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Each changed file below the paths, with the lines that the change adds."""
        self.disable_filters()
        return self._additions(self.run("diff-files", *_PATCH, "--", *paths))

    def staged(self) -> Iterator[tuple[str, bytes]]:
        return self._additions(self.run("diff", "--cached", *_PATCH))

    def unpushed(self, revisions: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """The same for each commit that no remote is known to have, and then their messages."""
        commits = ("--ignore-missing", *revisions, "--not", "--remotes", "--")
        yield from self._additions(self.run("log", "--root", "--cc", "--format=", *_PATCH, *commits))
        yield "a commit message", self.run("log", "--format=%B", *commits)

    def _paths(self, listed: bytes) -> list[str]:
        return [os.path.join(self.root, os.fsdecode(name)) for name in listed.split(b"\0") if name]

    def _additions(self, patch: bytes) -> Iterator[tuple[str, bytes]]:
        for section in _SECTION.split(patch):
            if name := _NEW_NAME.search(section):
                path = os.path.join(self.root, os.fsdecode(name[1]))
                yield path, b"\n".join(_ADDED.findall(section, name.end()))

    def run(
        self, *args: str, given: bytes = b"", failures: Sequence[int] = (), most: int = MOST_OUTPUT
    ) -> bytes:
        """Git's output. `failures` are the exit statuses that only mean "nothing". `most` may be -1."""
        environment = self._environment | _ENVIRONMENT | {"GIT_CONFIG_COUNT": str(len(self._settings))}
        for number, (name, value) in enumerate(self._settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        command = ["git", "-C", self.root, "-c", "core.fsmonitor=false", *args]
        try:
            with tempfile.TemporaryFile() as stdin:
                stdin.write(given)
                stdin.seek(0)
                with subprocess.Popen(
                    command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
                ) as git:
                    timer = threading.Timer(self._seconds_left(), git.kill)
                    timer.start()
                    output: bytes = git.stdout.read(most) if git.stdout else b""
                    if len(output) == most:
                        git.kill()
                    git.wait()
                    timer.cancel()
        except (OSError, ValueError) as error:
            raise Unanswered(f"git cannot be run: {error}") from error
        if len(output) == most or git.returncode not in (0, *failures):
            raise Unanswered(f"`git {args[0]}` failed in {self.root}, took too long or printed too much")
        return output
