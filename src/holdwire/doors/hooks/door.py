"""Answers one hook: reads its input, asks the guard, and gets a hold to a person."""

import contextlib
import json
import math
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import psutil

from holdwire import plain
from holdwire.analysis import paths
from holdwire.analysis.secrets import redact
from holdwire.clients.catalogue import Client
from holdwire.clients.decode import parse
from holdwire.clients.events import Event, HookAnswer, HookOutput, Kind, Malformed
from holdwire.clients.notify import notify
from holdwire.clients.results import UNSEEN
from holdwire.core import handover, rulings
from holdwire.core.authorship import Authorship
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.doors.hooks import context, switches
from holdwire.doors.hooks.bindings import Binding, bind
from holdwire.doors.hooks.checks import pause_notice
from holdwire.errors import HoldwireError, Unavailable
from holdwire.model import Decision, Facts
from holdwire.policy.selection import UNREVIEWED
from holdwire.runtime.recent import Recent
from holdwire.state.holds import Hold
from holdwire.text import shorten, visible

MAX_INPUT = plain.MAX_BYTES
_REMEMBERED = 4096

# Gives the agent feedback on a call that has run. The facts are missing if another process decided it.
Reviewer = Callable[[Session, Event, Facts | None], str]


class HookRequest(NamedTuple):
    client: Client
    hook: str
    payload: bytes
    pid: int  # the hook's
    waiting: Callable[[], bool]  # whether the hook can wait longer for a person


def _context_of(pid: int) -> dict[str, Any]:
    """A hook inherits the variables that its client was started with."""
    try:
        return plain.context(psutil.Process(pid).environ().get("HOLDWIRE_CONTEXT", "")) or {}
    except psutil.Error:
        return {}


