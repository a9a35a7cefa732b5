"""Which recorded calls a candidate policy decides otherwise than the policy in force, or than was recorded.

The answer is that of deciding every call again, in order. It is reached with far less work:

1. The difference between the policies says which kinds of call can change at all (`baseline.py`).
2. Calls that the candidate cannot tell apart are one case, decided once (`reach.py`). Where it reads only the
   kind or the hosts, a roll-up has the cases. Otherwise they are grouped from the calls (`candidates.py`).
3. Calls that a stateful rule can stop are played session by session (`judge.py`).
4. Calls that the candidate would analyse differently are taken from the ledger again (`again.py`).
"""

import time
from functools import partial
from itertools import repeat

from holdwire import policy
from holdwire.fleet.backtest import again, candidates
from holdwire.fleet.backtest.baseline import ANY_CALL, Baseline, baselines
from holdwire.fleet.backtest.candidates import CallKind, Total
from holdwire.fleet.backtest.judge import OUTDATED, UNREAD, Replay, Sample, Step
from holdwire.fleet.backtest.reach import HOSTS, NOTHING, Reach, targets
from holdwire.fleet.backtest.report import Against, Backtest, ChangeCounts, Example, example
from holdwire.fleet.rows import StoredCall
from holdwire.fleet.store import Store, receipts
from holdwire.model import Decided
from holdwire.policy import Policy
from holdwire.policy.patterns import takes_all

__all__ = ["Against", "Backtest", "backtest"]


def backtest(store: Store, text: str, against: Against = "in-force") -> Backtest:
    """A job: the policy in `text` on all of history."""
    started = time.perf_counter()
    candidate = policy.parse(text)
    with receipts() as made:
        totals = candidates.totals(store)
        analysed = [total for total in totals if total.policy]
        versions = {total.policy for total in analysed}
        run = _Run(store, candidate, baselines(store.control, candidate, versions, against == "in-force"))
        run.tally.unjudged[UNREAD] = sum(total.calls for total in totals if not total.policy)
        run.judge(analysed)
        run.judge_outdated()
        events, synthetic = sum(t.calls for t in totals), sum(t.synthetic for t in totals)
        return run.tally.report(candidate.version, against, events, synthetic, made, started)


