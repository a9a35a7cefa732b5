"""The rules that depend on what a session has done: the tool graph, required steps and caps.

Each has `stop`, which judges a call, and `advance`, which moves the session once a call has run. The
rules of an untrusted repository keep their progress under a `prefix`, where they cannot disturb the user's.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, get_args

from msgspec.structs import replace

from holdwire.errors import PolicyError
from holdwire.model import Facts, Progress, Ruling
from holdwire.policy import rows, schema
from holdwire.policy.conditions import Condition
from holdwire.policy.matching import Matcher
from holdwire.policy.patterns import Names
from holdwire.policy.schema import Step, many
from holdwire.policy.values import canonical

RISKS: tuple[str, ...] = get_args(schema.Risk)
GRAPH_RULES = ("graph.transition", "graph.sensitive-data", "graph.approval")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def window(text: str) -> int:
    """The seconds that a cap's `within` stands for."""
    if not (found := re.fullmatch(r"([1-9][0-9]{0,5}) ?([smhd])", "999999d" if text == "ever" else text)):
        raise PolicyError(f"`{text[:40]}` is no length of time", "write `30m`, `24h`, `7d` or `ever`")
    return int(found[1]) * _SECONDS[found[2]]


def key_path(text: str) -> tuple[str, str]:
    """Where a cap's `per` looks, and for which field."""
    source, _, path = text.removeprefix("$").partition(".")
    if (source, bool(path)) not in (("args", True), ("context", True), ("agent", False)):
        raise PolicyError(f"cannot count per `{text[:40]}`", "write `args.NAME`, `context.NAME` or `agent`")
    return source, path


def labels(name: str, step: Step) -> tuple[str, ...]:
    """The labels that a step puts on the session."""
    return (many(step.labels) or (name,)) if step.role == "source" else ()


def needs_approval(graph: schema.Graph, step: Step) -> bool:
    is_risky = graph.hold_at is not None and RISKS.index(step.risk) >= RISKS.index(graph.hold_at)
    return step.approval or is_risky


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
        reason, remedy = f"{steps} must run first", f"call {steps} first"
        return Ruling(self.spec.verdict, self.spec.id, "graph", reason, remedy)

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
        self.per = [key_path(text) for text in many(spec.per)]
        self.window = window(spec.within) if spec.within else 0
        # Its verdict turns on more than a session's calls: on other sessions, or on results.
        self.looks_beyond = bool(spec.within or spec.failed or isinstance(spec.max, str))
        self.is_keyed = bool(spec.per) or self.looks_beyond  # so `core/tally.py` keeps its totals

    def counter(self, facts: Facts) -> str:
        """The name of the total that a call adds to: empty when a key is missing or is no single value."""
        values = []
        for source, path in self.per:
            given = {"args": facts.args, "context": facts.context, "agent": {"agent": facts.agent}}[source]
            found = [row.own[key] for row in rows.of_arguments(given) if (key := path or source) in row.own]
            if len(found) != 1:
                return ""
            values.append(canonical(found[0]).replace(" ", ""))
        return " ".join([self._key, *values])

    def has_failed(self, result: Any, args: dict[str, Any]) -> bool:
        return any(
            path in row.own and (value == "$any" or canonical(value) == canonical(row.own[path]))
            for row in (rows.of_result(result, args)[:1] if self.spec.failed else ())
            for path, values in self.spec.failed.items()
            for value in (values if isinstance(values, list) else [values])
        )

    def _total(self, progress: Progress, facts: Facts) -> float | None:
        """The total with this call, or None when its amount is no number that can be added."""
        value = self._sum.value(facts) if self._sum else 1
        try:
            amount = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        if not 0 <= amount < math.inf:  # a negative amount would buy room
            return None
        return round(progress.totals.get(self.counter(facts), 0) + amount, 9)  # so that 0.1 and 0.2 fit 0.3

    def stop(self, progress: Progress, facts: Facts) -> Ruling | None:
        if not self.matcher.matches(facts):
            return None
        spec, total = self.spec, self._total(progress, facts)
        most = facts.limits.get(spec.id) if isinstance(spec.max, str) else spec.max
        remedy = f"raise `max` of the cap `{spec.id}` in the policy"
        counter, keys = self.counter(facts), " and ".join(f"`{key}`" for key in many(spec.per))
        span = {"": " in this session", "ever": ""}.get(spec.within, f" within {spec.within}")
        span = f" for this {keys}{span}" if keys else span
        if not counter:
            reason = f"the cap counts per {keys}, which is missing or no single value"
            remedy = "give one value"
        elif most is None:
            reason, remedy = f"the cap's limit, `{spec.max}`, is not known", "look that record up first"
        elif total is None:
            reason = f"`{spec.sum}` is capped, and is not a number of zero or more"
            remedy = "give the amount as a plain number"
        elif total <= most:
            return None
        elif spec.sum:
            reason = f"`{spec.sum}` would total {total:.15g}{span}, over the cap of {most:.15g}"
            if (left := round(most - progress.totals.get(counter, 0), 9)) > 0:
                remedy = f"stay within the {left:.15g} that is left, or {remedy}"
        elif self.is_keyed:
            reason = f"the cap of {most:.15g} for such calls has been reached{span}"
        else:
            reason = f"this session has reached its cap of {most:.15g} for such calls"
        return Ruling(spec.verdict, spec.id, "limit", reason, remedy)

    def advance(self, progress: Progress, facts: Facts) -> Progress:
        if not self.matcher.matches(facts) or (total := self._total(progress, facts)) is None:
            return progress
        counter = self.counter(facts)
        return replace(progress, totals=progress.totals | {counter: total}) if counter else progress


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
            remedy = self._way_on(progress, facts)
            return Ruling("deny", "graph.transition", "graph", reason, remedy, evidence)
        if carried:
            reason = "sensitive data would reach an external destination"
            clearing = [n for n, other in self.spec.tools.items() if set(many(other.clears)) & set(carried)]
            remedy = self._way_on(progress, facts)
            if clearing:
                remedy = f"pass through {_listed(clearing, 'or')} first; {remedy}"
            return Ruling("deny", "graph.sensitive-data", "graph", reason, remedy, evidence)
        if needs_approval(self.spec, step):
            reason = f"`{name}` " + ("takes a person's answer" if step.approval else f"has {step.risk} risk")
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
