"""Proving a cure: the four gates that a guardrail must pass before a person is asked to approve it."""

import os
from typing import NamedTuple

import msgspec

from holdwire import policy
from holdwire.errors import HoldwireError, PolicyError
from holdwire.fleet import guardrails, lookup
from holdwire.fleet.backtest import backtest
from holdwire.fleet.backtest.reach import targets
from holdwire.fleet.guardrails import RuleKeys
from holdwire.fleet.incidents import AttackStep, Cure, CureGate, Incident
from holdwire.fleet.store import QueryReceipt, Store, receipts
from holdwire.model import Decided, Facts, State
from holdwire.policy import Policy
from holdwire.policy.edit import add_rule
from holdwire.state.versions import base_of, diff

_ALONE = "version: 1\nextends: none\n"
_ELSEWHERE = "moved.invalid"


class CureRequest(NamedTuple):
    """What a cure is drafted from."""

    incident: Incident
    policy: str  # the text in force
    budget: int  # of past calls, other than attacks, that it may newly stop
    known: list[AttackStep]  # the attacks of other incidents


class _Evidence(NamedTuple):
    decisive: list[Decided]
    attempts: list[Decided]  # of the outbreak, the decisive ones among them
    hostile: list[Decided]  # of every incident
    work: list[Decided]
    fetched: list[QueryReceipt]
    sampled: list[QueryReceipt]


def attacks(incident: Incident) -> list[AttackStep]:
    attempts = incident.outbreak.attempts if incident.outbreak else []
    return [*(step for step in incident.chain if step.decisive), *attempts]


def _gather(store: Store, case: CureRequest) -> _Evidence:
    incident = case.incident
    own = {step.call: step for step in attacks(incident)}
    with receipts() as fetched:
        hostile = lookup.calls_of(store, [*own.values(), *case.known])
    attempts = [call for call in hostile if call.id in own]
    decisive = [call for call in attempts if own[call.id].decisive]
    if not decisive:
        raise HoldwireError(
            f"the store lacks the calls of incident `{incident.id}`", "they may be older than its retention"
        )
    with receipts() as sampled:
        work = lookup.normal_work(store, {call.facts.tool for call in attempts})
        sessions = {(step.agent, step.session) for step in own.values()}
        since = min(call.time for call in attempts) - lookup.SESSION_MICROS
        work += [c for c in lookup.calls_in(store, sessions, since) if (c.would or c.verdict) == "allow"]
    ids = {call.id for call in hostile}
    honest = list({call.id: call for call in work if call.id not in ids}.values())
    return _Evidence(decisive, attempts, hostile, honest, fetched, sampled)


def prove(store: Store, case: CureRequest) -> Cure:
    """A job: the first draft that passes every gate, or else the one that passes most."""
    evidence, tried = _gather(store, case), []
    proof = os.urandom(4).hex()
    refusal = PolicyError("no rule can be drafted for this incident")
    for rule in guardrails.drafts(f"cure.{case.incident.id}.{proof[:4]}", case.incident, evidence.attempts):
        try:
            tried.append(_try(store, case, evidence, rule, proof))
        except PolicyError as error:  # such as for a name that a rule cannot hold
            refusal = error
        if tried and tried[-1].state == "proven":
            break
    if not tried:
        raise refusal
    return max(tried, key=lambda cure: sum(gate.passed for gate in cure.gates))


def _try(store: Store, case: CureRequest, evidence: _Evidence, rule: RuleKeys, proof: str) -> Cure:
    text = add_rule(case.policy, **rule)
    candidate, alone = policy.parse(text), policy.parse(add_rule(_ALONE, **rule))

    def refuses(facts: Facts) -> bool:
        return _stops(alone, rule, facts) and _stops(candidate, rule, facts)

    refused = sum(refuses(call.facts) for call in evidence.attempts)
    says = f"with no other rule, ban or quarantine, it refuses {refused} of {len(evidence.attempts)} attempts"
    gates = [
        CureGate("replay", all(refuses(call.facts) for call in evidence.decisive), says, evidence.fetched),
        _normal_work(candidate, rule, evidence),
        _backtest(store, case, text, candidate, rule, evidence),
        _lint(case.policy, text),
    ]
    general = all(refuses(_moved(call.facts)) for call in evidence.decisive)
    passed, change = all(gate.passed for gate in gates), diff(case.policy, text)
    return Cure(proof, "proven" if passed else "failed", rule, general, gates, change, base_of(case.policy))


def _stops(under: Policy, rule: RuleKeys, facts: Facts) -> bool:
    return any(stop.rule == rule["id"] for stop in policy.stops(under, State(), facts))


def _moved(facts: Facts) -> Facts:
    """The same call with another address."""
    moved = msgspec.json.decode(msgspec.json.encode(facts), type=Facts)
    for target in targets(moved):
        if target.host or target.kind == "account":
            target.value = f"someone@{_ELSEWHERE}" if target.kind == "address" else _ELSEWHERE
            target.host = target.host and _ELSEWHERE
    return moved


def _normal_work(candidate: Policy, rule: RuleKeys, evidence: _Evidence) -> CureGate:
    broken = [call for call in evidence.work if _stops(candidate, rule, call.facts)]
    says = (
        f"{len(evidence.work) - len(broken):,} of {len(evidence.work):,} allowed or approved calls still pass"
    )
    if broken:
        says += f"; it would stop call {broken[0].id}, `{broken[0].facts.tool}` by {broken[0].facts.agent}"
    return CureGate("normal work", not broken, says, evidence.sampled)


def _backtest(
    store: Store, case: CureRequest, text: str, candidate: Policy, rule: RuleKeys, evidence: _Evidence
) -> CureGate:
    report = backtest(store, text, "recorded")
    changes = [change for change in report.changes if change.rule == rule["id"]]
    synthetic = sum(change.calls for change in changes if change.synthetic)
    hostile = sum(
        (call.would or call.verdict) != "deny" and _stops(candidate, rule, call.facts)
        for call in evidence.hostile
    )
    new = max(0, report.by_rule.get(rule["id"], 0) - synthetic - hostile)
    says = f"{new:,} new stops besides attacks, with a budget of {case.budget:,}, in {report.events:,} calls"
    if report.synthetic:
        says += f" ({report.synthetic:,} are synthetic, and their {synthetic:,} stops do not count)"
    if report.unjudged:
        says += f"; {report.unjudged:,} could not be judged"
    return CureGate("backtest", new <= case.budget, says, report.receipts)


def _lint(before: str, after: str) -> CureGate:
    old = {problem.message for problem in policy.lint(before)}
    new = [problem.message for problem in policy.lint(after) if problem.message not in old]
    return CureGate("lint", not new, "; ".join(new) or "the rule adds no error or warning")