class _Run:
    def __init__(self, store: Store, candidate: Policy, baselines: dict[str, Baseline]) -> None:
        self.tally = ChangeCounts()
        self._store, self._candidate, self._baselines = store, candidate, baselines
        self._prior = next((each.prior for each in baselines.values() if each.prior), None)
        self._policies = [candidate, self._prior] if self._prior else [candidate]
        self._reach = Reach(*self._policies)
        self._kinds: dict[int, CallKind] = {}
        self._settled: set[int] = set()  # kinds of which every call is being judged
        self._whole: list[CallKind] = []
        self._partly: dict[int, CallKind] = {}
        self._words: set[str] = set()

    def judge(self, totals: list[Total]) -> None:
        found = candidates.kinds(self._store, [total for total in totals if self._is_wanted(total)])
        if any(each.stateful for each in self._policies):
            self._replay([(id, sample) for id, _, sample in found])
        for id, calls, sample in found:
            if id not in self._settled:
                self._sort(id, calls, sample)
        by_route = [kind for kind in self._whole if kind.reads == HOSTS]
        for id, calls, sample in candidates.all_routes(self._store, by_route):
            self._count(self._kinds[id], calls, sample)
        hosts = self._judge_hosts()
        whole = [kind for kind in self._whole if kind.reads != HOSTS]
        rest = candidates.filtered(self._store, whole, self._partly.values(), hosts, list(self._words))
        for id, calls, sample in rest.cases():
            self._count(self._kinds[id], calls, sample)

    def judge_outdated(self) -> None:
        def is_outdated(call: Decided) -> bool:
            baseline = self._baselines.get(call.policy)
            is_contained = (call.source, call.verdict) == ("containment", "deny")
            return bool(baseline and baseline.is_outdated(call)) and not is_contained

        if not (agents := self.tally.outdated):
            return
        rulings = partial(again.rulings, self._store.home, agents=agents, is_outdated=is_outdated)
        priors = {each.call.id: each.ruling for each in rulings(self._prior)} if self._prior else {}
        for call, ruling, is_estimate in rulings(self._candidate):
            case = Sample(call, self._baselines[call.policy], NOTHING)
            # The ledger may be ahead of the store.
            if self.tally.unjudged[OUTDATED] and (call.id in priors or not case.prior):
                self.tally.unjudged[OUTDATED] -= 1
                self.tally.estimated += is_estimate
                case.doubt = ""
                self.tally.add(case, priors.get(call.id), ruling, 1)

    def _is_wanted(self, total: Total) -> bool:
        """Whether a tool's kinds are needed. A scope on hosts finds its calls in another roll-up."""
        baseline = self._baselines[total.policy]
        return (
            baseline.restated
            or baseline.is_redeclared(total.tool)
            or any(total.cut or not prefilter.hosts for prefilter in baseline.scopes.of_tool(total.tool))
            or bool(list(self._reach.roles.of_tool(total.tool)))
        )

    def _kind(self, id: int, sample: StoredCall) -> CallKind:
        if id not in self._kinds:
            self._kinds[id] = CallKind(id, sample, self._reach.reads(sample.decided().facts))
        return self._kinds[id]

    def _case(self, kind: CallKind, sample: StoredCall) -> Sample:
        return Sample(sample, self._baselines[sample.policy], kind.reads)

    def _count(self, kind: CallKind, calls: int, sample: StoredCall) -> None:
        case = self._case(kind, sample)
        prior = case.ruling(case.prior) if case.prior else None
        self.tally.add(case, prior, case.ruling(self._candidate), calls)

    def _sort(self, id: int, calls: int, sample: StoredCall) -> None:
        """Judge a kind at once, or note which of its calls must be looked at."""
        baseline, call = self._baselines[sample.policy], sample.decided()
        prefilters = list(baseline.scopes.of(call.facts))
        # Deleting or copying takes a whole folder, and a link is a second name: neither shows in a value.
        sweeps = any(map(takes_all, call.facts.effects))
        linked = any(target.link for target in targets(call.facts))
        whole = baseline.is_suspect(call) or any(
            prefilter == ANY_CALL
            or call.cut
            or (linked and prefilter.on_paths)
            or (sweeps and prefilter.in_folder)
            for prefilter in prefilters
        )
        words = [word for prefilter in prefilters for word in prefilter.words]
        if not (whole or words):
            return
        kind = self._kind(id, sample)
        if kind.reads == NOTHING or baseline.is_outdated(call):
            self._count(kind, calls, sample)
        elif whole or kind.reads == HOSTS:
            self._whole.append(kind)
        else:
            self._partly[id] = kind
            self._words.update(words)
            return
        self._settled.add(id)

    def _judge_hosts(self) -> list[str]:
        """Judge the calls to hosts that a difference names. Returns the hosts that need more than that."""
        named = {host for baseline in self._baselines.values() for host in baseline.hosts}
        left: set[str] = set()
        for id, calls, sample, hosts in candidates.routes(self._store, named):
            if id in self._settled or sample.policy not in self._baselines:
                continue
            kind = self._kind(id, sample)
            if kind.reads in (NOTHING, HOSTS):
                self._count(kind, calls, sample)
            else:
                self._partly[id] = kind
                left.update(hosts)
        return list(left)

    def _replay(self, found: list[tuple[int, StoredCall]]) -> None:
        restated = any(baseline.restated for baseline in self._baselines.values())
        stoppable, steps, affected = list[CallKind](), list[CallKind](), set[str]()
        for id, sample in found:
            call, baseline = sample.decided(), self._baselines[sample.policy]
            if roles := list(self._reach.roles.of(call.facts)):
                (stoppable if any(roles) else steps).append(self._kind(id, sample))
                if restated or baseline.is_suspect(call) or list(baseline.scopes.of(call.facts)):
                    affected.add(sample.agent)
        self._settled.update(kind.id for kind in stoppable)
        stoppable = [kind for kind in stoppable if kind.sample.agent in affected]
        agents = {kind.sample.agent for kind in stoppable}
        steps = [kind for kind in steps if kind.sample.agent in agents]
        calls = candidates.in_sessions(self._store, stoppable, steps)
        for chunk in calls.session_chunks():
            sessions = calls.sessions(*chunk)  # first, so that no call stored meanwhile lacks its case
            samples = [
                (kind.id, kind.id, 0, kind.sample) for kind in stoppable + steps if kind.reads == NOTHING
            ]
            cases, counted = {}, set()
            for number, id, _, sample in (*samples, *calls.cases_in(*chunk)):
                cases[number] = case = self._case(self._kinds[id], sample)
                if id in self._settled:  # a mere step's verdict needs no session, and is counted elsewhere
                    counted.add(case)
            replay, prior = Replay(self._candidate), self._prior and Replay(self._prior)
            for numbers, marks, count, (session, times) in sessions:
                calls_made = list(zip(map(cases.__getitem__, numbers), marks, strict=True))
                earlier = prior.play(calls_made) if prior else repeat(None)
                for time_made, now, was in zip(times, replay.play(calls_made), earlier, strict=False):
                    if now and (now.is_news or (was and was.is_news)) and now.case in counted:
                        shown = partial(self._example, session, time_made, was, now)
                        self.tally.add(now.case, was and was.ruling, now.ruling, count, shown)

    def _example(self, session: str, time: int, was: Step | None, now: Step) -> Example:
        facts = now.case.call.facts
        stored = candidates.call_at(self._store, facts.agent, session, facts.tool, time)
        case = Sample(stored, self._baselines[now.case.call.policy], NOTHING)
        prior = case.ruling(case.prior, was.before) if case.prior and was else None
        return example(case, *case.compared(prior, case.ruling(self._candidate, now.before)))
