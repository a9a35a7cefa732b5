"""The guard: it keeps the sessions, and guards functions. The path of one call is in `session.py`."""

import inspect
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, Unpack, cast, overload

from holdwire import plain
from holdwire.analysis.analyse import Analyser
from holdwire.core import plugins, stored, tooling
from holdwire.core.engine import UNATTENDED, Approver, Engine
from holdwire.core.recorder import new_id
from holdwire.core.scope import Scope
from holdwire.core.session import ENTERED, MAX_NAME, Session
from holdwire.errors import Blocked, HoldwireError, Unavailable
from holdwire.flow.memory import Memory
from holdwire.home import KEY_BYTES
from holdwire.model import Decision, Definition
from holdwire.runtime import forks
from holdwire.state import presence
from holdwire.state.remarks import alias
from holdwire.state.storage import Journal

if TYPE_CHECKING:
    from holdwire.review.settings import Model, Reviewer

F = TypeVar("F", bound=Callable[..., Any])

CACHED_SESSIONS = 20_000
IDLE_SECONDS = 5 * 60
FEW_SESSIONS = 8  # stay however idle they are, as a long one is slow to read back


class Claim(NamedTuple):
    """An approved call that is now yours to run. Then pass its result to `session.observe(decision, …)`."""

    session: Session
    decision: Decision
    tool: str
    args: dict[str, Any]


