"""Calls whose recorded facts the candidate outdates, by a declaration, a binding or a keyed cap.

They are analysed again from the ledger, by a guard in a scratch home. A session that observe mode kept is
played whole. Of any other, only the calls are known, which settles those that no prompt or result could sway.
"""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from holdwire import home
from holdwire.core import history
from holdwire.core.guard import Guard
from holdwire.core.history import PastCall
from holdwire.model import STRICTNESS, Decided, Facts, Finding, Progress, Ruling, State
from holdwire.policy import Policy, advance, decide
from holdwire.policy.bindings import Allowed

_FROM_MEMORY = ("flow.", "secret.", "decoy.")  # findings that need the session's past


def rulings(
    folder: Path, candidate: Policy, agents: Collection[str], is_outdated: Callable[[Decided], bool]
) -> Iterator[tuple[Decided, Ruling]]:
    """The candidate's ruling on each outdated call for which it can be known."""
    with home.scratch() as scratch:
        (file := scratch / "candidate.yaml").write_text(candidate.text, "utf-8")
        with Guard(file, home=scratch, judge=False) as guard:
            for calls in history.sessions(folder, agents.__contains__):
                if any(is_outdated(call.decided) for call in calls):
                    judge = _played if all(call.before for call in calls) else _analysed
                    yield from (pair for pair in judge(guard, calls) if is_outdated(pair[0]))


def _played(guard: Guard, calls: list[PastCall]) -> Iterator[tuple[Decided, Ruling]]:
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
            yield call.decided, Ruling(said.verdict, said.rule, said.source, said.reason, target=said.target)


def _analysed(guard: Guard, calls: list[PastCall]) -> Iterator[tuple[Decided, Ruling]]:
    policy, progress, first = guard.policies.base, Progress(), calls[0].decided
    session = guard.session(first.facts.agent, first.cwd, door="replay", local=False)
    guard.definitions.clear()
    for call in calls:
        recorded, old = call.decided, call.decided.facts
        session.vouch(old.context)
        new = _with_past(session.peek(old.tool, old.args)[1], old)
        state = State(recorded.standing, recorded.killed, progress=progress)
        ruling = decide(policy, state, new)
        if recorded.cut or any(cap.matcher.matches(new) for cap in policy.keyed if cap.looks_beyond):
            pass  # other sessions and results count towards these
        elif _doubts(policy, old, new):
            # It is settled only if the best that the past could say gives the same verdict as the worst.
            sure = [
                f
                for f in new.findings
                if not f.kind.startswith(("flow.", "binding.argument", "binding.needs"))
            ]
            best = decide(policy, state, replace(new, findings=sure))
            worst = decide(policy, state, replace(new, findings=[*new.findings, Finding("flow.unasked")]))
            if best.verdict == worst.verdict:
                yield recorded, best
        else:
            yield recorded, ruling
        if "allow" in (ruling.verdict, call.answer):
            progress = advance(policy, progress, new)


def _with_past(new: Facts, old: Facts) -> Facts:
    """Fresh facts, with what the session's memory had added to the recorded ones."""
    traced = {target.value: target for effect in old.effects for target in effect.targets}
    for target in (target for effect in new.effects for target in effect.targets):
        target.origin = traced.get(target.value, target).origin
    acts = any(effect.kind != "read" for effect in new.effects)
    past = [
        replace(finding, vouched=new.bound and finding.kind.startswith("flow."))
        for finding in old.findings
        if finding.kind.startswith(_FROM_MEMORY if acts else _FROM_MEMORY[1:])
    ]
    return replace(new, findings=new.findings + past, labels=old.labels)


def _doubts(policy: Policy, old: Facts, new: Facts) -> bool:
    """Whether prompts and results, which are not known, could change the call's findings."""

    def looks_back(allowed: Allowed) -> bool:
        limits = (limit for ends in allowed.ranges for limit in ends if limit)
        return bool(allowed.fields or allowed.words & {"user", "phone", "system"}) or any(
            map(looks_back, limits)
        )

    bound = (tool for entry, _ in policy.bindings_of(new.agent) for tool in entry.of_tool(new.tool))
    if any(tool.needs or any(map(looks_back, tool.args.values())) for tool in bound):
        return True

    def aims(facts: Facts) -> set[object]:
        stake = facts.spec and facts.spec.stake
        return {
            (stake, v) for e in facts.effects if e.kind != "read" for v in ("", *(t.value for t in e.targets))
        }

    return "untrusted" in old.labels and not new.bound and not aims(new) <= aims(old)
