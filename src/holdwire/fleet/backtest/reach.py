"""Which kinds of call a rule can bear on, and what it reads of them beyond their kind.

Nothing here gives a verdict. Saying too much only costs time, and saying too little would be a fault.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from holdwire.model import Facts, Finding, Target
from holdwire.policy import Policy, stateful
from holdwire.policy.conditions import Condition
from holdwire.policy.index import Index
from holdwire.policy.matching import Matcher
from holdwire.policy.schema import Matchers, bare, many

T = TypeVar("T")

EVERY_ARGUMENT = ""
_FROM_ALLOWLIST = [Finding("hosts.unlisted"), Finding("hosts.unresolved")]


class Reads(NamedTuple):
    hosts: bool = False
    values: bool = False  # of targets, and with them all of the column `facts`
    arguments: frozenset[str] = frozenset()
    cwd: bool = False
    context: bool = False


NOTHING, HOSTS = Reads(), Reads(hosts=True)


def joined(parts: Iterable[Reads]) -> Reads:
    hosts, values, arguments, cwd, context = zip(NOTHING, *parts, strict=True)
    return Reads(any(hosts), any(values), frozenset().union(*arguments), any(cwd), any(context))


def targets(facts: Facts) -> list[Target]:
    return facts.targets() + [finding.target for finding in facts.findings if finding.target]


def _of_condition(condition: Condition | None) -> Reads:
    if condition is None:
        return NOTHING
    arguments = [EVERY_ARGUMENT] if condition.all_arguments else condition.arguments
    names = condition.variables
    return Reads(
        "hosts" in names, "targets" in names, frozenset(arguments), "cwd" in names, "context" in names
    )


def _of_matcher(matcher: Matcher) -> Reads:
    words = [EVERY_ARGUMENT] if matcher.via and matcher.via.has_words else []
    own = Reads(bool(matcher.hosts), bool(matcher.paths or matcher.values), frozenset(words))
    return joined([own, _of_condition(matcher.condition)])


class Outlines(Generic[T]):
    """Items filed under matchers, less the parts of those that tell calls of one kind apart."""

    def __init__(self, filed: Iterable[tuple[Matchers, T]]) -> None:
        groups: dict[tuple[Matchers, bool, bool], dict[T, None]] = {}
        for scope, item in filed:
            programs = tuple(name for via in many(scope.via) for name in via.split()[:1])
            outline = replace(bare(scope), via=programs, path=(), host=(), target=(), when="")
            groups.setdefault((outline, bool(scope.host), bool(scope.path)), {})[item] = None
        self._groups = [
            (Matcher(outline, broad=True), host, path, list(items))
            for (outline, host, path), items in groups.items()
        ]
        self._index = Index({number: group[0] for number, group in enumerate(self._groups)})

    def of(self, facts: Facts) -> Iterator[T]:
        """The items whose matchers may match some call of this one's kind."""
        for number in self._index.candidates(facts, facts.findings):
            matcher, host, path, items = self._groups[number]
            if (
                matcher.hits(facts, facts.findings)
                and (not host or any(target.host for target in targets(facts)))
                and (not path or any(target.kind == "path" for target in targets(facts)))
            ):
                yield from items

    def of_tool(self, tool: str) -> Iterator[T]:
        for matcher, _, _, items in self._groups:
            if matcher.tools is None or matcher.tools.has_tool(tool, broad=True):
                yield from items


def _policy_reads(policy: Policy) -> Iterator[tuple[Matchers, Reads]]:
    for layer in policy.layers:
        document = layer.document
        vouching = Reads(bool(document.hosts.trusted), bool(document.packages.allow))
        listed = [HOSTS]
        for rule in layer.rules:
            if rule.matcher.given.keys() == {"finding"} and not (rule.overrides or any(vouching)):
                continue  # as most built-in rules are
            parts = [rule.matcher, *(override.matcher for override in rule.overrides)]
            reads = joined([*map(_of_matcher, parts), vouching if rule.spec.unless_trusted else NOTHING])
            yield rule.spec, reads
            if any(finding.kind in rule.matcher.findings for finding in _FROM_ALLOWLIST):
                listed.append(reads)
        if document.agents:
            yield Matchers(agent=tuple(document.agents)), joined(listed)
    for part in policy.stateful:
        if not isinstance(part, stateful.GraphRule):
            amount = (
                Condition(part.spec.sum) if isinstance(part, stateful.CapRule) and part.spec.sum else None
            )
            is_keyed = isinstance(part, stateful.CapRule) and part.per
            key = Reads(arguments=frozenset([EVERY_ARGUMENT]), context=True) if is_keyed else NOTHING
            yield part.spec, joined([_of_matcher(part.matcher), _of_condition(amount), key])


def _roles(policy: Policy) -> Iterator[tuple[Matchers, bool]]:
    """The calls that stateful rules look at: True for those that they can stop, False for earlier steps."""
    for part in policy.stateful:
        if isinstance(part, stateful.GraphRule):
            yield Matchers(agent=part.spec.agent), True
        else:
            yield part.spec, True
        if isinstance(part, stateful.RequirementRule):
            yield Matchers(tool=part.spec.after), False


@lru_cache(4)  # the policy in force is the same from one backtest to the next
def _reading(policy: Policy) -> list[tuple[Matchers, Reads]]:
    return [pair for pair in _policy_reads(policy) if pair[1] != NOTHING]


class Reach:
    def __init__(self, *policies: Policy) -> None:
        self._reads = Outlines(pair for each in policies for pair in _reading(each))
        self.roles = Outlines(role for each in policies for role in _roles(each))

    def reads(self, facts: Facts) -> Reads:
        """What the policies read of calls of this one's kind."""
        if not (parts := list(self._reads.of(facts))):
            return NOTHING
        reads, aimed = joined(parts), targets(facts)
        return Reads(
            reads.hosts and any(t.host for t in aimed),
            reads.values and bool(aimed),
            reads.arguments,
            reads.cwd,
            reads.context,
        )
