"""One run, from outside: it plans the sandbox, serves it until it ends, clears up and reports."""

import contextlib
import os
import shlex
import shutil
import socket
import stat
import struct
import time
from contextlib import ExitStack
from itertools import islice

import psutil
from msgspec import Struct

from holdwire import plain
from holdwire.analysis import paths, secrets
from holdwire.analysis.paths import is_within
from holdwire.clients.catalogue import CLIENTS
from holdwire.core.confinement import Confinement
from holdwire.core.guard import Guard
from holdwire.doors.hooks import settings
from holdwire.doors.hooks.bindings import agent_name
from holdwire.doors.sandbox import bubblewrap, gate, runs
from holdwire.doors.sandbox.command import RESIDENT, receive, send
from holdwire.doors.sandbox.hooks import Hooks
from holdwire.doors.sandbox.layout import TABLE, Layout, logins
from holdwire.doors.sandbox.ports import Ports
from holdwire.doors.sandbox.repositories import own_folder
from holdwire.doors.sandbox.watch import Watch
from holdwire.errors import HoldwireError
from holdwire.home import scratch
from holdwire.model import Place
from holdwire.state import caller
from holdwire.state.holds import KEPT
from holdwire.text import shorten, visible
from holdwire.undo.snapshot import Unsaved
from holdwire.undo.whole import Checkpoint

TIMED_OUT, KILLED = 124, 137
_ANCILLARY_BYTES = 2048  # room for as many descriptors as one message can have
_LIKE_TMP = stat.S_ISVTX | stat.S_IWOTH
_SHARED_BRANCHES = ("", "main", "master", "trunk", "develop")


class Request(Struct, frozen=True):
    command: list[str]
    cwd: str
    environment: dict[str, str]
    pid: int
    unattended: bool
    seconds: float | None


def warm() -> None:
    """Do once, before any fork, what each run would."""
    gate.warm()
    psutil.Process()
    with scratch() as home, Guard(home=home, judge=False) as guard:
        guard.session(cwd=home, id="warm").check("shell", {"command": "true"})


def serve(connection: socket.socket, channel: socket.socket, errors: int) -> None:
    """`channel` leads to the sandbox's first process, and `errors` is the user's standard error."""
    user = connection.makefile("rw")
    report: dict[str, object]
    with ExitStack() as stack:  # the user need not wait for its end
        try:
            run = Supervisor(Request(**receive(user)), stack, errors)
            channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            send(user, run.plan())
            has_begun = run.watch(channel, connection)
            status = receive(user)  # None if the user's process was killed
            if not has_begun:
                raise HoldwireError("the sandbox could not be made, so nothing ran", bubblewrap.advice())
            report = run.finish(KILLED if status is None else status)
        except Exception as error:
            told = (error.message, error.help) if isinstance(error, HoldwireError) else (str(error), "")
            report = {"error": [visible(secrets.redact(plain.text(each)), lines=True) for each in told]}
        os.close(errors)
        with contextlib.suppress(OSError):
            send(user, report)


def _require_project(place: Place) -> None:
    if place.home == "/":
        raise HoldwireError("HOME is `/`, which cannot be hidden", "set HOME to a folder of its own")
    if plain.text(place.cwd) != place.cwd:
        raise HoldwireError(f"the name of `{place.cwd}` is not UTF-8", "rename the folder")
    is_everyones = place.workspace and os.stat(place.workspace).st_mode & _LIKE_TMP == _LIKE_TMP
    if not place.workspace or is_everyones or is_within(place.workspace, place.state):
        raise HoldwireError(
            f"`{place.workspace or place.cwd}` is no project, and the command could change all of it",
            help="run it in a project's folder",
        )