class Guard(Engine):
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
        review: "Model | Reviewer | None" = None,
        release: bool = False,
    ) -> None:
        """With a `server`, or on an enrolled home, it takes its policy from that server and reports to it.

        `judge=False` keeps calls from the model that is configured. `review` is a function from chat messages
        to a model's reply, which then reviews marked calls, and with `release` may lift heuristic holds.
        """
        super().__init__(policy, home, mode, approver, analysers, door, server, token, judge, review, release)
        for item in (*middleware, *plugins.installed("middleware")):
            self.use(item)
        self._lock = threading.RLock()
        self._sessions: OrderedDict[tuple[str, str], Session] = OrderedDict()
        self.sole_writer = False  # whether other processes seldom use its sessions
        self._thread = threading.local()
        self._default: Session | None = None
        self._functions: dict[str, Callable[..., Any]] = {}  # those of `tool`, unguarded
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
        """Pass on what a tool says about itself, which sharpens the analysis of its calls.

        The text is untrusted: a call whose target only a definition names is held.
        """
        declared = known.declared if (known := self.definitions.get(tool)) else None
        self.definitions[tool] = Definition(description, schema or {}, annotations or {}, server, declared)

    def session(
        self,
        agent: str = "default",
        cwd: str | os.PathLike[str] | None = None,
        id: str | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        door: str | None = None,
        local: bool = True,
    ) -> Session:
        """A conversation's memory. With an `id` it is kept on disk, and any process can take it up.

        `context` has what the application vouches for, such as the user and tenant, for the policy to read.
        `local=False` says that the calls run on another machine or ran in the past, so that this
        machine's files say nothing about them.
        """
        if id is None:
            session = self._open(_name(agent), cwd, new_id(), None, door, local)
        else:
            session = self._named(agent, cwd, id, door, local)
        if context is not None:
            session.vouch(context)
        return session

    def _named(
        self, agent: str, cwd: str | os.PathLike[str] | None, id: str, door: str | None, local: bool
    ) -> Session:
        now = time.monotonic()
        with self._lock:
            session = self._sessions.get((agent, id))
            if session is None:
                agent, id = _name(agent), _name(id)
                session = self._sessions.get((agent, id))
            if session is None:
                self._evict(now)
                journal = self.control.database.journal(agent, id, sole_writer=self.sole_writer)
                session = self._open(agent, cwd, id, journal, door, local)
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
        process: int = 0,
    ) -> Session:
        root = os.fspath(cwd or "")
        try:
            key = self.key
        except Unavailable:  # a journal brings the true one, once it can be read
            key = os.urandom(KEY_BYTES)
        memory = Memory(key, self.decoys, os.path.abspath(root) if local else root, journal)
        scope = Scope(self, agent, id, memory, door or self.door, local)
        scope.process = 0 if journal else process or os.getpid()
        scope.shared = bool(journal) and self.control.database.shared
        if self.link and journal and not scope.shared and scope.door not in UNATTENDED:
            scope.claim = partial(self.link.claims.is_elsewhere, agent, id)
            scope.claim()  # now, or another guard could pass for the first
        return Session(scope)

    def _evict(self, now: float) -> None:
        """Free the memory of sessions that nobody asks for. Their journals bring them back."""
        for _ in range(len(self._sessions)):
            name, oldest = next(iter(self._sessions.items()))
            count = len(self._sessions)
            is_idle = count > FEW_SESSIONS and now - oldest.opened >= IDLE_SECONDS
            if not (is_idle or count >= CACHED_SESSIONS):
                return
            if not oldest.is_saved:  # it stays, and must not keep the others here
                self._sessions.move_to_end(name)
                oldest.opened = now
            else:
                del self._sessions[name]

    def release(self, agent: str, id: str) -> None:
        """Free the memory of one session that has ended. Its journal brings it back."""
        agent, id = alias(agent), alias(id)
        with self._lock:
            if (session := self._sessions.get((agent, id))) and session.is_saved:
                del self._sessions[agent, id]

    def current(self, tool: str = "a tool") -> Session:
        """The innermost session of this guard that `with` has entered, or else its default session."""
        for session in reversed(ENTERED.get()):
            if session.guard is self:
                return session
        parents = presence.parents()
        if any(map(self.presence.is_announced, parents)):
            reason = "it was called in a worker process that has no session, while its parent uses one"
            remedy = "enter `guard.session(agent, id=…)` there, with the parent's agent and id"
            raise Blocked(self.session().refuse(tool, reason, remedy))
        elsewhere = tooling.sessions_elsewhere(self.entered)
        # What this thread read in the default session, another thread's session has not read.
        if len(elsewhere) == 1 and not hasattr(self._thread, "defaulted"):
            return elsewhere.pop()
        with self._lock:
            if self._default is None:
                parent = parents[-1] if parents else 0  # another worker may have read what this acts on
                self._default = self._open("default", None, new_id(), None, None, True, parent)
            default = self._default
        if elsewhere:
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
            self.definitions.coded.add(tool)
            self._functions[tool] = function
            return cast(F, tooling.guarded(function, tool, self.current))

        return decorate(function) if function else decorate

    def claim(self, hold: str) -> Claim:
        """Take an approved hold's call, in any process. Every claimant but one gets `Blocked`."""
        found = self.control.holds.get(hold)
        call = stored.load(self, found)
        here = (each for each in (*ENTERED.get(), self._default) if each and each.guard is self)
        session = next((each for each in here if (each.agent, each.id) == (found.agent, found.session)), None)
        if not (session or call.shared):
            raise HoldwireError(
                f"the session of hold `{found.id}` has no id, so it cannot be taken up here",
                help="claim it inside `with session:`, or give sessions an `id`",
            )
        session = session or self.session(found.agent, id=found.session, door=call.door, local=call.local)
        if not (decision := session.claim(found, call)).allowed:
            raise Blocked(decision)
        return Claim(session, decision, call.tool, call.args)

    def resume(self, hold: str) -> Any:
        """Claim the call of a `tool`, run it and return its result, which is to be awaited if it is async."""
        call = stored.load(self, self.control.holds.get(hold))
        if (function := self._functions.get(call.tool)) is None:
            raise HoldwireError(
                f"the tool of hold `{hold}` is no `@guard.tool` here",
                help="run it yourself, with `guard.claim`",
            )
        bound = tooling.bind(function, call.args)
        session, decision, *_ = self.claim(hold)
        return tooling.run(session, decision, function, bound)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _name(given: object) -> str:
    if not (isinstance(given, str) and 0 < len(given) <= MAX_NAME and given == plain.text(given)):
        raise HoldwireError(f"an agent's name and a session's id are text of 1 to {MAX_NAME} characters")
    return alias(given)
