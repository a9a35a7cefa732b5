"""The rules that depend on what a session has done: the tool graph, required steps and caps.

Each has `stop`, which judges a call, and `advance`, which moves the session once a call has run. The
rules of an untrusted repository keep their progress under a `prefix`, where they cannot disturb the user's.
"""

import math
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from holdwire.model import Facts, Progress, Ruling
from holdwire.policy import schema
from holdwire.policy.conditions import Condition
from holdwire.policy.matching import Matcher
from holdwire.policy.patterns import Names
from holdwire.policy.schema import Step, many

RISKS: tuple[str, ...] = get_args(schema.Risk)
GRAPH_RULES = ("graph.transition", "graph.sensitive-data", "graph.approval")


def labels(name: str, step: Step) -> tuple[str, ...]:
    """The labels that a step puts on the session."""
    return (many(step.labels) or (name,)) if step.role == "source" else ()


def needs_approval(graph: schema.Graph, step: Step) -> bool:
    return step.approval or (
        graph.hold_at is not None and RISKS.index(step.risk) >= RISKS.index(graph.hold_at)
    )


def _listed(names: Sequence[str], joint: str) -> str:
    quoted = [f"`{name}`" for name in names]
    return f" {joint} ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


class RequirementRule:
    def __init__(self, spec: schema.Requirement, prefix: str) -> None:
        self.spec = spec
        self.matcher = Matcher(spec, broad=True)
        self._steps = {f"{prefix}{spec.id}:{step}": (step, Names([step])) for step in many(spec.after)}

    def missing(self, progress: Progress) -> list[str]:
        return [step for key, (step, _) in self._steps.items() if key not in progress.done]

    def stop(self, progress: Progress, facts: Facts) -> Ruling | None:
        if not (missing := self.missing(progress)) or not self.matcher.matches(facts):
            return None
        steps = _listed(missing, "and")
        return Ruling(
            self.spec.verdict, self.spec.id, "graph", f"{steps} must run first", f"call {steps} first"
        )

    def advance(self, progress: Progress, facts: Facts) -> Progress:
        done = progress.done
        if self.spec.each_time and self.matcher.matches(facts):
            done = done.difference(self._steps)
        done = done.union(key for key, (_, names) in self._steps.items() if facts.tool in names)
        return progress if done == progress.done else replace(progress, done=done)


class CapRule:
    def __init__(self, spec: schema.Cap, prefix: str) -> None:
        self.spec = spec
        self.matcher = Matcher(spec, broad=True)
        self._key = prefix + spec.id
        self._sum = Condition(spec.sum) if spec.sum else None

    def _total(self, progress: Progress, facts: Facts) -> float | None:
        """The total with this call, or None when its amount is no number that can be added."""
        value = self._sum.value(facts) if self._sum else 1
        try:
            amount = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        # Rounded, so that 0.1 and 0.2 fit a cap of 0.3. A negative amount would buy room.
        return round(progress.totals.get(self._key, 0) + amount, 9) if 0 <= amount < math.inf else None

    def stop(self, progress: Progress, facts: Facts) -> Ruling | None:
        if not self.matcher.matches(facts):
            return None
        spec, total = self.spec, self._total(progress, facts)
        remedy = f"raise `max` of the cap `{spec.id}` in the policy"
        if total is None:
            reason = f"`{spec.sum}` is capped, and is not a number of zero or more"
            remedy = "give the amount as a plain number"
        elif total <= spec.max:
            return None
        elif spec.sum:
            reason = f"`{spec.sum}` would total {total:.15g} in this session, over the cap of {spec.max:.15g}"
            if (left := round(spec.max - progress.totals.get(self._key, 0), 9)) > 0:
                remedy = f"stay within the {left:.15g} that is left, or {remedy}"
        else:
            reason = f"this session has reached its cap of {spec.max:.15g} for such calls"
        return Ruling(spec.verdict, spec.id, "limit", reason, remedy)

    def advance(self, progress: Progress, facts: Facts) -> Progress:
        if not self.matcher.matches(facts) or (total := self._total(progress, facts)) is None:
            return progress
        return replace(progress, totals=progress.totals | {self._key: total})


