"""The guard: what all sessions share. The path of one call is in `session.py`."""

import importlib
import inspect
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, cast, overload

from holdwire import plain
from holdwire.analysis.analyse import Analyser
from holdwire.analysis.decoys import Decoy, DecoyIndex
from holdwire.core import plugins, recording, tooling
from holdwire.core.approvals import Judge
from holdwire.core.pending import PendingCalls
from holdwire.core.session import ENTERED, MAX_NAME, Session
from holdwire.errors import Blocked, HoldwireError
from holdwire.flow.memory import Memory
from holdwire.home import key, open_home
from holdwire.model import Call, Decision, Definition
from holdwire.policy import PolicyFiles
from holdwire.runtime import forks
from holdwire.state import Containment, Control, enrolment, planting, presence
from holdwire.state.journal import Journal, Journals
from holdwire.state.remarks import alias

if TYPE_CHECKING:
    from holdwire.edge.link import Link

F = TypeVar("F", bound=Callable[..., Any])
Approver = Callable[[Call, Decision], bool | Awaitable[bool]]

REFRESH_SECONDS = 1.0  # how soon an edit to a policy file takes effect
CACHED_SESSIONS = 20_000
IDLE_SECONDS = 5 * 60
FEW_SESSIONS = 8  # stay however idle they are, as a long one is slow to read back
_UNATTENDED = ("hook", "mcp")  # a client starts these doors, so nobody would see them refuse to


