"""Matching one rule's matchers against a call."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from holdwire.errors import PolicyError
from holdwire.model import FINDING_FACTS, Effect, Facts, Finding, Target
from holdwire.policy.commands import Via
from holdwire.policy.conditions import Condition
from holdwire.policy.patterns import HostSet, Names, passes_over, path_names, path_patterns, takes_all
from holdwire.policy.reader import quoted
from holdwire.policy.schema import Matchers, scope
from holdwire.policy.shape import suggest


class Hit(Struct, frozen=True, gc=False):
    """The part of a call that a rule matched. With no field set, it is the call as a whole."""

    effect: Effect | None = None
    target: Target | None = None
    finding: Finding | None = None


WHOLE = Hit()


def parts(facts: Facts, finding: Finding | None = None) -> list[Hit]:
    """Each target of each effect, and each effect that has none."""
    return [Hit(effect, target, finding) for effect in facts.effects for target in effect.targets or (None,)]


def split_facts(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """The facts that `grave and not asked` needs, and those that it bars."""
    terms = [" ".join(term.split()) for term in text.lower().split(" and ")]
    for fact in (term.removeprefix("not ") for term in terms):
        if fact not in FINDING_FACTS:
            raise PolicyError(f"unknown fact {quoted(fact)}", suggest(fact, list(FINDING_FACTS)))
    needed = frozenset(terms).intersection(FINDING_FACTS)
    return needed, frozenset(term.removeprefix("not ") for term in terms if term not in needed)


class Matcher:
    """Compiled matchers. When `broad`, whatever is in doubt matches, a condition that fails included."""

    def __init__(self, matchers: Matchers, broad: bool) -> None:
        given = scope(matchers)
        self.given = given
        self.broad = broad
        self.agents = Names(given["agent"]) if "agent" in given else None
        self.tools = Names(given["tool"]) if "tool" in given else None
        self.effects = frozenset(given.get("effect", ()))
        self.via = Via(given["via"], broad) if "via" in given else None
        self.findings = frozenset(kind.lower() for kind in given.get("finding", ()))
        self.facts = [split_facts(text) for text in given.get("facts", ())]
        self.paths = [each for pattern in given.get("path", ()) for each in path_patterns(pattern, broad)]
        self.hosts = HostSet(given["host"]) if "host" in given else None
        self.values = Names(given["target"]) if "target" in given else None
        self.zones = frozenset(given.get("zone", ()))
        self.origins = frozenset(given.get("origin", ()))
        self.condition = Condition(matchers.when) if matchers.when else None
        self.on_effect = bool(self.effects or self.via)
        self.on_target = bool(self.paths or self.hosts or self.values or self.zones or self.origins)

    def names(self, agent: str, tool: str) -> bool:
        return (self.tools is None or self.tools.has_tool(tool, self.broad)) and (
            self.agents is None or agent in self.agents
        )

    def covers(self, hit: Hit, facts: Facts) -> bool:
        """Whether the matchers on findings, effects and targets hold for one part of a call."""
        effect, target, finding = hit.effect, hit.target, hit.finding
        if self.findings and (finding is None or finding.kind not in self.findings):
            return False
        if self.facts and (finding is None or not self._fits(finding)):
            return False
        if self.effects and (effect is None or effect.kind not in self.effects):
            return False
        if self.via and (effect is None or not self.via.covers(effect, facts)):
            return False
        if target is None or not self.on_target:
            return not self.on_target
        if (
            (self.zones and target.zone not in self.zones)
            or (self.origins and target.origin not in self.origins)
            or (self.hosts and target not in self.hosts)
            or (self.values and target.value not in self.values)
        ):
            return False
        if not self.paths:
            return True
        sweep = effect if effect is not None and takes_all(effect) else None
        # A link inside an allowed folder must not open the place that it points to.
        names = path_names(target) if self.broad else path_names(target)[:1]
        return any(
            path.covers(name, facts, sweep is not None and not passes_over(sweep, facts, path))
            for path in self.paths
            for name in names
        )

    def _fits(self, finding: Finding) -> bool:
        """A finding with no facts is in doubt, as one from a limit or from an older record is."""
        if not finding.facts:
            return self.broad
        facts = set(finding.facts)
        return any(needed <= facts and barred.isdisjoint(facts) for needed, barred in self.facts)

    def holds(self, facts: Facts) -> bool | None:
        """Whether the condition holds: None when it failed and counts as holding for that reason."""
        outcome = self.condition.test(facts) if self.condition else True
        return outcome if self.broad else bool(outcome)

    def hits(self, facts: Facts, findings: Sequence[Finding]) -> list[Hit]:
        """The parts of a call that match, leaving the condition aside."""
        if not self.names(facts.agent, facts.tool):
            return []
        if self.findings:
            found = [Hit(None, f.target, f) for f in findings if f.kind in self.findings]
            if self.on_effect or self.paths:
                found = with_effects(found, facts)
        elif self.on_effect or self.on_target:
            found = parts(facts)
        else:
            return [WHOLE]
        found = [hit for hit in found if self.covers(hit, facts)]
        if self.via and self.broad and not (found or self.findings or self.effects or self.on_target):
            return [WHOLE] if self.via.runs(facts) else []
        return found

    def matches(self, facts: Facts) -> bool:
        return bool(self.hits(facts, facts.findings)) and self.holds(facts) is not False


def with_effects(hits: Iterable[Hit], facts: Facts) -> list[Hit]:
    """The hits, each with the effects that aim at its target, or with every effect if it has no target."""
    aimed: dict[str, dict[tuple[str, str], Effect]] = {}
    for effect in facts.effects:
        for target in effect.targets:
            aimed.setdefault(target.value, {})[effect.kind, effect.via] = effect
    joined = []
    for hit in hits:
        if hit.effect:
            effects = [hit.effect]
        else:
            effects = list(aimed.get(hit.target.value, {}).values()) if hit.target else facts.effects
        joined += [Hit(effect, hit.target, hit.finding) for effect in effects] or [hit]
    return joined