class GraphRule:
    def __init__(self, spec: schema.Graph, prefix: str, requirements: Sequence[RequirementRule]) -> None:
        self.spec = spec
        self._prefix = prefix
        self._slot = 1 if prefix else 0  # `Progress.step` has a tab between the two graphs' places
        self._requirements = requirements
        self._names = {name.lower(): name for name in spec.tools}
        self._agents = Names(many(spec.agent) or ["*"])
        self._free = Names(many(spec.free))
        self._next = {name: self._resolve(many(step.next)) for name, step in spec.tools.items()}
        self._next[""] = self._resolve(many(spec.start)) or list(spec.tools)

    def _resolve(self, names: Sequence[str]) -> list[str]:
        return [self._names[name.lower()] for name in names]

    def _place(self, progress: Progress) -> str:
        """The session's last step. One that a changed policy no longer has counts as the start."""
        return self._names.get(progress.step.partition("\t")[2 * self._slot].lower(), "")

    def _carried(self, progress: Progress) -> list[str]:
        own = (label.rpartition("\t") for label in progress.carrying)
        return sorted(label for prefix, tab, label in own if prefix + tab == self._prefix)

    def stop(self, progress: Progress, facts: Facts) -> Ruling | None:
        name = self._names.get(facts.tool.lower())
        if facts.agent not in self._agents or (name is None and facts.tool in self._free):
            return None
        place = self._place(progress)
        step = self.spec.tools[name] if name else Step()
        carried = self._carried(progress) if step.role == "destination" else []
        evidence = (f"the session carries {_listed(carried, 'and')}",) if carried else ()
        if name not in self._next[place]:
            order = f"may not follow `{place}`" if place else "may not come first"
            reason = f"`{facts.tool}` {order if name else 'is not on the tool graph'}"
            return Ruling(
                "deny", "graph.transition", "graph", reason, self._way_on(progress, facts), evidence
            )
        if carried:
            reason = "sensitive data would reach an external destination"
            clearing = [n for n, other in self.spec.tools.items() if set(many(other.clears)) & set(carried)]
            remedy = self._way_on(progress, facts)
            if clearing:
                remedy = f"pass through {_listed(clearing, 'or')} first; {remedy}"
            return Ruling("deny", "graph.sensitive-data", "graph", reason, remedy, evidence)
        if needs_approval(self.spec, step):
            reason = (
                f"`{name}` takes a person's answer" if step.approval else f"`{name}` has {step.risk} risk"
            )
            return Ruling("hold", "graph.approval", "graph", reason, "wait for a person to approve it")
        return None

    def _way_on(self, progress: Progress, facts: Facts) -> str:
        """The next steps, without those that would be refused for another reason."""
        unmet = [
            requirement.matcher
            for requirement in self._requirements
            if requirement.missing(progress) and requirement.matcher.given.keys() <= {"agent", "tool"}
        ]
        steps = [
            name
            for name in self._next[self._place(progress)]
            if not (self.spec.tools[name].role == "destination" and self._carried(progress))
            and not any(matcher.names(facts.agent, name) for matcher in unmet)
        ]
        return f"allowed next: {_listed(steps, 'or')}" if steps else "no step is left: begin a new session"

    def advance(self, progress: Progress, facts: Facts) -> Progress:
        name = self._names.get(facts.tool.lower())
        if name is None or facts.agent not in self._agents:
            return progress
        step, places = self.spec.tools[name], [*progress.step.split("\t"), ""][:2]
        # A call off the graph can still run, in observe mode. What it read counts, but it moves nothing.
        carrying = progress.carrying.union(self._prefix + label for label in labels(name, step))
        if name in self._next[self._place(progress)]:
            carrying = carrying.difference(self._prefix + label for label in many(step.clears))
            places[self._slot] = name
        moved = replace(progress, step="\t".join(places).rstrip("\t"), carrying=carrying)
        return progress if moved == progress else moved