class Guard:
    """Decides tool calls. Make one for the process, and a session for each conversation."""

    def __init__(
        self,
        policy: str | os.PathLike[str] | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        mode: Literal["enforce", "observe"] = "enforce",
        approver: Approver | None = None,
        middleware: Iterable[object] = (),
        analysers: Iterable[Analyser] = (),
        door: str = "library",
        server: str | None = None,
        token: str | None = None,
        judge: bool = True,
    ) -> None:
        """With a `server`, or on an enrolled home, it follows that server's orders and reports to it.

        `judge=False` keeps held calls from the model that the environment may name.
        """
        if mode not in ("enforce", "observe"):
            raise HoldwireError(f"unknown mode `{mode}`", help="use `enforce` or `observe`")
        if not isinstance(policy, str | os.PathLike | None):
            raise HoldwireError(f"`policy` is a file's path, not a `{type(policy).__name__}`")
        if policy == "":  # as from a variable that is not set, which must not mean the default policy
            raise HoldwireError("the policy's path is empty", help="name a file, or leave `policy` out")
        self.home = open_home(home)
        self.policy_file = Path(policy).expanduser().absolute() if policy else None
        self.control = Control(self.home)
        self.link = _link(self.control, server, token)
        ordered = self.link.mirror.policy_file if self.link else None
        self.policies = PolicyFiles(self.home, self.policy_file or ordered, lasting=door in _UNATTENDED)
        self.mode = mode
        self.approver = approver
        self.judge = _judge(self.control) if judge else None
        self.door = door
        self.analysers = [*analysers, *plugins.installed("analysers")]
        self.before: list[Any] = []
        self.after: list[Any] = []
        for item in (*middleware, *plugins.installed("middleware")):
            self.use(item)
        self.definitions: dict[str, Definition] = {}
        self.key = key(self.home, "fingerprint")
        self.ledger = self.control.ledger
        self.pending = PendingCalls()
        self._lock = threading.RLock()
        self._sessions: OrderedDict[tuple[str, str], Session] = OrderedDict()
        self.journals = Journals(self.home / "sessions")
        self.entered: list[tuple[Session, int]] = []  # by `with`, and in which thread
        self.presence = presence.of(self.home)
        self._thread = threading.local()
        self._default: Session | None = None
        self._generation: bytes | None = None
        self._refresh_at = 0.0
        self._noticed = ""  # the version of the policy that control was last told of
        self._decoys: dict[str, Decoy] = {}
        self._decoy_index = DecoyIndex(())
        self._containment = Containment()
        self._reload()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._refresh_at = 0.0  # so that the child's first call starts its own link to the server

    def use(self, middleware: object) -> None:
        """Add middleware: an object with `before`, `after` or both."""
        stages = [stage for stage in ("before", "after") if hasattr(middleware, stage)]
        if not stages:
            raise HoldwireError(f"middleware `{middleware!r}` has neither `before` nor `after`")
        if isinstance(middleware, type):
            raise HoldwireError(f"middleware `{middleware.__name__}` is a class", help="pass an instance")
        if any(inspect.iscoroutinefunction(getattr(middleware, stage)) for stage in stages):
            name = type(middleware).__name__
            raise HoldwireError(f"middleware `{name}` has an async method", help="use plain functions")
        for stage in stages:
            getattr(self, stage).append(middleware)

    def describe(
        self,
        tool: str,
        description: str = "",
        schema: dict[str, Any] | None = None,
        annotations: dict[str, Any] | None = None,
        *,
        server: str = "",
    ) -> None:
        """Pass on what a tool says about itself, which sharpens the analysis of its calls."""
        declared = known.declared if (known := self.definitions.get(tool)) else None
        self.definitions[tool] = Definition(description, schema or {}, annotations or {}, server, declared)

    def session(
        self,
        agent: str = "default",
        cwd: str | os.PathLike[str] | None = None,
        id: str | None = None,
        *,
        door: str | None = None,
        local: bool = True,
    ) -> Session:
        """A conversation's memory. With an `id` it is kept on disk, and any process can take it up.

        `local=False` says that the calls run on another machine or ran in the past, so that this
        machine's files say nothing about them.
        """
        if id is None:
            return self._open(_name(agent), cwd, recording.new_id(), None, door, local)
        now = time.monotonic()
        with self._lock:
            session = self._sessions.get((agent, id))
            if session is None:
                agent, id = _name(agent), _name(id)
                session = self._sessions.get((agent, id))
            if session is None:
                self._evict(now)
                session = self._open(agent, cwd, id, self.journals.of(agent, id), door, local)
                self._sessions[agent, id] = session
            self._sessions.move_to_end((agent, id))
            session.opened = now
        return session

    def _open(
        self,
        agent: str,
        cwd: str | os.PathLike[str] | None,
        id: str,
        journal: Journal | None,
        door: str | None,
        local: bool,
    ) -> Session:
        root = os.fspath(cwd or "")
        memory = Memory(self.key, self.decoys, os.path.abspath(root) if local else root, journal)
        session = Session(self, agent, id, memory, door or self.door, local)
        session.process = 0 if journal else os.getpid()
        return session

    def _evict(self, now: float) -> None:
        """Free the memory of sessions that nobody asks for. Their journals bring them back."""
        for _ in range(len(self._sessions)):
            name, oldest = next(iter(self._sessions.items()))
            count = len(self._sessions)
            is_idle = count > FEW_SESSIONS and now - oldest.opened >= IDLE_SECONDS
            if not (is_idle or count >= CACHED_SESSIONS):
                return
            if oldest.memory.unsaved:  # it stays, and must not keep the others here
                self._sessions.move_to_end(name)
                oldest.opened = now
            else:
                del self._sessions[name]

    def release(self, agent: str, id: str) -> None:
        """Free the memory of one session that has ended. Its journal brings it back."""
        agent, id = alias(agent), alias(id)
        with self._lock:
            if (session := self._sessions.get((agent, id))) and not session.memory.unsaved:
                del self._sessions[agent, id]

    def current(self, tool: str = "a tool") -> Session:
        """The innermost session of this guard that `with` has entered, or else its default session."""
        for session in reversed(ENTERED.get()):
            if session.guard is self:
                return session
        employers = presence.employers()
        if any(map(self.presence.is_announced, employers)):
            reason = "it was called in a worker process that has no session, while its parent uses one"
            remedy = "enter `guard.session(agent, id=…)` there, with the parent's agent and id"
            raise Blocked(self.session().refuse(tool, reason, remedy))
        lenders = tooling.lenders(self.entered)
        # What this thread read in the default session, a lent one has not read.
        if len(lenders) == 1 and not hasattr(self._thread, "defaulted"):
            return lenders.pop()
        with self._lock:
            if self._default is None:
                self._default = self.session()
                if employers:  # another worker may have read what this one acts on
                    self._default.process = employers[-1]
            default = self._default
        if lenders:
            reason = "it was called in a thread that has no session, while several sessions are in use"
            remedy = "enter one there with `with session:`, or use `contextvars.copy_context().run`"
            raise Blocked(default.refuse(tool, reason, remedy))
        self._thread.defaulted = True
        self.presence.announce()
        return default

    @overload
    def tool(self, function: F, /, *, name: str | None = None, **declared: Unpack[tooling.Declared]) -> F: ...
    @overload
    def tool(
        self, /, *, name: str | None = None, **declared: Unpack[tooling.Declared]
    ) -> Callable[[F], F]: ...
    def tool(
        self, function: F | None = None, /, *, name: str | None = None, **declared: Unpack[tooling.Declared]
    ) -> F | Callable[[F], F]:
        """Guard a function, sync or async. A call that may not run raises `Blocked`.

        `effect`, `stake` and `targets` declare the tool as a policy does.
        """

        def decorate(function: F) -> F:
            tool = name or tooling.name_of(function)
            self.definitions[tool] = tooling.definition_of(function, declared)
            return cast(F, tooling.guarded(function, tool, self.current))

        return decorate(function) if function else decorate

    def containment(self) -> Containment:
        """What control says now. The database is read only after it has signalled a change."""
        database = self.control.database
        if time.monotonic() > self._refresh_at:
            if database.reopen_if_replaced():
                self._generation = None
            self.refresh()
        if database.generation() != self._generation:
            self._reload()
        return self._containment

    def _reload(self) -> None:
        with self.control.database.transaction(durable=False):
            generation = self.control.database.generation()
            self._containment = (self.link.mirror if self.link else self.control).containment()
            decoys = planting.table(self.control).all()
            if self.link:
                decoys |= self.link.mirror.decoys()
            if decoys != self._decoys:
                self._decoy_index, self._decoys = DecoyIndex(decoys.values()), decoys
            self.refresh()
            self._generation = generation

    def decoys(self) -> DecoyIndex:
        return self._decoy_index

    def refresh(self) -> None:
        """Take up edits to the policy files now. A file that has become bad leaves the last good policy."""
        if self.link:
            self.link.mirror.mend()
            self.link.keep_running()
        self.policies.refresh()
        if (version := self.policies.base.version) != self._noticed:
            self.control.versions.notice(self.policies.path, version)
            self._noticed = version
        self._refresh_at = time.monotonic() + REFRESH_SECONDS

    def close(self) -> None:
        """Sign what is recorded and release the files. Later calls are denied."""
        if self.judge:
            self.judge.close()
        if self.link:
            self.link.close()
        self.journals.close()
        self.control.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _name(given: object) -> str:
    if not (isinstance(given, str) and 0 < len(given) <= MAX_NAME and given == plain.text(given)):
        raise HoldwireError(f"an agent's name and a session's id are text of 1 to {MAX_NAME} characters")
    return alias(given)


def _judge(control: Control) -> Judge | None:
    if not os.environ.get("HOLDWIRE_MODEL_URL", "").strip():
        return None
    # By name, like a plug-in: it stands on the guard, which knows no more of it than `Judge`.
    return cast(Judge | None, importlib.import_module("holdwire.assist.judge").open_judge(control))


def _link(control: Control, server: str | None, token: str | None) -> "Link | None":
    if token and not server:
        raise HoldwireError("a token was given, and no server", help="add `server=URL`")
    token = token or os.environ.get("HOLDWIRE_TOKEN", "")
    chosen = enrolment.Enrolment(server, token) if server else enrolment.load(control.home)
    if chosen is None:
        return None
    from holdwire.edge.link import Link  # late, as HTTP and TLS are slow to import

    return Link(control, chosen)