class Supervisor:
    def __init__(self, request: Request, stack: ExitStack, errors: int) -> None:
        self._request, self._stack, self._errors = request, stack, errors
        self._id, self._began = os.urandom(8).hex(), time.time()
        self._notes: list[str] = []
        home = os.environ["HOLDWIRE_HOME"]  # the resident process's
        os.chdir(request.cwd)
        os.environ.clear()
        os.environ.update(request.environment)
        self._place = place = paths.place(request.cwd, home, True)
        _require_project(place)
        self._path = os.environ.get("PATH", os.defpath)
        found = request.command[0] if "/" in request.command[0] else shutil.which(request.command[0])
        self._program = os.path.join(request.cwd, found) if found else ""
        # No program that an earlier run left in the workspace may run out here.
        folders = self._path.split(os.pathsep)
        own = (each for each in folders if not is_within(os.path.realpath(each), place.workspace))
        os.environ["PATH"] = os.pathsep.join(own) or os.defpath
        name = os.path.basename(request.command[0])
        self._client = next((each for each in CLIENTS.values() if name in each.programs), None)
        self._guard = guard = stack.enter_context(Guard(home=home, door="sandbox"))
        self._agent = agent_name(self._client.name if self._client else "sandbox", place.workspace)
        earlier = runs.resumable(guard.control, self._agent) if request.unattended else None
        context = plain.context(os.environ.get("HOLDWIRE_CONTEXT", ""))
        self._session = guard.session(self._agent, place.cwd, earlier or self._id, context=context)
        self._command = shorten(secrets.redact(plain.text(shlex.join(request.command))), 200)

    def plan(self) -> dict[str, object]:
        request, place, guard, stack = self._request, self._place, self._guard, self._stack
        program = bubblewrap.require()
        rules = guard.policies.for_workspace(place.workspace)
        for error in guard.policies.errors:
            raise error
        self._checkpoint = self._save() if request.unattended else None
        folder = guard.home / RESIDENT / "runs" / self._id
        (folder / "gate").mkdir(mode=0o700, parents=True)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        kept = guard.home / RESIDENT / "projects" / self._agent.partition(":")[2]
        self._gate = gate.Gate(
            self._session,
            request.environment,
            folder / "gate",
            logins=logins(self._client) if self._client else None,
            wait=0 if request.unattended else settings.WAIT,
            branch=self._branch,
        )
        stack.callback(self._gate.close)
        environment = dict(self._gate.environment)
        self._ports = [gate.PORT, *self._gate.ports]
        self._hooks = Hooks(guard, self._session, self._gate, folder, request.unattended)
        self._layout = layout = Layout(place, guard.home, kept, folder, self._gate.disguise)
        stack.callback(layout.placeholders.release)
        layout.arrange(rules, self._agent, self._program, self._client, self._path)
        layout.mounts.put_within(os.path.realpath(folder / "gate"), "shown", str(folder / "gate"))
        guard.confinement = Confinement(layout.mounts.shared, layout.grants_sockets, request.unattended)
        for name in TABLE["cache_variables"]:
            if layout.mounts.access(os.path.realpath(environment.get(name, "/"))) != "shared":
                environment.pop(name, None)
        environment = {name: value for name, value in environment.items() if not name.startswith("HOLDWIRE_")}
        environment |= {name: os.path.expanduser(value) for name, value in TABLE["variables"].items()}
        if self._branch:
            guard.hold_lifetime = KEPT
            environment["HOLDWIRE_BRANCH"] = self._branch
        guard.control.act(
            "run.start", caller.user_name(), self._agent, session=self._session.id, command=self._command
        )
        return {
            "arguments": [program, *bubblewrap.APART, *layout.mounts.arguments(), "--chdir", place.cwd],
            "inside": [",".join(map(str, self._ports)), self._program, *request.command],
            "environment": environment,
        }

    def _save(self) -> Checkpoint:
        workspace = self._place.workspace
        try:
            return Checkpoint(
                self._guard.home, workspace, own_folder(workspace), f"holdwire run -- {self._command}"
            )
        except Unsaved as error:
            raise HoldwireError(
                f"an unattended run needs a snapshot, and the workspace cannot be saved: {error.message}",
                help="commit large files, or move them out and name them in the policy's `sandbox.read`",
            ) from error

    @property
    def _branch(self) -> str | None:
        """The only one that an unattended run may push to, besides those that it makes."""
        if not self._checkpoint:
            return None
        current = self._checkpoint.branch
        return f"holdwire/{self._session.id}" if current in _SHARED_BRANCHES else current

    def watch(self, channel: socket.socket, connection: socket.socket) -> bool:
        """Until the sandbox has ended. False if it never began, which it does by sending its sockets."""
        self._watch = Watch(self._hooks, self._layout.mounts, self._gate, self._tell, self._request.seconds)
        _, ancillary, _, _ = channel.recvmsg(1, _ANCILLARY_BYTES)
        given = {kind: [number for (number,) in struct.iter_unpack("i", data)] for _, kind, data in ancillary}
        if socket.SCM_RIGHTS not in given:
            return False
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 0)
        descriptors, count = given[socket.SCM_RIGHTS], len(self._ports)
        listener, *forwards = (socket.socket(fileno=number) for number in descriptors[:count])
        self._watch.counters = descriptors[count:]
        self._gate.start(listener, forwards)
        with contextlib.suppress(psutil.Error):
            first = psutil.Process(given[socket.SCM_CREDENTIALS][0])
            if self._client and not caller.guarded_client(self._guard.control, self._request.pid):
                self._hooks.believe(self._client, self._program, first)
            try:
                attended = None if self._request.unattended else self._session
                self._watch.serve(first, Ports(first.pid, channel, self._ports), connection, attended)
            finally:
                first.kill()
                first.wait(1)
        return True

    def _tell(self, note: str) -> None:
        """At once, unless a client is drawing on the terminal."""
        line = f"Holdwire: {visible(note)}"
        if self._client:
            self._notes.append(line)
        else:
            ending = b"\r\n" if os.isatty(self._errors) else b"\n"  # the terminal is in raw mode
            with contextlib.suppress(OSError):
                os.write(self._errors, line.encode(errors="replace") + ending)

    def finish(self, status: int) -> dict[str, object]:
        """The exit status, and what to tell the user."""
        layout, control, session = self._layout, self._guard.control, self._session
        self._hooks.close()
        self._gate.close()
        self._watch.record_strays()
        status = TIMED_OUT if self._watch.timed_out else status
        for path in (*layout.mounts.restore_links(), *layout.repositories.disarm()):
            self._tell(f"what the run put at `{path}` was set aside, as it could run outside the sandbox")
        layout.placeholders.release()
        lines = list(dict.fromkeys(self._notes))
        if self._checkpoint:
            files = self._checkpoint.narrow()
            run = runs.Run(
                1, self._agent, session.id, self._command, secrets.redact(self._place.workspace),
                self._began, time.time(), status, self._watch.timed_out, self._checkpoint.id, len(files),
                {session.redact(name): done for name, done in islice(files.items(), runs.MOST)},
                dict(self._gate.hosts.most_common(runs.MOST)),
                runs.denied(control, session.id, self._began), runs.waiting(control, self._agent, session.id),
            )  # fmt: skip
            runs.keep(control, self._id, run)
            lines += runs.summary(run)
        elif self._watch.timed_out:
            lines.append("Holdwire: the run reached its time limit")
        control.act("run.end", "holdwire", self._agent, session=session.id, status=status)
        return {"status": status, "text": "".join(f"{line}\n" for line in lines)}
