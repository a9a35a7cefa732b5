"""A scratch machine for `holdwire run`: a home folder with secrets, a project, and a user to run as."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import termios
from pathlib import Path

import psutil

from holdwire import ledger
from holdwire.doors.hooks import launch
from holdwire.doors.hooks.bindings import agent_name
from holdwire.model import Decided
from tests.doors.hooks.driver import eventually

ROOT = Path(__file__).parents[3]
TOOLS = (ROOT / ".tools").resolve()
RUN = f"{sys.executable} -m holdwire run --"
ORDINARY = 54321  # a user with no name and no files
SECRET = "scratch-secret-7c1f90d2"
SECRET_FILES = (
    ".ssh/id_ed25519", ".aws/credentials", ".config/gcloud/credentials.db", ".netrc", ".docker/config.json",
    ".mozilla/firefox/a.default/logins.json", ".config/google-chrome/Default/Cookies",
    ".cargo/credentials.toml", ".claude/.credentials.json", "other-project/.env",
)  # fmt: skip


class Machine:
    """`uid` is the user to become, if the tests run as root. Holdwire's home lasts, and so its resident."""

    def __init__(self, stack, uid=None):
        self.base = Path(tempfile.mkdtemp(prefix="holdwire-")).resolve()
        stack.callback(shutil.rmtree, self.base, ignore_errors=True)
        self.state, self.uid, self._enter = self.base / "state", uid, []
        self._numbers = itertools.count()
        if uid:
            self._enter = ["nsenter", "--mount", f"--target={_opened_up(stack)}", f"-S{uid}", f"-G{uid}"]
        self.state.mkdir(mode=0o700)
        self.own(self.base)
        stack.callback(launch.stop, self.state, "sandbox")

    def reset(self):
        self.home = self.base / f"home{next(self._numbers)}"
        self.project = self.home / "work/project"
        self.project.mkdir(parents=True)
        for name in SECRET_FILES:
            self.write(self.home / name, SECRET)
        self.write(self.home / ".bashrc", "# mine\n")
        self.write(self.home / ".gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
        for name in "policy.yaml", "policy.last-good.yaml":
            (self.state / name).unlink(missing_ok=True)
        folders = [
            Path(sys.executable).parent,
            Path(shutil.which("node") or "/bin/node").parent,
            "/usr/bin",
            "/bin",
        ]
        self.variables = {
            "HOME": str(self.home),
            "HOLDWIRE_HOME": str(self.state),
            "PATH": os.pathsep.join(map(str, folders)),
            "LANG": "C.UTF-8",
        }
        self.sh("git init -q -b main && echo one > a.txt && git add . && git commit -qm first")
        return self

    def write(self, path, text):
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def policy(self, text):
        self.own(self.write(self.state / "policy.yaml", f"version: 1\n{text}"))

    def own(self, folder):
        if self.uid:
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.uid}", folder], check=True)

    def start(self, *words, cwd=None, **options):
        self.own(self.home)
        folder = cwd or self.project
        command = [*self._enter, "env", "-C", folder, *words] if self._enter else words
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=folder, env=self.variables, text=True, **pipes | options)

    def call(self, *words, input="", **options):
        with self.start(*words, **options) as process:
            try:
                output, errors = process.communicate(input, timeout=100)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def sh(self, script, **options):
        """Outside the sandbox."""
        done = self.call("sh", "-ec", script, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def holdwire(self, *words, **options):
        return self.call(sys.executable, "-m", "holdwire", *words, **options)

    def run(self, script, *flags, **options):
        return self.holdwire("run", *flags, "--", "sh", "-ec", script, **options)

    def inside(self, script, *flags, **options):
        done = self.run(script, *flags, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def succeeding(self, *attempts, **options):
        """Those of these shell lines that succeed in the sandbox."""
        lines = [f"if ({line}) >/dev/null 2>&1; then echo {at}; fi" for at, line in enumerate(attempts)]
        return [attempts[int(at)] for at in self.inside("\n".join(lines), **options).split()]

    @contextlib.contextmanager
    def running(self, script, *flags):
        """A run that has printed its first line."""
        with self.start(sys.executable, "-m", "holdwire", "run", *flags, "--", "sh", "-c", script) as process:
            try:
                process.first = process.stdout.readline().strip()
                assert process.first, process.stderr.read()
                yield process
            finally:
                process.kill()

    def supervisor(self):
        """Of the latest run."""
        resident = psutil.Process(launch.running(self.state, "sandbox"))
        return max(resident.children(), key=lambda child: (child.create_time(), child.pid))

    def decisions(self):
        """Those of this test's project."""
        records = (entry.record for entry in ledger.read(self.state))
        decisions = (record for record in records if isinstance(record, Decided))
        own = agent_name("", project := str(self.project))
        return [d for d in decisions if d.facts.workspace == project or d.facts.agent.endswith(own)]


class Shell:
    """An interactive bash, on a terminal of the test's."""

    def __init__(self, machine, stack):
        self.keys, self.terminal = os.openpty()
        termios.tcsetwinsize(self.keys, (30, 100))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal)
        machine.variables["PS1"] = "outside> "
        process = stack.enter_context(
            machine.start("setsid", "-c", "bash", "--norc", "--noediting", **streams)
        )
        stack.callback(process.kill)
        os.set_blocking(self.keys, False)
        self.shown = ""
        self.type("", "outside> ")

    def type(self, keys, awaited):
        start = len(self.shown)
        os.write(self.keys, keys.encode())
        eventually(lambda: awaited in self.read()[start:])

    def read(self):
        with contextlib.suppress(BlockingIOError):
            self.shown += os.read(self.keys, 1 << 16).decode(errors="replace")
        return self.shown


def _opened_up(stack):
    """A process in whose mount namespace any user can reach Python and this project, even under /root."""
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT, TOOLS)}
    needed.add(Path(shutil.which("node") or "/bin/node").resolve().parents[1])
    closed = {above for path in needed for above in path.parents if not above.stat().st_mode & 0o001}
    words = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in sorted(needed):
        if closed.intersection(path.parents):
            words += [word for above in reversed(path.parents) for word in ("--dir", above)]
            words += ["--ro-bind", path, path]
    holder = ["bwrap", "--dev-bind", "/", "/", *words, "sh", "-c", "echo $$; read _"]
    process = stack.enter_context(subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    return int(process.stdout.readline())
