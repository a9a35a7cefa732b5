"""Calls whose recorded facts the candidate outdates, by a declaration, a binding or a keyed cap.

They are analysed again from the ledger, by a guard in a scratch home. A session that observe mode kept is
played whole. Of any other, only the calls are known, and provenance stays as it was recorded.
"""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from holdwire import home
from holdwire.core import history
from holdwire.core.guard import Guard
from holdwire.core.history import PastCall
from holdwire.model import STRICTNESS, Decided, Facts, Progress, Ruling, State
from holdwire.policy import Policy, advance, decide
from holdwire.policy.bindings import Allowed

_FROM_MEMORY = ("flow.", "secret.", "decoy.")  # findings that need the session's past


class Judged(NamedTuple):
    call: Decided
    ruling: Ruling
    is_estimate: bool = False  # a heuristic might hold it too, for a prompt or result that was not kept


def rulings(
    folder: Path, candidate: Policy, agents: Collection[str], is_outdated: Callable[[Decided], bool]
) -> Iterator[Judged]:
    """The candidate's ruling on each outdated call for which it can be known."""
    with home.scratch() as scratch:
        (file := scratch / "candidate.yaml").write_text(candidate.text, "utf-8")
        with Guard(file, home=scratch, judge=False) as guard:
            for calls in history.sessions(folder, agents.__contains__):
                if any(is_outdated(call.decided) for call in calls):
                    judge = _played if all(call.before for call in calls) else _analysed
                    yield from (each for each in judge(guard, calls) if is_outdated(each.call))


def _played(guard: Guard, calls: list[PastCall]) -> Iterator[Judged]:
    """Results are observed after a stop too, so that later calls see what was recorded."""
    first = calls[0].decided
    session = guard.session(first.facts.agent, first.cwd, door="replay", local=False)
    guard.definitions.clear()
    for call in calls:
        facts, before = call.decided.facts, call.before or history.Kept()
        session.vouch(facts.context)
        for role, text in before.prompts:
            session.prompt(text, role)
        if before.definition:
            guard.definitions[facts.tool] = before.definition
        said = session.check(facts.tool, facts.args, cwd=call.decided.cwd)
        if guard.containment().standings:
            guard.control.set_standing(facts.agent, "normal", "backtest")
        for result in call.results:
            session.observe(said, result, more=True)
        # What was redacted or cut cannot raise its finding again.
        is_partial = call.decided.cut or any(f.kind.startswith(_FROM_MEMORY[1:]) for f in facts.findings)
        if (
            not is_partial
            or STRICTNESS[said.verdict] >= STRICTNESS[call.decided.would or call.decided.verdict]
        ):
            ruling = Ruling(said.verdict, said.rule, said.source, said.reason, target=said.target)
            yield Judged(call.decided, ruling)


def _analysed(guard: Guard, calls: list[PastCall]) -> Iterator[Judged]:
    policy, progress, first = guard.policies.base, Progress(), calls[0].decided
    session = guard.session(first.facts.agent, first.cwd, door="replay", local=False)
    guard.definitions.clear()
    for call in calls:
        recorded, old = call.decided, call.decided.facts
        session.vouch(old.context)
        new = _with_past(session.peek(old.tool, old.args)[1], old)
        state = State(recorded.standing, recorded.killed, progress=progress)
        ruling = decide(policy, state, new)
        if not (recorded.cut or "[redacted " in str(old.args) or _looks_back(policy, new)):
            yield Judged(recorded, ruling, ruling.verdict == "allow" and _aims_anew(old, new))
        if "allow" in (ruling.verdict, call.answer):
            progress = advance(policy, progress, new)


def _with_past(new: Facts, old: Facts) -> Facts:
    """Fresh facts, with what the session's memory had added to the recorded ones."""
    traced = {target.value: target for target in old.targets()}
    for target in new.targets():
        target.origin = traced.get(target.value, target).origin
    acts = any(effect.kind != "read" for effect in new.effects)
    past = [
        replace(finding, vouched=new.bound and finding.kind.startswith("flow."))
        for finding in old.findings
        if finding.kind.startswith(_FROM_MEMORY if acts else _FROM_MEMORY[1:])
    ]
    return replace(new, findings=new.findings + past, labels=old.labels)


def _looks_back(policy: Policy, facts: Facts) -> bool:
    """Whether a binding or a cap on the call reads prompts, results or other sessions."""

    def reads_past(allowed: Allowed) -> bool:
        limits = (limit for ends in allowed.ranges for limit in ends if limit)
        return bool(allowed.fields or allowed.words - {"any", "absent"}) or any(map(reads_past, limits))

    bound = (tool for entry, _ in policy.bindings_of(facts.agent) for tool in entry.of_tool(facts.tool))
    return any(tool.needs or any(map(reads_past, tool.args.values())) for tool in bound) or any(
        cap.looks_beyond and cap.matcher.matches(facts) for cap in policy.keyed
    )


def _aims_anew(old: Facts, new: Facts) -> bool:
    """Whether the call now has a target or a stake that was not traced when it was recorded."""

    def aims(facts: Facts) -> set[object]:
        stake = facts.spec and facts.spec.stake
        acts = (effect for effect in facts.effects if effect.kind != "read")
        return {(stake, value) for effect in acts for value in ("", *(t.value for t in effect.targets))}

    return "untrusted" in old.labels and not new.bound and not aims(new) <= aims(old)