class Door:
    """Safe under threads. The guard opens on first use, so the next hook retries one that cannot."""

    def __init__(self, reviewers: Iterable[Reviewer] = (), guard: Guard | None = None) -> None:
        self._reviewers = tuple(reviewers)
        self._lock = threading.Lock()
        self._guard = guard
        self._unnoted: list[HookRequest] = []
        self._catching_up = threading.Lock()
        self._decided: Recent[int, str] = Recent(_REMEMBERED)  # decisions' ids, for calls that have none
        self._asked: Recent[str, None] = Recent(_REMEMBERED)  # decisions put to a client's own prompt
        self._typed: WeakKeyDictionary[Session, str] = WeakKeyDictionary()  # the user's latest prompt
        self._exposed: WeakSet[Session] = WeakSet()  # they have been told of text that no hook carried
        self._told: WeakKeyDictionary[Session, float] = WeakKeyDictionary()  # of the pause that ends then
        self._vouched: WeakSet[Session] = WeakSet()  # they have their client's context
        self._faults: set[str] = set()
        self._unattended: WeakKeyDictionary[Session, str] = WeakKeyDictionary()  # with the hold left open

    @property
    def guard(self) -> Guard:
        with self._lock:
            self._guard = self._guard or Guard(door="hook")
            return self._guard

    def close(self) -> None:
        if self._guard:
            self._guard.close()

    def answer(self, request: HookRequest) -> HookOutput:
        """Never raises: a failure is a refusal."""
        client, hook = request.client, request.hook
        kind = client.hooks.get(hook, "call")
        try:
            self._catch_up()
            return client.encode(hook, kind, self._answer(request))
        except Exception as error:
            if kind == "result" and isinstance(error, Unavailable):
                self._unnoted.append(request)
            cause, remedy = rulings.explain(error)
            remedy = remedy or "ask the user to run `holdwire doctor` in their own terminal"
            return client.refusal(hook, redact(f"Holdwire could not check this: {cause}\n  remedy: {remedy}"))

    def _catch_up(self) -> None:
        """A client shows its model a result even if the storage is away. So nothing goes before noting it."""
        with self._catching_up:
            while self._unnoted:
                request = self._unnoted.pop(0)
                try:
                    self._answer(request)
                except Unavailable:
                    self._unnoted.insert(0, request)
                    raise

    def _answer(self, request: HookRequest) -> HookAnswer:
        client, hook = request.client, request.hook
        try:
            if hook not in client.hooks:
                raise Malformed("Holdwire has no such hook")
            if len(request.payload) > MAX_INPUT:
                raise Malformed(f"it is larger than {MAX_INPUT >> 20} MB")
            kind = client.hooks[hook]
            event = client.decode(hook, kind, parse(request.payload))
            if "\0" in event.cwd:
                raise Malformed("its folder's name holds a NUL character")
        except Malformed as error:
            reason = f"the input of {client.title}'s hook `{hook}` cannot be read: {error}"
            remedy = f"ask the user to update Holdwire and run `holdwire install {client.name}`"
            refused = self.guard.session(client.name, "/").refuse(hook, reason, remedy)
            return HookAnswer("deny", refused.message)
        guard = self.guard
        guard.refresh()
        binding, session = self._bind(request, kind, event)
        self._tell_of_bad_policy(guard)
        hooked = handover.announce(session, binding.process)
        self._report_context(client, kind, event, binding, session)
        if kind == "call":
            if event.preview and not _would_deny(session, event):
                return HookAnswer()
            return self._check(request, session, event, hooked)
        if kind == "result":
            return self._observe(client, session, event)
        if kind == "settings":
            return self._review_settings(client, binding, event)
        return self._tell_of_pause(kind, session)

    def _bind(self, request: HookRequest, kind: Kind, event: Event) -> tuple[Binding, Session]:
        binding = bind(self.guard, request.client, event, request.pid, kind in ("start", "prompt"))
        session = self.guard.session(binding.agent, binding.cwd, binding.session)
        # A nested client's variables are its parent's word.
        if session not in self._vouched and not binding.nested:
            session.vouch(_context_of(request.pid))
            self._vouched.add(session)
        return binding, session

    def _tell_of_pause(self, kind: Kind, session: Session) -> HookAnswer:
        """When a session starts, and once at a prompt for clients that have no hook for that."""
        workspace = paths.place(session.root, str(self.guard.home), True).workspace
        until = self.guard.paused_until(workspace)
        if until and (kind == "start" or self._told.get(session) != until):
            self._told[session] = until
            notice = visible(pause_notice(workspace, until))
            notify("Holdwire is paused", notice)
            return HookAnswer(notice=notice)
        return HookAnswer()

    def _report_context(
        self, client: Client, kind: Kind, event: Event, binding: Binding, session: Session
    ) -> None:
        """Tell the session what its model was given besides results: prompts, attachments and memory."""
        delegated = binding.subagent or binding.nested
        authorship = Authorship(session, self._typed.get(session, ""))
        authorship.scheduled(context.scheduled(client, binding.project, binding.cwd))
        if authorship.submitted(event.prompts, delegated=delegated):
            self._typed[session] = authorship.typed
            if kind == "prompt":
                self._unattended.pop(session, None)
        if kind == "call":
            authorship.called(event.tool, event.args)
        unseen = event.unseen or delegated
        for path, text in context.attachments(event):
            session.observe("attachment", text, tool="Read", args={"file_path": path})
            unseen = True  # a client may read more of it, or a folder's files
        if session not in self._exposed and (
            unseen or (kind == "call" and context.has_unseen_text(client, event))
        ):
            session.prompt(UNSEEN, "untrusted")
            self._exposed.add(session)

    def _tell_of_bad_policy(self, guard: Guard) -> None:
        """Once for each fault, or its author would think that the edit is in force."""
        told, self._faults = self._faults, {error.message for error in guard.policies.errors}
        for fault in self._faults - told:
            notify("Holdwire keeps the last good policy", visible(redact(fault)))

    def _check(
        self, request: HookRequest, session: Session, event: Event, hooked: handover.HookSession | None
    ) -> HookAnswer:
        decision = session.check(event.tool, event.args, call_id=event.call_id or None, cwd=event.cwd or None)
        if not event.call_id:
            self._decided[_likeness(session, event)] = decision.id
        if decision.verdict == "hold" and event.can_ask:
            hold = session.file(decision)  # without a terminal the client refuses, and this is the only way
            handover.offer(session, hooked, decision, hold.id)
            self._asked[decision.id] = None
            also = f"the user can also run `holdwire approve {hold.id}`"
            if decision.rule != UNREVIEWED.rule:  # no policy can lift it
                also += ", with `--always` to allow it for good"
            return HookAnswer("ask", _words(f"{decision.message}\n  {also}"))
        if decision.verdict == "hold":
            decision = self._wait(request, session, decision)
        handover.offer(session, hooked, decision)
        return HookAnswer() if decision.allowed else HookAnswer("deny", _words(decision.message))

    def _wait(self, request: HookRequest, session: Session, held: Decision) -> Decision:
        holds = []

        def tell(hold: Hold) -> None:
            holds.append(hold.id)
            what = shorten(visible(f"{held.tool}: {held.reason}"), 200)
            title = f"Holdwire holds a call of {request.client.title}"
            notify(title, f"{what}\nTo let it run: holdwire approve {hold.id}")

        decision = session.ask(held, math.inf if self._is_attended(session) else 0, request.waiting, tell)
        if decision.verdict == "hold":
            self._unattended[session] = holds[0]
        return decision

    def _is_attended(self, session: Session) -> bool:
        """After a wait in vain, holds do not wait until a person answers the latest or types a prompt."""
        ignored = self._unattended.get(session)
        with contextlib.suppress(HoldwireError):  # it was cleared away, long ago
            return not ignored or self.guard.control.holds.get(ignored).state not in ("pending", "expired")
        return True

    def _observe(self, client: Client, session: Session, event: Event) -> HookAnswer:
        id = event.call_id or self._decided.get(_likeness(session, event), "")
        pending = session.find(id)
        if pending and pending.decision.verdict == "hold" and not event.maybe_refused:
            if pending.decision.id in self._asked:  # the call has a result, so the person said yes
                session.answer(pending.decision, True, f"{client.title}'s prompt", ran=True)
            else:
                reason = f"{client.title} ran `{pending.decision.tool}`, which was held and not approved"
                self.guard.control.act(
                    "alert.hold-ignored", "holdwire", session.agent, call=id, reason=reason
                )
        shown = session.observe(
            id or "unknown", event.result, tool=event.tool, args=event.args, more=event.more
        )
        facts = pending.analysis.facts if pending else None
        feedback = "\n\n".join(filter(None, (review(session, event, facts) for review in self._reviewers)))
        replacement = None if shown == event.result else plain.result(shown).text
        return HookAnswer(replacement=replacement, response=event.response, feedback=feedback)

    def _review_settings(self, client: Client, binding: Binding, event: Event) -> HookAnswer:
        if not (
            objection := switches.objection(
                client, Path(event.path), Path(binding.project), Path(binding.cwd)
            )
        ):
            return HookAnswer()
        self.guard.control.act(
            "hooks.keep", "holdwire", binding.agent, session=event.session, reason=objection
        )
        # The client drops the change without a word, and would take it up at its next start.
        notify(f"Holdwire kept {client.title} from a change of settings", visible(objection))
        return HookAnswer("deny", objection)


def _would_deny(session: Session, event: Event) -> bool:
    """A denial does not wait for the later hook, which not every edition of the client runs."""
    return session.is_contained or session.peek(event.tool, event.args)[0].verdict == "deny"


def _likeness(session: Session, event: Event) -> int:
    return hash((session.agent, session.id, event.tool, json.dumps(event.args, sort_keys=True)))


def _words(message: str) -> str:
    """Clients print a reason in the terminal, and Claude Code takes at most 10,000 characters."""
    return shorten(visible(message, lines=True), 9000)
