"""What one session's calls are judged against, and what a call that runs changes in it."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from msgspec.structs import replace

from holdwire import plain
from holdwire.analysis import paths
from holdwire.core import spread
from holdwire.core.engine import Engine
from holdwire.core.history import MAX_KEPT
from holdwire.core.pending import Pending
from holdwire.core.tally import Tally
from holdwire.flow import bound
from holdwire.flow.memory import Memory
from holdwire.model import Analysis, Facts, Place, Result, Ruling, State
from holdwire.policy import Policy, advance
from holdwire.state.memory import OpenCall

if TYPE_CHECKING:
    from holdwire.flow.traffic import Traffic

_MOST_UNRECORDED = 50  # prompts between two calls
_REMOTE = "http"  # the door whose callers report results in requests that may never come


class Scope:
    """Hold `memory` while using it."""

    def __init__(self, engine: Engine, agent: str, id: str, memory: Memory, door: str, local: bool) -> None:
        self.engine = engine
        self.agent = agent
        self.id = id
        self.memory = memory
        self.door = door
        self.process = 0  # the only one that sees all that it reads, if it has no journal to share
        self.shared = False  # other replicas take part in it
        self.claim: Callable[[], bool | None] | None = None  # asks the server whether other guards do
        self.refused = (0, 0)  # the last refused call's hash, and how many times in a row
        self._local = local
        self._began: tuple[str, Place] | None = None

    def state(self) -> State:
        containment = self.engine.containment()
        standing = containment.standings.get(self.agent, "normal")
        killed = containment.kills(self.agent, self.id)
        return State(standing, killed, containment.banned, self.memory.progress)

    def policy(self, place: Place) -> Policy:
        return self.engine.policies.for_workspace(place.workspace if self._local else "")

    def place(self, cwd: str | None) -> Place:
        engine, root = self.engine, self.memory.root
        if self._began is None or self._began[0] != root:
            guarded = (str(engine.policy_file),) if engine.policy_file else ()
            first = paths.place(root, str(engine.home), self._local, guarded)
            saves = engine.saves and (self._local or self.door == "replay")
            self._began = root, replace(first, saves=saves, assumed=engine.assumes_folder)
        place = self._began[1]
        if not cwd:
            return place
        folder = cwd if cwd == place.cwd else paths.target(os.fspath(cwd), place).value
        return replace(place, cwd=folder, reported=True)

    def mode(self, ruling: Ruling, facts: Facts) -> str:
        """The mode for one stop. A pause lets no agent touch a decoy, or Holdwire and so the pause itself."""
        stands = ruling.quarantine or any(
            f.kind.startswith(("guard.", "decoy."))
            or (f.kind == "loss.work" and f.target and f.target.zone == "guard")
            for f in facts.findings
        )
        paused = self._local and not stands and self.engine.paused_until(facts.workspace)
        return "observe" if paused else self.engine.mode

    def trace(self, analysis: Analysis, policy: Policy, traffic: "Traffic | None" = None) -> None:
        """Add what the session's past says about a call."""
        memory = self.memory
        if traffic:
            traffic.trace(analysis, memory)
        else:
            if self.engine.definitions.index():
                memory.provenance.trace_described(analysis, self.engine.definitions)
            memory.trace(analysis)
            if self.engine.confinement:
                self.engine.confinement.mark(analysis)
        if self.claim or memory.is_partial:
            spread.doubt(memory, analysis, self.claim)
        applying = policy.bindings_of(self.agent) if policy.bindings else ()
        for call in (*analysis.calls, analysis):
            call.facts.context = memory.recall.context
            if applying:
                call.wholly_bound = bound.check(call.facts, applying, memory.recall)

    def counted(self, state: State, policy: Policy, facts: Facts, until: ExitStack | None = None) -> State:
        """The state with a call's keyed totals. No other session can move them `until` that ends."""
        if not policy.keyed:
            return state
        tally = self._tally(policy, facts)
        if until:
            until.enter_context(tally.exclusive())
        return tally.load(state)

    def _tally(self, policy: Policy, facts: Facts) -> Tally:
        return Tally(self.engine.control, self.engine.key, self.memory.recall, policy, facts)

    def recall_prompt(self, text: str, role: str) -> None:
        recall = self.memory.recall
        if role == "user":
            recall.note("prompted", time.time())
        if self.policy(self.place(None)).bindings_of(self.agent):
            recall.prompt(text, role)
        if self.engine.mode == "observe":
            kept = plain.clip(text, self.memory.secrets.redact, MAX_KEPT)
            recall.note("unrecorded", [*recall.unrecorded[-_MOST_UNRECORDED:], (role, kept)])

    def recall_result(self, analysis: Analysis, result: Result) -> None:
        """Remember the fields that bindings name."""
        call, applying = analysis.call, self.policy(analysis.place).bindings_of(self.agent)
        if named := [
            each.fields[call.tool.lower()] for each, _ in applying if call.tool.lower() in each.fields
        ]:
            self.memory.recall.observe(call.tool, call.args, call.id, result.value, set().union(*named))

    def note_gaps(self, retried: Pending | None) -> None:
        """The agent may have read what this memory has not: an unreported result, or any since a fork."""
        memory = self.memory
        if memory.awaited and not (retried and retried.decision.id == memory.awaited):
            memory.distrust()
            if memory.awaits_content and not memory.provenance.request:
                memory.provenance.lose()  # with no prompt to compare with, taint alone doubts no target
            memory.await_result("")
        if self.process not in (0, os.getpid()):
            memory.provenance.lose()
            self.process = os.getpid()

    def earlier(self, call_id: str, *, resumed: bool) -> Pending | None:
        """The call that last had this `call_id` and awaits its result, whichever replica decided it."""
        known = self.engine.pending.get(self.agent, self.id, call_id)
        if not self.shared or (known and (not known.ran or known.decision.id in self.memory.calls)):
            return known
        # A resumed call is not judged again, so only the replica that decided it may let it run.
        return None if resumed else self._taken_over(spread.named(self.memory, call_id))

    def awaiting(self, id: str, known: Pending | None, *, more: bool) -> Pending | None:
        """The call that a result is for, whichever replica decided it. `known` is what this one recalls."""
        calls = spread.named(self.memory, id)
        if known:
            known.tally = None  # another replica may have given back what it spent
        if not calls:  # a `call_id` whose call has had its result elsewhere may have been used again
            return known if known and (id == known.decision.id or not known.ran) else None
        own, last = next(reversed(calls.items()))
        if last.spent or not more:
            self.memory.note_call(own, last._replace(spent=None) if more else None)
        if not (known and calls.keys() == {known.decision.id}):
            known = self._taken_over(calls)
        if known and last.spent:
            known.tally = self._tally(known.policy, known.analysis.facts)
            known.tally.resume(*last.spent)
        return known

    def _taken_over(self, calls: dict[str, OpenCall]) -> Pending | None:
        if not (calls and (running := spread.only(calls))):
            return None
        there = running.analysis.place
        analysis = replace(running.analysis, place=self.place(there.cwd if there.reported else None))
        policy = self.policy(analysis.place)
        counted = running.repeats_under != policy.version
        return Pending(analysis, policy, self.state(), running.decision, None, ran=True, counted=counted)

    def runs(self, pending: Pending) -> None:
        """Note that a call was let through."""
        memory, analysis, facts = self.memory, pending.analysis, pending.analysis.facts
        pending.ran = True
        self.refused = (0, 0)
        memory.ran(analysis)
        if pending.policy.stateful:
            before = memory.progress
            if pending.policy.keyed:
                pending.tally = self._tally(pending.policy, facts)
                before = pending.tally.load(State(progress=before)).progress
            progress = advance(pending.policy, before, facts)
            pending.counted = progress is not before
            if pending.counted:
                memory.move(pending.tally.save(before, progress) if pending.tally else progress)
        if self.shared:
            spread.leave(memory, pending)
        if self.door != _REMOTE or analysis.declaration.trusted:
            return
        is_tainted = "untrusted" in facts.labels
        if is_tainted and memory.provenance.request:
            return  # once tainted, only a session with no prompt has more to lose by a missing result
        reads = any(effect.kind in ("read", "fetch") and not effect.via for effect in facts.effects)
        if reads or not is_tainted:
            memory.await_result(analysis.call.id, content=reads)
